//! Finds the packs that would slow a loop down, although they save instructions.
//!
//! A processor runs independent scalar chains side by side, so an iteration takes as long as its
//! longest chain, or as it takes to issue its instructions. One vector chain is no quicker than
//! four scalar ones, and is slower if it has shuffles or operations of several steps.

use super::graph::{Gathering, Graph, NodeId};
use super::operation::{Operation, scalar_cost};
use crate::base::HashMap;
use crate::ir::{Function, VectorOp};

/// How many simple instructions a processor issues in each cycle.
const ISSUE_WIDTH: f32 = 4.0;
/// The cycles that it takes to bring a lane out to an integer register and back in.
const ROUND_TRIP: f32 = 6.0;
/// Chains are followed through no more nodes than this, which bounds the stack.
const LONGEST_CHAIN: u32 = 200;

/// The cycles that a chain takes as vectors and as scalars.
#[derive(Clone, Copy, Default)]
struct Cycles {
    vector: f32,
    scalar: f32,
}

struct Search<'a> {
    graph: &'a Graph<'a>,
    func: &'a Function,
    /// The longest chain from a parameter to each node that has been visited, if there is any.
    known: HashMap<NodeId, Option<Cycles>>,
}

/// Whether the packs of `part` carry a chain round a loop that would take longer than an iteration
/// now does.
pub(super) fn slows_loop(graph: &Graph, func: &Function, part: &[NodeId]) -> bool {
    let loops = func.loops();
    let mut search = Search {
        graph,
        func,
        known: HashMap::default(),
    };
    part.iter().any(|&pack| {
        let node = &graph.nodes[pack];
        let is_param = node.operation() == Some(Operation::Param);
        let Some(this) = is_param
            .then(|| loops.headed_by(graph.block(pack)))
            .flatten()
        else {
            return false;
        };
        let Some(chain) = node
            .operands()
            .last()
            .and_then(|&it| search.chain(it, LONGEST_CHAIN))
        else {
            return false;
        };
        let span = &loops.all[this].span;
        let blocks = &loops.order[span.start as usize..span.end as usize];
        let values = blocks
            .iter()
            .flat_map(|&it| func.body(it))
            .take(4 * chain.vector as usize + 4);
        let issuing = values.map(|&it| scalar_cost(func, it)).sum::<f32>() / ISSUE_WIDTH;
        chain.vector > chain.scalar.max(issuing)
    })
}

impl Search<'_> {
    fn chain(&mut self, id: NodeId, depth: u32) -> Option<Cycles> {
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let graph = self.graph;
        let node = &graph.nodes[id];
        let depth = depth.checked_sub(1)?;
        let mut inputs = node.operands().to_vec();
        let (vector, scalar) = match node.operation() {
            Some(Operation::Param) => return Some(Cycles::default()),
            Some(Operation::RotateRight(_) | Operation::Extend { .. } | Operation::AddOrSub(_)) => {
                (2.0, 1.0)
            }
            Some(Operation::Plain(VectorOp::Mul)) if self.func.ty(node.group[0]).is_int() => {
                (8.0, 3.0)
            }
            Some(_) => (1.0, 1.0),
            None => {
                inputs.extend(node.group.iter().filter_map(|&it| graph.owner(it)));
                match graph.gathering(self.func, &node.group) {
                    Gathering::Shuffle(..) => (1.0, 0.0),
                    _ => (ROUND_TRIP, 0.0),
                }
            }
        };
        let chains = inputs.into_iter().filter_map(|it| self.chain(it, depth));
        let longest = chains.max_by(|a, b| a.vector.total_cmp(&b.vector));
        let cycles = longest.map(|it| Cycles {
            vector: it.vector + vector,
            scalar: it.scalar + scalar,
        });
        *self.known.entry(id).or_insert(cycles)
    }
}
