//! How to compile.

/// How hard to optimise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Only the passes that code generation needs: `-O0`.
    O0,
    /// Every pass: `-O2`.
    #[default]
    O2,
}

/// The machine and calling convention to compile for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// x86-64 with the System V ABI.
    #[default]
    Amd64Sysv,
}

/// Settings for a compilation.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) level: Level,
    pub(crate) target: Target,
    /// `None` is one for each core.
    pub(crate) threads: Option<std::num::NonZeroUsize>,
    pub(crate) verify: bool,
    pub(crate) builtins: bool,
    pub(crate) pic: bool,
    pub(crate) frame_pointers: bool,
    pub(crate) function_sections: bool,
    pub(crate) debug_il: bool,
    pub(crate) time_passes: bool,
    /// Names of optional passes to leave out.
    pub(crate) skipped: Vec<String>,
    /// Names of passes after which to print each function.
    pub(crate) dumped: Vec<String>,
    pub(crate) dump_graphs: bool,
    /// Allocate from only this many registers of each class, to stress the allocator.
    pub(crate) register_limit: Option<usize>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            level: Level::O2,
            target: Target::default(),
            threads: None,
            verify: cfg!(debug_assertions),
            builtins: true,
            pic: false,
            frame_pointers: false,
            function_sections: false,
            debug_il: false,
            time_passes: false,
            skipped: Vec::new(),
            dumped: Vec::new(),
            dump_graphs: false,
            register_limit: None,
        }
    }
}
