//! Operations on vectors.
//!
//! AVX2's shuffles mostly work on each 128 bits apart, so what crosses that line takes a further step.

use super::super::inst::{Src, X64};
use super::super::packed::*;
use super::Selector;
use crate::codegen::mach::{Constraint, Role, VReg};
use crate::codegen::{Opd, Virtual};
use crate::ir::{Inst, Lane, Side, Ty, Value, VectorOp, Width};
use crate::machine::{Features, Size};

/// The instruction that does the work of an operation.
fn main_form(op: VectorOp, lane: Lane) -> Option<&'static Packed> {
    use VectorOp::*;
    let by_lane = |forms: &[&'static Packed]| forms.get(lane as usize).copied();
    let by_shift = |shift: crate::ir::Shift, forms: [&[&'static Packed]; 3], first: Lane| {
        forms[shift as usize]
            .get((lane as usize).checked_sub(first as usize)?)
            .copied()
    };
    let of_floats = |single, double| {
        lane.is_float()
            .then_some(if lane == Lane::Single { single } else { double })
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
        Equal => by_lane(&[&PCMPEQB, &PCMPEQW, &PCMPEQD, &PCMPEQQ, &CMPPS, &CMPPD]),
        Greater => by_lane(&[&PCMPGTB, &PCMPGTW, &PCMPGTD, &PCMPGTQ, &CMPPS, &CMPPD]),
        AtLeast => of_floats(&CMPPS, &CMPPD),
        UGreater => None,
        Shift(shift, _) => by_shift(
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
        WordProduct { is_signed } => Some(if is_signed { &PMULDQ } else { &PMULUDQ }),
        PairProducts => Some(&PMADDWD),
        Distances => Some(&PSADBW),
        ToFloat => Some(&CVTDQ2PS),
        ToInt => Some(&CVTTPS2DQ),
        Widen { .. } if lane == Lane::Single => Some(&CVTPS2PD),
        Widen {
            is_signed: true, ..
        } => by_lane(&[&PMOVSXBW, &PMOVSXWD, &PMOVSXDQ]),
        Widen { .. } => by_lane(&[&PMOVZXBW, &PMOVZXWD, &PMOVZXDQ]),
        WordsToDoubles(_) => Some(&CVTDQ2PD),
        Narrow if lane == Lane::Single => Some(&CVTPD2PS),
        Narrow => (lane == Lane::Word).then_some(&SHUFPS),
        Pack => by_lane(&[&PACKUSWB, &PACKSSDW]),
        DoublesToWords => Some(&CVTTPD2DQ),
        Interleave(Side::Low) => by_lane(&[&PUNPCKLBW, &PUNPCKLWD, &PUNPCKLDQ]),
        Interleave(Side::High) => by_lane(&[&PUNPCKHBW, &PUNPCKHWD, &PUNPCKHDQ]),
        Reverse | Splat => Some(&PSHUFD),
        Down(_) | First => Some(&PSRLDQ),
    }
}

pub(in super::super) fn has_vector(op: VectorOp, lane: Lane, ty: Ty, features: Features) -> bool {
    let crosses = matches!(op, VectorOp::Interleave(_)) && ty == Ty::V256;
    !crosses && main_form(op, lane).is_some_and(|it| it.form(Size::of(ty), features).is_some())
}

/// Orders for `pshufd` and its kin, which give two bits for each lane.
const REVERSED: u8 = 0b00_01_10_11;
const HALVES_SWAPPED: u8 = 0b01_00_11_10;
const LOW_HALF_TWICE: u8 = 0b01_00_01_00;
const MIDDLE_SWAPPED: u8 = 0b11_01_10_00;
const EVEN_OF_BOTH: u8 = 0b10_00_10_00;

/// One real instruction, on vectors of a type.
#[derive(Clone, Copy)]
struct Step(&'static Packed, Ty, Option<u8>);

impl Selector<'_> {
    pub(super) fn vector(&mut self, value: Value) {
        let ty = self.func.ty(value);
        match self.func[value] {
            Inst::VectorLoad(address, offset) => {
                let source = Src::Mem(self.address(address, offset, Role::Use));
                self.finish(Step(&LOAD, ty, None), value, None, Some(source));
            }
            Inst::VectorStore {
                value,
                address,
                offset,
            } => {
                let inst = X64::PackedStore {
                    size: Size::of(self.func.ty(value)),
                    address: self.address(address, offset, Role::Use),
                    src: self.read(value),
                };
                self.emit(inst);
            }
            Inst::Vector(op, lane, a, b) => self.vector_op(value, op, lane, [a, b]),
            _ => self.emit(X64::EndVectors),
        }
    }

    fn vector_op(&mut self, value: Value, op: VectorOp, lane: Lane, [a, b]: [Value; 2]) {
        use VectorOp::*;
        let (ty, form) = (
            self.func.ty(value),
            main_form(op, lane).expect("the vectoriser has asked"),
        );
        let with = |imm| Step(form, ty, Some(imm));
        let plain = Step(form, ty, None);
        match op {
            Splat => self.splat(value, a),
            First => self.unary_step(
                Step(
                    if ty == Ty::Long { &TO_LONG } else { &TO_WORD },
                    Ty::V128,
                    None,
                ),
                value,
                a,
            ),
            Down(16) => self.unary_step(Step(&EXTRACT, ty, Some(1)), value, a),
            Down(count) | Shift(_, count) => self.in_place_step(with(count), value, a),
            Abs | Sqrt | ToFloat | ToInt => self.unary_step(plain, value, a),
            // The predicates are equal, less, and less or equal.
            Equal if lane.is_float() => self.binary_step(with(0), value, a, b),
            Greater if lane.is_float() => self.binary_step(with(1), value, b, a),
            AtLeast => self.binary_step(with(2), value, b, a),
            Widen { side, .. } | WordsToDoubles(side) => self.widen(plain, value, a, side),
            Narrow | DoublesToWords if lane == Lane::Single => {
                let [low, high] =
                    [a, b].map(|it| self.made(ty, |this, to| this.unary_step(plain, to, it)));
                let join = if ty == Ty::V256 {
                    Step(&INSERT, ty, Some(1))
                } else {
                    Step(&PUNPCKLQDQ, ty, None)
                };
                self.binary_step(join, value, low, high);
            }
            Narrow | Pack => {
                let step = if op == Narrow {
                    with(EVEN_OF_BOTH)
                } else {
                    plain
                };
                self.then_across(value, MIDDLE_SWAPPED, |this, to| {
                    this.binary_step(step, to, a, b)
                });
            }
            Reverse => self.reverse(value, lane, a),
            _ => {
                let is_commutative = matches!(
                    op,
                    Add | Mul
                        | And
                        | Or
                        | Xor
                        | Min
                        | Max
                        | UMin
                        | UMax
                        | Equal
                        | PairProducts
                        | Distances
                );
                let is_free = |it| {
                    self.settings.has(Features::V3)
                        && self.has_one_use(it)
                        && self.repeatable_load(it).is_some()
                };
                let (a, b) = if is_commutative && is_free(a) {
                    (b, a)
                } else {
                    (a, b)
                };
                // SSE takes an operand from memory only if it is aligned.
                if let Some((address, offset)) = self
                    .repeatable_load(b)
                    .filter(|_| is_free(b) && !matches!(op, ShiftAll(_)))
                {
                    let (a, b) = (
                        self.read(a),
                        Src::Mem(self.address(address, offset, Role::Use)),
                    );
                    return self.finish(plain, value, Some(a), Some(b));
                }
                self.binary_step(plain, value, a, b);
            }
        }
    }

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

    fn made(&mut self, ty: Ty, write: impl FnOnce(&mut Self, VReg)) -> VReg {
        let result = self.like(ty);
        write(self, result);
        result
    }

    fn unary_step(&mut self, step: Step, to: impl Virtual, a: impl Virtual) {
        let a = Src::Opd(self.read(a));
        self.finish(step, to, None, Some(a));
    }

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
        let (a, b) = (self.read(a), self.operand(b, role, Constraint::Register));
        self.finish(step, to, Some(a), Some(Src::Opd(b)));
    }

    /// Puts the four longs of a 256-bit result in `order`.
    fn then_across(&mut self, value: Value, order: u8, write: impl FnOnce(&mut Self, VReg)) {
        if self.func.ty(value) == Ty::V128 {
            let to = value.vreg(self);
            return write(self, to);
        }
        let within = self.made(Ty::V256, write);
        self.unary_step(Step(&PERMQ, Ty::V256, Some(order)), value, within);
    }

    fn splat(&mut self, value: Value, scalar: Value) {
        let (ty, is_long) = (
            self.func.ty(value),
            self.func.ty(scalar).width() == Width::Long,
        );
        if let Some(bits @ (0 | -1)) = self.func.as_signed(scalar) {
            let (form, dst) = (if bits == 0 { &PXOR } else { &PCMPEQD }, self.write(value));
            return self.emit(X64::Packed {
                form,
                size: Size::of(ty),
                dst,
                a: Some(dst),
                b: Some(Src::Opd(dst)),
                imm: None,
            });
        }
        let first = match self.func.ty(scalar).is_float() {
            true => scalar.vreg(self),
            false => self.made(Ty::V128, |this, to| {
                this.unary_step(
                    Step(
                        if is_long { &FROM_LONG } else { &FROM_WORD },
                        Ty::V128,
                        None,
                    ),
                    to,
                    scalar,
                )
            }),
        };
        let step = match ty {
            Ty::V256 => Step(if is_long { &PBROADCASTQ } else { &PBROADCASTD }, ty, None),
            _ => Step(&PSHUFD, ty, Some(if is_long { LOW_HALF_TWICE } else { 0 })),
        };
        self.unary_step(step, value, first);
    }

    fn widen(&mut self, step: Step, value: Value, a: Value, side: Side) {
        let ty = step.1;
        if let Some((address, offset)) = self.repeatable_load(a) {
            let half = Src::Mem(self.address(
                address,
                offset + side as i32 * ty.bytes() as i32 / 2,
                Role::Use,
            ));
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

    fn reverse(&mut self, value: Value, lane: Lane, a: Value) {
        let (ty, mut a) = (self.func.ty(value), a.vreg(self));
        if lane == Lane::Byte {
            let [left, right] = [&PSLLW, &PSRLW].map(|form| {
                self.made(ty, |this, to| {
                    this.in_place_step(Step(form, ty, Some(8)), to, a)
                })
            });
            a = self.made(ty, |this, to| {
                this.binary_step(Step(&POR, ty, None), to, left, right)
            });
        }
        for form in [&PSHUFLW, &PSHUFHW]
            .into_iter()
            .filter(|_| lane.width() <= Width::Half)
        {
            a = self.made(ty, |this, to| {
                this.unary_step(Step(form, ty, Some(REVERSED)), to, a)
            });
        }
        let order = if lane.width() == Width::Word {
            REVERSED
        } else {
            HALVES_SWAPPED
        };
        self.then_across(value, HALVES_SWAPPED, |this, to| {
            this.unary_step(Step(&PSHUFD, ty, Some(order)), to, a)
        });
    }
}
