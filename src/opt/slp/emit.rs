//! Rewrites the function with a vector operation in the place of each pack.
//!
//! Lanes are extracted, and groups gathered, where they are first needed. If the blocks that need
//! one run more often than the block that could make it, it is made there instead. The scalars that
//! have been replaced are left in no block, and the sweep removes those that were parameters.

use super::cost::placement;
use super::graph::{Gathering, Graph, Group, NodeId};
use super::operation::{Operation, holding};
use super::schedule::Orders;
use crate::base::{HashMap, HashSet, IdVec};
use crate::ir::analysis::Dominators;
use crate::ir::{Block, Function, Inst, Lane, Side, Ty, UnaryOp, Value, VectorOp, Writer};
use crate::opt::Context;

/// Something that is made on demand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Wanted {
    Scalar(Value),
    Vector(NodeId),
}

struct Emitter<'a> {
    graph: &'a Graph<'a>,
    context: &'a Context<'a>,
    dominators: &'a Dominators,
    out: Writer<'a>,
    block: Block,
    /// The vector of each pack that has been written.
    vectors: IdVec<NodeId, Option<Value>>,
    /// What has been made on demand, each with its block.
    made: HashMap<Wanted, (Value, Block)>,
}

pub(super) fn emit(graph: &Graph, func: &mut Function, context: &Context, orders: &Orders) {
    let (early, touched) = survey(graph, func);
    let dominators = func.dominators();
    let mut emitter = Emitter {
        graph,
        context,
        dominators: &dominators,
        block: func.entry(),
        out: Writer::new(func),
        vectors: IdVec::filled(graph.nodes.len(), None),
        made: HashMap::default(),
    };
    // Each edge gets an argument for each of these, in this order.
    let mut params = HashMap::<Block, Vec<NodeId>>::default();
    for pack in graph.packs() {
        if graph.nodes[pack].operation() == Some(Operation::Param) {
            let block = graph.block(pack);
            emitter.vectors[pack] = Some(emitter.out.func.add_param(block, Ty::V128));
            params.entry(block).or_default().push(pack);
        }
    }
    for &block in dominators.preorder.iter().filter(|&&it| touched[it]) {
        emitter.block = block;
        match orders.get(&block) {
            Some(order) => emitter.write_body(order),
            None => emitter.write_body(emitter.out.func.body(block).to_vec().as_slice()),
        }
        emitter.out.func.loc = emitter.out.func[block].loc;
        for &wanted in early.get(&block).into_iter().flatten() {
            emitter.supply(wanted);
        }
        emitter.write_exit(&params);
        emitter.out.finish(block);
    }
}

/// Returns what each block must make for later ones, and whether each block has to be rewritten.
fn survey(graph: &Graph, func: &Function) -> (HashMap<Block, Vec<Wanted>>, IdVec<Block, bool>) {
    let mut early = HashMap::<Block, Vec<Wanted>>::default();
    let mut touched = IdVec::filled(func.block_count(), false);
    for (id, node) in graph.nodes.entries() {
        if node.pack.is_none() {
            let home = graph.first_block(func, &node.group);
            if placement(graph, home, graph.using_blocks(func, id)).1 {
                early.entry(home).or_default().push(Wanted::Vector(id));
                touched[home] = true;
            }
            continue;
        }
        let home = graph.block(id);
        touched[home] = true;
        if node.operation() == Some(Operation::Param) {
            func.cfg()
                .preds(home)
                .iter()
                .for_each(|it| touched[it.block] = true);
        }
        for &value in node.group.iter() {
            let users = || graph.scalar_uses(value).map(|it| it.block);
            users().for_each(|it| touched[it] = true);
            if placement(graph, home, users()).1 {
                early.entry(home).or_default().push(Wanted::Scalar(value));
            }
        }
    }
    (early, touched)
}

