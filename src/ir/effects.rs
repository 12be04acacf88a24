//! States what each instruction does besides computing its result. Passes ask here before they
//! move, merge or delete one.

use super::{Function, Inst, Mode, Ty, UnaryOp, Value};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Effects: u16 {
        /// The instruction reads memory.
        const READS = 1;
        /// It writes memory or a variable.
        const WRITES = 1 << 1;
        /// Others can see that it ran, and no access to memory moves across it.
        const ORDERS = 1 << 2;
        /// It may fault, so it cannot run speculatively.
        const TRAPS = 1 << 3;
        /// It depends on the rounding mode, or may raise a floating-point exception.
        const FLOAT = 1 << 4;
        /// Its result depends on which thread runs it.
        const THREAD = 1 << 5;
        /// Its result depends on its place in the function, so it cannot move.
        const PINNED = 1 << 6;
        /// It keeps its operand alive for a garbage collector.
        const KEEPS = 1 << 7;
        /// Its fault is meant to be seen. So no store moves across it, and nothing that may fault
        /// moves above it.
        const CHECKS = 1 << 8;
    }
}

impl Effects {
    pub const NONE: Effects = Effects::empty();

    /// Returns what a mode adds to the effects of a load or store.
    #[inline(always)]
    fn of_mode(mode: Mode) -> Effects {
        match mode {
            Mode::Plain | Mode::Invariant | Mode::Repeated => Effects::NONE,
            Mode::Trapping => Effects::CHECKS,
            Mode::Volatile | Mode::Atomic(_) => Effects::ORDERS,
        }
    }

    /// Whether the instruction must run even if nothing uses its result.
    #[inline(always)]
    pub fn is_observable(self) -> bool {
        self.intersects(Effects::WRITES | Effects::ORDERS | Effects::KEEPS | Effects::CHECKS)
    }

    /// Whether the instruction depends on the floating-point mode or the thread, which a call may
    /// change.
    #[inline(always)]
    pub fn needs_environment(self) -> bool {
        self.intersects(Effects::FLOAT | Effects::THREAD)
    }
}

impl Function {
    #[inline(always)]
    pub fn effects(&self, value: Value) -> Effects {
        self.effects_of(self[value], self.ty(value))
    }

    #[inline(always)]
    pub fn effects_of(&self, inst: Inst, ty: Ty) -> Effects {
        use UnaryOp::*;
        let given = |holds, effects| if holds { effects } else { Effects::NONE };
        let read = Effects::READS | Effects::TRAPS;
        let write = Effects::WRITES | Effects::TRAPS;
        match inst {
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined => Effects::NONE,
            Inst::Lanes(..) | Inst::Copy(_) | Inst::Pair(..) => Effects::NONE,
            Inst::Param | Inst::Get(_) | Inst::Result(..) | Inst::Alloc(_) => Effects::PINNED,
            Inst::Set(..) => Effects::WRITES,
            Inst::Unary(op, a) => match op {
                FloatResize | FloatToSigned | FloatToUnsigned | Sqrt => Effects::FLOAT,
                SaturateToSigned | SaturateToUnsigned => Effects::FLOAT,
                Floor | Ceil | RoundToZero | RoundToEven => Effects::FLOAT,
                CountLeadingZeros | CountTrailingZeros | CountOnes => Effects::NONE,
                // A double holds every word exactly.
                SignedToFloat | UnsignedToFloat => {
                    given((self.ty(a), ty) != (Ty::Word, Ty::Double), Effects::FLOAT)
                }
                Neg | Abs | Cast | Truncate | ByteSwap | LowSingle | HighSingle => Effects::NONE,
                SignExtend8 | SignExtend16 | SignExtend32 => Effects::NONE,
                ZeroExtend8 | ZeroExtend16 | ZeroExtend32 => Effects::NONE,
            },
            Inst::Binary(super::BinaryOp::CopySign, ..) | Inst::Overflows(..) => Effects::NONE,
            Inst::Binary(..) | Inst::Select(..) if ty.is_float() => Effects::FLOAT,
            Inst::Fma(..) => Effects::FLOAT,
            Inst::Atomic { .. } | Inst::Fence(_) => read | write | Effects::ORDERS,
            Inst::StackSave | Inst::Relocated(_) => Effects::PINNED,
            Inst::StackRestore(_) => Effects::WRITES | Effects::ORDERS,
            Inst::Binary(op, ..) => given(op.is_division(), Effects::TRAPS),
            Inst::Compare(cond, ..) => given(cond.is_float(), Effects::FLOAT),
            Inst::Select(..) => Effects::NONE,
            Inst::ThreadLocal(_) => Effects::THREAD,
            Inst::Load { access, .. } => read | Effects::of_mode(access.mode),
            Inst::Store { access, .. } => write | Effects::of_mode(access.mode),
            Inst::Blit { .. } | Inst::VaStart(_) | Inst::VaArg(_) => read | write,
            // A 256-bit vector must not move past its `EndVectors`.
            Inst::Vector(op, lane, [a, ..]) => {
                given(ty == Ty::V256 || self.ty(a) == Ty::V256, Effects::PINNED)
                    | given(op.is_float_arithmetic(lane), Effects::FLOAT)
            }
            Inst::EndVectors => Effects::ORDERS,
            Inst::Keep(_) => Effects::KEEPS,
            Inst::Call(..) => read | write | Effects::ORDERS,
        }
    }
}
