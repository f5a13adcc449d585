//! Finding what kept a program from starting. The system gives one error number for the working
//! directory, the program and its interpreter alike.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// No system reads more of a script's first line than this.
const LONGEST_FIRST_LINE: u64 = 4096;

/// Words for an error of `kind` from starting `command`, unless its program's name says it all.
pub(super) fn describe(command: &Command, kind: ErrorKind) -> Option<String> {
    let directory = command.get_current_dir();
    if let Some(directory) = directory.filter(|directory| refusal_to_enter(directory) == Some(kind))
    {
        return Some(format!("cannot enter the working directory {directory:?}"));
    }
    if !matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
    {
        return None;
    }
    let base = directory.unwrap_or(Path::new(""));
    let program = candidates(command).into_iter().map(|it| base.join(it)).find(|it| can_run(it));
    match program.as_deref().map(interpreter_of) {
        Some(Some(interpreter)) if !can_run(&base.join(&interpreter)) => {
            Some(format!("cannot run its interpreter {interpreter:?}"))
        }
        Some(_) if kind == ErrorKind::NotFound => {
            Some("the program exists, so a loader or interpreter may be missing".into())
        }
        // A relative path starts there, and a child with another user id may be kept out of it.
        _ => directory.map(|directory| format!("in the working directory {directory:?}")),
    }
}

fn refusal_to_enter(directory: &Path) -> Option<ErrorKind> {
    // Looking inside takes the same permission as entering.
    let inside = fs::metadata(directory).and_then(|_| fs::metadata(directory.join(".")));
    inside.err().map(|error| error.kind())
}

/// Where the system looks for the program.
fn candidates(command: &Command) -> Vec<PathBuf> {
    let program = command.get_program();
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let search = match command.get_envs().find(|(name, _)| *name == "PATH") {
        Some((_, value)) => value.map(OsStr::to_owned),
        None => env::var_os("PATH"),
    };
    search.iter().flat_map(env::split_paths).map(|folder| folder.join(program)).collect()
}

fn can_run(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// A carriage return is part of the name, as it is for the system.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    File::open(script).ok()?.take(LONGEST_FIRST_LINE).read_to_end(&mut head).ok()?;
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let name = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(name).into())
}
