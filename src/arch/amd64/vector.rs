//! Says which instruction does each vector operation, and which operations have none at a CPU
//! level. `codegen::lower` spells those out.

use super::packed::*;
use super::shuffle;
use crate::codegen::lower::vector::patterns;
use crate::ir::{Cond, Function, Inst, Lane, Shift, Side, Ty, Value, VectorOp};
use crate::machine::Features;

/// Returns the instruction that does the main work of `op` on this lane, if any level has one.
pub(super) fn main_form(op: VectorOp, lane: Lane) -> Option<&'static Packed> {
    use VectorOp::*;
    // This picks from the instructions for consecutive lanes, of which `first` is the first.
    let from = |first: Lane, forms: &[&'static Packed]| {
        forms
            .get((lane as usize).checked_sub(first as usize)?)
            .copied()
    };
    let bytes_up = |forms| from(Lane::Byte, forms);
    let halves_up = |forms| from(Lane::Half, forms);
    let words_up = |forms| from(Lane::Word, forms);
    let floats = |forms| from(Lane::Single, forms);
    match op {
        And => Some(&PAND),
        AndNot => Some(&PANDN),
        Or => Some(&POR),
        Xor => Some(&PXOR),
        Add => bytes_up(&[&PADDB, &PADDW, &PADDD, &PADDQ, &ADDPS, &ADDPD]),
        Sub => bytes_up(&[&PSUBB, &PSUBW, &PSUBD, &PSUBQ, &SUBPS, &SUBPD]),
        Mul => halves_up(&[&PMULLW, &PMULLD]).or(floats(&[&MULPS, &MULPD])),
        Div => floats(&[&DIVPS, &DIVPD]),
        Abs => bytes_up(&[&PABSB, &PABSW, &PABSD]),
        Min => bytes_up(&[&PMINSB, &PMINSW, &PMINSD]),
        Max => bytes_up(&[&PMAXSB, &PMAXSW, &PMAXSD]),
        UMin => bytes_up(&[&PMINUB, &PMINUW, &PMINUD]),
        UMax => bytes_up(&[&PMAXUB, &PMAXUW, &PMAXUD]),
        Lesser => floats(&[&MINPS, &MINPD]),
        Greater => floats(&[&MAXPS, &MAXPD]),
        Sqrt => floats(&[&SQRTPS, &SQRTPD]),
        Floor | Ceil | RoundToZero | RoundToEven => floats(&[&ROUNDPS, &ROUNDPD]),
        Fma => floats(&[&FMADDPS, &FMADDPD]),
        Compare(Cond::Eq) => bytes_up(&[&PCMPEQB, &PCMPEQW, &PCMPEQD, &PCMPEQQ]),
        Compare(Cond::Sgt) => bytes_up(&[&PCMPGTB, &PCMPGTW, &PCMPGTD, &PCMPGTQ]),
        Compare(Cond::FloatGt | Cond::FloatGe) => None,
        Compare(_) => floats(&[&CMPPS, &CMPPD]),
        Shift(self::Shift::Left) => halves_up(&[&PSLLW, &PSLLD, &PSLLQ]),
        Shift(self::Shift::Right) => halves_up(&[&PSRLW, &PSRLD, &PSRLQ]),
        Shift(self::Shift::RightSigned) => halves_up(&[&PSRAW, &PSRAD]),
        ShiftAll(self::Shift::Left) => halves_up(&[&PSLLW_BY, &PSLLD_BY, &PSLLQ_BY]),
        ShiftAll(self::Shift::Right) => halves_up(&[&PSRLW_BY, &PSRLD_BY, &PSRLQ_BY]),
        ShiftAll(self::Shift::RightSigned) => halves_up(&[&PSRAW_BY, &PSRAD_BY]),
        ShiftEach(self::Shift::Left) => words_up(&[&PSLLVD, &PSLLVQ]),
        ShiftEach(self::Shift::Right) => words_up(&[&PSRLVD, &PSRLVQ]),
        ShiftEach(self::Shift::RightSigned) => words_up(&[&PSRAVD]),
        AddSat => bytes_up(&[&PADDSB, &PADDSW]),
        SubSat => bytes_up(&[&PSUBSB, &PSUBSW]),
        UAddSat => bytes_up(&[&PADDUSB, &PADDUSW]),
        USubSat => bytes_up(&[&PSUBUSB, &PSUBUSW]),
        UAverage => bytes_up(&[&PAVGB, &PAVGW]),
        MulHigh => Some(&PMULHW),
        UMulHigh => Some(&PMULHUW),
        WrappingQ15 => Some(&PMULHRSW),
        WordProduct => Some(&PMULDQ),
        UWordProduct => Some(&PMULUDQ),
        Dot => Some(&PMADDWD),
        ByteDot => Some(&PMADDUBSW),
        Distances => Some(&PSADBW),
        Widen(_) => bytes_up(&[&PMOVSXBW, &PMOVSXWD, &PMOVSXDQ]).or(floats(&[&CVTPS2PD])),
        UWiden(_) => bytes_up(&[&PMOVZXBW, &PMOVZXWD, &PMOVZXDQ]),
        Narrow => halves_up(&[&PACKSSWB, &PACKSSDW]).or(from(Lane::Double, &[&CVTPD2PS])),
        UNarrow => halves_up(&[&PACKUSWB, &PACKUSDW]),
        Truncate => from(Lane::Long, &[&SHUFPS]),
        ToFloat => words_up(&[&CVTDQ2PS]),
        WordsToDoubles(_) => Some(&CVTDQ2PD),
        SinglesToWords => Some(&CVTTPS2DQ),
        DoublesToWords => Some(&CVTTPD2DQ),
        Splat => bytes_up(&[&PBROADCASTB, &PBROADCASTW]).or(Some(&PSHUFD)),
        Extract(0) if lane == Lane::Word => Some(&TO_WORD),
        Extract(0) if lane == Lane::Long => Some(&TO_LONG),
        Extract(_) => bytes_up(&[&PEXTRB, &PEXTRW, &PEXTRD, &PEXTRQ, &PSHUFD, &PSHUFD]),
        Insert(index) if lane == Lane::Double => Some([&MOVSD, &MOVLHPS][usize::from(index)]),
        Insert(_) => bytes_up(&[&PINSRB, &PINSRW, &PINSRD, &PINSRQ, &INSERTPS]),
        Signs => bytes_up(&[&PMOVMSKB]).or(words_up(&[&MOVMSKPS, &MOVMSKPD])),
        Lookup => Some(&PSHUFB),
        Interleave(side) => bytes_up(&INTERLEAVES[side as usize]),
        Reverse => Some(&PSHUFD),
        Down(_) => Some(&PSRLDQ),
        NarrowEach => main_form(Narrow, lane),
        UNarrowEach => main_form(UNarrow, lane),
        InterleaveEach(side) => main_form(Interleave(side), lane),
        LookupEach => Some(&PSHUFB),
        Join => Some(&INSERT),
        LowerHalf => Some(&COPY),
        BitSelect | Shuffle | Swizzle | Neg | CountOnes | MulQ15 => None,
        AddPairs | UAddPairs | UToFloat | ToInt | ToUInt => None,
    }
}

