//! The instructions of the IR. Each takes 16 bytes, and has at most one result.

use std::hash::{Hash, Hasher};

use super::{
    BinaryOp, Cond, Lane, Overflow, SigId, Slot, Symbol, UnaryOp, Value, Var, VectorOp, Width,
};
use crate::base::{Id, List, Pool};

/// How a load or store accesses memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub width: Width,
    /// Whether a load that is narrower than its result extends the sign. It is false otherwise.
    pub signed: bool,
    pub mode: Mode,
}

/// What passes may do with a load or store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Plain,
    /// Nothing writes this memory while the function runs.
    Invariant,
    /// A plain access that an unrolled loop made to one address in every iteration. The loop may
    /// have been polling, so such a load is never forwarded from an earlier access, and such a
    /// store is never removed as dead.
    Repeated,
    /// It may fault on purpose. If it would, it does so after every earlier store, call and trap,
    /// and before any later one. Otherwise it accesses ordinary memory.
    Trapping,
    /// No pass removes, merges or reorders it.
    Volatile,
    /// No pass removes, merges or reorders it, and the machine keeps this order too.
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

/// The parts that a load and a store have in common.
#[derive(Clone, Copy)]
pub(crate) struct LoadOrStore {
    pub access: Access,
    pub address: Value,
    pub offset: i32,
    /// The value that a store writes. A load has `None`.
    pub stored: Option<Value>,
}

impl LoadOrStore {
    /// Returns the instruction that has these parts.
    #[inline(always)]
    pub fn inst(self) -> Inst {
        let LoadOrStore {
            access,
            address,
            offset,
            stored,
        } = self;
        match stored {
            Some(value) => Inst::Store {
                access,
                value,
                address,
                offset,
            },
            None => Inst::Load {
                access,
                address,
                offset,
            },
        }
    }

    /// Returns how many bytes it accesses.
    #[inline(always)]
    pub fn size(self) -> u32 {
        self.access.width.bytes()
    }
}

impl Access {
    pub fn plain(width: Width) -> Access {
        Access {
            width,
            signed: false,
            mode: Mode::Plain,
        }
    }

    /// Whether the access is volatile or atomic, and so has to happen just as it is written.
    #[inline]
    pub fn is_ordered(self) -> bool {
        matches!(self.mode, Mode::Volatile | Mode::Atomic(_))
    }

    #[inline]
    pub fn is_trapping(self) -> bool {
        self.mode == Mode::Trapping
    }
}

