//! The ways in which each test's IL is compiled.

use qbers::{Cpu, Level, Options, Source, Target};

use crate::support::Toolchain;

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub level: Level,
    /// Four registers of each class, frame pointers, and position-independent code.
    pub is_cramped: bool,
    /// Only generated programs can make this promise, as they share no memory.
    pub is_strict: bool,
    pub age: Age,
}

/// Which CPU level of a target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Baseline,
    Middle,
    /// The highest that runs here.
    Modern,
}

impl Age {
    /// Returns the age that `QBERS_CPU` gives to every setting.
    fn forced() -> Option<Age> {
        Some(match &*std::env::var("QBERS_CPU").ok()? {
            "baseline" => Age::Baseline,
            "x86-64-v2" => Age::Middle,
            "native" => Age::Modern,
            other => panic!("QBERS_CPU is `{other}`, not `baseline`, `x86-64-v2` or `native`"),
        })
    }
}

/// Most tests take these.
pub const SETTINGS: [Setting; 3] = *ALL_SETTINGS.first_chunk().unwrap();

pub const ALL_SETTINGS: [Setting; 7] = [
    Setting {
        level: Level::O0,
        is_cramped: false,
        is_strict: false,
        age: Age::Baseline,
    },
    Setting {
        level: Level::O2,
        is_cramped: false,
        is_strict: false,
        age: Age::Modern,
    },
    Setting {
        level: Level::O2,
        is_cramped: true,
        is_strict: false,
        age: Age::Baseline,
    },
    Setting {
        level: Level::O2,
        is_cramped: false,
        is_strict: true,
        age: Age::Middle,
    },
    Setting {
        level: Level::O2,
        is_cramped: true,
        is_strict: true,
        age: Age::Modern,
    },
    Setting {
        level: Level::O0,
        is_cramped: true,
        is_strict: false,
        age: Age::Modern,
    },
    Setting {
        level: Level::O1,
        is_cramped: false,
        is_strict: false,
        age: Age::Baseline,
    },
];

impl Setting {
    pub fn options(self, toolchain: Toolchain) -> Options {
        let options = Options::new().target(toolchain.target).level(self.level);
        let cpu = match (toolchain.target, Age::forced().unwrap_or(self.age)) {
            (_, Age::Baseline) | (Target::Rv64, _) => Cpu::Baseline,
            (Target::Arm64 | Target::Arm64Apple, _) => Cpu::Armv8_1,
            (_, Age::Middle) => Cpu::X86_64V2,
            (_, Age::Modern) => Cpu::Native,
        };
        let options = options
            .verify(true)
            .threads(1)
            .cpu(cpu)
            .strict(self.is_strict);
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
