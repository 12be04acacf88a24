//! The instruction selection that load-store machines share: memory accesses, stack operations,
//! thread-locals, and helpers that match operands.

use super::{Atomic, Base, Isa, Shared, Source, Transfer};
use crate::codegen::mach::{Constraint, Role};
use crate::codegen::{Opd, Selector};
use crate::ir::{self, BinaryOp, Cond, Ty, Update, Value, Width, Writer};
use crate::machine::Class;

/// Copies up to this size become loads and stores.
const LONGEST_SCALAR_BLIT: u32 = 31;
/// Longer copies use a loop.
const LONGEST_UNROLLED_BLIT: u32 = 128;

/// Returns whether [`expand`] has to see `value`.
#[inline]
pub(in crate::arch) fn may_expand(func: &ir::Function, value: Value) -> bool {
    match func[value] {
        ir::Inst::Load { address, .. } | ir::Inst::Store { address, .. } => {
            func[address].is_constant()
        }
        inst => matches!(inst, ir::Inst::Blit { .. }),
    }
}

/// Implements [`Target::expand`](crate::codegen::Target::expand). It turns a short blit into loads
/// and stores, and moves as much as fits of a global's offset into the access. Returns whether it
/// has written anything in the place of `value`.
pub(in crate::arch) fn expand<T: Isa>(out: &mut Writer, value: Value) -> bool {
    let mut inst = out.func[value];
    match &mut inst {
        &mut ir::Inst::Blit { from, to, size } if size <= LONGEST_SCALAR_BLIT => {
            out.copy_bytes(from, to, size);
            return true;
        }
        // Accesses to the parts of a global can then share the register that holds its address.
        ir::Inst::Load {
            access,
            address,
            offset,
        }
        | ir::Inst::Store {
            access,
            address,
            offset,
            ..
        } if let Some(ir::Inst::Global(symbol, sum)) =
            out.func[*address].displaced((*offset).into())
            && !matches!(access.mode, ir::Mode::Atomic(_)) =>
        {
            *offset = T::near_part(sum, access.width);
            let base = ir::Inst::Global(symbol, sum - *offset);
            *address = out.func.constant(base, Ty::Long);
        }
        _ => return false,
    }
    out.func[value] = inst;
    out.keep(value);
    true
}

