//! What each instruction does besides computing its result. Every pass asks here.

use std::ops::BitOr;

use super::{Function, Inst, Ty, UnaryOp, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Effects(u8);

impl Effects {
    pub const NONE: Effects = Effects(0);
    pub const READS: Effects = Effects(1);
    pub const WRITES: Effects = Effects(1 << 1);
    /// Others can see that it ran, and no access to memory moves across it.
    pub const ORDERS: Effects = Effects(1 << 2);
    pub const TRAPS: Effects = Effects(1 << 3);
    /// It depends on the rounding mode, or may raise a floating-point exception.
    pub const FLOAT: Effects = Effects(1 << 4);
    /// Its result depends on which thread runs it.
    pub const THREAD: Effects = Effects(1 << 5);
    /// Its result depends on where it stands.
    pub const PINNED: Effects = Effects(1 << 6);

    /// Whether it has any of `these`.
    #[inline]
    pub fn has(self, these: Effects) -> bool {
        self.0 & these.0 != 0
    }

    /// Whether it has none but `these`.
    #[inline]
    pub fn is_within(self, these: Effects) -> bool {
        self.0 & !these.0 == 0
    }

    /// Whether it must run even if nothing uses its result.
    #[inline]
    pub fn is_observable(self) -> bool {
        self.has(Effects::WRITES | Effects::ORDERS)
    }

    /// Whether a call may change what it does.
    #[inline]
    pub fn needs_environment(self) -> bool {
        self.has(Effects::FLOAT | Effects::THREAD)
    }
}

impl BitOr for Effects {
    type Output = Effects;

    #[inline]
    fn bitor(self, other: Effects) -> Effects {
        Effects(self.0 | other.0)
    }
}

impl Function {
    #[inline]
    pub fn effects(&self, value: Value) -> Effects {
        self.effects_of(self[value], self.ty(value))
    }

    #[inline]
    pub fn effects_of(&self, inst: Inst, ty: Ty) -> Effects {
        use UnaryOp::*;
        let given = |holds, effects| if holds { effects } else { Effects::NONE };
        let (read, write) = (
            Effects::READS | Effects::TRAPS,
            Effects::WRITES | Effects::TRAPS,
        );
        match inst {
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined => Effects::NONE,
            Inst::Copy(_) => Effects::NONE,
            Inst::Param | Inst::Get(_) | Inst::Result(..) | Inst::Alloc(_) => Effects::PINNED,
            Inst::Set(..) => Effects::WRITES,
            Inst::Unary(op, a) => match op {
                FloatResize | FloatToSigned | FloatToUnsigned | Sqrt => Effects::FLOAT,
                // A double holds every word exactly.
                SignedToFloat | UnsignedToFloat => {
                    given((self.ty(a), ty) != (Ty::Word, Ty::Double), Effects::FLOAT)
                }
                Neg | Abs | Cast | Truncate | ByteSwap => Effects::NONE,
                SignExtend8 | SignExtend16 | SignExtend32 => Effects::NONE,
                ZeroExtend8 | ZeroExtend16 | ZeroExtend32 => Effects::NONE,
            },
            Inst::Binary(..) | Inst::Select(..) if ty.is_float() => Effects::FLOAT,
            Inst::Binary(op, ..) => given(op.is_division(), Effects::TRAPS),
            Inst::Compare(cond, ..) => given(cond.is_float(), Effects::FLOAT),
            Inst::Select(..) => Effects::NONE,
            Inst::ThreadLocal(_) => Effects::THREAD,
            Inst::Load { access, .. } => read | given(access.volatile, Effects::ORDERS),
            Inst::Store { access, .. } => write | given(access.volatile, Effects::ORDERS),
            Inst::Blit { .. } | Inst::VaStart(_) | Inst::VaArg(_) => read | write,
            Inst::Call(..) => read | write | Effects::ORDERS,
        }
    }
}
