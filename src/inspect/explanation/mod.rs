//! A recording in words: as text, and as a page to step through.

#[cfg(feature = "explorer")]
mod html;
mod story;
mod text;
mod why;

pub use story::Explanation;
