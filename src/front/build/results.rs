//! A list of several results, which is a structure in the IL.
//!
//! Its name spells its fields, as in `:results.wld`. So functions that are built apart agree on it,
//! and nobody has to declare it.

use std::fmt::{self, Display, Formatter};

use super::Type;
use crate::front::check::lay_out;
use crate::front::syntax::{Field, FieldKind, Name, RESULTS_PREFIX, Span, TypeDef};
use crate::ir::{self, MemberKind, print};

/// Two or more types, each of a scalar or a vector. It displays as the name of its structure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ResultList(Box<[Type]>);

impl ResultList {
    /// Returns the list, or the rule that it breaks.
    pub fn new(types: &[Type]) -> Result<ResultList, &'static str> {
        if types
            .iter()
            .any(|it| matches!(it, Type::Aggregate(_) | Type::Environment))
        {
            return Err("each of several results must be a scalar or a vector");
        }
        Ok(ResultList(types.into()))
    }

    pub fn types(&self) -> &[Type] {
        &self.0
    }

    /// Lays the structure out.
    pub fn layout(&self) -> ir::Aggregate {
        let field = |ty: &Type| {
            (
                MemberKind::Scalar(ty.width(), !ty.held().is_int()),
                1,
                false,
            )
        };
        lay_out(&self.to_string(), 1, self.0.iter().map(field), false)
    }

    /// Returns the structure's definition.
    pub fn definition(&self, span: Span) -> TypeDef<'static> {
        let field = |ty: &Type| Field {
            kind: FieldKind::Scalar(ty.width(), !ty.held().is_int()),
            count: None,
            starts_variant: false,
        };
        TypeDef {
            name: Name::owned(&self.to_string(), span),
            fields: self.0.iter().map(field).collect(),
            ..TypeDef::default()
        }
    }
}

impl Display for ResultList {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(RESULTS_PREFIX)?;
        self.0.iter().try_for_each(|ty| match ty.extension() {
            Some(_) => write!(out, "{}", print::letter(ty.width())),
            None => write!(out, "{ty}"),
        })
    }
}
