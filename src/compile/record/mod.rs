//! The *record*: a section that lets the JIT load an object file, which is otherwise an ordinary
//! one for a linker.
//!
//! It holds an image and its functions' prototypes, but not the bytes of code and data, which stay
//! in the object's own sections. `format` defines it, `write` makes it and `read` loads it.

mod format;
mod read;
mod write;

pub(crate) use read::{Loaded, read};
pub(super) use write::Recorder;
