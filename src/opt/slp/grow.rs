//! Grows packs from the seeds: through the operands of each pack, and then through its users.
//!
//! This is greedy, and each scalar joins the first pack that can have it. Where operands commute,
//! they are ordered by looking ahead (Porpodas and others), so that each lane resembles the last.

use super::graph::{Draft, Graph, Group, NodeId, Pack};
use super::index::is_movable;
use super::operation::{Operation, Prices, scalar_cost};
use super::seeds::{Seeds, follows};
use super::sums;
use crate::base::Id;
use crate::ir::{BinaryOp, Cond, Function, Inst, Lane, Ty, Value, VectorOp};
use crate::opt::Context;
use crate::opt::alias::Objects;

// These limits bound the work for each pack.
const MOST_USES: usize = 32;
const MOST_EDGES: usize = 8;
/// How many further sums are searched for one that is an address.
const DEEPEST_SUM: u8 = 3;

/// How many levels of operands are compared, to see how alike two values are.
const LOOKAHEAD: u8 = 2;

struct Grower<'a, 'g> {
    graph: &'a mut Graph<'g>,
    func: &'a Function,
    objects: &'a Objects<'a>,
    prices: Prices<'a>,
    /// The new nodes that have yet to be tried as packs.
    work: Vec<NodeId>,
}

pub(super) fn grow(
    graph: &mut Graph,
    func: &Function,
    context: &Context,
    objects: &Objects,
    seeds: &Seeds,
) {
    let mut grower = Grower {
        graph,
        func,
        objects,
        prices: Prices::new(func, context),
        work: Vec::new(),
    };
    for &stores in &seeds.stores {
        grower.plant(stores);
    }
    for &root in &seeds.sums {
        if let Some(draft) = sums::draft(grower.graph, func, root) {
            let (node, _) = grower.graph.node(Group::from_iter([]));
            grower.adopt(node, draft);
            grower.finish_work();
        }
    }
    // The nodes that this adds get their turn too.
    let mut next = 0;
    while next < grower.graph.nodes.len() {
        grower.pack_users(NodeId::new(next));
        next += 1;
    }
    for pack in Vec::from_iter(graph.packs()) {
        if !is_well_used(graph, func, pack) {
            graph.dissolve(pack);
        }
    }
}

/// Whether a pack's lanes are used only in ways that its vector can serve. A mask holds no numbers,
/// so each lane of one must be the condition of a select in that same lane, and nothing else.
fn is_well_used(graph: &Graph, func: &Function, pack: NodeId) -> bool {
    let is_condition = |value: Value, user: Value| {
        let select = graph.owner(user).map(|it| &graph.nodes[it]);
        matches!(func[user], Inst::Select(_, a, b) if a != value && b != value)
            && select.is_some_and(|it| {
                it.operation() == Some(Operation::Select) && it.operands()[0] == pack
            })
    };
    let serves_selects = |&value: &Value| {
        let mut uses = graph.index.uses(value);
        uses.all(|it| it.user.is_some_and(|user| is_condition(value, user)))
    };
    match graph.nodes[pack].operation() {
        Some(Operation::Compare(_)) => graph.nodes[pack].group.iter().all(serves_selects),
        _ => true,
    }
}

impl Grower<'_, '_> {
    /// Returns the node of a group, which will be tried as a pack if it is new.
    fn node(&mut self, group: Group) -> NodeId {
        let (node, is_new) = self.graph.node(group);
        if is_new {
            self.work.push(node);
        }
        node
    }

    /// Packs a group if it can, and then as much as it can of what the group is computed from.
    fn plant(&mut self, group: Group) {
        self.node(group);
        self.finish_work();
    }

    fn finish_work(&mut self) {
        while let Some(node) = self.work.pop() {
            // A comparison is packed only for a select.
            if !matches!(
                self.func[self.graph.nodes[node].group[0]],
                Inst::Compare(..)
            ) {
                self.try_pack(node);
            }
        }
    }

    fn try_pack(&mut self, node: NodeId) {
        let group = self.graph.nodes[node].group;
        if self.are_free(&group)
            && let Some(draft) = self.draft(&group)
        {
            self.adopt(node, draft);
        }
    }