/// Adds a distance to an offset, if the sum is small enough that a few such offsets and a frame's
/// size fit 32 bits together.
#[inline]
pub(crate) fn displace(offset: i32, distance: i64) -> Option<i32> {
    let sum = distance.checked_add(offset.into())?;
    (sum.unsigned_abs() < 1 << 27).then_some(sum as i32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inst {
    // These five are constants. They belong to no block, and `Function::constant` interns them.
    /// An integer or float. The bits beyond its type's width are zero.
    Bits(u64),
    /// A vector, as the two long constants that are its low and high halves. A 256-bit vector has
    /// those 128 bits twice. Use [`Function::lanes`](super::Function::lanes) to make one.
    Lanes(Value, Value),
    /// The address of a symbol that is not thread-local, plus an offset.
    Global(Symbol, i32),
    /// The address of a stack slot, plus an offset.
    Slot(Slot, i32),
    /// An arbitrary value, which may differ at each use. It is the result of a `ret` that names
    /// none.
    Undefined,

    /// A parameter of a block. Those of the entry block are the function's.
    Param,
    /// Another name for a value. It needs no place in a block, so a pass replaces a value by
    /// overwriting it with a copy; the next sweep makes the users name the original.
    Copy(Value),
    /// Reads a variable. SSA construction removes it.
    Get(Var),
    /// Assigns a variable. SSA construction removes it.
    Set(Var, Value),

    Unary(UnaryOp, Value),
    Binary(BinaryOp, Value, Value),
    /// One if the relation holds and zero if not, as a word or a long.
    Compare(Cond, Value, Value),
    /// The second operand if the first, a word, is not zero; else the third.
    Select(Value, Value, Value),
    /// One if the true result of the operation would not fit, and zero if it would.
    Overflows(Overflow, Value, Value),
    /// The product of the first two plus the third, rounded once.
    Fma(Value, Value, Value),
    /// Two singles as the bits of one double, the first in the low half.
    Pair(Value, Value),
    /// The address of this thread's copy of a symbol.
    ThreadLocal(Symbol),

    /// Loads a scalar or a vector from an address plus an offset, at any alignment.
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
    /// Copies `size` bytes. The two ranges are either the same or do not overlap.
    Blit {
        from: Value,
        to: Value,
        size: u32,
    },
    /// Updates memory, and gives what it held before, zero-extended. Only a compare-and-swap uses
    /// `expected`; the other updates repeat `value` there.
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
    /// Allocates that many bytes of stack, aligned to 16, until the function returns.
    Alloc(Value),
    /// The list is the callee and then the arguments. Until calls are lowered, there is one for
    /// each parameter of the signature and the call is its own result. Afterwards there is one for
    /// each [piece](crate::machine::abi) of the signature's plan, and the call is the first piece
    /// of the result.
    Call(SigId, List),
    /// A later piece of a lowered call's result. These directly follow their call.
    Result(Value, u8),
    /// What a root has become after the latest call of this block, during which a garbage collector
    /// may have replaced it. The operand is defined before that call.
    Relocated(Value),
    VaStart(Value),
    VaArg(Value),

    /// An operation on vectors that are divided into these lanes. Only the first
    /// [`arity`](VectorOp::arity) operands count. Use [`Inst::vector`] to make one.
    Vector(VectorOp, Lane, [Value; 3]),
    /// Marks the point after which no 256-bit vector is live, where x86-64 clears the registers'
    /// upper halves.
    EndVectors,
    /// Keeps a pointer in a register or in the frame up to here, for a conservative collector to
    /// find.
    Keep(Value),
}

const _: () = assert!(size_of::<Inst>() == 16);

/// Hashing is on the hot path of value numbering, so it takes just one word, made from the fields
/// that tell most instructions apart.
impl Hash for Inst {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let pair = |high: usize, low: u32| (high as u64) << 32 | u64::from(low);
        hasher.write_u64(match *self {
            Inst::Bits(bits) => bits,
            Inst::Lanes(low, high) => pair(high.index(), low.index() as u32),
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
    /// Makes an `invariant` load a plain one. That promise holds only for one call of the function,
    /// so inlining and tail recursion must drop it.
    pub fn forget_invariance(&mut self) {
        if let Inst::Load { access, .. } = self
            && access.mode == Mode::Invariant
        {
            access.mode = Mode::Plain;
        }
    }

    /// Returns a load from `address + offset`.
    #[inline(always)]
    pub fn load(access: Access, address: Value, offset: i32) -> Inst {
        Inst::Load {
            access,
            address,
            offset,
        }
    }

    /// Returns a store of `value` to `address + offset`.
    #[inline(always)]
    pub fn store(access: Access, value: Value, address: Value, offset: i32) -> Inst {
        Inst::Store {
            access,
            value,
            address,
            offset,
        }
    }

    /// Returns a vector operation. It ignores any operands beyond those that `op` takes, so that
    /// equal operations compare equal.
    pub fn vector(op: VectorOp, lane: Lane, operands: &[Value]) -> Inst {
        let mut all = [Value::new(0); 3];
        all[..op.arity()].copy_from_slice(&operands[..op.arity()]);
        Inst::Vector(op, lane, all)
    }

    /// Returns the parts of a load or store.
    #[inline(always)]
    pub fn as_access(self) -> Option<LoadOrStore> {
        let (access, address, offset, stored) = match self {
            Inst::Load {
                access,
                address,
                offset,
            } => (access, address, offset, None),
            Inst::Store {
                access,
                value,
                address,
                offset,
            } => (access, address, offset, Some(value)),
            _ => return None,
        };
        Some(LoadOrStore {
            access,
            address,
            offset,
            stored,
        })
    }

    /// Whether this is a load or store that may fault on purpose.
    #[inline]
    pub fn is_trapping(self) -> bool {
        self.as_access().is_some_and(|it| it.access.is_trapping())
    }

    #[inline]
    pub fn is_constant(self) -> bool {
        matches!(
            self,
            Inst::Bits(_) | Inst::Lanes(..) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined
        )
    }

    /// If this is a constant address, returns it moved by `distance`, so long as the offset stays
    /// small.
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

    /// Visits the operands that are stored in the instruction itself. That is all of them, except
    /// for a call, whose operands are in a list.
    #[inline(always)]
    pub fn for_each_inline_operand(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined => {}
            Inst::Param | Inst::Get(_) | Inst::ThreadLocal(_) | Inst::Call(..) => {}
            Inst::Lanes(..) | Inst::Fence(_) | Inst::StackSave | Inst::EndVectors => {}
            Inst::Vector(op, _, operands) => operands[..op.arity()].iter_mut().for_each(visit),
            Inst::Copy(a)
            | Inst::Set(_, a)
            | Inst::Unary(_, a)
            | Inst::Load { address: a, .. }
            | Inst::Alloc(a)
            | Inst::StackRestore(a)
            | Inst::Keep(a)
            | Inst::Result(a, _)
            | Inst::Relocated(a)
            | Inst::VaStart(a)
            | Inst::VaArg(a) => visit(a),
            Inst::Binary(_, a, b)
            | Inst::Compare(_, a, b)
            | Inst::Overflows(_, a, b)
            | Inst::Pair(a, b)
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
