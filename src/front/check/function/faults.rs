//! What can be wrong with a function, and how each is put into words.

use crate::front::syntax::{Place, Problem, Span};
use crate::ir::Ty;

/// The first span of each is where it is reported.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Rule(Span, &'static str),
    Other(Span, String),
    /// With what is said of the thing there.
    About(Span, String),
    LargeCoordinate(Span),
    Mismatch {
        span: Span,
        wanted: Ty,
        found: Ty,
        assignment: Option<Span>,
    },
    OtherType {
        span: Span,
        ty: Ty,
        earlier: Ty,
        first: Span,
    },
    /// With the names that might have been meant.
    NeverAssigned(Span, Vec<Span>),
    UndefinedLabel(Span, Vec<Span>),
    NotYetAssigned(Span, Span),
    OutOfBounds(Span, &'static str, u64),
    LargeFrame(Span),
    NoResult(Span),
    DefinedTwice(Span, Span),
    RepeatedCase(Span, i64, Span),
    NoJump(Span),
    ToFirstBlock(Span),
    NamedTwice(Span),
    /// With the phi's block.
    NoEdge(Span, Span),
    /// With the block that is left out, and the phi's.
    NoArm(Span, Span, Span),
}

impl Fault {
    /// `name` says what a message calls the thing at a span. Related places are left in file zero.
    pub fn describe(self, function: &str, name: impl Fn(Span) -> String) -> Problem {
        let say = |span, rest: &str| Problem::new(span, format!("{} {rest}", name(span)));
        let at = |span| Place { file: 0, span };
        let suggest = |problem: Problem, span, known: Vec<Span>| {
            // What has no name in quotes cannot have been misspelt.
            let bare = |span| Some(name(span).strip_prefix('`')?.strip_suffix('`')?.to_owned());
            let known: Vec<_> = known.into_iter().filter_map(bare).collect();
            let typed = bare(span).unwrap_or_default();
            problem.suggest(typed.as_bytes(), known.iter().map(String::as_bytes))
        };
        match self {
            Fault::Rule(span, rule) => Problem::new(span, rule),
            Fault::Other(span, message) => Problem::new(span, message),
            Fault::About(span, rest) => say(span, &rest),
            Fault::LargeCoordinate(span) => Problem::new(
                span,
                format!("a line or column must be from 0 to {}", i32::MAX),
            ),
            Fault::Mismatch {
                span,
                wanted,
                found,
                assignment,
            } => {
                let message = format!(
                    "this operand must be `{wanted}`, but {} is `{found}`",
                    name(span)
                );
                match assignment {
                    Some(it) => Problem::new(span, message)
                        .related(at(it), "assigned here")
                        .help(advice(found, wanted)),
                    None => Problem::new(span, message).help("use `convert`"),
                }
            }
            Fault::OtherType {
                span,
                ty,
                earlier,
                first,
            } => say(
                span,
                &format!("is assigned as `{ty}`, but its type is `{earlier}`"),
            )
            .related(at(first), "assigned here"),
            Fault::NeverAssigned(span, known) => {
                suggest(say(span, "is never assigned"), span, known)
            }
            Fault::UndefinedLabel(span, known) => suggest(
                Problem::new(span, format!("undefined label {}", name(span))),
                span,
                known,
            ),
            Fault::NotYetAssigned(span, later) => {
                say(span, "is used before it is assigned").related(at(later), "assigned here")
            }
            Fault::OutOfBounds(span, what, bits) => Problem::new(
                span,
                match bits as i64 {
                    ..0 => format!("{what} cannot be negative"),
                    _ => format!("{what} is over the limit of 1 GiB"),
                },
            ),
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
            Fault::NoArm(span, from, to) => Problem::new(
                span,
                format!(
                    "this phi has no value for {}, which leads to {}",
                    name(from),
                    name(to)
                ),
            ),
        }
    }
}

fn advice(from: Ty, to: Ty) -> String {
    match (from, to) {
        (Ty::Word, Ty::Long) => "extend it with `extsw` or `extuw`".into(),
        (Ty::Single, Ty::Double) => "extend it with `exts`".into(),
        (Ty::Double, Ty::Single) => "round it with `truncd`".into(),
        _ if from.is_float() => format!("convert it with `{from}tosi` or `{from}toui`"),
        _ => format!("convert it with `s{from}tof` or `u{from}tof`"),
    }
}
