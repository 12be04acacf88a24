//! The cost model, which drops the packs that do not pay.
//!
//! A pack saves instructions, but moving scalars into and out of lanes costs some. Each cost is
//! weighted by how often it is paid. First any pack goes that the graph is cheaper without. Then
//! each connected part of the graph stays only if it saves as a whole and slows no loop.

use super::graph::{Gathering, Graph, NodeId, Pack};
use super::latency;
use super::operation::Operation;
use crate::base::{HashMap, IdVec, reused};
use crate::ir::{Block, Function, Inst, Value};

// These costs are in simple instructions.
const CONSTANT: f32 = 1.0;
const ZEROS: f32 = 0.5;
const SHUFFLE: f32 = 1.0;
/// A load must wait for the cache if its bytes come from several stores that are still on their
/// way there. This is its cost if the function itself may have made them.
const STALL: f32 = 10.0;
/// A caller or a callee may have made such stores too. That is far less likely for an address that
/// a loop computes.
const RISK_OF_STALL: f32 = 2.5;
const RISK_IN_ARRAY: f32 = 0.5;

/// How many times each pack is tried for removal, at most.
const MOST_ROUNDS: usize = 4;
/// Only this many users of a node are counted, which bounds the work.
const MOST_USERS: usize = 16;

struct Model<'a> {
    func: &'a Function,
    /// The function's stores, by their base addresses.
    stores: HashMap<Value, Vec<Value>>,
    /// The cost of each node, as last computed.
    costs: IdVec<NodeId, f32>,
    /// The packs whose surroundings have changed since they were last tried for removal.
    is_doubtful: IdVec<NodeId, bool>,
}

pub(super) fn prune(graph: &mut Graph, func: &Function) {
    let mut model = Model::new(graph, func);
    for _ in 0..MOST_ROUNDS {
        for pack in graph.nodes.ids().rev() {
            if std::mem::take(&mut model.is_doubtful[pack]) && graph.nodes[pack].pack.is_some() {
                model.try_without(graph, pack);
            }
        }
    }
    let mut is_seen = IdVec::filled(graph.nodes.len(), false);
    for pack in Vec::from_iter(graph.packs()) {
        let part = connected_part(graph, func, pack, &mut is_seen);
        if model.total(graph, &part) >= 0.0 || latency::slows_loop(graph, func, &part) {
            part.iter().for_each(|&it| graph.nodes[it].pack = None);
        }
    }
}

/// Returns the nodes that are connected with `start` and have not been seen. A constant connects
/// nothing.
fn connected_part(
    graph: &Graph,
    func: &Function,
    start: NodeId,
    is_seen: &mut IdVec<NodeId, bool>,
) -> Vec<NodeId> {
    let mut part = Vec::new();
    let mut work = vec![start];
    while let Some(id) = work.pop() {
        let node = &graph.nodes[id];
        if node.group.is_constant(func) && node.pack.is_none()
            || std::mem::replace(&mut is_seen[id], true)
        {
            continue;
        }
        part.push(id);
        work.extend(node.operands());
        work.extend(
            node.users
                .iter()
                .filter(|&&it| graph.nodes[it].pack.is_some()),
        );
        for &value in node.group.iter() {
            // A gathered node leads to the packs that it takes lanes from, and those to its users.
            work.extend(graph.owner(value));
            if node.pack.is_some() {
                work.extend(
                    graph
                        .index
                        .uses(value)
                        .filter_map(|it| graph.owner(it.user?)),
                );
            }
        }
    }
    part
}

/// Returns how often something runs that can be done either once in `home`, or in each of the
/// blocks that need it, and whether the first is the better.
pub(super) fn placement(
    graph: &Graph,
    home: Block,
    users: impl Iterator<Item = Block>,
) -> (f32, bool) {
    let once = graph.index.runs(home);
    let mut apart = 0.0;
    let mut last = None;
    for block in users.take(MOST_USERS) {
        if last.replace(block) != Some(block) {
            apart += graph.index.runs(block);
        }
    }
    (apart.min(once), apart > once)
}

/// Returns the cost of moving a scalar into a lane or out of one.
fn crossing(func: &Function, value: Value) -> f32 {
    if func.ty(value).is_float() { 1.0 } else { 2.0 }
}

impl<'a> Model<'a> {
    fn new(graph: &Graph, func: &'a Function) -> Self {
        let mut stores = HashMap::<Value, Vec<Value>>::default();
        for pack in graph.packs() {
            if let Inst::Load { address, .. } = graph.nodes[pack]
                .group
                .first()
                .map_or(Inst::Param, |&it| func[it])
            {
                stores.entry(address).or_insert_with(|| {
                    let users = graph.index.uses(address).filter_map(|it| it.user);
                    let is_store = |&it: &Value| matches!(func[it], Inst::Store { address: to, .. } if to == address);
                    users.filter(is_store).take(256).collect()
                });
            }
        }
        let mut model = Model {
            func,
            stores,
            costs: IdVec::filled(graph.nodes.len(), 0.0),
            is_doubtful: IdVec::filled(graph.nodes.len(), true),
        };
        for node in graph.nodes.ids() {
            model.costs[node] = model.cost(graph, node);
        }
        model
    }

