//! Switch recovery and switch lowering.
//!
//! [`lower_switches`] gives the input's own switches their code: the cases are sorted and cut into
//! clusters, a dense cluster becomes a jump table or a bit test, and a binary search picks the
//! cluster.
//!
//! [`recover_switches`] finds the switches that front ends have spelt out as *trees*: runs of
//! blocks that do nothing but compare one value with constants. The leaves that few values reach
//! give the cases, and all other leaves must agree, as the default. It then lowers them in the same
//! way. It needs `simplify` to have put the constants second, and leaves the old tree unreachable.

use super::bounds::Bounds;
use super::{Context, Outcome};
use crate::base::{HashMap, IdVec, reused};
use crate::ir::analysis::Cfg;
use crate::ir::{BinaryOp, Block, Cond, Edge, Exit, Function, Share, Ty, Value, Writer};

// A table needs this many cases, and no two neighbours in it may be further apart than this.
const FEWEST_CASES: usize = 4;
const WIDEST_GAP: i64 = 24;
/// A range with fewer values than this is treated as that many cases.
const WIDEST_RANGE: i128 = 32;

/// A case that has more than this share of a table's values is tested for first.
const USUAL_CASE: f32 = 0.7;

/// An edge with more arguments than this is not repeated by a search.
const MOST_REPEATED_ARGUMENTS: usize = 8;

/// A switch that has been recovered from comparisons.
struct Tree {
    /// The cases, sorted by value.
    cases: Vec<(i64, Edge)>,
    default: Edge,
    /// The blocks of the comparisons, other than the root.
    blocks: Vec<Block>,
}

/// If `block` branches on a comparison of an integer with a constant, returns the relation that
/// holds along its edge number `edge`, the integer and the constant.
fn test(func: &Function, block: Block, edge: usize) -> Option<(Cond, Value, u64)> {
    let (cond, value, constant) = func.relation_on_edge(block, edge)?;
    let bits = func.as_bits(constant)?;
    (!cond.is_float()).then_some((cond, value, bits))
}

/// Returns an edge's weight, if it has been measured. Within one switch, the weights of all cases
/// and of the default are in proportion to each other.
fn weight(edge: &Edge) -> Option<f32> {
    edge.share.map(Share::weight)
}

fn weighing(edge: Edge, weight: Option<f32>) -> Edge {
    let share = weight.map(Share::new);
    Edge { share, ..edge }
}

/// Returns the weight of some cases together.
fn total<'a>(cases: impl IntoIterator<Item = &'a (i64, Edge)>) -> Option<f32> {
    cases.into_iter().map(|it| weight(&it.1)).sum()
}

/// Gives the input's own switches their searches and tables.
pub(crate) fn lower_switches(func: &mut Function, _: &Context) -> Outcome {
    let switches = std::mem::take(&mut func.sparse_switches);
    let outcome = Outcome::CHANGED.only_if(!switches.is_empty());
    for (block, keys) in switches {
        rebuild(func, block, keys, cluster);
    }
    outcome
}

/// Turns jump tables into searches, in a function where the object format allows no tables.
pub(crate) fn replace_tables(func: &mut Function, context: &Context) -> Outcome {
    if !context.forbids_tables(func.symbol) {
        return Outcome::UNCHANGED;
    }
    let mut changed = false;
    for &block in &func.cfg().order {
        changed |= matches!(func[block].exit, Exit::Switch(..));
        rebuild(func, block, 0.., |cases| cases.chunks(1).collect());
    }
    Outcome::CHANGED.only_if(changed)
}

/// If `block` ends in a switch, replaces it with a search. `keys` are the case values that its
/// table's entries stand for, and `cluster` groups the sorted cases.
fn rebuild(
    func: &mut Function,
    block: Block,
    keys: impl IntoIterator<Item = i64>,
    cluster: impl Fn(&[(i64, Edge)]) -> Vec<&[(i64, Edge)]>,
) {
    let Exit::Switch(value, table) = func[block].exit else {
        return;
    };
    let mut edges = func.edges(block).to_vec();
    // The cases that take one edge divide its share evenly.
    if edges[0].share.is_some() {
        let mut counts = vec![0; edges.len()];
        (func.tables[table].iter()).for_each(|&it| counts[it as usize] += 1);
        for (edge, count) in edges.iter_mut().zip(counts).skip(1) {
            *edge = weighing(*edge, weight(edge).map(|it| it / count as f32));
        }
    }
    let cases = keys.into_iter().zip(&func.tables[table]);
    let cases = cases.filter(|it| *it.1 != 0);
    let mut cases: Vec<_> = cases.map(|(key, &at)| (key, edges[at as usize])).collect();
    cases.sort_unstable_by_key(|it| it.0);
    func.loc = func[block].loc;
    func.set_exit(block, Exit::Jump, &edges[..1]);
    let default = share_arguments(func, &mut cases, edges[0]);
    Lowering { func, value }.search(block, &cluster(&cases), default);
}

