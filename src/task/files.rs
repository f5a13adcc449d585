//! Files, as [`fs`] has them.

use std::fs::{Metadata, OpenOptions};
use std::path::Path;

use super::Task;
use crate::error::Error;
use crate::fs::{self, DirEntry, File};
use crate::runtime::Loop;
use crate::work::Job;

fn run_on(_: &mut Loop, _: Job) {}

/// A file that nobody waits for would stay open.
fn give_up(lp: &mut Loop, job: Job) {
    job.abort(lp);
}

macro_rules! direct_forms {
    ($($name:ident($($argument:ident: $type:ty),*) -> $value:ty = $call:path, $undo:ident;)*) => {
        impl Task {$(
            #[doc = concat!("Awaits [`", stringify!($call), "`].")]
            #[track_caller]
            pub fn $name(&self, $($argument: $type),*) -> impl Future<Output = Result<$value, Error>> {
                self.wait_or_undo(move |lp, resume| $call(lp, $($argument,)* resume), $undo)
            }
        )*}
    };
}

direct_forms! {
    read_file(path: impl AsRef<Path>) -> Vec<u8> = fs::read, give_up;
    read_to_string(path: impl AsRef<Path>) -> String = fs::read_to_string, give_up;
    copy_file(from: impl AsRef<Path>, to: impl AsRef<Path>) -> u64 = fs::copy, run_on;
    rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> () = fs::rename, run_on;
    remove_file(path: impl AsRef<Path>) -> () = fs::remove_file, run_on;
    metadata(path: impl AsRef<Path>) -> Metadata = fs::metadata, give_up;
    symlink_metadata(path: impl AsRef<Path>) -> Metadata = fs::symlink_metadata, give_up;
    list_dir(path: impl AsRef<Path>) -> Vec<DirEntry> = fs::list, give_up;
    create_dir(path: impl AsRef<Path>) -> () = fs::create_dir, run_on;
    create_dir_all(path: impl AsRef<Path>) -> () = fs::create_dir_all, run_on;
    remove_dir(path: impl AsRef<Path>) -> () = fs::remove_dir, run_on;
    remove_dir_all(path: impl AsRef<Path>) -> () = fs::remove_dir_all, run_on;
    open_file(path: impl AsRef<Path>) -> File = File::open, give_up;
    create_file(path: impl AsRef<Path>) -> File = File::create, give_up;
    open_file_with(path: impl AsRef<Path>, options: &OpenOptions) -> File = File::open_with, give_up;
}

impl Task {
    /// Awaits [`fs::write`].
    #[track_caller]
    pub fn write_file(
        &self,
        path: impl AsRef<Path>,
        contents: impl AsRef<[u8]>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.wait_for(move |lp, resume| fs::write(lp, path, contents.as_ref(), resume))
    }

    /// Awaits [`fs::replace`].
    #[track_caller]
    pub fn replace_file(
        &self,
        path: impl AsRef<Path>,
        contents: impl AsRef<[u8]>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.wait_for(move |lp, resume| fs::replace(lp, path, contents.as_ref(), resume))
    }

    /// Awaits [`File::read_at`].
    #[track_caller]
    pub fn read_at(
        &self,
        file: File,
        offset: u64,
        length: usize,
    ) -> impl Future<Output = Result<Vec<u8>, Error>> {
        self.wait_or_undo(move |lp, resume| file.read_at(lp, offset, length, resume), give_up)
    }

    /// Awaits [`File::write_at`].
    #[track_caller]
    pub fn write_at(
        &self,
        file: File,
        offset: u64,
        bytes: impl AsRef<[u8]>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.wait_for(move |lp, resume| file.write_at(lp, offset, bytes.as_ref(), resume))
    }

    /// Awaits [`File::sync`].
    #[track_caller]
    pub fn sync_file(&self, file: File) -> impl Future<Output = Result<(), Error>> {
        self.wait_for(move |lp, resume| file.sync(lp, resume))
    }
}
