//! Selects operations on vectors, in SSE or AVX2.
//!
//! Most of AVX2's shuffles work on each 128-bit half separately, so an operation that moves lanes
//! between the halves takes a further instruction.

use super::super::form;
use super::super::inst::{Src, X64};
use super::super::packed::*;
use super::Selector;
use crate::codegen::mach::{Constraint, Role, VReg};
use crate::codegen::{Opd, Virtual};
use crate::ir::{Cond, Inst, Lane, Side, Ty, Value, VectorOp, Width};
use crate::machine::{Features, Size};

/// Returns the instruction that does the main work of `op` on this lane, if there is one.
fn main_form(op: VectorOp, lane: Lane) -> Option<&'static Packed> {
    use VectorOp::*;
    let by_lane = |forms: &[&'static Packed]| forms.get(lane as usize).copied();
    let by_shift = |shift: crate::ir::Shift, forms: [&[&'static Packed]; 3], first: Lane| {
        forms[shift as usize]
            .get((lane as usize).checked_sub(first as usize)?)
            .copied()
    };
    let of_floats = |single, double| match lane {
        Lane::Single => Some(single),
        Lane::Double => Some(double),
        _ => None,
    };
    match op {
        Add => by_lane(&[&PADDB, &PADDW, &PADDD, &PADDQ, &ADDPS, &ADDPD]),
        Sub => by_lane(&[&PSUBB, &PSUBW, &PSUBD, &PSUBQ, &SUBPS, &SUBPD]),
        Mul if lane == Lane::Half => Some(&PMULLW),
        Mul if lane == Lane::Word => Some(&PMULLD),
        Mul => of_floats(&MULPS, &MULPD),
        Div => of_floats(&DIVPS, &DIVPD),
        And => Some(&PAND),
        AndNot => Some(&PANDN),
        Or => Some(&POR),
        Xor => Some(&PXOR),
        Min => by_lane(&[&PMINSB, &PMINSW, &PMINSD]),
        Max => by_lane(&[&PMAXSB, &PMAXSW, &PMAXSD]),
        UMin => by_lane(&[&PMINUB, &PMINUW, &PMINUD]),
        UMax => by_lane(&[&PMAXUB, &PMAXUW, &PMAXUD]),
        Lesser => of_floats(&MINPS, &MINPD),
        Abs => by_lane(&[&PABSB, &PABSW, &PABSD]),
        Sqrt => of_floats(&SQRTPS, &SQRTPD),
        Compare(Cond::Eq | Cond::FloatEq) => {
            by_lane(&[&PCMPEQB, &PCMPEQW, &PCMPEQD, &PCMPEQQ, &CMPPS, &CMPPD])
        }
        Compare(Cond::Sgt | Cond::FloatGt) => {
            by_lane(&[&PCMPGTB, &PCMPGTW, &PCMPGTD, &PCMPGTQ, &CMPPS, &CMPPD])
        }
        Compare(Cond::FloatGe) => of_floats(&CMPPS, &CMPPD),
        Shift(shift) => by_shift(
            shift,
            [
                &[&PSLLW, &PSLLD, &PSLLQ],
                &[&PSRLW, &PSRLD, &PSRLQ],
                &[&PSRAW, &PSRAD],
            ],
            Lane::Half,
        ),
        ShiftAll(shift) => by_shift(
            shift,
            [
                &[&PSLLW_BY, &PSLLD_BY, &PSLLQ_BY],
                &[&PSRLW_BY, &PSRLD_BY, &PSRLQ_BY],
                &[&PSRAW_BY, &PSRAD_BY],
            ],
            Lane::Half,
        ),
        ShiftEach(shift) => by_shift(
            shift,
            [&[&PSLLVD, &PSLLVQ], &[&PSRLVD, &PSRLVQ], &[&PSRAVD]],
            Lane::Word,
        ),
        WordProduct => Some(&PMULDQ),
        UWordProduct => Some(&PMULUDQ),
        Dot => Some(&PMADDWD),
        Distances => Some(&PSADBW),
        ToFloat => Some(&CVTDQ2PS),
        SinglesToWords => Some(&CVTTPS2DQ),
        Widen(_) if lane == Lane::Single => Some(&CVTPS2PD),
        Widen(_) => by_lane(&[&PMOVSXBW, &PMOVSXWD, &PMOVSXDQ]),
        UWiden(_) => by_lane(&[&PMOVZXBW, &PMOVZXWD, &PMOVZXDQ]),
        WordsToDoubles(_) => Some(&CVTDQ2PD),
        Narrow if lane == Lane::Double => Some(&CVTPD2PS),
        Truncate => (lane == Lane::Long).then_some(&SHUFPS),
        UNarrow if lane == Lane::Half => Some(&PACKUSWB),
        Narrow if lane == Lane::Word => Some(&PACKSSDW),
        DoublesToWords => Some(&CVTTPD2DQ),
        Interleave(Side::Low) => by_lane(&[&PUNPCKLBW, &PUNPCKLWD, &PUNPCKLDQ]),
        Interleave(Side::High) => by_lane(&[&PUNPCKHBW, &PUNPCKHWD, &PUNPCKHDQ]),
        Reverse | Splat => Some(&PSHUFD),
        Down(_) | Extract(_) => Some(&PSRLDQ),
        _ => None,
    }
}

/// Implements [`Costs::has_vector`](crate::machine::Costs::has_vector).
pub(in super::super) fn has_vector(op: VectorOp, lane: Lane, ty: Ty, features: Features) -> bool {
    let crosses = matches!(op, VectorOp::Interleave(_)) && ty == Ty::V256;
    let exists = |packed| form::vector(packed, Size::of(ty), features).is_some();
    !crosses && main_form(op, lane).is_some_and(exists)
}

// These are immediates for `pshufd` and the like. Each two bits name the source of one lane.
const REVERSED: u8 = 0b00_01_10_11;
const HALVES_SWAPPED: u8 = 0b01_00_11_10;
const LOW_HALF_TWICE: u8 = 0b01_00_01_00;
const MIDDLE_SWAPPED: u8 = 0b11_01_10_00;
const EVEN_OF_BOTH: u8 = 0b10_00_10_00;

/// One real instruction, the type of vector that it works on, and its immediate, if any.
#[derive(Clone, Copy)]
struct Step(&'static Packed, Ty, Option<u8>);

impl Selector<'_> {
    /// Selects a vector load, store or operation, or the end of vector code.
    pub(super) fn vector(&mut self, value: Value) {
        let ty = self.func.ty(value);
        match self.func[value] {
            Inst::Load {
                address, offset, ..
            } => {
                let source = Src::Mem(self.address(address, offset, Role::Use));
                self.finish(Step(&LOAD, ty, None), value, None, Some(source));
            }
            Inst::Store {
                value,
                address,
                offset,
                ..
            } => {
                let inst = X64::PackedStore {
                    size: Size::of(self.func.ty(value)),
                    address: self.address(address, offset, Role::Use),
                    src: self.read(value),
                };
                self.emit(inst);
            }
            Inst::Vector(op, lane, [a, b, _]) => self.vector_op(value, op, lane, [a, b]),
            _ => self.emit(X64::EndVectors),
        }
    }

    /// Selects `value = op(a, b)`. An operation with one operand ignores `b`.
    fn vector_op(&mut self, value: Value, op: VectorOp, lane: Lane, [a, b]: [Value; 2]) {
        use VectorOp::*;
        let ty = self.func.ty(value);
        let form = main_form(op, lane).expect("the vectoriser has asked");
        let with = |imm| Step(form, ty, Some(imm));
        let plain = Step(form, ty, None);
        match op {
            Splat => self.splat(value, a),
            Extract(_) => {
                let form = if ty == Ty::Long { &TO_LONG } else { &TO_WORD };
                self.unary_step(Step(form, Ty::V128, None), value, a);
            }
            Down(16) => self.unary_step(Step(&EXTRACT, ty, Some(1)), value, a),
            Down(count) => self.in_place_step(with(count), value, a),
            Shift(_) => self.in_place_step(with(self.func.as_bits(b).unwrap_or(0) as u8), value, a),
            Abs | Sqrt | ToFloat | SinglesToWords => self.unary_step(plain, value, a),
            // The immediates 0, 1 and 2 of `cmpps` mean equal, less, and less or equal.
            Compare(Cond::FloatEq) => self.binary_step(with(0), value, a, b),
            Compare(Cond::FloatGt) => self.binary_step(with(1), value, b, a),
            Compare(Cond::FloatGe) => self.binary_step(with(2), value, b, a),
            Widen(side) | UWiden(side) | WordsToDoubles(side) => self.widen(plain, value, a, side),
            Narrow | DoublesToWords if lane == Lane::Double => {
                let [low, high] =
                    [a, b].map(|it| self.made(ty, |this, to| this.unary_step(plain, to, it)));
                let join = if ty == Ty::V256 {
                    Step(&INSERT, ty, Some(1))
                } else {
                    Step(&PUNPCKLQDQ, ty, None)
                };
                self.binary_step(join, value, low, high);
            }
            Narrow | UNarrow | Truncate => {
                let step = Step(form, ty, (op == Truncate).then_some(EVEN_OF_BOTH));
                self.then_across(value, MIDDLE_SWAPPED, |this, to| {
                    this.binary_step(step, to, a, b)
                });
            }
            Reverse => self.reverse(value, lane, a),
            _ => {
                let is_commutative = op.is_commutative();
                // SSE can fold only an aligned load, so loads are folded only with AVX.
                let is_foldable = |it| {
                    self.settings.has(Features::V3)
                        && self.has_one_use(it)
                        && self.repeatable_load(it).is_some()
                };
                let (a, b) = if is_commutative && is_foldable(a) {
                    (b, a)
                } else {
                    (a, b)
                };

                if is_foldable(b)
                    && !matches!(op, ShiftAll(_))
                    && let Some((address, offset)) = self.repeatable_load(b)
                {
                    let a = self.read(a);
                    let b = Src::Mem(self.address(address, offset, Role::Use));
                    return self.finish(plain, value, Some(a), Some(b));
                }
                self.binary_step(plain, value, a, b);
            }
        }
    }

    /// Emits `step` into `to`. `a` is the source that the SSE form overwrites, and `b` the one that
    /// may be in memory.
    fn finish(
        &mut self,
        Step(form, ty, imm): Step,
        to: impl Virtual,
        a: Option<Opd>,
        b: Option<Src>,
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
    fn made(&mut self, ty: Ty, write: impl FnOnce(&mut Self, VReg)) -> VReg {
        let result = self.like(ty);
        write(self, result);
        result
    }

    /// Emits an instruction with one source, whose destination is separate even in SSE.
    fn unary_step(&mut self, step: Step, to: impl Virtual, a: impl Virtual) {
        let a = Src::Opd(self.read(a));
        self.finish(step, to, None, Some(a));
    }

    /// Emits an instruction with one source, which the SSE form overwrites.
    fn in_place_step(&mut self, step: Step, to: impl Virtual, a: impl Virtual) {
        let a = self.read(a);
        self.finish(step, to, Some(a), None);
    }

    fn binary_step(&mut self, step: Step, to: impl Virtual, a: impl Virtual, b: impl Virtual) {
        let role = if self.settings.has(Features::V3) {
            Role::Use
        } else {
            Role::LateUse
        };
        let a = self.read(a);
        let b = self.operand(b, role, Constraint::Register);
        self.finish(step, to, Some(a), Some(Src::Opd(b)));
    }

    /// Defines `value` with `write`. If it has 256 bits, `vpermq` then puts its four longs in
    /// `order`.
    fn then_across(&mut self, value: Value, order: u8, write: impl FnOnce(&mut Self, VReg)) {
        if self.func.ty(value) == Ty::V128 {
            let to = value.vreg(self);
            return write(self, to);
        }
        let within = self.made(Ty::V256, write);
        self.unary_step(Step(&PERMQ, Ty::V256, Some(order)), value, within);
    }

    /// Puts `scalar` in every lane: with `pxor` or `pcmpeqd` for all zeros or all ones, and
    /// otherwise with a move to the first lane and then `pshufd` or a broadcast.
    fn splat(&mut self, value: Value, scalar: Value) {
        let ty = self.func.ty(value);
        let is_long = self.func.ty(scalar).width() == Width::Long;
        if let Some(bits @ (0 | -1)) = self.func.as_signed(scalar) {
            let form = if bits == 0 { &PXOR } else { &PCMPEQD };
            let dst = self.write(value);
            return self.emit(X64::Packed {
                form,
                size: Size::of(ty),
                dst,
                a: Some(dst),
                b: Some(Src::Opd(dst)),
                imm: None,
            });
        }
        let first = if self.func.ty(scalar).is_float() {
            scalar.vreg(self)
        } else {
            let form = if is_long { &FROM_LONG } else { &FROM_WORD };
            let step = Step(form, Ty::V128, None);
            self.made(Ty::V128, |this, to| this.unary_step(step, to, scalar))
        };
        let step = match ty {
            Ty::V256 => Step(if is_long { &PBROADCASTQ } else { &PBROADCASTD }, ty, None),
            _ => Step(&PSHUFD, ty, Some(if is_long { LOW_HALF_TWICE } else { 0 })),
        };
        self.unary_step(step, value, first);
    }

    /// Widens one side of `a`. `step` reads the low half of its source, so the high side is first
    /// moved down, or is read straight from memory.
    fn widen(&mut self, step: Step, value: Value, a: Value, side: Side) {
        let ty = step.1;
        if let Some((address, offset)) = self.repeatable_load(a) {
            let offset = offset + side as i32 * ty.bytes() as i32 / 2;
            let half = Src::Mem(self.address(address, offset, Role::Use));
            return self.finish(step, value, None, Some(half));
        }
        let down = if ty == Ty::V256 {
            Step(&EXTRACT, ty, Some(1))
        } else {
            Step(&PSHUFD, ty, Some(HALVES_SWAPPED))
        };
        let half = match side {
            Side::Low => a.vreg(self),
            Side::High => self.made(ty, |this, to| this.unary_step(down, to, a)),
        };
        self.unary_step(step, value, half);
    }

    /// Reverses the lanes of `a`, from the smallest units up.
    ///
    /// ```text
    /// psllw $8; psrlw $8; por    swap the bytes in each half, for bytes
    /// pshuflw; pshufhw           reverse the halves in each long, for bytes and halves
    /// pshufd                     reverse the words, or swap the longs, in each 128 bits
    /// vpermq                     swap the 128-bit halves, for 256 bits
    /// ```
    fn reverse(&mut self, value: Value, lane: Lane, a: Value) {
        let ty = self.func.ty(value);
        let mut a = a.vreg(self);
        if lane == Lane::Byte {
            let [left, right] = [&PSLLW, &PSRLW].map(|form| {
                let shift = Step(form, ty, Some(8));
                self.made(ty, |this, to| this.in_place_step(shift, to, a))
            });
            let or = Step(&POR, ty, None);
            a = self.made(ty, |this, to| this.binary_step(or, to, left, right));
        }
        if lane.width() <= Width::Half {
            for form in [&PSHUFLW, &PSHUFHW] {
                let shuffle = Step(form, ty, Some(REVERSED));
                a = self.made(ty, |this, to| this.unary_step(shuffle, to, a));
            }
        }
        let order = match lane.width() {
            Width::Word => REVERSED,
            _ => HALVES_SWAPPED,
        };
        self.then_across(value, HALVES_SWAPPED, |this, to| {
            this.unary_step(Step(&PSHUFD, ty, Some(order)), to, a)
        });
    }
}
