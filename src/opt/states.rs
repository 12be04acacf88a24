//! Jump threading for state machines, as in LLVM's DFA jump threading: an arm of a switch that sets
//! the next state to a constant jumps straight to that state's arm.
//!
//! The blocks between the arm and the switch are copied once for each state. The pass needs
//! switches to be jump tables, and may leave the loop irreducible.
//!
//! ```text
//! @top(%s) %c = next; switch %s, @a, @b          @top(%s) %c = next; switch %s, @a, @b
//! @a       ...; jmp @top(1)                =>    @a       ...; %c = next; jmp @b
//! ```

use super::duplicate::Copies;
use super::{Context, Outcome};
use crate::ir::analysis::{Cfg, Dominators, Loop, Loops};
use crate::ir::{BinaryOp, Block, Exit, Function, Inst, UnaryOp, Value};

// These are the most blocks, and the most instructions, between an arm and the switch.
const LONGEST_PATH: usize = 4;
const LARGEST_PATH: usize = 16;
/// The most instructions to copy for one switch.
const MOST_COPIED: usize = 600;
/// The most edges to look at for one switch.
const MOST_EDGES: usize = 400;
/// A route gives an arm a second predecessor, after which every arm may need a parameter for every
/// value. So a switch with more arms than this is left alone.
const MOST_ARMS: usize = 400;
/// A switch with fewer routes than this is not taken for a state machine.
const FEWEST_ROUTES: usize = 3;

/// A path to the switch along which the state is known.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    /// The blocks to copy. The last is the switch's own.
    path: Vec<Block>,
    /// Which of the switch's edges it takes.
    taken: usize,
    /// The position of the edge that leads to the path.
    edge: usize,
}

/// A search backwards from one switch, for its routes.
struct Search<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    loops: &'a Loops,
    /// The loop that the switch is in.
    this: Loop,
    switch: Block,
    table: &'a [u32],
    /// The parameter that holds the state.
    state: Value,
    /// What is added to the state to give the index into the table.
    bias: u64,
    fuel: usize,
    routes: Vec<Route>,
}

pub(crate) fn thread_states(func: &mut Function, _: &Context) -> Outcome {
    if func.tables.is_empty() {
        return Outcome::UNCHANGED;
    }
    let loops = &*func.loops();
    let switches = loops.inner_blocks().filter_map(|it| routes_to(func, it));
    let routes: Vec<_> = switches.flatten().collect();
    let mut copies = Copies::new();
    let mut redirections = Vec::new();
    for alike in routes.chunk_by(is_alike) {
        let (first, last) = copies.path(func, &alike[0].path);
        func.decide(last, func[last].edges.positions().start + alike[0].taken);
        redirections.extend(alike.iter().map(|it| (it.edge, first)));
    }
    for (edge, block) in redirections {
        func.redirect(edge, block);
    }
    copies.reconcile(func);
    Outcome::REWRITTEN.only_if(!routes.is_empty())
}

/// Whether two routes can share one copy of their path.
fn is_alike(a: &Route, b: &Route) -> bool {
    (&a.path, a.taken) == (&b.path, b.taken)
}

/// Returns the sorted routes to a block, if it is the switch of a state machine that is worth
/// threading.
fn routes_to(func: &Function, switch: Block) -> Option<Vec<Route>> {
    let Exit::Switch(mut state, table) = func[switch].exit else {
        return None;
    };
    let mut bias = 0;
    if let Inst::Unary(UnaryOp::ZeroExtend32, word) = func[state] {
        state = word;
    }
    if let Inst::Binary(BinaryOp::Add, unbiased, constant) = func[state] {
        state = unbiased;
        bias = func.as_bits(constant)?;
    }
    if func[state] != Inst::Param || func.edges(switch).len() > MOST_ARMS {
        return None;
    }
    let loops = &*func.loops();
    let mut search = Search {
        func,
        cfg: &func.cfg(),
        dominators: &func.dominators(),
        loops,
        this: loops.innermost(switch)?,
        switch,
        table: &func.tables[table],
        state,
        bias,
        fuel: MOST_EDGES,
        routes: Vec::new(),
    };
    search.back(&[switch], state);
    let mut routes = search.routes;
    routes.sort_unstable();
    let copied: usize = routes
        .chunk_by(is_alike)
        .map(|it| size(func, &it[0].path))
        .sum();
    (routes.len() >= FEWEST_ROUTES && copied <= MOST_COPIED).then_some(routes)
}

fn size(func: &Function, path: &[Block]) -> usize {
    path.iter().map(|&it| func.body(it).len() + 1).sum()
}

impl Search<'_> {
    /// Extends `path` backwards along each edge into it, and records a route wherever the state is
    /// known. `value` is the state at the start of `path`.
    fn back(&mut self, path: &[Block], value: Value) {
        let func = self.func;
        if path.len() > LONGEST_PATH || size(func, path) > LARGEST_PATH {
            return;
        }
        for pred in self.cfg.preds(path[0]) {
            let Some(fuel) = self.fuel.checked_sub(1) else {
                return;
            };
            self.fuel = fuel;
            let passed = func.through(func.edge(pred.edge()), value);
            // If two edges lead to one block, a copy could not tell which of them its state is for.
            let is_only_edge = || {
                let edges = func.edges(pred.block).iter();
                edges.filter(|it| it.target == path[0]).count() == 1
            };
            if let Some(taken) = self.edge_for(passed, pred.block) {
                self.routes.push(Route {
                    path: path.to_vec(),
                    taken,
                    edge: pred.edge(),
                });
            } else if func[passed] == Inst::Param
                && self.loops.innermost(pred.block) == Some(self.this)
                && !path.contains(&pred.block)
                && !matches!(func[pred.block].exit, Exit::Switch(..))
                && is_only_edge()
            {
                self.back(&[&[pred.block], path].concat(), passed);
            }
        }
    }

    /// Returns the edge that the switch takes for the state that `block` passes on, if that is
    /// known.
    fn edge_for(&self, state: Value, block: Block) -> Option<usize> {
        if let Some(bits) = self.func.as_bits(state) {
            let index = bits.wrapping_add(self.bias) & self.func.ty(state).width().mask();
            return Some(self.table.get(index as usize).map_or(0, |&it| it as usize));
        }
        // A state that an arm leaves as it is leads to that arm again.
        let is_arm = |arm| self.cfg.preds(arm).len() == 1 && self.dominators.dominates(arm, block);
        if state != self.state {
            return None;
        }
        let edges = self.func.edges(self.switch);
        edges.iter().position(|it| is_arm(it.target))
    }
}
