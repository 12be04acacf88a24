//! The pipeline from a checked module to an image.

use std::time::Duration;

use crate::image::{Image, Symbol};
use crate::ir::Module;
use crate::{Error, Options};

/// What the image is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Object,
    Assembly,
    /// As for an object, but thread-locals always use the general-dynamic model.
    Memory,
}

/// One function as it stood after one pass.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub pass: &'static str,
    pub function: Symbol,
    pub text: String,
}

/// What the options asked to be told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub snapshots: Vec<Snapshot>,
    pub timings: Vec<(&'static str, Duration)>,
}

pub(crate) fn compile(
    _module: Module,
    _options: &Options,
    _destination: Destination,
) -> Result<(Image, Report), Error> {
    Err(Error::new("code generation is not built yet"))
}
