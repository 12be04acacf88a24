//! Selects operations on vectors, in NEON: what the machine has, and the dispatch on each one.
//!
//! Most operations are one instruction, which [`opcode_of`] gives. A vector has no lanes of its
//! own, so an operand's instruction is folded in only if its lanes are the ones that its user
//! takes.

mod arithmetic;
mod lanes;
mod masks;
mod shuffle;

use super::super::inst::A64;
use super::super::neon::{Element, Immediate, Opcode, Operation, Vector, opcode};
use super::Selector;
use crate::codegen::lower::vector::patterns::{complemented, widened_alike};
use crate::codegen::mach::{Constraint, Role, VReg};
use crate::codegen::{Opd, Virtual};
use crate::ir::{Cond, Function, Inst, Lane, Side, Ty, Value, VectorOp, Width};
use crate::machine::Features;

/// Returns whether selection takes this operation as it is. A `Shift` must also have a constant
/// count.
pub(in crate::arch::arm64) fn has(op: VectorOp, lane: Lane, ty: Ty, _: Features) -> bool {
    use VectorOp::*;
    ty != Ty::V256
        && match op {
            Mul | Min | Max | UMin | UMax => lane != Lane::Long,
            Compare(Cond::Ordered | Cond::Unordered) => false,
            Lesser | Greater | ShiftAll(_) => false,
            MulHigh | UMulHigh | WrappingQ15 | ByteDot | Lookup => false,
            NarrowEach | UNarrowEach | InterleaveEach(_) | LookupEach | Join | LowerHalf => false,
            _ => true,
        }
}

/// Implements [`Target::lacks`](crate::codegen::Target::lacks) for a vector operation.
#[inline(never)]
pub(in crate::arch::arm64) fn lacks(func: &Function, value: Value, features: Features) -> bool {
    match func[value] {
        Inst::Vector(VectorOp::Shift(_), _, [_, count, _]) => {
            func.as_bits(func.resolve(count)).is_none()
        }
        // NEON multiplies longs only if they were words.
        Inst::Vector(VectorOp::Mul, Lane::Long, [a, b, _]) => {
            widened_alike(func, [a, b], Lane::Long).is_none()
        }
        Inst::Vector(op, lane, _) => !has(op, lane, func.ty(value), features),
        _ => false,
    }
}

/// Returns the opcode of an operation that is one instruction on its operands as they are.
fn opcode_of(op: VectorOp, is_float: bool) -> Opcode {
    use {VectorOp::*, opcode::*};
    match op {
        Add if is_float => FADD,
        Sub if is_float => FSUB,
        Neg if is_float => FNEG,
        Abs if is_float => FABS,
        Min if is_float => FMIN,
        Max if is_float => FMAX,
        Xor => EOR,
        Div => FDIV,
        Sqrt => FSQRT,
        Floor => FRINTM,
        Ceil => FRINTP,
        RoundToZero => FRINTZ,
        RoundToEven => FRINTN,
        ToFloat => SCVTF,
        UToFloat => UCVTF,
        ToInt | SinglesToWords => FCVTZS,
        ToUInt => FCVTZU,
        Neg => NEG,
        Abs => ABS,
        Min | UMin => MIN.of(op == Min),
        Max | UMax => MAX.of(op == Max),
        AddSat | UAddSat => QADD.of(op == AddSat),
        SubSat | USubSat => QSUB.of(op == SubSat),
        AddPairs | UAddPairs => ADDLP.of(op == AddPairs),
        CountOnes => CNT,
        UAverage => URHADD,
        MulQ15 => SQRDMULH,
        Interleave(Side::Low) => ZIP1,
        Interleave(Side::High) => ZIP2,
        _ => unreachable!("{op:?} is spelt out, or has a selection of its own"),
    }
}

