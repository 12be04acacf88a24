//! Lowers the vector operations that a machine lacks.

mod halves;
mod lanewise;

use crate::ir::{Value, Writer};
pub(crate) use halves::split_vectors;

/// Writes an expansion of the vector operation `value`, and returns its result.
pub(super) fn spell_out(out: &mut Writer, value: Value) -> Value {
    lanewise::lanewise(out, value)
}
