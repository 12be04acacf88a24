//! The grammar of what the input describes for debuggers: names and types.

use super::scanner::{Parsed, Scanner};
use crate::front::syntax::{Described, Problem, Span};
use crate::image::{Core, Primitive, SourceType, Wrapper};

impl<'s> Scanner<'s> {
    /// Takes a name and a type. A comma stands between them if `has_comma`.
    pub fn described(&mut self, has_comma: bool) -> Parsed<Described<'s>> {
        let name = self.decoded_string()?;
        if has_comma {
            self.expect(b',', "`,` and a type")?;
        }
        let mut wrappers = Vec::new();
        loop {
            if self.eat(b'*') {
                wrappers.push(Wrapper::Pointer);
            } else if self.eat(b'[') {
                let length = self.integer()?;
                let too_long = |_| Problem::new(length.span, "an array's length must fit 32 bits");
                wrappers.push(Wrapper::Array(length.bits.try_into().map_err(too_long)?));
                self.expect(b']', "`]`")?;
            } else {
                let (core, type_span) = self.core_type()?;
                let ty = SourceType { wrappers, core };
                return Ok(Described {
                    name,
                    ty,
                    type_span,
                });
            }
        }
    }

    /// Takes a primitive type, or the name of a structure.
    fn core_type(&mut self) -> Parsed<(Core, Span)> {
        if self.peek() == b'"' {
            let name = self.decoded_string()?;
            return Ok((Core::Named((*name.bytes).into()), name.span));
        }
        let word = self.word();
        let spelling = &self.text[word.span.range()];
        match Primitive::ALL.iter().find(|it| it.1.as_bytes() == spelling) {
            Some(&(primitive, _)) => Ok((Core::Primitive(primitive), word.span)),
            None => Err(self
                .unread(word)
                .expected("a type such as `sw`, `*ub` or `\"Point\"`")),
        }
    }
}
