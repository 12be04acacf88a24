//! What a loadable object records for the JIT, beside all that a linker needs.
//!
//! The record is an image less its bytes, which stay in the object's own sections.

mod format;
mod read;
mod write;

pub(crate) use read::{Loaded, read};
pub(super) use write::Recorder;