    /// Dissolves a pack if that makes the graph cheaper.
    fn try_without(&mut self, graph: &mut Graph, pack: NodeId) {
        let bound = graph.bound_with(pack);
        let mut affected = reused!(Vec<NodeId>);
        affected.extend(&bound);
        for &it in &bound {
            affected.extend(graph.nodes[it].operands());
            // Other packs may take its lanes in another order, or give it theirs.
            for &value in graph.nodes[it].group.iter() {
                let users = graph
                    .index
                    .uses(value)
                    .filter_map(|it| graph.owner(it.user?));
                affected.extend(users.flat_map(|user| graph.nodes[user].operands()));
            }
            let inputs = graph.nodes[it]
                .operands()
                .iter()
                .flat_map(|&it| graph.nodes[it].group.iter());
            affected.extend(inputs.filter_map(|&value| graph.owner(value)));
        }
        affected.sort_unstable();
        affected.dedup();
        let before: f32 = affected.iter().map(|&it| self.costs[it]).sum();
        let mut removed = reused!(Vec<Option<Pack>>);
        removed.extend(bound.iter().map(|&it| graph.nodes[it].pack.take()));
        let mut after = reused!(Vec<f32>);
        after.extend(affected.iter().map(|&it| self.cost(graph, it)));
        if after.iter().sum::<f32>() >= before {
            for (node, pack) in bound.into_iter().zip(removed.drain(..)) {
                graph.nodes[node].pack = pack;
            }
            return;
        }
        for (&node, &cost) in affected.iter().zip(&after) {
            self.costs[node] = cost;
            self.is_doubtful[node] = true;
            for &user in &graph.nodes[node].users {
                self.is_doubtful[user] = true;
            }
        }
    }

    fn total(&self, graph: &Graph, nodes: &[NodeId]) -> f32 {
        nodes.iter().map(|&it| self.cost(graph, it)).sum()
    }

    /// Returns what a node adds to the cost of the scalar code.
    fn cost(&self, graph: &Graph, id: NodeId) -> f32 {
        let func = self.func;
        let node = &graph.nodes[id];
        let Some(pack) = &node.pack else {
            return self.cost_of_gathering(graph, id);
        };
        let block = graph.block(id);
        let mut own = pack.excess;
        if let Operation::Load { .. } = pack.operation {
            own += self.cost_of_waiting(graph, id);
        }
        for operand in pack.operands.iter().map(|&it| &graph.nodes[it].group) {
            // A loop keeps its constants in registers.
            if operand.is_constant(func) && func.loops().innermost(block).is_none() {
                let is_zero = operand.iter().all(|&it| func.as_bits(it) == Some(0));
                own += if is_zero { ZEROS } else { CONSTANT };
            }
        }
        let extraction = |&value: &Value| {
            let users = graph.scalar_uses(value).map(|it| it.block);
            crossing(func, value) * placement(graph, block, users).0
        };
        own * graph.index.runs(block) + node.group.iter().map(extraction).sum::<f32>()
    }

    fn cost_of_gathering(&self, graph: &Graph, id: NodeId) -> f32 {
        let func = self.func;
        let group = &graph.nodes[id].group;
        let insertion = |&value: &Value| {
            let is_extracted = graph.lane_of(value).is_some();
            crossing(func, value) * if is_extracted { 2.0 } else { 1.0 }
        };
        let each = match graph.gathering(func, group) {
            Gathering::Constant => return 0.0,
            Gathering::Shuffle([a, b], _) if a == b || group.len() == 2 => SHUFFLE,
            Gathering::Shuffle(..) if group.len() == 4 => 2.0 * SHUFFLE,
            Gathering::Shuffle(..) => 8.0 * SHUFFLE,
            Gathering::Splat => insertion(&group[0]),
            Gathering::Inserts => group.iter().map(insertion).sum(),
        };
        let home = graph.first_block(func, group);
        each * placement(graph, home, graph.using_blocks(func, id)).0
    }

    /// Returns the cost of the chance that a pack of loads cannot be forwarded from earlier stores.
    fn cost_of_waiting(&self, graph: &Graph, id: NodeId) -> f32 {
        let func = self.func;
        let bytes = |group: &[Value]| {
            let first = func[group[0]].as_access().expect("it is a load or a store");
            let start = i64::from(first.offset);
            (
                first.address,
                start..start + i64::from(first.size()) * group.len() as i64,
            )
        };
        let loads = &graph.nodes[id].group;
        let (address, loaded) = bytes(loads);
        let load = graph.index.sites[loads[0]];
        let loops = func.loops();
        let is_in_the_way = |&store: &Value| {
            let site = graph.index.sites[store];
            let (_, stored) = match graph.owner(store) {
                Some(pack) => bytes(&graph.nodes[pack].group),
                None => bytes(&[store]),
            };
            let is_earlier = (site.region, site.index) < (load.region, load.index)
                || loops.innermost(load.block).is_some_and(|it| {
                    loops.contains(it, site.block)
                        && !loops.contains(it, graph.index.sites[address].block)
                });
            let overlaps = stored.start < loaded.end && loaded.start < stored.end;
            is_earlier && overlaps && (stored.start > loaded.start || stored.end < loaded.end)
        };
        if self.stores[&address].iter().any(is_in_the_way) {
            STALL
        } else if loops.innermost(graph.index.sites[address].block).is_some() {
            RISK_IN_ARRAY
        } else {
            RISK_OF_STALL
        }
    }
}