/// A search repeats an edge wherever it finds that edge's case. So that a long list of arguments is
/// not repeated with it, such an edge is first given a block of its own. Returns the default's
/// edge.
fn share_arguments(func: &mut Function, cases: &mut [(i64, Edge)], mut default: Edge) -> Edge {
    let mut shared = HashMap::<usize, Block>::default();
    let edges = cases.iter_mut().map(|it| &mut it.1).chain([&mut default]);
    for edge in edges.filter(|it| it.args.len() > MOST_REPEATED_ARGUMENTS) {
        // No two lists overlap, so the position of its arguments identifies an edge.
        let key = edge.args.positions().start;
        let target = *shared.entry(key).or_insert_with(|| {
            let block = func.add_block(&[]);
            let onward = func.copy_edge(*edge);
            func.set_exit(block, Exit::Jump, &[onward]);
            block
        });
        *edge = weighing(func.edge_to(target, &[]), weight(edge));
    }
    default
}

/// Finds trees of comparisons, and lowers each that has a dense cluster as a switch.
pub(crate) fn recover_switches(func: &mut Function, _: &Context) -> Outcome {
    let cfg = &*func.cfg();
    // These blocks belong to a tree that has been handled.
    let mut is_spent = reused!(IdVec<Block, bool>, func.block_count(), false);
    let mut changed = false;
    // A long chain of orderings can fail at its far end, and would do so again from each of its
    // blocks. The fuel keeps that linear.
    let mut fuel = 16 * cfg.order.len();
    for &root in &cfg.order {
        let Some((_, value, _)) = test(func, root, 0) else {
            continue;
        };
        let goes_on = |&edge: &Edge| continues(func, cfg, edge, value);
        if is_spent[root] || !func.edges(root).iter().any(goes_on) {
            continue;
        }
        let tree = explore(func, cfg, root, value, &mut fuel)
            .or_else(|| explore(func, cfg, root, value, &mut 0));
        let Some(mut tree) = tree.filter(|tree| tree.blocks.len() + 1 >= FEWEST_CASES) else {
            changed |= merge_range(func, cfg, root, &mut is_spent).is_some();
            continue;
        };
        tree.blocks.iter().for_each(|&block| is_spent[block] = true);
        if cluster(&tree.cases).iter().any(|cluster| cluster.len() > 1) {
            // The comparisons move to the root, since other blocks may use them.
            let mut out = Writer::new(func);
            out.rewrite(root, Writer::keep);
            tree.blocks.iter().for_each(|&block| out.speculate(block));
            out.finish(root);
            func.loc = func[root].loc;
            let default = share_arguments(func, &mut tree.cases, tree.default);
            Lowering { func, value }.search(root, &cluster(&tree.cases), default);
            changed = true;
        }
    }
    Outcome::REWRITTEN.only_if(changed)
}

/// Whether an edge leads to a block that is only a further test of `value`.
fn continues(func: &Function, cfg: &Cfg, edge: Edge, value: Value) -> bool {
    let data = &func[edge.target];
    test(func, edge.target, 0).is_some_and(|(_, tested, _)| tested == value)
        && cfg.preds(edge.target).len() == 1
        && data.params.is_empty()
        && func[data.body]
            .iter()
            .all(|&it| data.exit == Exit::Branch(it))
}

/// Turns `low <= x && x <= high`, starting at `root`, into one unsigned test of `x - low`. Returns
/// `None` if the blocks are not of that form.
fn merge_range(
    func: &mut Function,
    cfg: &Cfg,
    root: Block,
    is_spent: &mut IdVec<Block, bool>,
) -> Option<()> {
    let (_, value, _) = test(func, root, 0)?;
    let edges = func.edges(root);
    let onward = edges
        .iter()
        .position(|&it| continues(func, cfg, it, value))?;
    let next = edges[onward].target;
    let miss = edges[1 - onward];
    let is_miss = |&edge: &Edge| func.is_same_edge(edge, miss);
    let inside = 1 - func.edges(next).iter().position(is_miss)?;
    let (first, _, first_limit) = test(func, root, onward)?;
    let (second, _, second_limit) = test(func, next, inside)?;
    let is_order = |cond| !matches!(cond, Cond::Eq | Cond::Ne);
    if !is_order(first) || !is_order(second) || first.is_signed() != second.is_signed() {
        return None;
    }
    let bounds = Bounds::whole(func.ty(value).width()).limited(first, first_limit);
    let bounds = bounds.limited(second, second_limit);
    let (least, length) = bounds.start_and_length(first.is_signed())?;

    is_spent[next] = true;
    let hit = func.edges(next)[inside];
    let mut out = Writer::new(func);
    out.rewrite(root, Writer::keep);
    out.speculate(next);
    let distance = out.binary_with(BinaryOp::Add, value, least.wrapping_neg());
    let is_within = out.compare_with(Cond::Ule, distance, length);
    out.finish(root);
    // The second test has no shares if it never ran.
    let within = func
        .share(root, onward)
        .map(|it| it * func.share(next, inside).unwrap_or(0.5));
    let edges = [
        weighing(hit, within),
        weighing(miss, within.map(|it| 1.0 - it)),
    ];
    func.set_exit(root, Exit::Branch(is_within), &edges);
    Some(())
}

