//! A script's arguments and expected results.

use anyhow::{Result, bail, ensure};
use wasmparser::{RefType, ValType};
use wast::core::{NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::token::{F32, F64};
use wast::{WastArg, WastRet};

use crate::layout::Slot;

/// Returns the bits that stand for a script's `ref.extern`. They must not be null's.
fn host_reference(number: u32) -> Slot {
    Slot::from(number) + 1
}

/// Converts arguments, each of which must have the type of its parameter.
pub fn arguments(arguments: &[WastArg], types: &[ValType]) -> Result<Vec<Slot>> {
    ensure!(
        arguments.len() == types.len(),
        "expected {} arguments",
        types.len()
    );
    let convert = |(argument, &ty)| {
        use WastArg::Core;
        Ok(match (argument, ty) {
            (&Core(WastArgCore::I32(it)), ValType::I32) => it as Slot,
            (&Core(WastArgCore::I64(it)), ValType::I64) => it as Slot,
            (&Core(WastArgCore::F32(it)), ValType::F32) => it.bits.into(),
            (&Core(WastArgCore::F64(it)), ValType::F64) => it.bits.into(),
            (Core(WastArgCore::V128(it)), ValType::V128) => Slot::from_le_bytes(it.to_le_bytes()),
            (Core(WastArgCore::RefNull(_)), ValType::Ref(ty)) if ty.is_nullable() => 0,
            (&Core(WastArgCore::RefExtern(it)), ValType::Ref(ty)) if is_extern(ty) => {
                host_reference(it)
            }
            _ => bail!("{argument:?} is not of type {ty}"),
        })
    };
    arguments.iter().zip(types).map(convert).collect()
}

fn is_extern(ty: RefType) -> bool {
    ty.nullable() == RefType::EXTERNREF
}

/// Fails unless the results are those expected.
pub fn compare(results: &[(ValType, Slot)], expected: &[WastRet]) -> Result<()> {
    let is_expected = |(&(ty, bits), pattern): (_, &WastRet)| matches!(pattern, WastRet::Core(pattern) if matches(ty, bits, pattern));
    ensure!(
        results.len() == expected.len() && results.iter().zip(expected).all(is_expected),
        "expected {expected:x?}, got {results:x?}"
    );
    Ok(())
}

fn matches(ty: ValType, bits: Slot, pattern: &WastRetCore) -> bool {
    let address = bits as usize;
    match (pattern, ty) {
        (&WastRetCore::I32(it), ValType::I32) => bits as i32 == it,
        (&WastRetCore::I64(it), ValType::I64) => bits as i64 == it,
        (WastRetCore::F32(it), ValType::F32) => single_matches(bits, it),
        (WastRetCore::F64(it), ValType::F64) => double_matches(bits, it),
        (WastRetCore::V128(it), ValType::V128) => vector_matches(bits, it),
        (WastRetCore::RefNull(_), ValType::Ref(_)) => address == 0,
        (WastRetCore::RefExtern(number), ValType::Ref(ty)) if is_extern(ty) => match *number {
            Some(number) => address as Slot == host_reference(number),
            None => address != 0,
        },
        (WastRetCore::RefFunc(None), ValType::Ref(ty)) => {
            address != 0 && (ty.nullable() == RefType::FUNCREF || ty.is_concrete_type_ref())
        }
        (WastRetCore::Either(patterns), _) => patterns.iter().any(|it| matches(ty, bits, it)),
        _ => false,
    }
}

fn single_matches(bits: Slot, pattern: &NanPattern<F32>) -> bool {
    const QUIET_NAN: u32 = 0x7fc0_0000;
    let bits = bits as u32;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET_NAN << 1,
        NanPattern::ArithmeticNan => bits & QUIET_NAN == QUIET_NAN,
        NanPattern::Value(it) => bits == it.bits,
    }
}

fn double_matches(bits: Slot, pattern: &NanPattern<F64>) -> bool {
    const QUIET_NAN: u64 = 0x7ff8_0000_0000_0000;
    let bits = bits as u64;
    match pattern {
        NanPattern::CanonicalNan => bits << 1 == QUIET_NAN << 1,
        NanPattern::ArithmeticNan => bits & QUIET_NAN == QUIET_NAN,
        NanPattern::Value(it) => bits == it.bits,
    }
}

fn vector_matches(bits: Slot, pattern: &V128Pattern) -> bool {
    match pattern {
        V128Pattern::I8x16(lanes) => all_lanes(bits, lanes, |bits, &it| bits as i8 == it),
        V128Pattern::I16x8(lanes) => all_lanes(bits, lanes, |bits, &it| bits as i16 == it),
        V128Pattern::I32x4(lanes) => all_lanes(bits, lanes, |bits, &it| bits as i32 == it),
        V128Pattern::I64x2(lanes) => all_lanes(bits, lanes, |bits, &it| bits as i64 == it),
        V128Pattern::F32x4(lanes) => all_lanes(bits, lanes, single_matches),
        V128Pattern::F64x2(lanes) => all_lanes(bits, lanes, double_matches),
    }
}

/// Returns whether each lane, shifted to the low end of a slot, matches its pattern.
fn all_lanes<T>(bits: Slot, patterns: &[T], matches: fn(Slot, &T) -> bool) -> bool {
    let shifts = (0..128).step_by(128 / patterns.len());
    shifts
        .zip(patterns)
        .all(|(shift, it)| matches(bits >> shift, it))
}
