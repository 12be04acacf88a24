//! Finds a row of the table of operations by what it builds and the type of its first operand.

use crate::front::syntax::{Builds, OPERATIONS, Operation, Results};
use crate::ir::{BinaryOp, Ty};

/// No kind of operation has more variants than this, or else building [`ROWS`] fails to compile.
const VARIANTS: usize = 32;
const KINDS: usize = 9;

/// Returns the indices into [`ROWS`] of what an operation builds: a kind, and a variant of that
/// kind.
#[inline(always)]
const fn number(builds: Builds) -> (usize, usize) {
    match builds {
        Builds::Unary(op) => (0, op as usize),
        Builds::Binary(op) => (1, op as usize),
        Builds::Compare(cond) => (2, cond as usize),
        Builds::Overflows(it) => (3, 2 * it.op as usize + it.is_signed as usize),
        Builds::LoadSigned(width) => (4, width as usize),
        Builds::LoadUnsigned(width) => (5, width as usize),
        Builds::Store(width) => (6, width as usize),
        Builds::Atomic(update, width) => (7, 4 * update as usize + width as usize),
        Builds::Select => (8, 0),
        Builds::Fma => (8, 1),
        Builds::Copy => (8, 2),
        Builds::Load => (8, 3),
        Builds::Blit => (8, 4),
        Builds::VaStart => (8, 5),
        Builds::VaArg => (8, 6),
        Builds::Fence => (8, 7),
        Builds::StackSave => (8, 8),
        Builds::StackRestore => (8, 9),
        Builds::Alloc(align) => (8, 10 + align.ilog2() as usize),
    }
}

/// The index in [`OPERATIONS`] of each row, by kind, variant and type of first operand. An entry
/// with no row is out of range. The assertion keeps every index from wrapping.
static ROWS: [[[u16; Results::TYPES.len()]; VARIANTS]; KINDS] = {
    assert!(OPERATIONS.len() < u16::MAX as usize);
    let mut rows = [[[u16::MAX; _]; _]; _];
    let mut index = 0;
    while index < OPERATIONS.len() {
        let operation = &OPERATIONS[index];
        let (kind, variant) = number(operation.builds);
        let mut at = 0;
        while at < Results::TYPES.len() {
            let result = Results::TYPES[at];
            if operation.results.contains(result) {
                rows[kind][variant][operation.operand_type(0, result) as usize] = index as u16;
            }
            at += 1;
        }
        index += 1;
    }
    rows
};

/// Returns the row that has this `builds` and whose first operand has the type `first`, if there is
/// one. `first` is `Void` for an operation with no operand.
#[inline(always)]
pub(super) fn find(builds: Builds, first: Ty) -> Option<&'static Operation> {
    let (kind, variant) = number(builds);
    OPERATIONS.get(usize::from(ROWS[kind][variant][first as usize]))
}

/// Returns whether an operation takes its integers as signed, so that a constant operand has to fit
/// the signed range.
#[inline(always)]
pub(super) fn is_signed(builds: Builds) -> bool {
    use BinaryOp::*;
    match builds {
        Builds::Binary(op) => matches!(op, Div | Rem | Min | Max | MulHigh),
        Builds::Compare(cond) => cond.is_signed(),
        Builds::Overflows(it) => it.is_signed,
        _ => false,
    }
}
