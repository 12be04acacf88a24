//! The grammar of operations on vectors, whose names may have a suffix for the lanes, as `add.w`
//! does. The checker counts the operands, and knows which lanes each operation has.

use super::{Assignment, Body};
use crate::front::check::function::{Fault, suffixes};
use crate::front::syntax::{OPERATIONS, Problem, Results, Span};
use crate::front::text::keyword::{LANES, instruction_names};
use crate::front::text::scanner::{Parsed, Word};
use crate::ir::{Lane, Mode, Ty, Value, VectorOp};

impl Body<'_> {
    /// Reads the operands of the operation on vectors that `word` names, and emits it. It is an
    /// error if there is no such operation.
    #[inline(never)]
    pub(super) fn vector(
        &mut self,
        mode: Mode,
        word: Word,
        assignment: Option<Assignment>,
    ) -> Parsed<Value> {
        let spelling = &self.scanner.text[word.span.range()];
        let stem = spelling.split(|&it| it == b'.').next().unwrap_or_default();
        // `lanes` has the lanes and the result of `splat`.
        let is_list = stem == LANES.as_bytes();
        let name = if is_list { b"splat" } else { stem };
        let Some(mut op) = VectorOp::named(name).next() else {
            return Err(self.unknown_vector(word, stem));
        };
        let lane = self.lane(word.span, stem.len(), op)?;
        if !op.allows(lane) {
            let other = VectorOp::named(name).find(|it| it.allows(lane));
            op = other.ok_or_else(|| Fault::LacksLane(word.span, op, lane).into_problem())?;
        }
        let result = op.scalar_result(lane).unwrap_or(Ty::V128);
        self.check_result(word, assignment, Results::of(&[result]))?;

        self.own.operands.clear();
        while self.own.operands.is_empty() || self.scanner.eat(b',') {
            self.push_operand()?;
        }
        if !self.scanner.at_line_end() {
            return Err(self.scanner.expected("`,` or the end of the line"));
        }
        let checker = &mut self.own.checker;
        checker.refuse_mode(mode, word.span);
        Ok(if is_list {
            checker.lanes(lane, &self.own.operands, word.span)
        } else {
            checker.vector(op, lane, &self.own.operands, word.span)
        })
    }

    /// Returns the lane that the suffix of the word at `span` gives. The suffix starts after
    /// `length` bytes.
    fn lane(&self, span: Span, length: usize, op: VectorOp) -> Parsed<Lane> {
        let (stem, suffix) = self.scanner.text[span.range()].split_at(length);
        let stem = stem.escape_ascii();
        let is_named = |lane: &Lane| suffix == [b'.', lane.letter() as u8];
        let message = match (Lane::ALL.into_iter().find(is_named), op.has_suffix()) {
            (Some(lane), true) => return Ok(lane),
            (_, false) if suffix.is_empty() => return Ok(Lane::BITS),
            (_, false) => {
                let problem = Problem::new(span, format!("`{stem}` takes no suffix"));
                return Err(problem.help("it does the same to any vector, whatever its lanes"));
            }
            _ if suffix.is_empty() => format!("`{stem}` needs a suffix for the vector's lanes"),
            _ => format!("`{}` names no lanes", suffix.escape_ascii()),
        };
        Err(Problem::new(span, message).help(format!("`{stem}` takes {}", suffixes(op))))
    }

    /// Returns the error for a word whose `stem`, the part before any suffix, names no operation on
    /// vectors.
    #[cold]
    fn unknown_vector(&mut self, word: Word, stem: &[u8]) -> Problem {
        let problem = self.unknown_instruction(word);
        let suffix = &self.scanner.text[word.span.range()][stem.len()..];
        let quoted = format!("`{}`", stem.escape_ascii());
        match stem {
            _ if suffix.is_empty() || stem.is_empty() => problem,
            b"load" | b"loadv" | b"store" | b"storev" => {
                problem.help("`loadv` and `storev` move any vector, and take no suffix")
            }
            b"copy" | b"select" | b"phi" => problem.help(format!("{quoted} takes no suffix")),
            _ if OPERATIONS.iter().any(|it| it.name.as_bytes() == stem) => {
                problem.help(format!("{quoted} works only on scalars"))
            }
            _ => {
                let names = instruction_names().map(str::as_bytes);
                let is_vector = |it: &&[u8]| {
                    *it == LANES.as_bytes() || VectorOp::named(it).any(VectorOp::has_suffix)
                };
                let spelt = Vec::from_iter(names.filter(is_vector).map(|it| [it, suffix].concat()));
                problem.suggest(&[stem, suffix].concat(), spelt.iter().map(Vec::as_slice))
            }
        }
    }
}
