//! The syntax errors for an instruction whose name, result or number of operands does not match the
//! table of operations.

use super::{Assignment, Body};
use crate::front::syntax::{Operation, Problem, Results};
use crate::front::text::keyword::instruction_names;
use crate::front::text::scanner::{Parsed, Word};
use crate::ir::{AbiType, Ty};

impl Body<'_> {
    /// Returns the error for a word that names no instruction, with a suggestion if one is likely.
    #[cold]
    pub(super) fn unknown_instruction(&mut self, word: Word) -> Problem {
        let text = self.scanner.text;
        let spelling = &text[word.span.range()];
        if spelling.is_empty() {
            return self.scanner.expected("an instruction");
        }
        let message = format!("unknown instruction {}", word.span.quote(text));
        let problem = Problem::new(word.span, message);
        match spelling {
            b"loadb" => problem.help("say how to extend it: `loadsb` or `loadub`"),
            b"loadh" => problem.help("say how to extend it: `loadsh` or `loaduh`"),
            [b'c', b'l' | b'g', b't' | b'e', b'w' | b'l'] => {
                let rest = spelling[1..].escape_ascii();
                problem.help(format!(
                    "say whether it is signed: `cs{rest}` or `cu{rest}`"
                ))
            }
            _ => problem.suggest(spelling, instruction_names().map(str::as_bytes)),
        }
    }

    /// Checks that the instruction `name` has an assignment just if it has a result, and that the
    /// assigned type is among those `allowed`.
    #[inline(always)]
    pub(super) fn check_result(
        &self,
        name: Word,
        given: Option<Assignment>,
        allowed: Results,
    ) -> Parsed<()> {
        match given.map(|it| it.passed) {
            None if allowed == Results::NONE => Ok(()),
            Some(AbiType::Base(ty)) if allowed.contains(ty) => Ok(()),
            _ => Err(self.wrong_result(name, given, allowed)),
        }
    }

    /// Returns the error for a failed [`Self::check_result`].
    #[cold]
    fn wrong_result(&self, name: Word, given: Option<Assignment>, allowed: Results) -> Problem {
        let is_allowed = |&ty: &Ty| ty != Ty::Void && allowed.contains(ty);
        let allowed = Vec::from_iter(Results::TYPES.into_iter().filter(is_allowed));
        let text = self.scanner.text;
        let quoted = name.span.quote(text);
        match (given, &allowed[..]) {
            (None, _) => Problem::new(name.span, format!("the result of {quoted} needs a name"))
                .help(format!("write `%name ={}` before it", allowed[0])),
            (Some(given), []) => Problem::new(given.span, format!("{quoted} has no result")),
            (Some(given), _) => {
                let allowed: Vec<_> = allowed.iter().map(|ty| format!("`{ty}`")).collect();
                let allowed = allowed.join(" or ");
                let found = given.type_span.quote(text);
                let message = format!("the result of {quoted} is {allowed}, not {found}");
                let problem = Problem::new(given.type_span, message);
                match &text[name.span.range()] {
                    _ if !given.is_vector() => problem,
                    b"vaarg" => problem.help("a vector cannot be a variable argument"),
                    b"cast" => problem.help("any operation may take any vector, with no cast"),
                    [b'l', b'o', b'a', b'd', ..] => problem.help("load a vector with `loadv`"),
                    _ => problem,
                }
            }
        }
    }

    /// Returns the error that `what` was expected, with a note of how many operands there must be.
    #[cold]
    pub(super) fn wrong_count(&self, operation: &Operation, what: &str) -> Problem {
        let count = [
            "no operand",
            "one operand",
            "two operands",
            "three operands",
        ][operation.operand_count()];
        let problem = self.scanner.expected(what);
        problem.help(format!("`{}` takes {count}", operation.name))
    }
}
