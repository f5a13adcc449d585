//! Serving the files of a folder.

mod cache;
mod conditions;
mod finding;
mod reading;
mod sending;
mod serving;

pub use serving::Files;
