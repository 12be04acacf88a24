//! The targets. Each processor has a folder, with its instruction selection, its emitter and a file
//! for each ABI. `risc` has what AArch64 and RISC-V share.

pub(crate) mod amd64;
pub(crate) mod arm64;
mod risc;
pub(crate) mod rv64;

use crate::base::{Options, Target};
use crate::codegen::regalloc::Location;
use crate::image::Format;
use crate::ir::{Function, Inst, UnaryOp, Value, Width};
use crate::machine::{Features, PReg, Platform};

/// Returns the platform of the target in `options`, with no optional CPU features.
pub(crate) fn platform(options: &Options) -> Platform {
    let amd64 = (&amd64::MACHINE, amd64::COSTS);
    let arm64 = (&arm64::MACHINE, arm64::COSTS);
    let rv64 = (&rv64::MACHINE, rv64::COSTS);
    let ((machine, costs), convention, format) = match options.target {
        Target::Amd64Sysv => (amd64, &amd64::sysv::CONVENTION, Format::Elf),
        Target::Amd64Apple => (amd64, &amd64::sysv::APPLE, Format::MachO),
        Target::Amd64Win => (amd64, &amd64::win64::CONVENTION, Format::Coff),
        Target::Arm64 => (arm64, &arm64::aapcs::CONVENTION, Format::Elf),
        Target::Arm64Apple => (arm64, &arm64::apple::CONVENTION, Format::MachO),
        Target::Rv64 => (rv64, &rv64::lp64d::CONVENTION, Format::Elf),
    };
    Platform {
        machine,
        convention,
        format,
        costs,
        features: Features::empty(),
    }
}

/// `host` is the `link` module of the processor that the JIT generates code for.
#[cfg(not(target_arch = "aarch64"))]
pub(crate) use amd64::link as host;
#[cfg(target_arch = "aarch64")]
pub(crate) use arm64::link as host;

/// Returns the register of an operand that was constrained to be in one.
fn reg(location: Location) -> PReg {
    match location {
        Location::Reg(reg) => reg,
        Location::Spill(_) => unreachable!("the operand asks for a register"),
    }
}

/// Returns the index for `width` in a pair of instruction forms: 1 for 64 bits, and otherwise 0.
#[inline]
fn wide(width: Width) -> usize {
    usize::from(width == Width::Long)
}

/// Returns an operand whose register already holds `value`, which then needs no instruction. This
/// implements [`Target::alias`](crate::codegen::Target::alias) for a machine on which the upper
/// half of a word's register may hold anything. Truncation is then free. So is zero extension after
/// a 32-bit instruction, which clears that half.
fn free_conversion_operand(func: &Function, value: Value) -> Option<Value> {
    match func[value] {
        Inst::Unary(UnaryOp::Truncate, long) => Some(long),
        Inst::Unary(UnaryOp::ZeroExtend32, word) => match func[word] {
            // A truncation emits no instruction, so nothing has cleared the upper half.
            Inst::Unary(UnaryOp::Truncate, _) => None,
            Inst::Unary(..) | Inst::Binary(..) | Inst::Compare(..) | Inst::Load { .. } => {
                Some(word)
            }
            _ => None,
        },
        _ => None,
    }
}
