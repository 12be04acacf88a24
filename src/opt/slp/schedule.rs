//! Orders the instructions of each block that has packs, by a depth-first topological sort.
//!
//! Instructions keep their order as far as they can. A pack runs in the place of its last member,
//! unless something needs it sooner. Then it runs there, after whatever it needs itself.

use super::graph::{Graph, NodeId};
use super::operation::Operation;
use crate::base::{HashMap, IdVec, Reused, reused};
use crate::ir::{Block, Function, Inst, Value};
use crate::opt::alias::{Extent, Objects};

/// The new order of each block that has packs. A pack is listed as its last member.
pub(super) type Orders = HashMap<Block, Vec<Value>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Waiting,
    /// What it needs is being placed.
    Open,
    Placed,
}

struct Scheduler<'a> {
    graph: &'a Graph<'a>,
    func: &'a Function,
    objects: &'a Objects<'a>,
    /// The last member of each pack.
    leaders: IdVec<NodeId, Option<Value>>,
    progress: Reused<IdVec<Value, Progress>>,
    /// The packs that were found to depend on themselves.
    cyclic: Vec<NodeId>,
}

/// Returns the orders, or else some packs that depend on themselves by way of other instructions.
pub(super) fn schedule(
    graph: &Graph,
    func: &Function,
    objects: &Objects,
) -> Result<Orders, Vec<NodeId>> {
    let mut scheduler = Scheduler {
        graph,
        func,
        objects,
        leaders: IdVec::filled(graph.nodes.len(), None),
        progress: reused!(IdVec<Value, Progress>, func.values.len(), Progress::Waiting),
        cyclic: Vec::new(),
    };
    let mut blocks = Vec::new();
    for pack in graph.packs() {
        let node = &graph.nodes[pack];
        if node.operation() != Some(Operation::Param) {
            scheduler.leaders[pack] = node.members().max_by_key(|&it| graph.index.sites[it].index);
            blocks.push(graph.block(pack));
        }
    }
    blocks.sort_unstable();
    blocks.dedup();
    let orders = blocks
        .into_iter()
        .map(|it| (it, scheduler.order(it)))
        .collect();
    if scheduler.cyclic.is_empty() {
        Ok(orders)
    } else {
        Err(scheduler.cyclic)
    }
}

impl Scheduler<'_> {
    /// Returns the instruction that stands for `value` in the order.
    fn leader(&self, value: Value) -> Value {
        let pack = self.graph.owner(value);
        pack.and_then(|it| self.leaders[it]).unwrap_or(value)
    }

    fn order(&mut self, block: Block) -> Vec<Value> {
        let body = self.func.body(block);
        let mut order = Vec::with_capacity(body.len());
        // Every instruction before this index has been placed.
        let mut settled = 0;
        // Each entry says whether what the instruction needs has been pushed above it.
        let mut stack = Vec::new();
        let mut needs = Vec::new();
        for &value in body
            .iter()
            .filter(|&&it| self.leader(it) == it)
            .collect::<Vec<_>>()
        {
            stack.push((value, false));
            while let Some((value, is_ready)) = stack.pop() {
                match self.progress[value] {
                    Progress::Placed => {}
                    Progress::Open if is_ready => {
                        self.progress[value] = Progress::Placed;
                        order.push(value);
                    }
                    // The innermost open pack is on the cycle. The search goes on, to find others.
                    Progress::Open => {
                        let mut open = stack.iter().rev().filter(|it| it.1);
                        self.cyclic
                            .extend(open.find_map(|it| self.graph.owner(it.0)));
                    }
                    Progress::Waiting => {
                        self.progress[value] = Progress::Open;
                        stack.push((value, true));
                        self.find_needs(value, &body[settled..], &mut needs);
                        stack.extend(needs.drain(..).rev().map(|it| (self.leader(it), false)));
                    }
                }
            }
            let is_placed = |&&it: &&Value| self.progress[self.leader(it)] == Progress::Placed;
            settled += body[settled..].iter().take_while(is_placed).count();
        }
        order
    }

    /// Lists the instructions that must come before `leader`. `rest` is the part of its block that
    /// may not have been placed.
    fn find_needs(&self, leader: Value, rest: &[Value], needs: &mut Vec<Value>) {
        match self.graph.owner(leader) {
            Some(pack) => self.graph.nodes[pack]
                .members()
                .for_each(|it| self.add_needs(it, rest, needs)),
            None => self.add_needs(leader, rest, needs),
        }
    }

    fn add_needs(&self, value: Value, rest: &[Value], needs: &mut Vec<Value>) {
        let func = self.func;
        let sites = &self.graph.index.sites;
        let own = self.graph.owner(value);
        func.for_each_operand(value, |operand| {
            // A pack may use what it has absorbed, but not its own lanes.
            let is_absorbed = own.is_some()
                && self.graph.owner(operand) == own
                && self.graph.lane_of(operand).is_none();
            if sites[operand].region == sites[value].region && !is_absorbed {
                needs.push(operand);
            }
        });
        let Some(extent) = self.extent(value) else {
            return;
        };
        let is_store = |it: Value| matches!(func[it], Inst::Store { .. });
        for &earlier in rest.iter().take_while(|&&it| it != value) {
            if (is_store(value) || is_store(earlier))
                && self.leader(earlier) != self.leader(value)
                && self.progress[self.leader(earlier)] != Progress::Placed
                && self
                    .extent(earlier)
                    .is_some_and(|it| it.may_overlap(&extent))
            {
                needs.push(earlier);
            }
        }
    }

    fn extent(&self, value: Value) -> Option<Extent> {
        let it = self.func[value].as_access()?;
        Some(
            self.objects
                .extent(self.func, it.address, it.offset, it.size()),
        )
    }
}
