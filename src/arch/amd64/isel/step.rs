//! Names the operands of one vector instruction, and folds a load or a constant into it where its
//! form allows.

use super::super::inst::{Src, VectorSrc, X64};
use super::super::packed::Packed;
use super::Selector;
use crate::codegen::mach::{Constraint, Role, VReg};
use crate::codegen::{Opd, Target, Virtual};
use crate::ir::{Ty, Value};
use crate::machine::{Features, Size};

/// One real instruction, the type of vector that it works on, and its immediate, if any.
#[derive(Clone, Copy)]
pub(super) struct Step(pub &'static Packed, pub Ty, pub Option<u8>);

/// A source of a step: an IR value, or what an earlier step has made.
#[derive(Clone, Copy)]
pub(super) enum Input {
    Value(Value),
    Made(VReg),
}

impl From<Value> for Input {
    fn from(value: Value) -> Input {
        Input::Value(value)
    }
}

impl From<VReg> for Input {
    fn from(vreg: VReg) -> Input {
        Input::Made(vreg)
    }
}

impl Virtual for Input {
    fn vreg<T: Target>(self, selector: &mut crate::codegen::Selector<T>) -> VReg {
        match self {
            Input::Value(value) => value.vreg(selector),
            Input::Made(vreg) => vreg,
        }
    }
}

impl Selector<'_> {
    /// Emits `step` into `to`. `a` is the source that the SSE form overwrites, and `b` the one that
    /// may be in memory.
    pub(super) fn finish(
        &mut self,
        Step(form, ty, imm): Step,
        to: impl Virtual,
        a: Option<Opd>,
        b: Option<VectorSrc>,
    ) {
        let dst = if a.is_some() && !self.settings.has(Features::V3) {
            self.write_tied(to)
        } else {
            self.write(to)
        };
        self.emit(X64::Packed {
            form,
            size: Size::of(ty),
            dst,
            a,
            b,
            imm,
        });
    }

    /// Returns a new virtual register of type `ty`, which `write` defines.
    pub(super) fn made(&mut self, ty: Ty, write: impl FnOnce(&mut Self, VReg)) -> VReg {
        let result = self.like(ty);
        write(self, result);
        result
    }

    /// Returns the bits of a constant that is best read from memory by the instruction that uses
    /// it. In a loop it is better in a register, and zero is always.
    fn literal_to_fold(&self, value: Value) -> Option<u128> {
        let is_foldable = self.func.ty(value) == Ty::V128 && !self.is_in_loop();
        self.func
            .as_lanes(value)
            .filter(|&bits| is_foldable && bits != 0)
    }

    /// Names the vector that `step` reads last, which may be in memory. SSE needs such memory to be
    /// aligned, as only a literal is sure to be.
    pub(super) fn last_source(&mut self, step: Step, input: Input, role: Role) -> VectorSrc {
        if let Input::Value(value) = input
            && step.0.reads_memory
        {
            if let Some(bits) = self.literal_to_fold(value) {
                return VectorSrc::Literal(bits.to_le_bytes());
            } else if self.settings.has(Features::V3) && !self.func[value].is_trapping() {
                // Some steps read only a part of their source, so a trapping load stays apart.
                return self
                    .reg_or_mem(value, self.func.ty(value).width(), role)
                    .into();
            }
        }
        Src::Opd(self.operand(input, role, Constraint::Register)).into()
    }

    /// Works as [`Self::last_source`] does, for a step that reads all of the vector.
    fn whole_source(&mut self, step: Step, value: Value, role: Role) -> VectorSrc {
        if self.func[value].is_trapping() && step.0.reads_memory && self.settings.has(Features::V3)
        {
            return self
                .reg_or_mem(value, self.func.ty(value).width(), role)
                .into();
        }
        self.last_source(step, value.into(), role)
    }

    /// Orders the operands of a commutative operation, so that one that can be folded is second.
    pub(super) fn with_memory_second(&self, a: Value, b: Value) -> (Value, Value) {
        let is_foldable = |it: Value| {
            self.func[it].is_constant()
                || self.settings.has(Features::V3) && self.whole_load(it).is_some()
        };
        if is_foldable(a) && self.whole_load(b).is_none() {
            (b, a)
        } else {
            (a, b)
        }
    }

    /// Emits an instruction with one source, whose destination is separate even in SSE.
    pub(super) fn unary_step(&mut self, step: Step, to: impl Virtual, a: impl Into<Input>) {
        let a = self.last_source(step, a.into(), Role::Use);
        self.finish(step, to, None, Some(a));
    }

    /// Emits an instruction with one source, which the SSE form overwrites.
    pub(super) fn in_place_step(&mut self, step: Step, to: impl Virtual, a: impl Virtual) {
        let a = self.read(a);
        self.finish(step, to, Some(a), None);
    }

    pub(super) fn binary_step(
        &mut self,
        step: Step,
        to: impl Virtual,
        a: impl Virtual,
        b: impl Into<Input>,
    ) {
        let a = self.read(a);
        let b = self.last_source(step, b.into(), self.second_vector_role());
        self.finish(step, to, Some(a), Some(b));
    }

    /// Emits an instruction whose sources the emitter may exchange, so that either may share the
    /// destination's register.
    pub(super) fn commutative_step(&mut self, step: Step, to: Value, a: Value, b: Value) {
        let (a, b) = self.with_memory_second(a, b);
        let a = self.read(a);
        let b = self.whole_source(step, b, Role::Use);
        self.finish(step, to, Some(a), Some(b));
    }

    /// Returns the role of a second source. Without AVX, the first is copied to the destination
    /// before the second is read.
    pub(super) fn second_vector_role(&self) -> Role {
        if self.settings.has(Features::V3) {
            Role::Use
        } else {
            Role::LateUse
        }
    }

    /// Emits an instruction whose one source is the memory at an address and an offset.
    pub(super) fn load_step(
        &mut self,
        step: Step,
        to: impl Virtual,
        (address, offset): (Value, i32),
    ) {
        let source = Src::Mem(self.address(address, offset, Role::Use));
        self.finish(step, to, None, Some(source.into()));
    }

    /// Emits an instruction that stores all or part of `vector` at an address and an offset.
    pub(super) fn store_step(
        &mut self,
        Step(form, ty, imm): Step,
        vector: Value,
        (address, offset): (Value, i32),
    ) {
        let inst = X64::PackedStore {
            form,
            size: Size::of(ty),
            address: self.address(address, offset, Role::Use),
            src: self.read(vector),
            imm,
        };
        self.emit(inst);
    }
}