impl Emitter<'_> {
    fn write_body(&mut self, order: &[Value]) {
        let graph = self.graph;
        if self.out.func.has_variables() {
            self.displace_regions(order);
        }
        for &value in order {
            self.out.func.loc = self.out.func.values[value].loc;
            if let Some(pack) = graph.owner(value) {
                self.write_pack(pack);
                continue;
            }
            let mut packed = Vec::new();
            self.out
                .func
                .for_each_operand(value, |it| packed.extend(graph.lane_of(it).and(Some(it))));
            packed.iter().for_each(|&it| _ = self.scalar(it));
            let (made, dominators, block) = (&self.made, self.dominators, self.block);
            let at_hand = |it| find(made, dominators, block, Wanted::Scalar(it)).unwrap_or(it);
            if !packed.is_empty() {
                self.out.func.map_operands(value, |_, it| at_hand(it));
            }
            self.out.keep(value);
        }
    }

    /// Displaces every instruction of each region that has a pack, since any of them may run out of
    /// the source's order.
    fn displace_regions(&mut self, order: &[Value]) {
        let region = |&value: &Value| self.graph.index.sites[value].region;
        let packs = order.iter().filter(|&&it| self.graph.owner(it).is_some());
        let regions = HashSet::from_iter(packs.map(region));
        for value in order.iter().filter(|it| regions.contains(&region(it))) {
            self.out.func.displace(*value);
        }
    }

    fn write_pack(&mut self, id: NodeId) {
        let node = &self.graph.nodes[id];
        let pack = node.pack.as_ref().expect("an owner is a pack");
        let inputs = Vec::from_iter(pack.operands.iter().map(|&it| self.vector(it)));
        let scalars = Vec::from_iter(pack.scalars.iter().map(|&it| self.scalar(it)));
        let func = &*self.out.func;
        let lanes = pack
            .operands
            .first()
            .map_or(node, |&it| &self.graph.nodes[it]);
        let lane = lanes.group.lane(func);
        let access = node.group.first().and_then(|&it| func[it].as_access());
        let place = access.map(|it| (scalars[0], it.offset));
        let result = pack.operation.write(&mut self.out, lane, &inputs, place);
        self.vectors[id] = Some(result);
        if let Operation::Sum(sum) = pack.operation {
            let fold = |total, term| self.out.binary(sum.op, total, term);
            let total = scalars.into_iter().fold(result, fold);
            self.out.func[pack.absorbed[0]] = Inst::Copy(total);
        }
    }

    /// Gives the exit its scalars, and each edge its scalars and its vectors.
    fn write_exit(&mut self, params: &HashMap<Block, Vec<NodeId>>) {
        let block = self.block;
        let mut operands = Vec::new();
        self.out
            .func
            .for_each_exit_operand(block, |it| operands.push(it));
        let scalars = Vec::from_iter(operands.into_iter().map(|it| self.scalar(it)));
        let mut scalars = scalars.into_iter();
        self.out
            .func
            .map_exit_operands(block, |_, it| scalars.next().unwrap_or(it));
        let cfg = self.out.func.cfg();
        for at in self.out.func[block].edges.positions() {
            let edge = self.out.func.edge(at);
            for index in 0..edge.args.len() {
                if self
                    .graph
                    .owner(self.out.func.params(edge.target)[index])
                    .is_none()
                {
                    let arg = self.scalar(self.out.func.arg(at, index));
                    self.out.func.set_arg(at, index, arg);
                }
            }
            for &pack in params.get(&edge.target).into_iter().flatten() {
                let operands = self.graph.nodes[pack].operands().iter();
                let mut passed = cfg.preds(edge.target).iter().zip(operands);
                let (_, &operand) = passed
                    .find(|it| it.0.edge() == at)
                    .expect("it is a predecessor");
                let vector = self.vector(operand);
                self.out.func.add_arg(at, vector);
            }
        }
    }

    /// Returns `value` as a scalar, which is extracted if it is in a lane.
    fn scalar(&mut self, value: Value) -> Value {
        match self.graph.lane_of(value) {
            Some(_) => self.supply(Wanted::Scalar(value)),
            None => value,
        }
    }

    fn vector(&mut self, node: NodeId) -> Value {
        self.vectors[node].unwrap_or_else(|| self.supply(Wanted::Vector(node)))
    }

    fn supply(&mut self, wanted: Wanted) -> Value {
        if let Some(known) = find(&self.made, self.dominators, self.block, wanted) {
            return known;
        }
        let value = match wanted {
            Wanted::Scalar(value) => self.extract(value),
            Wanted::Vector(node) => self.gather(&self.graph.nodes[node].group),
        };
        self.made.insert(wanted, (value, self.block));
        value
    }

    fn extract(&mut self, value: Value) -> Value {
        let (pack, index) = self.graph.lane_of(value).expect("it is in a lane");
        let vector = self.vector(pack);
        let ty = self.out.func.ty(value);
        let width = self.graph.nodes[pack].group.lane(self.out.func).width();
        let lane = if ty.is_float() {
            Lane::float(width)
        } else {
            Lane::int(width)
        };
        let scalar = self.out.vector(VectorOp::Extract(index), lane, &[vector]);
        match self.out.func[value] {
            Inst::Load { access, .. } if width < ty.width() => {
                self.out
                    .unary(UnaryOp::extend(width, access.signed), ty, scalar)
            }
            _ => scalar,
        }
    }

    fn gather(&mut self, group: &Group) -> Value {
        let lane = group.lane(self.out.func);
        match self.graph.gathering(self.out.func, group) {
            Gathering::Constant => {
                let bits = lane.join(group.iter().filter_map(|&it| self.out.func.as_bits(it)));
                self.out.func.lanes(bits, Ty::V128)
            }
            Gathering::Shuffle(sources, indices) => {
                let size = lane.width().bytes() as u8;
                let bytes = indices
                    .into_iter()
                    .flat_map(|it| it * size..(it + 1) * size);
                let bytes = self
                    .out
                    .func
                    .lanes(Lane::Byte.join(bytes.map(u64::from)), Ty::V128);
                let [a, b] = sources.map(|it| self.vector(it));
                self.out
                    .vector(VectorOp::Shuffle, Lane::BITS, &[a, b, bytes])
            }
            Gathering::Splat => {
                let scalar = self.for_lane(group[0], lane);
                self.out.vector(VectorOp::Splat, lane, &[scalar])
            }
            Gathering::Inserts => {
                let scalars = Vec::from_iter(group.iter().map(|&it| self.for_lane(it, lane)));
                self.join(lane, &scalars)
            }
        }
    }

    /// Returns `value` as a scalar of the type that goes into a lane.
    fn for_lane(&mut self, value: Value, lane: Lane) -> Value {
        let scalar = self.scalar(value);
        self.out.convert(scalar, lane.ty())
    }

    /// Returns the vector of some scalars. A machine that cannot insert them joins them two by two.
    fn join(&mut self, lane: Lane, scalars: &[Value]) -> Value {
        let Context {
            costs, features, ..
        } = *self.context;
        let out = &mut self.out;
        if (costs.has_vector)(VectorOp::Insert(1), lane, Ty::V128, features) {
            let first = out.vector(VectorOp::Splat, lane, &[scalars[0]]);
            let insert =
                |vector, (&scalar, at)| out.vector(VectorOp::Insert(at), lane, &[vector, scalar]);
            return scalars[1..].iter().zip(1..).fold(first, insert);
        }
        if lane == Lane::Single {
            let pair = |it: &[Value]| out.push(Inst::Pair(it[0], it[1]), Ty::Double);
            let doubles = Vec::from_iter(scalars.chunks(2).map(pair));
            return self.join(Lane::Double, &doubles);
        }
        let mut vectors = Vec::from_iter(scalars.iter().map(|&it| holding(out, it)));
        let mut lane = lane;
        while vectors.len() > 1 {
            let interleave =
                |pair: &[Value]| out.vector(VectorOp::Interleave(Side::Low), lane, pair);
            vectors = vectors.chunks(2).map(interleave).collect();
            lane = lane.doubled();
        }
        vectors[0]
    }
}

/// Returns what has been made for `wanted` in `block` or in a block that dominates it.
fn find(
    made: &HashMap<Wanted, (Value, Block)>,
    dominators: &Dominators,
    block: Block,
    wanted: Wanted,
) -> Option<Value> {
    let &(value, home) = made.get(&wanted)?;
    dominators.dominates(home, block).then_some(value)
}
