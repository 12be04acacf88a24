//! Reads the lines that describe scopes and variables, and describes the IL's own temporaries.

use super::Body;
use crate::base::HashSet;
use crate::front::check::function::Fault;
use crate::front::check::{Positions, source_name};
use crate::front::syntax::Problem;
use crate::front::text::keyword::{AT, DBGBEGIN, DBGEND, DBGPARAM};
use crate::front::text::scanner::{Parsed, Word};
use crate::image::{Description, Primitive, SourceType};
use crate::ir::Ty;

impl Body<'_> {
    /// Reads a `dbgvar`, `dbgparam`, `dbgbegin` or `dbgend`, after its keyword.
    #[cold]
    pub(super) fn description(&mut self, word: Word) -> Parsed<()> {
        match word.key {
            DBGBEGIN => self.own.checker.begin_scope(word.span),
            DBGEND => self.own.checker.end_scope(word.span),
            _ => {
                let mut described = self.scanner.described(true)?;
                self.scanner.expect(b',', "`,` and a temporary")?;
                let is_indirect = self.scanner.eat_word(AT).is_some();
                let (temp, span) = self.temp()?;
                if let Positions::None = self.head.positions {
                    let message = "a variable needs a `dbgfile` before its function";
                    return Err(Problem::new(word.span, message));
                }
                let ty = &mut described.ty;
                (self.declared).resolve_debug_type(
                    self.head,
                    ty,
                    described.type_span,
                    &mut self.log,
                );
                let description = Description {
                    name: source_name(&described.name).map_err(Fault::into_problem)?,
                    ty: described.ty,
                    is_parameter: word.key == DBGPARAM,
                    scope: None,
                    is_indirect,
                };
                self.own.checker.describe(description, temp, span);
            }
        }
        Ok(())
    }

    /// Describes each temporary as a variable of its own name.
    #[cold]
    pub(super) fn describe_temporaries(&mut self) {
        let checker = &mut self.own.checker;
        let params = HashSet::from_iter(self.own.params.iter().map(|it| it.0));
        for (temp, ty, span) in Vec::from_iter(checker.assigned_temps()) {
            let primitive = match ty {
                Ty::Word | Ty::Long => Primitive::Signed(ty.bytes() as u8),
                Ty::Single | Ty::Double => Primitive::Float(ty.bytes() as u8),
                _ => Primitive::Vector,
            };
            let description = Description {
                name: self.scanner.text[span.range()][1..].into(),
                ty: SourceType::primitive(primitive),
                is_parameter: params.contains(&temp),
                scope: None,
                is_indirect: false,
            };
            checker.describe(description, temp, span);
        }
    }
}
