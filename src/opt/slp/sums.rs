//! Takes a long sum of integers apart into groups of like terms. A *sum* here is a chain of any one
//! operator that is associative and commutative.

use super::graph::{Draft, Graph, Group};
use super::operation::{Operation, Sum, Terms};
use super::seeds::folding_op;
use crate::ir::{BinaryOp, Function, Inst, Ty, UnaryOp, Value, Width};

/// The most terms that are taken from one chain, which bounds the work.
const MOST_TERMS: usize = 256;
/// How many levels of operands are searched for the load that a term is made from.
const DEEPEST_LOAD: u8 = 4;

/// A term of the sum, as a vector would hold it.
struct Term {
    value: Value,
    kind: Terms,
    /// The word, or the two halves, that go into lanes.
    parts: Vec<Value>,
    /// The instructions between those and the sum.
    absorbed: Vec<Value>,
}

struct Search<'a> {
    graph: &'a Graph<'a>,
    func: &'a Function,
    root: Value,
}

/// Returns the pack for the chain that ends in `root`, if enough of its terms are alike.
pub(super) fn draft(graph: &Graph, func: &Function, root: Value) -> Option<Draft> {
    let op = folding_op(func, root).filter(|_| graph.owner(root).is_none())?;
    let search = Search { graph, func, root };
    let mut absorbed = Vec::new();
    let mut scalars = Vec::new();
    let mut terms = Vec::new();
    let mut work = vec![root];
    while let Some(value) = work.pop() {
        let is_link = folding_op(func, value) == Some(op) && absorbed.len() < MOST_TERMS;
        if is_link && (value == root || search.can_absorb(value)) {
            absorbed.push(value);
            func.for_each_operand(value, |it| work.push(it));
        } else if let Some(term) = search.term(value, op) {
            terms.push(term);
        } else {
            scalars.push(value);
        }
    }

    // Terms that are made from neighbouring loads come together.
    let place = |term: &Term| {
        let load = search.first_load(term.parts[0], DEEPEST_LOAD);
        load.and_then(|it| func[it].as_access())
            .map(|it| (it.address, it.offset))
    };
    terms.sort_by_cached_key(place);
    let shape = |term: &Term| (term.kind, Operation::of(func, term.parts[0]));
    let usual = shape(terms.get(terms.len() / 2)?);
    let count = if usual.0 == Terms::Products { 8 } else { 4 };
    let (alike, others): (Vec<_>, Vec<_>) = terms.iter().partition(|it| shape(it) == usual);
    let mut operands = Vec::new();
    for chunk in alike.chunks_exact(count) {
        let group = |at: usize| Group::from_iter(chunk.iter().map(|it| it.parts[at]));
        operands.extend((0..chunk[0].parts.len()).map(group));
        absorbed.extend(chunk.iter().flat_map(|it| &it.absorbed));
    }
    let left_over = alike.chunks_exact(count).remainder();
    scalars.extend(left_over.iter().chain(&others).map(|it| it.value));
    let sum = Sum {
        op,
        ty: func.ty(root),
        terms: usual.0,
    };
    (!operands.is_empty()).then_some(Draft {
        operation: Operation::Sum(sum),
        operands,
        scalars,
        absorbed,
    })
}

impl Search<'_> {
    /// Whether the sum can take the place of an instruction, since nothing else needs it.
    fn can_absorb(&self, value: Value) -> bool {
        let index = self.graph.index;
        index.are_near(value, self.root)
            && index.has_one_use(value)
            && self.graph.owner(value).is_none()
    }

    fn term(&self, value: Value, op: BinaryOp) -> Option<Term> {
        let func = self.func;
        let mut absorbed = Vec::new();
        let (inner, signed) = match func[value] {
            Inst::Unary(extension @ (UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32), word)
                if self.can_absorb(value) =>
            {
                absorbed.push(value);
                (word, extension == UnaryOp::SignExtend32)
            }
            _ => (value, true),
        };
        if let Inst::Binary(BinaryOp::Mul, a, b) = func[inner]
            && op == BinaryOp::Add
            && signed
            && self.can_absorb(inner)
            && let (Some(x), Some(y)) = (self.half(a), self.half(b))
        {
            absorbed.push(inner);
            absorbed.extend(
                [a, b]
                    .into_iter()
                    .filter(|&it| it != x && it != y && self.can_absorb(it)),
            );
            // The later factor goes first, since it is the likelier to vary in a loop.
            let age = |it: Value| {
                (
                    func[it].as_access().map(|load| load.address),
                    self.graph.index.sites[it].region,
                )
            };
            let parts = if age(x) >= age(y) { [x, y] } else { [y, x] };
            return Some(Term {
                value,
                kind: Terms::Products,
                parts: parts.to_vec(),
                absorbed,
            });
        }
        (func.ty(inner) == Ty::Word && !func[inner].is_constant()).then(|| Term {
            value,
            kind: Terms::Words { signed },
            parts: vec![inner],
            absorbed,
        })
    }

    /// If `value` fits a signed half, returns a value that has it in its low half.
    fn half(&self, value: Value) -> Option<Value> {
        let fits = |value: Value| match self.func[value] {
            Inst::Load { access, .. } => {
                access.width == Width::Byte || access.width == Width::Half && access.signed
            }
            _ => (self.func.as_signed(value)).is_some_and(|it| i16::try_from(it).is_ok()),
        };
        match self.func[value] {
            Inst::Unary(UnaryOp::SignExtend16, word) => Some(word),
            Inst::Unary(UnaryOp::SignExtend32, word) if fits(word) => Some(word),
            _ => fits(value).then_some(value),
        }
    }

    fn first_load(&self, value: Value, depth: u8) -> Option<Value> {
        match self.func[value] {
            Inst::Load { .. } => Some(value),
            _ if depth == 0 => None,
            Inst::Unary(_, a) => self.first_load(a, depth - 1),
            Inst::Binary(_, a, b) => {
                (self.first_load(a, depth - 1)).or_else(|| self.first_load(b, depth - 1))
            }
            _ => None,
        }
    }
}
