//! How a target names the operands of the instruction that it is about to emit.

use std::ops::Index;

use super::{Driver, Selector, Target};
use crate::codegen::mach::{Constant, Constraint, Operand, Role, VReg};
use crate::codegen::regalloc::Location;
use crate::ir::{Ty, Value};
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
    fn vreg(&mut self, value: Value) -> VReg {
        match &mut self.driver {
            Driver::Backward(backward) => backward.vreg(value, self.block),
            Driver::Forward(_) => self.forward_vreg(value),
        }
    }

    #[inline]
    fn make_up(&mut self, class: Class, size: Size, constant: Option<Constant>) -> VReg {
        match &mut self.driver {
            Driver::Backward(backward) => backward.add_vreg(class, size, constant),
            Driver::Forward(walk) => walk.make_up(class, constant),
        }
    }

    /// A new register, for one instruction to write and later ones to read.
    pub fn temporary(&mut self, class: Class) -> VReg {
        self.make_up(class, Size::Scalar, None)
    }

    /// Likewise, for a value of any type.
    pub fn like(&mut self, ty: Ty) -> VReg {
        self.make_up(Class::of(ty), Size::of(ty), None)
    }

    pub fn constant(&mut self, constant: Constant) -> VReg {
        self.make_up(constant.class(), Size::Scalar, Some(constant))
    }

    #[inline]
    pub fn operand(&mut self, value: impl Virtual, role: Role, place: Constraint) -> Opd {
        if let Constraint::Fixed(reg) = place {
            self.fixed |= reg;
            if let Driver::Forward(walk) = &mut self.driver {
                walk.hint = reg.into();
            }
        }
        let vreg = value.vreg(self);
        let index = (self.operands.len() - self.first_operand) as u8;
        self.operands.push(Operand { vreg, role, place });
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
    }
}