impl Selector<'_> {
    /// Selects the vector operation `value`.
    #[inline(never)]
    pub(super) fn vector(&mut self, value: Value, op: VectorOp, lane: Lane, operands: [Value; 3]) {
        use VectorOp::*;
        let [a, b, c] = operands;
        let width = lane.width();
        let half = lane.halved().width();
        match op {
            And => self.vector_logic([opcode::AND, opcode::BIC], value, a, b),
            Or => self.vector_logic([opcode::ORR, opcode::ORN], value, a, b),
            AndNot => self.neon(opcode::BIC.on_bytes(), value, &[b, a]),
            Xor if complemented(self.func, value).is_some() => {
                self.neon(opcode::MVN.on_bytes(), value, &[a])
            }
            BitSelect => self.bit_select(value, a, b, c),
            Compare(cond) => self.compare_lanes(value, cond, width, a, b),
            Signs => self.signs(value, width, a),

            Add | Sub if !lane.is_float() => self.vector_sum(value, op == Add, lane, a, b),
            Mul if lane.is_float() => self.float_product(value, lane, a, b),
            Mul => self.vector_product(value, lane, a, b),
            Fma => self.fused(value, lane, operands),
            WordProduct | UWordProduct => self.low_word_product(value, op == WordProduct, a, b),
            Dot => self.dot(value, a, b),
            Distances => self.distances(value, a, b),
            Shift(shift) => self.shift_lanes(value, shift, width, a, b),
            ShiftEach(shift) => self.shift_each(value, shift, width, a, b),

            Widen(side) | UWiden(side) => {
                let widen = match op {
                    _ if lane.is_float() => opcode::FCVTL.on(width),
                    _ => extension(width, op == Widen(side)),
                };
                let source = self.side_of(a, side);
                self.neon(widen.at(side), value, &[source]);
            }
            WordsToDoubles(side) => {
                let longs = self.neon_step(extension(width, true).at(side), &[a]);
                self.neon(opcode::SCVTF.on(Width::Long), value, &[longs]);
            }
            Narrow if lane.is_float() => self.narrow(opcode::FCVTN.on(half), value, a, b),
            Narrow => self.narrow(opcode::SQXTN.on(half), value, a, b),
            UNarrow => self.narrow(opcode::SQXTUN.on(half), value, a, b),
            Truncate => self.neon(opcode::UZP1.on(half), value, &[a, b]),
            // Narrowing saturates, as the scalar conversion does.
            DoublesToWords => {
                let [a, b] = [a, b].map(|it| self.neon_step(opcode::FCVTZS.on(width), &[it]));
                self.narrow(opcode::SQXTN.on(half), value, a, b);
            }

            Splat => self.splat(value, width, a),
            Insert(index) => self.insert(value, Element::new(a, width, index), b),
            Extract(index) => self.extract(value, Element::new(a, width, index), None),
            Shuffle => self.shuffle(value, a, b, c),
            Swizzle => self.look_up(value, a, None, b),
            Down(count) => self.neon(rotation(count), value, &[a, a]),
            Reverse if width == Width::Long => self.neon(rotation(8), value, &[a, a]),
            Reverse => {
                let halves = self.neon_step(opcode::REV64.on(width), &[a]);
                self.neon(rotation(8), value, &[halves, halves]);
            }
            _ => {
                let operation = opcode_of(op, lane.is_float()).on(width);
                self.neon(operation, value, &operands[..op.arity()]);
            }
        }
    }

    /// Narrows `a` into the low side of `value`, and `b` into its high side.
    fn narrow<V: Virtual>(&mut self, operation: Operation, value: Value, a: V, b: V) {
        let low = self.neon_step(operation, &[a]);
        self.update(operation.at(Side::High), value, low, &[b]);
    }

    /// Emits an instruction with one or two sources.
    fn neon(&mut self, operation: Operation, dst: impl Virtual, sources: &[impl Virtual]) {
        let inst = Vector::Compute {
            operation,
            old: None,
            a: self.read(sources[0]),
            b: sources.get(1).map(|&it| self.read(it)),
            dst: self.write(dst),
        };
        self.own(A64::Vector(inst));
    }

    /// Emits an instruction whose result is a new register, and returns that.
    fn neon_step(&mut self, operation: Operation, sources: &[impl Virtual]) -> VReg {
        let step = self.like(Ty::V128);
        self.neon(operation, step, sources);
        step
    }

    /// Emits an instruction that also reads its destination, which starts as `old`.
    fn update(
        &mut self,
        operation: Operation,
        dst: impl Virtual,
        old: impl Virtual,
        sources: &[impl Virtual],
    ) {
        let old = old.vreg(self);
        let inst = Vector::Compute {
            operation,
            old: Some(self.read(old)),
            a: self.read_beside(sources[0], old),
            b: sources.get(1).map(|&it| self.read_beside(it, old)),
            dst: self.write_tied(dst),
        };
        self.own(A64::Vector(inst));
    }

    /// Names a source that has to survive the copy of `old` to the destination.
    fn read_beside(&mut self, source: impl Virtual, old: VReg) -> Opd {
        let source = source.vreg(self);
        let role = if source == old {
            Role::Use
        } else {
            Role::LateUse
        };
        self.operand(source, role, Constraint::Register)
    }

    fn is_zero_vector(&self, value: Value) -> bool {
        self.func.as_lanes(value) == Some(0)
    }
}

/// Returns the instruction that extends integer lanes to twice their width.
fn extension(width: Width, is_signed: bool) -> Operation {
    let shift = opcode::SHLL.of(is_signed);
    shift.on(width).with(Immediate::Left(0))
}

/// Returns the instruction that takes 16 bytes of its two sources, from byte `start` on.
fn rotation(start: u8) -> Operation {
    opcode::EXT.on_bytes().with(Immediate::Start(start))
}