/// Collects the tree of tests of `value` that starts at `root`. Returns `None` if two wide ranges
/// of values lead to different places, so that there is no one default. With no `fuel`, only tests
/// for equality are followed.
fn explore(
    func: &Function,
    cfg: &Cfg,
    root: Block,
    value: Value,
    fuel: &mut usize,
) -> Option<Tree> {
    let width = func.ty(value).width();
    let mut cases = Vec::new();
    let mut blocks = Vec::new();
    let mut default = None;
    let follows_orders = *fuel > 0;
    let is_followed =
        |(cond, ..): (Cond, Value, u64)| follows_orders || matches!(cond, Cond::Eq | Cond::Ne);
    let mut narrow = Vec::new();
    let mut missing = 0.0;
    // Each block comes with the part of the root's runs that reach it, if the root has shares.
    let reach = func.share(root, 0).map(|_| 1.0);
    let mut work = vec![(root, Bounds::whole(width), reach)];
    while let Some((block, bounds, reach)) = work.pop() {
        *fuel = fuel.saturating_sub(1);
        let (cond, _, constant) = test(func, block, 0)?;
        for (index, cond) in [cond, cond.negated()?].into_iter().enumerate() {
            let reach = reach.map(|it| it * func.share(block, index).unwrap_or(0.5));
            let edge = weighing(func.edges(block)[index], reach);
            let bounds = bounds.limited(cond, constant);
            if cond == Cond::Eq {
                cases.extend(bounds.members(WIDEST_RANGE)?.map(|case| (case, edge)));
            } else if continues(func, cfg, edge, value)
                && test(func, edge.target, 0).is_some_and(is_followed)
            {
                blocks.push(edge.target);
                work.push((edge.target, bounds, reach));
            } else if let Some(members) = bounds.members(WIDEST_RANGE) {
                let first = narrow.len();
                narrow.extend(members.map(|case| (case, edge)));
                let each = reach.map(|it| it / (narrow.len() - first) as f32);
                (narrow[first..].iter_mut()).for_each(|it| it.1 = weighing(edge, each));
            } else if func.is_same_edge(*default.get_or_insert(edge), edge) {
                missing += reach.unwrap_or(0.0);
            } else {
                return None;
            }
        }
    }
    // A range also holds the cases that were tested on the way to it. The sort is stable, so of
    // two equal cases the one that is reached comes first.
    let default = default?;
    cases.append(&mut narrow);
    cases.sort_by_key(|&(case, _)| case);
    cases.dedup_by_key(|&mut (case, _)| case);
    for (_, edge) in cases.extract_if(.., |it| func.is_same_edge(it.1, default)) {
        missing += weight(&edge).unwrap_or(0.0);
    }
    Some(Tree {
        cases,
        default: weighing(default, reach.map(|_| missing)),
        blocks,
    })
}

/// Groups sorted cases into clusters. Each is either one case, or enough close ones for a table.
fn cluster(cases: &[(i64, Edge)]) -> Vec<&[(i64, Edge)]> {
    let runs = cases.chunk_by(|a, b| b.0.checked_sub(a.0).is_some_and(|gap| gap <= WIDEST_GAP));
    let size = |run: &[_]| {
        if run.len() < FEWEST_CASES {
            1
        } else {
            run.len()
        }
    };
    runs.flat_map(|run| run.chunks(size(run))).collect()
}

/// Returns the index of the cluster that has more than this share of the values, if a profile shows
/// one.
fn usual<'a>(
    mut clusters: impl Iterator<Item = &'a [(i64, Edge)]> + Clone,
    default: Edge,
    share: f32,
) -> Option<usize> {
    let all = weight(&default)? + total(clusters.clone().flatten())?;
    clusters.position(|it| total(it) > Some(share * all))
}

/// Generates the code of one switch on `value`.
struct Lowering<'a> {
    func: &'a mut Function,
    value: Value,
}