impl<T: Isa> Selector<'_, T> {
    /// Emits one of the machine's own instructions.
    pub(in crate::arch) fn own(&mut self, inst: T::Own) {
        self.emit(Shared::Own(inst));
    }

    /// Returns `value`, or `None` if it is the constant zero, for which there is a register.
    pub(in crate::arch) fn unless_zero(&self, value: Value) -> Option<Value> {
        (self.func.as_bits(value) != Some(0)).then_some(value)
    }

    /// Returns the long that `value` is a truncation of, or else `value`. It serves instructions
    /// that read only the low bits of an operand.
    pub(in crate::arch) fn low_bits(&self, value: Value) -> Value {
        match self.func[value] {
            ir::Inst::Unary(ir::UnaryOp::Truncate, long) if self.can_open(value) => long,
            _ => value,
        }
    }

    /// Returns the operands of a commutative operation, with any constant second.
    pub(in crate::arch) fn constant_last(&self, a: Value, b: Value) -> (Value, Value) {
        if self.func.as_bits(a).is_some() {
            (b, a)
        } else {
            (a, b)
        }
    }

    /// Returns the comparison that holds when `condition` is not zero. Any constant is the second
    /// operand, and `None` stands for zero.
    pub(in crate::arch) fn relation(&self, condition: Value) -> (Cond, Value, Option<Value>) {
        let (cond, a, b) = match self.comparison(condition) {
            Some((cond, a, b)) if self.func.as_bits(a).is_some() => (cond.swapped(), b, a),
            Some(comparison) => comparison,
            None => return (Cond::Ne, condition, None),
        };
        (cond, a, self.unless_zero(b))
    }

    /// Returns a shift count modulo the width, if it is a constant.
    pub(in crate::arch) fn shift_count(&self, count: Value, width: Width) -> Option<u8> {
        Some((self.func.as_bits(count)? % u64::from(width.bits())) as u8)
    }

    /// Returns what the load or store `value` does, and names the register that it writes or reads.
    pub(in crate::arch) fn transferred(&mut self, value: Value) -> (Transfer, Source) {
        match self.func[value] {
            ir::Inst::Load { access, .. } => {
                let from = access.width;
                let signed = access.signed;
                let to = self.func.ty(value).width();
                (Transfer::Load { from, to, signed }, Some(self.write(value)))
            }
            ir::Inst::Store { access, value, .. } => {
                let stored = self.unless_zero(self.low_bits(value));
                (
                    Transfer::Store(access.width),
                    stored.map(|it| self.read(it)),
                )
            }
            inst => unreachable!("{inst:?} is no load or store"),
        }
    }

    /// Names the operands of the atomic update `old`. They are late uses, since a retry reads them
    /// again after the result is written.
    pub(in crate::arch) fn atomic(&mut self, old: Value) -> Atomic<Opd> {
        let ir::Inst::Atomic {
            update,
            width,
            order,
            expected,
            value,
            address,
        } = self.func[old]
        else {
            unreachable!("it is an update")
        };
        let [value, address] =
            [value, address].map(|it| self.operand(it, Role::LateUse, Constraint::Register));
        let expected = if update == Update::CompareAndSwap {
            self.operand(expected, Role::LateUse, Constraint::Register)
        } else {
            value
        };
        Atomic {
            update,
            width,
            order,
            regs: [self.write(old), expected, value, address],
        }
    }

    /// Returns the base and offset for an access, folding in a small constant that is added to
    /// `address`.
    fn displaced(&self, address: Value, offset: i32) -> (Value, i32) {
        if let Some(ir::Inst::Binary(BinaryOp::Add, base, distance)) = self.absorbable(address)
            && let Some(distance @ 0..2048) = self.func.as_signed(distance)
            && !self.func[base].is_constant()
        {
            return (base, offset + distance as i32);
        }
        (address, offset)
    }

    /// Names the base of an access at `address + offset`, and returns it with the offset from it.
    #[inline(always)]
    pub(in crate::arch) fn base(&mut self, address: Value, offset: i32) -> (Base, i32) {
        if let Some((slot, offset)) = self.in_frame(address, offset) {
            self.use_frame();
            return (Base::Slot(slot), offset);
        }
        let (address, offset) = self.displaced(address, offset);
        (Base::Reg(self.read(address)), offset)
    }

    /// Selects a load, a store, a blit, a stack operation or a thread-local's address.
    pub(in crate::arch) fn memory(&mut self, value: Value) {
        let inst = match self.func[value] {
            ir::Inst::Load {
                address, offset, ..
            }
            | ir::Inst::Store {
                address, offset, ..
            } => {
                let (base, offset) = self.base(address, offset);
                let (transfer, reg) = self.transferred(value);
                Shared::Access {
                    transfer,
                    reg,
                    base,
                    offset,
                }
            }
            ir::Inst::Blit { from, to, size } => Shared::Blit {
                from: self.read(from),
                to: self.read(to),
                size,
                cursors: if size > LONGEST_UNROLLED_BLIT {
                    Some([(); 2].map(|()| self.spare(Class::Int)))
                } else {
                    None
                },
            },
            ir::Inst::Alloc(size) => {
                self.use_frame();
                Shared::Alloc {
                    size: self.read(size),
                    dst: self.write(value),
                }
            }
            ir::Inst::StackSave => {
                self.use_frame();
                Shared::SaveStack(self.write(value))
            }
            ir::Inst::StackRestore(mark) => {
                self.use_frame();
                Shared::RestoreStack(self.read(mark))
            }
            ir::Inst::ThreadLocal(symbol) => {
                let dst = if self.settings.tls_model(symbol).is_call() {
                    self.make_call();
                    self.write_fixed(value, T::RESULT)
                } else {
                    self.write(value)
                };
                Shared::ThreadLocal { dst, symbol }
            }
            inst => unreachable!("{inst:?} does not reach selection"),
        };
        self.emit(inst);
    }
}