/// Implements [`Target::has_vector`](crate::codegen::Target::has_vector).
pub(super) fn has(op: VectorOp, lane: Lane, ty: Ty, features: Features) -> bool {
    use VectorOp::{Insert, Interleave, Lookup, Signs};
    // On 256 bits, these would work on each half separately, or on only one.
    let is_split = matches!(op, Interleave(_) | Lookup | Insert(_) | Signs);
    if ty == Ty::V256 && (is_split || !features.contains(Features::V3)) {
        return false;
    }
    main_form(op, lane).is_some_and(|form| form.exists(features))
}

/// Returns whether the vector operation `value` is to be spelt out: because it has no instruction,
/// or because its operands allow better code.
#[inline(never)]
pub(super) fn lacks(func: &Function, value: Value, features: Features) -> bool {
    let Inst::Vector(op, lane, operands @ [a, b, c]) = func[value] else {
        return true;
    };
    let ty = func.ty(if op.scalar_result(lane).is_some() {
        a
    } else {
        value
    });
    let is_zero = |operand| func.as_lanes(func.resolve(operand)) == Some(0);
    match op {
        VectorOp::Shuffle => shuffle::find(func, operands, features).is_none(),
        // `vpblendvb` looks only at the top bit of each byte.
        VectorOp::BitSelect => {
            let is_mask = matches!(
                func[func.resolve(a)],
                Inst::Vector(VectorOp::Compare(_), ..)
            );
            !features.contains(Features::V3) || !is_mask || is_zero(b) || is_zero(c)
        }
        VectorOp::Join => false,
        VectorOp::Shift(_) if func.as_bits(b).is_none() => true,
        VectorOp::Insert(0)
            if matches!(lane, Lane::Word | Lane::Long) && func.as_lanes(a) == Some(0) =>
        {
            false
        }
        // Multiplying halves is quicker than widening them for `pmulld`.
        VectorOp::Mul
            if lane == Lane::Word
                && ty == Ty::V128
                && patterns::widened_alike(func, [a, b], lane).is_some() =>
        {
            true
        }
        // `pmovzx` reads only the low side of a register, but any side of memory.
        VectorOp::UWiden(Side::High) if ty == Ty::V128 && !matches!(func[a], Inst::Load { .. }) => {
            true
        }
        _ => !has(op, lane, ty, features),
    }
}