impl Lowering<'_> {
    /// Ends `block` with a branch on a comparison of `value` with a constant.
    fn branch(&mut self, block: Block, cond: Cond, value: Value, constant: i64, edges: [Edge; 2]) {
        let condition = Writer::new(self.func)
            .append(block, |out| out.compare_with(cond, value, constant as u64));
        self.func.set_exit(block, Exit::Branch(condition), &edges);
    }

    /// Returns an edge to a new search among `clusters`, or to the default if there are none.
    fn edge_to_search(&mut self, clusters: &[&[(i64, Edge)]], default: Edge) -> Edge {
        if clusters.is_empty() {
            return self.func.copy_edge(default);
        }
        let block = self.func.add_block(&[]);
        self.search(block, clusters, default);
        let all =
            weight(&default).and_then(|it| Some(it + total(clusters.iter().copied().flatten())?));
        weighing(self.func.edge_to(block, &[]), all)
    }

    /// Ends `block` with a binary search among `clusters`. The default's weight is that of the
    /// values which come here and are in none of them.
    fn search(&mut self, block: Block, clusters: &[&[(i64, Edge)]], default: Edge) {
        let mut rest = clusters.to_vec();
        // A case that nearly always comes is quicker to test for than to find in a table.
        let mut cases = Vec::new();
        if let [table @ [_, _, ..]] = *clusters
            && let Some(at) = usual(table.chunks(1), default, USUAL_CASE)
        {
            cases.extend_from_slice(table);
            cases.remove(at);
            rest = vec![&cases, &table[at..=at]];
        } else if let Some(at) = usual(clusters.iter().copied(), default, 0.5) {
            rest[at..].rotate_left(1);
        } else if clusters.len() > 3 {
            let (low, high) = clusters.split_at(clusters.len() / 2);
            let default = weighing(default, weight(&default).map(|it| it / 2.0));
            let edges = [low, high].map(|it| self.edge_to_search(it, default));
            return self.branch(block, Cond::Slt, self.value, high[0][0].0, edges);
        } else {
            // A few clusters are tested in turn, the largest first.
            rest.sort_by_key(|cluster| cluster.len());
        }
        let Some(cases) = rest.pop() else { return };
        let miss = self.edge_to_search(&rest, default);
        match *cases {
            [(case, edge)] => {
                let hit = self.func.copy_edge(edge);
                self.branch(block, Cond::Eq, self.value, case, [hit, miss]);
            }
            _ => self.table(block, cases, miss),
        }
    }

    /// Ends `block` with a jump table for `cases`. Any other value takes the edge `miss`.
    fn table(&mut self, block: Block, cases: &[(i64, Edge)], miss: Edge) {
        // A few more entries are cheaper than a subtraction.
        let first = match cases[0].0 {
            0..=4 => 0,
            first => first,
        };
        let mut index = self.value;
        index = Writer::new(self.func).append(block, |out| {
            if first != 0 {
                index = out.binary_with(BinaryOp::Add, index, first.wrapping_neg() as u64);
            }
            // On most machines a word is zero-extended already, so this is free.
            out.convert(index, Ty::Long)
        });
        let mut edges = vec![miss];
        let mut latest = HashMap::<Block, usize>::default();
        let mut table = Vec::new();
        for &(case, edge) in cases {
            let at = match latest.get(&edge.target) {
                Some(&at) if self.func.is_same_edge(edges[at], edge) => {
                    let both = [edges[at], edge].iter().map(weight).sum();
                    edges[at] = weighing(edges[at], both);
                    at
                }
                _ => {
                    latest.insert(edge.target, edges.len());
                    edges.push(self.func.copy_edge(edge));
                    edges.len() - 1
                }
            };
            table.resize((case - first) as usize, 0);
            table.push(at as u32);
        }
        if let [miss, hit] = edges[..]
            && table.len() <= 64
        {
            return self.bit_test(block, index, &table, hit, miss);
        }
        let table = self.func.tables.push(table);
        self.func
            .set_exit(block, Exit::Switch(index, table), &edges);
    }

    /// Replaces a short table that has only one target with a test of one bit of a constant.
    fn bit_test(&mut self, block: Block, index: Value, table: &[u32], hit: Edge, miss: Edge) {
        let within = self.func.add_block(&[]);
        // Nothing says at which of the two tests a value misses.
        let miss = weighing(miss, weight(&miss).map(|it| it / 2.0));
        let inward = weighing(
            self.func.edge_to(within, &[]),
            [hit, miss].iter().map(weight).sum(),
        );
        let edges = [inward, self.func.copy_edge(miss)];
        self.branch(block, Cond::Ult, index, table.len() as i64, edges);
        let entries = table.iter().rev();
        let members = entries.fold(0, |set, &edge| set << 1 | u64::from(edge));
        let members = self.func.bits(members, Ty::Long);
        let bit = Writer::new(self.func).append(within, |out| {
            let count = out.convert(index, Ty::Word);
            let shifted = out.binary(BinaryOp::Shr, members, count);
            out.binary_with(BinaryOp::And, shifted, 1)
        });
        self.branch(within, Cond::Ne, bit, 0, [hit, miss]);
    }
}