    /// Makes `node` a pack, if the machine has the instructions.
    fn adopt(&mut self, node: NodeId, draft: Draft) {
        let func = self.func;
        let group = self.graph.nodes[node].group;
        let lane = draft.operands.first().unwrap_or(&group).lane(func);
        let Some(price) = self.prices.of(draft.operation, lane, draft.operands.len()) else {
            return;
        };
        let replaced = group.iter().chain(&draft.absorbed);
        let mut excess = price - replaced.map(|&it| scalar_cost(func, it)).sum::<f32>();
        if let Operation::Sum(_) = draft.operation {
            excess += draft.scalars.len() as f32;
        }
        let pack = Pack {
            operation: draft.operation,
            operands: draft.operands.into_iter().map(|it| self.node(it)).collect(),
            scalars: draft.scalars,
            absorbed: draft.absorbed,
            excess,
        };
        self.graph.make_pack(node, pack);
    }

    /// Whether the values are distinct, in no pack yet, and near one another in one region.
    fn are_free(&self, group: &Group) -> bool {
        let index = self.graph.index;
        group.iter().enumerate().all(|(at, &value)| {
            index.are_near(value, group[0])
                && !self.func[value].is_constant()
                && !group[..at].contains(&value)
                && self.graph.owner(value).is_none()
                && index.uses(value).nth(MOST_USES).is_none()
        })
    }

    fn draft(&mut self, group: &Group) -> Option<Draft> {
        let func = self.func;
        let mut draft = Draft {
            operation: self.common_operation(group)?,
            operands: Vec::new(),
            scalars: Vec::new(),
            absorbed: Vec::new(),
        };
        let is_uniform = group.iter().all(|&it| func.ty(it) == func.ty(group[0]));
        match draft.operation {
            Operation::Load { width, .. } => {
                let lane = group.lane(func);
                let is_whole = |&it: &Value| func.ty(it).width() == width;
                if width > lane.width()
                    || width == lane.width() && lane != Lane::Half && !group.iter().all(is_whole)
                {
                    return None;
                }
                // Two narrow elements are quicker to load apart.
                if width.bytes() * (group.len() as u32) < 4 {
                    return None;
                }
                draft.scalars.push(self.common_address(group)?);
            }
            Operation::Store(_) => {
                draft.scalars.push(self.common_address(group)?);
                draft.operands = self.operand_groups(group, 1);
            }
            _ if !is_uniform || group.len() > 4 => return None,
            // `keep` has to see the summands of an address, for conservative collectors.
            _ if group.iter().any(|&it| self.may_be_summand(it, DEEPEST_SUM)) => return None,
            Operation::Param => draft.operands = self.arguments(group)?,
            Operation::Shift(..) | Operation::RotateRight(_) => {
                draft.operands = self.operand_groups(group, 1)
            }
            Operation::Select => return self.draft_select(group, draft),
            _ => draft.operands = self.operand_groups(group, 3),
        }
        Some(draft)
    }

