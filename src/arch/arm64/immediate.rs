//! Encodes the immediates of AArch64 instructions. Each function returns the instruction's field
//! for a constant, or `None` if the instruction cannot hold it.

use crate::ir::Width;

/// Encodes an immediate for addition or subtraction: twelve bits, perhaps shifted left by twelve.
pub(super) fn arithmetic(value: u64) -> Option<u32> {
    match value {
        ..0x1000 => Some(value as u32),
        _ => (value & !0xff_f000 == 0).then_some(0x1000 | (value >> 12) as u32),
    }
}

/// Encodes an immediate for logic, as `N:immr:imms`. It must be a rotated run of ones within an
/// element of 2, 4, 8, 16, 32 or 64 bits, repeated to fill the register.
pub(super) fn logical(value: u64, width: Width) -> Option<u32> {
    let bits = if width == Width::Long {
        value
    } else {
        (value & width.mask()) * 0x1_0000_0001
    };
    if bits == 0 || bits == u64::MAX {
        return None;
    }
    // Rotate a whole run of ones to the bottom. The zeros of one element are then at the top.
    let turn = (bits & bits.wrapping_add(1)).trailing_zeros() % 64;
    let turned = bits.rotate_right(turn);
    let ones = turned.trailing_ones();
    let period = ones + turned.leading_zeros();
    let immr = turn.wrapping_neg() & (period - 1);
    let imms = ((2 * period).wrapping_neg() | (ones - 1)) & 0x3f;
    (bits.rotate_right(period) == bits).then_some((period / 64) << 12 | immr << 6 | imms)
}

/// Encodes an immediate for `fmov`: a sign, three bits of exponent and four of fraction.
pub(super) fn float(bits: u64, width: Width) -> Option<u32> {
    // The low `dropped` bits must be zero. The exponent's top bit must be followed by `spread`
    // copies of its complement.
    let (dropped, spread) = if width == Width::Long {
        (48, 8)
    } else {
        (19, 5)
    };
    let top = (bits >> (dropped + 6)) & ((2 << spread) - 1);
    let is_held =
        bits.trailing_zeros() >= dropped && (top == 1 << spread || top == (1 << spread) - 1);
    is_held.then_some((bits >> (width.bits() - 1) << 7 | (bits >> dropped) & 0x7f) as u32)
}
