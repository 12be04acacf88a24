//! Instructions.

use std::hash::{Hash, Hasher};

use super::{BinaryOp, Cond, Lane, Overflow, SigId, Slot, Symbol, UnaryOp, Var, VectorOp, Width};
use crate::base::{Id, List, Pool, id};

id! {
    /// An instruction, and so its result.
    Value
}

/// How a load or store touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub width: Width,
    /// Set only on a load that is narrower than its result and extends the sign.
    pub signed: bool,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Plain,
    /// Nothing writes this memory while the function runs.
    Invariant,
    /// A plain access that an unrolled loop made to one address in every iteration. The loop may have
    /// been polling, so no earlier access answers such a load, and no later store replaces such a store.
    Repeated,
    /// No pass removes, merges or reorders it.
    Volatile,
    /// Likewise, and the machine keeps this order too.
    Atomic(Order),
}

/// C11's memory orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Order {
    pub const ALL: [Order; 5] = [
        Order::Relaxed,
        Order::Acquire,
        Order::Release,
        Order::AcqRel,
        Order::SeqCst,
    ];

    pub fn name(self) -> &'static str {
        ["relaxed", "acquire", "release", "acqrel", "seqcst"][self as usize]
    }

    pub fn acquires(self) -> bool {
        !matches!(self, Order::Relaxed | Order::Release)
    }

    pub fn releases(self) -> bool {
        !matches!(self, Order::Relaxed | Order::Acquire)
    }
}

/// How an atomic instruction changes memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Update {
    Add,
    Sub,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
}

impl Access {
    pub fn plain(width: Width) -> Access {
        Access {
            width,
            signed: false,
            mode: Mode::Plain,
        }
    }

    /// Whether it has to happen just as it is written.
    #[inline]
    pub fn is_ordered(self) -> bool {
        matches!(self.mode, Mode::Volatile | Mode::Atomic(_))
    }
}