    /// Whether `value` is a sum of longs that may be an address or an operand of a call, or be part
    /// of one.
    fn may_be_summand(&self, value: Value, depth: u8) -> bool {
        let func = self.func;
        let leads_on = |user: Value| match func[user] {
            inst if let Some(it) = inst.as_access() => it.address == value,
            Inst::Call(..) | Inst::Blit { .. } | Inst::Atomic { .. } => true,
            _ => depth > 0 && self.may_be_summand(user, depth - 1),
        };
        let uses = self.graph.index.uses(value).take(MOST_USES);
        matches!(func[value], Inst::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
            && func.ty(value) == Ty::Long
            && uses.filter_map(|it| it.user).any(leads_on)
    }

    /// Returns the operation that does the work of all the values.
    fn common_operation(&self, group: &Group) -> Option<Operation> {
        const ADD: Option<Operation> = Some(Operation::Plain(VectorOp::Add));
        const SUB: Option<Operation> = Some(Operation::Plain(VectorOp::Sub));
        let operations = group.iter().map(|&it| Operation::of(self.func, it));
        let first = Operation::of(self.func, group[0]);
        if operations.clone().all(|it| it == first) {
            return first;
        }
        let mut subtracted = 0;
        for (at, operation) in operations.enumerate() {
            match operation {
                ADD => {}
                SUB => subtracted |= 1 << at,
                _ => return None,
            }
        }
        Some(Operation::AddOrSub(subtracted))
    }

    /// Returns the base of some loads or stores, if they are to consecutive addresses, and no access
    /// with another base is in their way. That only saves work, as `schedule` ensures the order.
    /// Loads that are out of order are packed in order, for the group to be shuffled from.
    fn common_address(&mut self, group: &Group) -> Option<Value> {
        let func = self.func;
        let access = |value: Value| func[value].as_access().expect("it is a load or a store");
        let is_run = |values: &[Value]| {
            values
                .windows(2)
                .all(|it| follows(access(it[0]), access(it[1])))
        };
        if !is_run(group) {
            let mut sorted = group.to_vec();
            sorted.sort_by_key(|&it| access(it).offset);
            if is_run(&sorted) {
                self.node(Group::from_iter(sorted));
            }
            return None;
        }
        let first = access(group[0]);
        let size = first.size() * group.len() as u32;
        let whole = self.objects.extent(func, first.address, first.offset, size);
        let sites = group.iter().map(|&it| self.graph.index.sites[it]);
        let indices = sites.map(|it| it.index as usize);
        let body = func.body(self.graph.index.sites[group[0]].block);
        let between = &body[indices.clone().min()?..indices.max()?];
        let is_in_the_way = |&value: &Value| {
            func[value].as_access().is_some_and(|it| {
                it.stored.or(first.stored).is_some()
                    && it.address != first.address
                    && whole.may_overlap(&self.objects.extent(
                        func,
                        it.address,
                        it.offset,
                        it.size(),
                    ))
            })
        };
        (is_movable(func, group[0]) && !between.iter().any(is_in_the_way)).then_some(first.address)
    }

    /// Returns what each edge passes to some parameters.
    fn arguments(&self, params: &Group) -> Option<Vec<Group>> {
        let sites = &self.graph.index.sites;
        let cfg = self.func.cfg();
        let preds = cfg.preds(sites[params[0]].block);
        let passed = |edge| {
            params
                .iter()
                .map(move |&it| self.func.arg(edge, sites[it].index as usize))
        };
        let groups = preds.iter().map(|pred| passed(pred.edge()).collect());
        (1..=MOST_EDGES)
            .contains(&preds.len())
            .then(|| groups.collect())
    }

    /// Completes the draft of some selects, and packs their conditions.
    fn draft_select(&mut self, group: &Group, mut draft: Draft) -> Option<Draft> {
        let func = self.func;
        draft.operands = self.operand_groups(group, 3);
        let conditions = draft.operands[0];
        let [then, otherwise] = [1, 2].map(|at| draft.operands[at]);
        // The lesser or the greater of two floats takes one instruction.
        let extreme = |at: usize| match func[conditions[at]] {
            Inst::Compare(cond @ (Cond::FloatLt | Cond::FloatGt), a, b)
                if [(a, b), (b, a)].contains(&(then[at], otherwise[at]))
                    && self.graph.index.has_one_use(conditions[at])
                    && self.are_free(&Group::from_iter([group[0], conditions[at]])) =>
            {
                let is_lesser = (cond == Cond::FloatLt) == (then[at] == a);
                Some(if is_lesser {
                    VectorOp::Lesser
                } else {
                    VectorOp::Greater
                })
            }
            _ => None,
        };
        if let Some(op) =
            extreme(0).filter(|&op| (1..group.len()).all(|at| extreme(at) == Some(op)))
        {
            draft.operation = Operation::Plain(op);
            draft.operands.remove(0);
            draft.absorbed = conditions.to_vec();
            return Some(draft);
        }
        let fills_lane = |&it: &Value| matches!(func[it], Inst::Compare(_, a, _) if func.ty(a).width() == func.ty(group[0]).width());
        if !conditions.iter().all(fills_lane) {
            return None;
        }
        let (mask, _) = self.graph.node(conditions);
        self.try_pack(mask);
        self.graph.nodes[mask].pack.as_ref().map(|_| draft)
    }

    /// Returns the groups of the first operands of some instructions, of their second ones, and so
    /// on, up to `most`.
    fn operand_groups(&self, group: &Group, most: usize) -> Vec<Group> {
        let mut rows: Vec<Group> = group.iter().map(|&it| operands(self.func, it)).collect();
        for at in 1..rows.len() {
            let (last, this) = (rows[at - 1], rows[at]);
            let is_crossed =
                || self.fit(&last, &swapped(&this), LOOKAHEAD) > self.fit(&last, &this, LOOKAHEAD);
            if commutes(self.func, group[at]) {
                if is_crossed() {
                    rows[at] = swapped(&this);
                }
            } else if at == 1 && commutes(self.func, group[0]) && is_crossed() {
                rows[0] = swapped(&last);
            }
        }
        let column = |at: usize| rows.iter().map(|row| row[at]).collect();
        (0..rows[0].len().min(most)).map(column).collect()
    }

    /// Returns how well each of `next` would follow the same one of `last` in a group.
    fn fit(&self, last: &[Value], next: &[Value], depth: u8) -> u32 {
        last.iter()
            .zip(next)
            .map(|(&a, &b)| self.likeness(a, b, depth))
            .sum()
    }

    /// Returns how well `b` would follow `a` in a group.
    fn likeness(&self, a: Value, b: Value, depth: u8) -> u32 {
        let func = self.func;
        match (self.graph.lane_of(a), self.graph.lane_of(b)) {
            (Some((pack, index)), Some(next)) if next == (pack, index + 1) => return 8,
            _ if a == b => return 3,
            _ => {}
        }
        match (func[a], func[b]) {
            (Inst::Bits(_), Inst::Bits(_)) => 3,
            (a, b) if let (Some(a), Some(b)) = (a.as_access(), b.as_access()) => {
                if follows(a, b) {
                    8
                } else {
                    1 + u32::from(a.address == b.address || a.offset == b.offset)
                }
            }
            _ if Operation::of(func, a) != Operation::of(func, b) => 0,
            _ if depth == 0 => 1,
            _ => {
                let [last, next] = [a, b].map(|it| operands(func, it));
                let mut best = self.fit(&last, &next, depth - 1);
                if commutes(func, b) {
                    best = best.max(self.fit(&last, &swapped(&next), depth - 1));
                }
                1 + best / 2
            }
        }
    }

    /// Packs the instructions that use the lanes of a pack alike. Those need not lead to any seed.
    fn pack_users(&mut self, node: NodeId) {
        let group = self.graph.nodes[node].group;
        if self.graph.nodes[node].pack.is_none() || !(2..=4).contains(&group.len()) {
            return;
        }
        let index = self.graph.index;
        for first in index.uses(group[0]).filter_map(|it| it.user) {
            if let Some(users) = self.like_users(first, &group) {
                self.plant(users);
            }
        }
    }

    /// Returns `first`, and the user of each later lane of `group` that is most like it.
    fn like_users(&self, first: Value, group: &Group) -> Option<Group> {
        let func = self.func;
        let operation = Operation::of(func, first)?;
        let is_free = |user: Value| self.graph.owner(user).is_none();
        if !is_free(first) || matches!(operation, Operation::Load { .. } | Operation::Store(_)) {
            return None;
        }
        let sites = &self.graph.index.sites;
        let mut users = vec![first];
        for &value in &group[1..] {
            let is_alike = |&user: &Value| {
                sites[user].region == sites[first].region
                    && is_free(user)
                    && !users.contains(&user)
                    && Operation::of(func, user) == Some(operation)
            };
            let candidates = self.graph.index.uses(value).filter_map(|it| it.user);
            let last = users[users.len() - 1];
            // Among equals, the nearest is the likeliest to be from the same statement.
            let merit = |&user: &Value| {
                let distance = sites[user].index.abs_diff(sites[last].index);
                (
                    self.likeness(last, user, LOOKAHEAD),
                    std::cmp::Reverse(distance),
                )
            };
            users.push(candidates.filter(is_alike).max_by_key(merit)?);
        }
        // A comparison is packed by way of the selects that use it.
        if let Operation::Compare(_) = operation {
            let select = self.graph.index.uses(first).next()?.user?;
            let is_select = matches!(func[select], Inst::Select(..));
            return is_select.then(|| self.like_users(select, &Group::from_iter(users)))?;
        }
        let fills_vector = func.ty(first).bytes() * group.len() as u32 == Ty::V128.bytes();
        fills_vector.then(|| Group::from_iter(users))
    }
}

/// Returns the operands of an instruction that could be packed. Those of any other are left out.
fn operands(func: &Function, value: Value) -> Group {
    match func[value] {
        Inst::Unary(_, a) | Inst::Store { value: a, .. } => Group::from_iter([a]),
        Inst::Binary(_, a, b) | Inst::Compare(_, a, b) => Group::from_iter([a, b]),
        Inst::Select(a, b, c) | Inst::Fma(a, b, c) => Group::from_iter([a, b, c]),
        _ => Group::from_iter([]),
    }
}

fn commutes(func: &Function, value: Value) -> bool {
    matches!(func[value], Inst::Binary(op, ..) if BinaryOp::is_commutative(op))
}

fn swapped(operands: &Group) -> Group {
    operands.iter().rev().copied().collect()
}
