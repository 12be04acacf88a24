//! The errors that a function's body can have, and their messages. A [`Fault`] holds only spans, so
//! that each driver can name the things at those spans in its own way.

use crate::front::syntax::{Place, Problem, Span};
use crate::ir::{Cond, Lane, Ty, VectorOp};

/// An error in a function. It is reported at the first span of its variant.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// A broken rule, with a fixed message.
    Rule(Span, &'static str),
    /// Any other error, with its whole message.
    Other(Span, String),
    /// An error whose message is the name of the thing at the span, followed by this text.
    About(Span, String),
    /// A debug position's line or column is out of range.
    LargeCoordinate(Span),
    /// An operand has the wrong type. `assignment` is where a temporary got its type.
    Mismatch {
        span: Span,
        wanted: Ty,
        found: Ty,
        assignment: Option<Span>,
    },
    /// A number or an address stands where a vector is wanted.
    ConstantAsVector(Span),
    /// An operation on vectors does not exist for this lane.
    LacksLane(Span, VectorOp, Lane),
    /// A temporary is assigned as `ty`, but was assigned as `earlier` at `first`.
    OtherType {
        span: Span,
        ty: Ty,
        earlier: Ty,
        first: Span,
    },
    /// A temporary is used but never assigned. The list has the names that might have been meant.
    NeverAssigned(Span, Vec<Span>),
    /// A label is used but never defined. The list has the labels that are defined.
    UndefinedLabel(Span, Vec<Span>),
    /// A temporary is used in the entry block before its assignment, which is the second span.
    NotYetAssigned(Span, Span),
    /// A size or a count is negative or too large. The string says what it is.
    OutOfBounds(Span, &'static str, u64),
    LargeFrame(Span),
    /// A function with no result type returns a value.
    NoResult(Span),
    /// A label is defined twice. The second span is its first definition.
    DefinedTwice(Span, Span),
    /// A switch has this case twice. The second span is the earlier one.
    RepeatedCase(Span, i64, Span),
    /// The last block has no terminator.
    NoJump(Span),
    ToFirstBlock(Span),
    /// A phi has two arms for this predecessor.
    NamedTwice(Span),
    /// A phi has an arm for a block that is not a predecessor. The second span is the phi's block.
    NoEdge(Span, Span),
    /// A phi lacks an arm. The spans are the phi, the predecessor and the phi's block.
    NoArm(Span, Span, Span),
}

impl Fault {
    /// Puts a fault into words, if its message names neither the function nor the thing at a span.
    pub fn into_problem(self) -> Problem {
        self.describe("", |_| String::new())
    }

    /// Puts the fault into words. `function` is the function's quoted name, and `name` returns
    /// what to call the thing at a span. A related place is left in file zero, for the caller to
    /// correct with [`Problem::in_file`].
    pub fn describe(self, function: &str, name: impl Fn(Span) -> String) -> Problem {
        let say = |span, rest: &str| Problem::new(span, format!("{} {rest}", name(span)));
        let at = |span| Place { file: 0, span };
        let suggest = |problem: Problem, span, known: Vec<Span>| {
            // Only a name in backquotes was written by the author, and so can have been misspelt.
            let bare = |span| Some(name(span).strip_prefix('`')?.strip_suffix('`')?.to_owned());
            let known: Vec<_> = known.into_iter().filter_map(bare).collect();
            let typed = bare(span).unwrap_or_default();
            problem.suggest(typed.as_bytes(), known.iter().map(String::as_bytes))
        };
        match self {
            Fault::Rule(span, rule) => Problem::new(span, rule),
            Fault::Other(span, message) => Problem::new(span, message),
            Fault::About(span, rest) => say(span, &rest),
            Fault::LargeCoordinate(span) => {
                let message = format!("a line or column must be from 0 to {}", i32::MAX);
                Problem::new(span, message)
            }
            Fault::Mismatch {
                span,
                wanted,
                found,
                assignment,
            } => {
                let operand = name(span);
                let message =
                    format!("this operand must be `{wanted}`, but {operand} is `{found}`");
                match assignment {
                    Some(it) => Problem::new(span, message)
                        .related(at(it), "assigned here")
                        .help(advice(found, wanted)),
                    None if found.is_vector() || wanted.is_vector() => {
                        Problem::new(span, message).help(advice(found, wanted))
                    }
                    None => Problem::new(span, message).help("use `convert`"),
                }
            }
            Fault::ConstantAsVector(span) => Problem::new(
                span,
                "this operand must be `v`, but a constant is never a vector",
            )
            .help(advice(Ty::Long, Ty::V128)),
            Fault::LacksLane(span, op, lane) => {
                let name = op.name().unwrap_or_default();
                let letter = lane.letter();
                let message = format!("`{name}` takes {}, not `.{letter}`", suffixes(op));
                let problem = Problem::new(span, message);
                match op {
                    VectorOp::Compare(
                        Cond::FloatLt | Cond::FloatLe | Cond::FloatGt | Cond::FloatGe,
                    ) => {
                        let rest = format!("{}.{letter}", &name[1..]);
                        problem.help(format!(
                            "say whether it is signed: `cs{rest}` or `cu{rest}`"
                        ))
                    }
                    _ => problem,
                }
            }
            Fault::OtherType {
                span,
                ty,
                earlier,
                first,
            } => {
                let rest = format!("is assigned as `{ty}`, but its type is `{earlier}`");
                say(span, &rest).related(at(first), "assigned here")
            }
            Fault::NeverAssigned(span, known) => {
                suggest(say(span, "is never assigned"), span, known)
            }
            Fault::UndefinedLabel(span, known) => {
                let message = format!("undefined label {}", name(span));
                suggest(Problem::new(span, message), span, known)
            }
            Fault::NotYetAssigned(span, later) => {
                say(span, "is used before it is assigned").related(at(later), "assigned here")
            }
            Fault::OutOfBounds(span, what, bits) if bits.cast_signed() < 0 => {
                Problem::new(span, format!("{what} cannot be negative"))
            }
            Fault::OutOfBounds(span, what, _) => {
                Problem::new(span, format!("{what} is over the limit of 1 GiB"))
            }
            Fault::LargeFrame(span) => {
                Problem::new(span, "this takes the frame over the limit of 1 GiB")
                    .help("a frame holds the slots, and the aggregates passed or returned by value")
            }
            Fault::NoResult(span) => Problem::new(span, format!("{function} has no result type"))
                .help("give it one, or return no value"),
            Fault::DefinedTwice(span, first) => {
                say(span, "is defined twice").related(at(first), "first defined here")
            }
            Fault::RepeatedCase(span, case, first) => {
                Problem::new(span, format!("the case {case} comes twice"))
                    .related(at(first), "first here")
            }
            Fault::NoJump(span) => Problem::new(span, "the last block has no jump")
                .help("end it with a return, a jump, a branch or a trap"),
            Fault::ToFirstBlock(span) => {
                Problem::new(span, "a jump cannot lead to the first block")
                    .help("put an empty block before it")
            }
            Fault::NamedTwice(span) => {
                Problem::new(span, format!("this phi names {} twice", name(span)))
            }
            Fault::NoEdge(span, to) => say(span, &format!("does not lead to {}", name(to))),
            Fault::NoArm(span, from, to) => {
                let [from, to] = [from, to].map(&name);
                let message = format!("this phi has no value for {from}, which leads to {to}");
                Problem::new(span, message)
            }
        }
    }
}

/// Lists the suffixes that the name of an operation may have, as in "`.b`, `.h` or `.w`".
pub(crate) fn suffixes(op: VectorOp) -> String {
    let lanes = VectorOp::lanes_of(op.name().unwrap_or_default().as_bytes());
    let mut all = Vec::from_iter(lanes.map(|it| format!("`.{}`", it.letter())));
    let last = all.pop().unwrap_or_default();
    if all.is_empty() {
        format!("only {last}")
    } else {
        format!("{} or {last}", all.join(", "))
    }
}

/// Returns advice on which instruction converts a `from` to a `to`.
fn advice(from: Ty, to: Ty) -> String {
    match (from, to) {
        (Ty::V128, _) => "take a lane out of it with `extract`".into(),
        (_, Ty::V128) => "make a vector with `splat` or `lanes`".into(),
        (Ty::Word, Ty::Long) => "extend it with `extsw` or `extuw`".into(),
        (Ty::Single, Ty::Double) => "extend it with `exts`".into(),
        (Ty::Double, Ty::Single) => "round it with `truncd`".into(),
        _ if from.is_float() => format!("convert it with `{from}tosi` or `{from}toui`"),
        _ => format!("convert it with `s{from}tof` or `u{from}tof`"),
    }
}