/// The sum, if it is small enough that a few such offsets and a frame's size fit 32 bits together.
#[inline]
pub(crate) fn displace(offset: i32, distance: i64) -> Option<i32> {
    let sum = distance.checked_add(offset.into())?;
    (sum.unsigned_abs() < 1 << 27).then_some(sum as i32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inst {
    // Constants. They belong to no block, and equal ones are one value: see `Function::constant`.
    /// An integer or float. The bits beyond its type's width are zero.
    Bits(u64),
    /// The address of a symbol that is not thread-local, plus an offset.
    Global(Symbol, i32),
    /// The address of a stack slot, plus an offset.
    Slot(Slot, i32),
    /// Whatever is cheapest, which may differ at each use: the result of a `ret` that names none.
    Undefined,

    /// A parameter of a block. Those of the entry block are the function's.
    Param,
    /// Another name for a value. It needs no place in a block, so a pass replaces a value by
    /// overwriting it with a copy; the next sweep makes the users name the original.
    Copy(Value),
    Get(Var),
    Set(Var, Value),

    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    /// One or zero, as a word or a long.
    Compare(Cond, Value, Value),
    /// The second operand if the first, a word, is not zero; else the third.
    Select(Value, Value, Value),
    /// One or zero: whether the true result would not fit.
    Overflows(Overflow, Value, Value),
    /// The product of the first two plus the third, rounded once.
    Fma(Value, Value, Value),
    /// Two singles as the bits of one double, the first in the low half.
    Pair(Value, Value),
    /// The address of this thread's copy of a symbol.
    ThreadLocal(Symbol),

    Load {
        access: Access,
        address: Value,
        offset: i32,
    },
    Store {
        access: Access,
        value: Value,
        address: Value,
        offset: i32,
    },
    /// The two spans are the same or do not overlap.
    Blit {
        from: Value,
        to: Value,
        size: u32,
    },
    /// Gives what memory held, with zeros above it. Only a swap has an `expected` of its own.
    Atomic {
        update: Update,
        width: Width,
        order: Order,
        expected: Value,
        value: Value,
        address: Value,
    },
    Fence(Order),
    StackSave,
    StackRestore(Value),
    /// That many new bytes of stack, aligned to 16, until the function returns.
    Alloc(Value),
    /// The list is the callee and then the arguments. Until calls are lowered, there is one for
    /// each parameter of the signature and the call is its own result. Afterwards there is one
    /// for each piece of the signature's plan, and the call is the first piece of the result.
    Call(SigId, List),
    /// A later piece of a lowered call's result. These directly follow their call.
    Result(Value, u8),
    VaStart(Value),
    VaArg(Value),

    Vector(VectorOp, Lane, Value, Value),
    /// From an address and an offset, at any alignment.
    VectorLoad(Value, i32),
    VectorStore {
        value: Value,
        address: Value,
        offset: i32,
    },
    /// No vector is used from here on.
    EndVectors,
    /// Keeps a pointer in a register or in the frame up to here, for a conservative collector to find.
    Keep(Value),
}

const _: () = assert!(size_of::<Inst>() == 16);

/// One word stands for the fields that tell most instructions apart.
impl Hash for Inst {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let pair = |high: usize, low: u32| (high as u64) << 32 | u64::from(low);
        hasher.write_u64(match *self {
            Inst::Bits(bits) => bits,
            Inst::Global(symbol, offset) => !pair(symbol.index(), offset as u32),
            Inst::ThreadLocal(symbol) => pair(symbol.index(), 0),
            Inst::Slot(slot, offset) => pair(slot.index() + 1, offset as u32),
            Inst::Load {
                address, offset, ..
            } => pair(address.index(), offset as u32),
            mut inst => {
                let mut word = 0u64;
                inst.for_each_inline_operand(|it| word = word.rotate_left(24) ^ it.index() as u64);
                word
            }
        });
    }
}

impl Inst {
    /// Makes an `invariant` load a plain one, where it will outlive the call that it was promised for.
    pub fn forget_invariance(&mut self) {
        if let Inst::Load { access, .. } = self
            && access.mode == Mode::Invariant
        {
            access.mode = Mode::Plain;
        }
    }

    /// How a scalar load or store accesses memory, with its address and offset.
    #[inline]
    pub fn as_access(self) -> Option<(Access, Value, i32)> {
        match self {
            Inst::Load {
                access,
                address,
                offset,
            }
            | Inst::Store {
                access,
                address,
                offset,
                ..
            } => Some((access, address, offset)),
            _ => None,
        }
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        matches!(
            self,
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined
        )
    }

    /// This constant address, moved by `distance`, if the offset stays small.
    #[inline]
    pub fn displaced(self, distance: i64) -> Option<Inst> {
        match self {
            Inst::Global(symbol, offset) => Some(Inst::Global(symbol, displace(offset, distance)?)),
            Inst::Slot(slot, offset) => Some(Inst::Slot(slot, displace(offset, distance)?)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn for_each_operand(mut self, lists: &Pool<Value>, mut visit: impl FnMut(Value)) {
        match self {
            Inst::Call(_, list) => lists[list].iter().for_each(|&operand| visit(operand)),
            _ => self.for_each_inline_operand(|operand| visit(*operand)),
        }
    }

    /// Visits the operands of anything but a call.
    #[inline(always)]
    pub fn for_each_inline_operand(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined => {}
            Inst::Param | Inst::Get(_) | Inst::ThreadLocal(_) | Inst::Call(..) => {}
            Inst::Fence(_) | Inst::StackSave | Inst::EndVectors => {}
            Inst::Copy(a)
            | Inst::Set(_, a)
            | Inst::Unary(_, a)
            | Inst::Load { address: a, .. }
            | Inst::Alloc(a)
            | Inst::StackRestore(a)
            | Inst::Keep(a)
            | Inst::Result(a, _)
            | Inst::VaStart(a)
            | Inst::VectorLoad(a, _)
            | Inst::VaArg(a) => visit(a),
            Inst::Binary(_, a, b)
            | Inst::Compare(_, a, b)
            | Inst::Overflows(_, a, b)
            | Inst::Pair(a, b)
            | Inst::Vector(_, _, a, b)
            | Inst::VectorStore {
                value: a,
                address: b,
                ..
            }
            | Inst::Store {
                value: a,
                address: b,
                ..
            }
            | Inst::Blit { from: a, to: b, .. } => {
                visit(a);
                visit(b);
            }
            Inst::Select(a, b, c)
            | Inst::Fma(a, b, c)
            | Inst::Atomic {
                expected: a,
                value: b,
                address: c,
                ..
            } => {
                visit(a);
                visit(b);
                visit(c);
            }
        }
    }
}
