//! The script's files, and places in them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use phaseloop::inspect::StackFrame;

/// What a module's function is called. No script is likely to use the name.
const MODULE: &str = "$module$";

#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// As the user would write it.
    pub(crate) name: String,
    pub(crate) text: String,
    /// As the engine got it. It has the same lines.
    pub(crate) compiled: String,
}

pub(crate) fn read(path: &Path) -> io::Result<Source> {
    let text = fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let name = path.display().to_string();
    Ok(Source { path: path.canonicalize()?, name, text, compiled: String::new() })
}

/// Makes a module's text a function, with all that comes before it on the first line.
pub(crate) fn wrap(text: &str) -> String {
    let hides_shebang = if text.starts_with("#!") { "//" } else { "" };
    let parameters = "exports, require, module, __filename, __dirname";
    format!("(function {MODULE}({parameters}) {{{hides_shebang}{text}\n}})")
}

/// The innermost calls, as Node prints them under an error.
pub(crate) fn stack_lines(stack: &[StackFrame]) -> String {
    const MOST_FRAMES: usize = 10;
    let line = |it: &StackFrame| format!("\n    at {} ({}:{})", it.name, it.file, it.line);
    stack.iter().take(MOST_FRAMES).map(line).collect()
}

/// One line of a backtrace.
#[derive(Clone, PartialEq)]
pub(crate) enum Call {
    /// In a function of the script's.
    Script(StackFrame),
    /// In a function of the language's, with this name.
    Native(String),
    /// In our JavaScript.
    Runtime,
}

#[derive(Default)]
pub(crate) struct Sources(pub(crate) Vec<Source>);

impl Sources {
    /// What the engine is told that a file is called. Unlike a path, it is easy to find again in a
    /// backtrace.
    pub(crate) fn tag(index: usize) -> String {
        format!("#{index}")
    }

    /// Reads Boa's backtraces, whose lines are `at NAME (TAG:LINE:COLUMN)`, innermost first.
    pub(crate) fn calls(&self, backtrace: &str) -> Vec<Call> {
        let call = |line: &str| {
            let (name, place) =
                line.strip_prefix("    at ")?.strip_suffix(')')?.rsplit_once(" (")?;
            let Some(place) = place.strip_prefix('#') else {
                return Some(if place == "native" {
                    Call::Native(name.into())
                } else {
                    Call::Runtime
                });
            };
            let mut numbers = place.split(':').map(str::parse::<u32>);
            let source = self.0.get(numbers.next()?.ok()? as usize)?;
            let name = match name {
                MODULE => "main script",
                "<main>" => "anonymous",
                name => name,
            };
            Some(Call::Script(StackFrame::new(name, &source.name, numbers.next()?.ok()?)))
        };
        backtrace.lines().filter_map(call).collect()
    }

    pub(crate) fn frames(&self, backtrace: &str) -> Vec<StackFrame> {
        self.calls(backtrace).into_iter().filter_map(Call::into_frame).collect()
    }

    /// The lines from `place` on.
    pub(crate) fn lines_from(&self, place: &StackFrame) -> impl Iterator<Item = &str> + use<'_> {
        let source = self.0.iter().find(|source| source.name == place.file);
        source.map_or("", |it| &it.text).lines().skip((place.line as usize).saturating_sub(1))
    }

    /// The place, and under it the text of its line.
    pub(crate) fn quote(&self, place: &StackFrame) -> String {
        let line = self.lines_from(place).next();
        let line = String::from_iter(line.unwrap_or_default().trim().chars().take(200));
        format!("{}:{}\n    {line}", place.file, place.line)
    }
}

impl Call {
    pub(crate) fn into_frame(self) -> Option<StackFrame> {
        if let Self::Script(frame) = self { Some(frame) } else { None }
    }
}
