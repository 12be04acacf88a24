//! How a target names the operands of the instruction that it is about to emit.

use std::ops::Index;

use super::{Selector, Target};
use crate::codegen::mach::{Constant, Constraint, Operand, Role, VReg, VRegInfo};
use crate::codegen::regalloc::Location;
use crate::ir::{Inst, Ty, Value};
use crate::machine::{Class, PReg, RegSet, Size};

/// An operand's place among those of its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opd(u8);

impl Index<Opd> for [Location] {
    type Output = Location;

    #[inline]
    fn index(&self, operand: Opd) -> &Location {
        &self[usize::from(operand.0)]
    }
}

/// An IR value, or a register that selection has made up.
pub(crate) trait Virtual: Copy {
    fn vreg<T: Target>(self, selector: &mut Selector<T>) -> VReg;
}

impl Virtual for VReg {
    fn vreg<T: Target>(self, _: &mut Selector<T>) -> VReg {
        self
    }
}

impl Virtual for Value {
    #[inline]
    fn vreg<T: Target>(self, selector: &mut Selector<T>) -> VReg {
        selector.vreg(self)
    }
}

impl<T: Target> Selector<'_, T> {
    /// Asks for a value to be computed.
    #[inline]
    pub(super) fn vreg(&mut self, mut value: Value) -> VReg {
        loop {
            let ty = self.func.ty(value);
            let constant = match self.func[value] {
                Inst::Bits(bits) => Constant::Bits(bits, ty),
                Inst::Undefined => Constant::Bits(0, ty),
                Inst::Global(symbol, offset) => Constant::Global(symbol, offset),
                Inst::Slot(slot, offset) => Constant::Slot(slot, offset),
                _ if let Some(vreg) = self.values[value].vreg => return vreg,
                Inst::Copy(original) => {
                    value = original;
                    continue;
                }
                _ if let Some(original) = T::alias(self.func, value) => {
                    value = original;
                    continue;
                }
                _ => {
                    let vreg = self.like(ty);
                    return *self.values[value].vreg.insert(vreg);
                }
            };
            // The uses of a constant share a register within one loop, or else within one block.
            let scope = self
                .loops
                .innermost(self.block)
                .map_or(self.block, |it| self.loops.all[it].header);
            return match self.values[value] {
                super::ValueInfo {
                    vreg: Some(vreg),
                    block,
                    ..
                } if block == Some(scope) => vreg,
                _ => {
                    let vreg = self.constant(constant);
                    self.values[value].block = Some(scope);
                    *self.values[value].vreg.insert(vreg)
                }
            };
        }
    }

    /// A new register, for one instruction to write and later ones to read.
    #[inline]
    pub fn temporary(&mut self, class: Class) -> VReg {
        self.out.vregs.push(VRegInfo {
            class,
            size: Size::Scalar,
            constant: None,
        })
    }

    /// Likewise, for a value of any type.
    #[inline]
    pub fn like(&mut self, ty: Ty) -> VReg {
        self.out.vregs.push(VRegInfo {
            class: Class::of(ty),
            size: Size::of(ty),
            constant: None,
        })
    }

    pub fn constant(&mut self, constant: Constant) -> VReg {
        let class = if let Constant::Bits(_, ty) = constant {
            Class::of(ty)
        } else {
            Class::Int
        };
        self.out.vregs.push(VRegInfo {
            class,
            size: Size::Scalar,
            constant: Some(constant),
        })
    }

    #[inline]
    pub fn operand(&mut self, value: impl Virtual, role: Role, place: Constraint) -> Opd {
        let vreg = value.vreg(self);
        let index = self.next.operands.len() as u8;
        self.next.operands = self
            .out
            .operands
            .append(self.next.operands, Operand { vreg, role, place });
        Opd(index)
    }

    #[inline]
    pub fn read(&mut self, value: impl Virtual) -> Opd {
        self.operand(value, Role::Use, Constraint::Register)
    }

    #[inline]
    pub fn read_fixed(&mut self, value: impl Virtual, reg: PReg) -> Opd {
        self.operand(value, Role::Use, Constraint::Fixed(reg))
    }

    #[inline]
    pub fn write(&mut self, value: impl Virtual) -> Opd {
        self.operand(value, Role::Def, Constraint::Register)
    }

    #[inline]
    pub fn write_tied(&mut self, value: impl Virtual) -> Opd {
        self.operand(value, Role::Def, Constraint::Tied)
    }

    #[inline]
    pub fn write_fixed(&mut self, value: impl Virtual, reg: PReg) -> Opd {
        self.operand(value, Role::Def, Constraint::Fixed(reg))
    }

    /// A register that the instruction has to itself.
    pub fn spare(&mut self, class: Class) -> Opd {
        let vreg = self.temporary(class);
        self.operand(vreg, Role::EarlyDef, Constraint::Register)
    }

    pub fn clobber(&mut self, regs: impl Into<RegSet>) {
        self.next.clobbers |= regs;
    }

    /// Says that the instruction addresses a slot or moves the stack pointer.
    pub fn touch_frame(&mut self) {
        self.next.needs_frame = true;
    }

    /// Says that the instruction calls a function.
    pub fn make_call(&mut self) {
        self.clobber(
            (RegSet::class(Class::Int) | RegSet::class(Class::Float))
                - self.settings.registers().callee_saved,
        );
        self.touch_frame();
        self.next.is_call = true;
        self.frame.has_calls = true;
    }
}
