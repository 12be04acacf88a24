//! Selects the operations between a vector and a scalar. The scalar may be loaded, stored or tested
//! by the same instruction.

use super::super::inst::{Cc, Comparison, Src, Test};
use super::super::packed::*;
use super::Selector;
use super::step::Step;
use crate::codegen::Virtual;
use crate::codegen::lower::vector::patterns::complemented;
use crate::codegen::mach::{Constraint, Role};
use crate::ir::{Access, Cond, Inst, Lane, Ty, Value, VectorOp, Width};
use crate::machine::Features;

/// Returns the immediate with which `pshufd` copies one word or long to every lane.
fn spreading(width: Width, index: u8) -> u8 {
    match width {
        Width::Long => [0b01_00_01_00, 0b11_10_11_10][usize::from(index)],
        _ => 0b01_01_01_01 * index,
    }
}

impl Selector<'_> {
    /// If `scalar` is a load that can be absorbed and that fills a lane, returns its address and
    /// offset.
    fn lane_load(&self, scalar: Value, lane: Lane) -> Option<(Value, i32)> {
        let (access, address, offset) = self.absorbable_load(scalar)?;
        (access.width >= lane.width()).then_some((address, offset))
    }

    /// Moves an integer, or a word or long in memory, to the bottom of `to`, with zeros above.
    fn move_in(&mut self, to: impl Virtual, scalar: Value) {
        let width = self.func.ty(scalar).width();
        let [from_register, from_memory] = match width {
            Width::Long => [&FROM_LONG, &LOAD_LONG],
            _ => [&FROM_WORD, &FROM_WORD],
        };
        match self.lane_load(scalar, Lane::int(width)) {
            Some(place) => self.load_step(Step(from_memory, Ty::V128, None), to, place),
            None => {
                let source = Src::Opd(self.read(scalar)).into();
                self.finish(Step(from_register, Ty::V128, None), to, None, Some(source));
            }
        }
    }

    /// Puts `scalar` in every lane: by a broadcast from memory, or else by a move to the first lane
    /// and then `pshufd` or a broadcast.
    pub(super) fn splat(&mut self, value: Value, lane: Lane, scalar: Value) {
        let ty = self.func.ty(value);
        let width = lane.width();
        let broadcast = match width {
            Width::Long if ty == Ty::V128 => &MOVDDUP,
            _ => [&PBROADCASTB, &PBROADCASTW, &PBROADCASTD, &PBROADCASTQ][width as usize],
        };
        if broadcast.exists(self.settings.platform.features)
            && let Some(place) = self.lane_load(scalar, lane)
        {
            return self.load_step(Step(broadcast, ty, None), value, place);
        }
        let first = if lane.is_float() {
            scalar.vreg(self)
        } else {
            self.made(Ty::V128, |this, to| this.move_in(to, scalar))
        };
        let step = match (ty, width) {
            (Ty::V128, Width::Word | Width::Long) => Step(&PSHUFD, ty, Some(spreading(width, 0))),
            _ => Step(broadcast, ty, None),
        };
        self.unary_step(step, value, first);
    }

    /// Selects the extraction of a lane of `vector`, for which `form` is the general instruction.
    pub(super) fn extract(
        &mut self,
        form: &'static Packed,
        value: Value,
        (lane, index): (Lane, u8),
        vector: Value,
    ) {
        let step = match lane {
            Lane::Word | Lane::Long if index == 0 => Step(form, Ty::V128, None),
            Lane::Single | Lane::Double if index == 0 => Step(&COPY, Ty::V128, None),
            Lane::Single | Lane::Double => {
                Step(form, Ty::V128, Some(spreading(lane.width(), index)))
            }
            _ => Step(form, Ty::V128, Some(index)),
        };
        let source = Src::Opd(self.read(vector)).into();
        self.finish(step, value, None, Some(source));
    }

    /// Selects the replacement of a lane of `vector`, for which `form` is the general instruction.
    pub(super) fn insert(
        &mut self,
        mut form: &'static Packed,
        value: Value,
        (lane, index): (Lane, u8),
        [vector, scalar]: [Value; 2],
    ) {
        let place = self.lane_load(scalar, lane);
        let is_alone = index == 0 && self.func.as_lanes(vector) == Some(0);
        if is_alone && lane.width() >= Width::Word && (!lane.is_float() || place.is_some()) {
            return self.move_in(value, scalar);
        }
        let imm = match lane {
            Lane::Single => Some(index << 4),
            Lane::Double => None,
            _ => Some(index),
        };
        let vector = self.read(vector);
        let source = match place {
            Some((address, offset)) => {
                if lane == Lane::Double {
                    form = [&LOAD_LOW, &LOAD_HIGH][usize::from(index)];
                }
                Src::Mem(self.address(address, offset, Role::Use))
            }
            None => Src::Opd(self.operand(scalar, self.second_vector_role(), Constraint::Register)),
        };
        self.finish(
            Step(form, Ty::V128, imm),
            value,
            Some(vector),
            Some(source.into()),
        );
    }

    /// Selects a store of `scalar` straight from a vector, if it is a lane of one and the CPU level
    /// has an instruction for that. Returns whether it has done so.
    #[cold]
    pub(super) fn store_lane(
        &mut self,
        access: Access,
        scalar: Value,
        place: (Value, i32),
    ) -> bool {
        let Some(Inst::Vector(VectorOp::Extract(index), lane, [vector, ..])) =
            self.absorbable(scalar)
        else {
            return false;
        };
        let (form, imm) = match (lane.width(), index) {
            (Width::Byte, _) => (&PEXTRB, Some(index)),
            (Width::Half, _) => (&STORE_HALF, Some(index)),
            (Width::Word, 0) => (&TO_WORD, None),
            (Width::Word, _) => (&PEXTRD, Some(index)),
            _ => ([&STORE_LOW, &STORE_HIGH][usize::from(index)], None),
        };
        // A 256-bit vector is not live beyond its extraction.
        let is_possible = access.width == lane.width()
            && self.func.ty(vector) == Ty::V128
            && form.exists(self.settings.platform.features);
        if is_possible {
            self.store_step(Step(form, Ty::V128, imm), vector, place);
        }
        is_possible
    }

    /// Returns a test of whether `signs` equals `imm`, if that asks whether a comparison of vectors
    /// holds in no lane or in all. Such a test needs no complement and no narrowing, and one for a
    /// vector of zeros needs only `ptest`.
    #[cold]
    pub(super) fn test_lanes(&mut self, signs: Value, imm: i32, cc: Cc) -> Option<Test> {
        let Inst::Vector(VectorOp::Signs, mut lane, [mut mask, ..]) = self.absorbable(signs)?
        else {
            return None;
        };
        if let Some(Inst::Vector(VectorOp::Narrow, Lane::Half, [halves, zero, _])) =
            self.absorbable(mask)
            && lane == Lane::Byte
            && self.func.as_lanes(zero) == Some(0)
        {
            lane = Lane::Half;
            mask = halves;
        }
        let mut is_all = imm == (1 << lane.count()) - 1;
        if !is_all && imm != 0 {
            return None;
        }
        if let Some(opposite) = self.absorbable(mask).and(complemented(self.func, mask)) {
            is_all = !is_all;
            mask = opposite;
        }
        let Inst::Vector(VectorOp::Compare(cond), compared, [a, b, _]) = self.func[mask] else {
            return None;
        };
        if compared.width() < lane.width() {
            return None;
        }
        let is_zero_test = is_all && cond == Cond::Eq && self.func.as_lanes(b) == Some(0);
        let (comparison, a, b) =
            if is_zero_test && self.absorbable(mask).is_some() && self.settings.has(Features::V2) {
                let [a, b] = match self.absorbable(a) {
                    Some(Inst::Vector(VectorOp::And, _, [a, b, _])) => [a, b],
                    _ => [a, a],
                };
                (Comparison::Vectors, self.read(a), Src::Opd(self.read(b)))
            } else {
                let step = Step(&PMOVMSKB, Ty::V128, None);
                let bits = self.made(Ty::Word, |this, to| this.unary_step(step, to, mask));
                let wanted = Src::Imm(if is_all { 0xffff } else { 0 });
                (Comparison::Subtract(Width::Word), self.read(bits), wanted)
            };
        Some(Test {
            comparison,
            a: Src::Opd(a),
            b,
            cc,
        })
    }
}
