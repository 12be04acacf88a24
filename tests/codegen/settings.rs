//! The ways in which each test's IL is compiled.

use qbers::{Cpu, Level, Options, Source, Target};

use crate::support::Toolchain;

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub level: Level,
    /// Four registers of each class, frame pointers, and position-independent code.
    pub is_cramped: bool,
    /// The highest CPU level that runs here, and not the baseline.
    pub is_modern: bool,
}

pub const SETTINGS: [Setting; 3] = [
    Setting {
        level: Level::O0,
        is_cramped: false,
        is_modern: false,
    },
    Setting {
        level: Level::O2,
        is_cramped: false,
        is_modern: true,
    },
    Setting {
        level: Level::O2,
        is_cramped: true,
        is_modern: false,
    },
];

impl Setting {
    pub fn options(self, toolchain: Toolchain) -> Options {
        let options = Options::new().target(toolchain.target).level(self.level);
        let options = options.verify(true).threads(1).cpu(match toolchain.target {
            _ if !self.is_modern => Cpu::Baseline,
            Target::Arm64 => Cpu::Armv8_1,
            _ => Cpu::Native,
        });
        match self.is_cramped {
            true => options.register_limit(4).frame_pointers(true).pic(true),
            false => options,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Output {
    Object,
    Assembly,
}

impl Output {
    /// A name by which the C compiler knows what the file holds.
    pub fn file_name(self) -> &'static str {
        match self {
            Output::Object => "il.o",
            Output::Assembly => "il.s",
        }
    }

    pub fn compile(self, texts: &[impl AsRef<str>], options: &Options) -> Result<Vec<u8>, String> {
        let sources: Vec<_> = texts
            .iter()
            .map(|text| Source::new("test.ssa", text.as_ref()))
            .collect();
        let artifact = match self {
            Output::Object => qbers::object(&sources, options),
            Output::Assembly => qbers::assembly(&sources, options),
        };
        Ok(artifact
            .map_err(|error| error.to_string())?
            .bytes()
            .to_vec())
    }
}
