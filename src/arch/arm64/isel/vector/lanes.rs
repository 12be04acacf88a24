//! Selects the moves of single lanes, to and from scalar registers, other lanes and memory.

use super::Selector;
use crate::arch::arm64::inst::{A64, form};
use crate::arch::arm64::neon::{Element, Origin, Vector};
use crate::arch::risc::{Shared, Transfer};
use crate::codegen::mach::VReg;
use crate::codegen::{Opd, Virtual};
use crate::ir::{Inst, LoadOrStore, Mode, Side, Ty, Value, VectorOp, Width};

impl Selector<'_> {
    /// If `scalar` is extracted from a vector for its user alone, returns the lane that has its low
    /// `width`.
    fn extracted(&self, scalar: Value, width: Width) -> Option<Element<Value>> {
        let Inst::Vector(VectorOp::Extract(index), lane, [vector, ..]) = self.absorbable(scalar)?
        else {
            return None;
        };
        let halvings = (lane.width() as u8).checked_sub(width as u8)?;
        Some(Element::new(vector, width, index << halvings))
    }

    /// Returns the lane in which the low `width` of `scalar` already is, if it is in one.
    fn in_lane(&self, scalar: Value, width: Width) -> Option<Element<Value>> {
        let is_float = self.func.ty(scalar).is_float();
        let own = is_float.then_some(Element::new(scalar, width, 0));
        self.extracted(scalar, width).or(own)
    }

    /// If `vector` only repeats one lane of `width` for its user, returns that lane.
    pub(super) fn repeated(&self, vector: Value, width: Width) -> Option<Element<Value>> {
        match self.absorbable(vector)? {
            Inst::Vector(VectorOp::Splat, lane, [scalar, ..]) if lane.width() == width => {
                self.in_lane(scalar, width)
            }
            Inst::Vector(VectorOp::Shuffle, _, operands) => self.repeated_by(operands, width),
            _ => None,
        }
    }

    /// If `scalar` is a load of just `width` that its user can make, returns its address and
    /// offset.
    fn loaded(&self, scalar: Value, width: Width) -> Option<(Value, i32)> {
        let (access, address, offset) = self.absorbable_load(scalar)?;
        (access.width == width).then_some((address, offset))
    }

    /// Names the operands that give the low `width` of `scalar`. `read` names a vector register.
    fn origin(
        &mut self,
        scalar: Value,
        width: Width,
        read: impl FnOnce(&mut Self, Value) -> Opd,
    ) -> Origin {
        if let Some((address, offset)) = self.loaded(scalar, width) {
            let (base, offset) = self.base(address, offset);
            return Origin::Memory(base, offset);
        }
        match self.in_lane(scalar, width) {
            Some(lane) => Origin::Lane(lane.map(|it| read(self, it))),
            None => Origin::Int(self.read(scalar)),
        }
    }

    pub(super) fn splat(&mut self, value: Value, width: Width, scalar: Value) {
        let from = self.origin(scalar, width, |this, it| this.read(it));
        let dst = self.write(value);
        self.own(A64::Vector(Vector::Splat { width, dst, from }));
    }

    /// Selects the replacement of one lane of a vector, `old`, with `scalar`.
    pub(super) fn insert(&mut self, value: Value, old: Element<Value>, scalar: Value) {
        let width = old.width;
        // An instruction that writes a scalar to a vector register clears the rest of it.
        if old.index == 0 && self.is_zero_vector(old.vector) {
            if let Some(place) = self.loaded(scalar, width) {
                return self.load_first(value, width, place);
            } else if let Some(from) = self.in_lane(scalar, width) {
                return self.extract(value, from, None);
            } else if width >= Width::Word {
                return self.unary_step(form::FMOV_TO_FLOAT, width, value, scalar);
            }
        }
        self.replace_lane(value, old, |this, old| {
            this.origin(scalar, width, |this, it| this.read_beside(it, old))
        });
    }

    /// Emits an `Insert`. `origin` names the new lane's operands, given the old vector's register.
    pub(super) fn replace_lane(
        &mut self,
        value: Value,
        old: Element<Value>,
        origin: impl FnOnce(&mut Self, VReg) -> Origin,
    ) {
        let vector = old.vector.vreg(self);
        let inst = Vector::Insert {
            old: self.read(vector),
            from: origin(self, vector),
            dst: old.map(|_| self.write_tied(value)),
        };
        self.own(A64::Vector(inst));
    }

    /// Emits an [`Extract`](Vector::Extract).
    pub(super) fn extract(
        &mut self,
        dst: impl Virtual,
        from: Element<impl Virtual>,
        signed_to: Option<Width>,
    ) {
        let inst = Vector::Extract {
            from: from.map(|it| self.read(it)),
            dst: self.write(dst),
            signed_to,
        };
        self.own(A64::Vector(inst));
    }

    /// Selects an extension of the low `from` of `scalar`, if that is a lane. Otherwise it emits
    /// nothing and returns `None`.
    #[cold]
    pub(in super::super) fn extend_lane(
        &mut self,
        value: Value,
        scalar: Value,
        from: Width,
        is_signed: bool,
    ) -> Option<()> {
        let lane = self.extracted(scalar, from)?;
        let to = self.func.ty(value).width();
        self.extract(value, lane, is_signed.then_some(to));
        Some(())
    }

    /// Returns a register that has this side of `vector`. If only a load fills the low side, the
    /// rest of the vector is not made.
    pub(super) fn side_of(&mut self, vector: Value, side: Side) -> VReg {
        if let Some(
            Inst::Vector(VectorOp::Splat, lane, [scalar, ..])
            | Inst::Vector(VectorOp::Insert(0), lane, [_, scalar, _]),
        ) = self.absorbable(vector)
            && (side, lane.width()) == (Side::Low, Width::Long)
            && let Some(place) = self.loaded(scalar, Width::Long)
        {
            let low = self.like(Ty::V128);
            self.load_first(low, Width::Long, place);
            return low;
        }
        vector.vreg(self)
    }

    /// Loads the first lane of `dst` from an address and an offset, and clears its other lanes.
    fn load_first(&mut self, dst: impl Virtual, width: Width, place: (Value, i32)) {
        let transfer = Transfer::Load {
            from: width,
            to: width,
            signed: false,
        };
        self.access_first(transfer, place, |this| this.write(dst));
    }

    /// Emits a scalar load or store of a vector register, which `name` names. Unlike the
    /// instructions for any lane, these have every addressing mode.
    fn access_first(
        &mut self,
        transfer: Transfer,
        (address, offset): (Value, i32),
        name: impl FnOnce(&mut Self) -> Opd,
    ) {
        let inst = match self.indexed(address, transfer.width()) {
            Some((base, index)) if offset == 0 => Shared::Own(A64::Indexed {
                transfer,
                base: self.read(base),
                index: index.map(|it| self.read(it)),
                reg: Some(name(self)),
            }),
            _ => {
                let (base, offset) = self.base(address, offset);
                Shared::Access {
                    transfer,
                    reg: Some(name(self)),
                    base,
                    offset,
                }
            }
        };
        self.emit(inst);
    }

    /// Selects a store straight from a vector, if it stores a lane. Otherwise it emits nothing and
    /// returns `None`.
    #[cold]
    pub(in super::super) fn store_lane(&mut self, store: Value) -> Option<()> {
        let LoadOrStore {
            access,
            address,
            offset,
            stored,
        } = self.func[store].as_access()?;
        let lane = self.extracted(stored?, access.width)?;
        if matches!(access.mode, Mode::Atomic(_)) {
            return None;
        }
        if lane.index == 0 {
            let transfer = Transfer::Store(access.width);
            self.access_first(transfer, (address, offset), |this| this.read(lane.vector));
        } else {
            let (base, offset) = self.base(address, offset);
            let from = lane.map(|it| self.read(it));
            self.own(A64::Vector(Vector::StoreLane { from, base, offset }));
        }
        Some(())
    }
}
