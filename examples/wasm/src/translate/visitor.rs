//! Decodes each operator once, and hands it to the validator and then to the translator.

use wasmparser::{
    FrameKind, FrameStack, FuncValidator, Operator, ValidatorResources, VisitOperator,
    VisitSimdOperator,
};

use super::Translator;

pub struct Visitor<'m> {
    pub validator: FuncValidator<&'m ValidatorResources>,
    pub translator: Translator<'m>,
    /// Where the current operator lies in the module, for the validator's messages.
    pub offset: u64,
}

/// Defines the visitor's method for each operator that wasmparser lists.
macro_rules! validate_and_translate {
    ($(
        @$proposal:ident $operator:ident $({ $($field:ident: $ty:ty),* })? => $method:ident $arity:tt
    )*) => {$(
        fn $method(&mut self $($(, $field: $ty)*)?) -> Self::Output {
            validator!($proposal, self).$method($($($field.clone()),*)?)?;
            let operator = Operator::$operator $({ $($field),* })?;
            if self.translator.is_reachable {
                translate!($proposal, self.translator, &operator);
            } else {
                self.translator.skip(&operator);
            }
            Ok(())
        }
    )*};
}

#[rustfmt::skip]
macro_rules! validator {
    (simd, $visitor:ident) => { $visitor.validator.simd_visitor($visitor.offset) };
    (relaxed_simd, $visitor:ident) => { validator!(simd, $visitor) };
    ($other:ident, $visitor:ident) => { $visitor.validator.visitor($visitor.offset) };
}

#[rustfmt::skip]
macro_rules! translate {
    (simd, $translator:expr, $operator:expr) => { $translator.vector_operator($operator) };
    (threads, $translator:expr, $operator:expr) => { $translator.atomic_operator($operator) };
    ($other:ident, $translator:expr, $operator:expr) => { $translator.operator($operator) };
}

impl<'a> VisitOperator<'a> for Visitor<'_> {
    type Output = wasmparser::Result<()>;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(validate_and_translate);
}

impl<'a> VisitSimdOperator<'a> for Visitor<'_> {
    wasmparser::for_each_visit_simd_operator!(validate_and_translate);
}

impl FrameStack for Visitor<'_> {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(self.validator.get_control_frame(0)?.kind)
    }
}
