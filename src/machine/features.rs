//! What a processor has beyond its target's baseline.

use crate::base::{Cpu, Error, Target};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Features: u8 {
        /// The levels of the x86-64 psABI.
        const V2 = 1;
        const V3 = 1 << 1;
        /// AArch64's single-instruction atomics.
        const LSE = 1 << 2;
    }
}

impl Features {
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
        let mismatch = || {
            Error::new(format!(
                "`{}` is not a CPU level of `{}`",
                cpu.name(),
                target.name()
            ))
        };
        possible
            .contains(features)
            .then_some(features)
            .ok_or_else(mismatch)
    }

    /// The level that has just these.
    pub fn level(self) -> Cpu {
        let levels = [
            (Features::V3, Cpu::X86_64V3),
            (Features::V2, Cpu::X86_64V2),
            (Features::LSE, Cpu::Armv8_1),
        ];
        levels
            .into_iter()
            .find(|it| self.contains(it.0))
            .map_or(Cpu::Baseline, |it| it.1)
    }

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
