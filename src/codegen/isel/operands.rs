//! The methods by which a target names the operands and clobbers of its next instruction.

use std::ops::Index;

use super::{Driver, Selector, Target};
use crate::codegen::mach::{Constant, Constraint, Operand, Role, VReg};
use crate::codegen::regalloc::Location;
use crate::ir::{Ty, Value};
use crate::machine::{Class, PReg, RegSet, Size};

/// The index of an operand within its instruction. An emitter looks up the operand's location by
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Opd(u8);

impl Index<Opd> for [Location] {
    type Output = Location;

    #[inline]
    fn index(&self, operand: Opd) -> &Location {
        &self[usize::from(operand.0)]
    }
}

/// Something that an operand can name: an IR value, or a register that selection has made up.
pub(crate) trait Virtual: Copy {
    /// Returns the virtual register. For a value, this also asks for it to be computed.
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
    /// Returns the register of `value`, and so asks for it to be computed.
    #[inline]
    fn vreg(&mut self, value: Value) -> VReg {
        match &mut self.driver {
            Driver::Backward(backward) => backward.vreg(value, self.block),
            Driver::Forward(_) => self.forward_vreg(value),
        }
    }

    /// Returns a new register that stands for no IR value.
    #[inline]
    fn make_up(&mut self, class: Class, size: Size, constant: Option<Constant>) -> VReg {
        match &mut self.driver {
            Driver::Backward(backward) => backward.add_vreg(class, size, constant),
            Driver::Forward(walk) => walk.make_up(class, size, constant),
        }
    }

    /// Returns a new scalar register, for one instruction to write and later ones to read.
    pub fn temporary(&mut self, class: Class) -> VReg {
        self.make_up(class, Size::Scalar, None)
    }

    /// Returns a new register, as [`Self::temporary`] does, for a value of any type.
    pub fn like(&mut self, ty: Ty) -> VReg {
        self.make_up(Class::of(ty), Size::of(ty), None)
    }

    /// Returns a register that holds the scalar `constant` wherever it is read.
    pub fn constant(&mut self, constant: Constant) -> VReg {
        self.make_up(constant.class(), Size::Scalar, Some(constant))
    }

    /// Returns a register that holds a constant vector of type `ty` wherever it is read. One of 256
    /// bits has `bits` in both halves.
    pub fn vector_constant(&mut self, bits: u128, ty: Ty) -> VReg {
        match &mut self.driver {
            Driver::Backward(backward) => backward.vector_constant(bits, ty, self.block),
            Driver::Forward(walk) => walk.make_up_vector(bits),
        }
    }

    /// Adds an operand to the next instruction. The methods below are its common cases.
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

    /// Adds a scratch register for the instruction, which shares with no other operand.
    pub fn spare(&mut self, class: Class) -> Opd {
        let vreg = self.temporary(class);
        self.operand(vreg, Role::EarlyDef, Constraint::Register)
    }

    /// Declares that the instruction destroys the contents of `regs`.
    pub fn clobber(&mut self, regs: impl Into<RegSet>) {
        self.next.clobbers |= regs;
    }

    /// Declares that the instruction addresses a slot or moves the stack pointer.
    pub fn use_frame(&mut self) {
        self.next.needs_frame = true;
    }

    /// Declares that the instruction calls a function, and so clobbers the caller-saved registers.
    pub fn make_call(&mut self) {
        let all = RegSet::class(Class::Int) | RegSet::class(Class::Float);
        self.clobber(all - self.settings.registers().callee_saved);
        self.use_frame();
        self.next.is_call = true;
    }
}
