//! The optional instructions that code may use, beyond the base set of its processor.

use crate::base::{Cpu, Error, Target};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Features: u8 {
        /// The psABI's level `x86-64-v2`, which adds SSE4 and `popcnt`.
        const V2 = 1;
        /// The level `x86-64-v3`, which adds AVX2, BMI and FMA. It is never set without `V2`.
        const V3 = 1 << 1;
        /// AArch64's single-instruction atomics.
        const LSE = 1 << 2;
    }
}

impl Features {
    /// Returns the features of `cpu`, or an error if it is not a level of `target`.
    pub fn of(cpu: Cpu, target: Target) -> Result<Features, Error> {
        let possible = match target {
            Target::Amd64Sysv | Target::Amd64Apple | Target::Amd64Win => {
                Features::V2 | Features::V3
            }
            Target::Arm64 | Target::Arm64Apple => Features::LSE,
            Target::Rv64 => Features::empty(),
        };
        let features = match cpu {
            Cpu::Baseline | Cpu::Native if target == Target::Arm64Apple => Features::LSE,
            Cpu::Baseline => Features::empty(),
            Cpu::Native => Features::host() & possible,
            Cpu::X86_64V2 => Features::V2,
            Cpu::X86_64V3 => Features::V2 | Features::V3,
            Cpu::Armv8_1 => Features::LSE,
        };
        if !possible.contains(features) {
            let message = format!("`{}` is not a CPU level of `{}`", cpu.name(), target.name());
            return Err(Error::new(message));
        }
        Ok(features)
    }

    /// Returns the CPU level that has these features.
    pub fn level(self) -> Cpu {
        match self {
            _ if self.contains(Features::V3) => Cpu::X86_64V3,
            _ if self.contains(Features::V2) => Cpu::X86_64V2,
            _ if self.contains(Features::LSE) => Cpu::Armv8_1,
            _ => Cpu::Baseline,
        }
    }

    /// Returns the features of the processor that this process runs on.
    pub fn host() -> Features {
        let given = |has: bool, features| if has { features } else { Features::empty() };
        cfg_select! {
            target_arch = "x86_64" => {
                macro_rules! has {
                    ($($name:tt)*) => { $(is_x86_feature_detected!($name))&&* };
                }
                let v3 = given(has!("avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe"), Features::V3);
                given(has!("cmpxchg16b" "popcnt" "sse4.1" "sse4.2" "ssse3"), Features::V2 | v3)
            }
            target_arch = "aarch64" => given(std::arch::is_aarch64_feature_detected!("lse"), Features::LSE),
            _ => given(false, Features::all()),
        }
    }
}
