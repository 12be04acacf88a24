//! Finds switches in trees and chains of comparisons, and gives their dense parts jump tables.
//!
//! A tree is a run of blocks that do nothing but compare one value with constants. The ends that
//! few values reach give the cases, and all the others must agree: they are the default. The cases
//! are sorted and cut into clusters, and a binary search picks the cluster.

use super::bounds::Bounds;
use super::{Context, Outcome};
use crate::base::{HashMap, IdVec};
use crate::ir::analysis::Cfg;
use crate::ir::{BinaryOp, Block, Cond, Edge, Exit, Function, Inst, Ty, UnaryOp, Value, Writer};

/// A table needs this many cases, and no two neighbours in it are further apart than this.
const FEWEST_CASES: usize = 4;
const WIDEST_GAP: i64 = 24;
/// A range with fewer values than this is as many cases.
const WIDEST_RANGE: i128 = 32;

/// A search copies an edge with no more arguments than this.
const MOST_REPEATED_ARGUMENTS: usize = 8;

struct Tree {
    /// Sorted.
    cases: Vec<(i64, Edge)>,
    default: Edge,
    /// All but the root.
    blocks: Vec<Block>,
}

/// If the block ends by comparing a value with a constant: the relation and both.
fn test(func: &Function, block: Block) -> Option<(Cond, Value, u64)> {
    let Exit::Branch(condition) = func[block].exit else {
        return None;
    };
    let Inst::Compare(cond, value, constant) = func[condition] else {
        return None;
    };
    Some((
        cond,
        value,
        func.as_bits(constant).filter(|_| !cond.is_float())?,
    ))
}

/// Gives the input's own switches their searches and tables.
pub(crate) fn lower_switches(func: &mut Function, _: &Context) -> Outcome {
    for (block, keys) in std::mem::take(&mut func.sparse_switches) {
        rebuild(func, block, keys, cluster);
    }
    Outcome::UNCHANGED
}

/// Turns tables into searches, in a function that the format allows none.
pub(crate) fn replace_tables(func: &mut Function, context: &Context) -> Outcome {
    if context.forbids_tables(func.symbol) {
        for block in func.cfg().order.clone() {
            rebuild(func, block, 0.., |cases| cases.chunks(1).collect());
        }
    }
    Outcome::UNCHANGED
}

/// If the block ends in a switch, whose entries stand for `keys`, searches these clusters instead.
fn rebuild(
    func: &mut Function,
    block: Block,
    keys: impl IntoIterator<Item = i64>,
    cluster: impl Fn(&[(i64, Edge)]) -> Vec<&[(i64, Edge)]>,
) {
    let Exit::Switch(value, table) = func[block].exit else {
        return;
    };
    let edges = func.edges(block).to_vec();
    let cases = keys.into_iter().zip(&func.tables[table]);
    let cases = cases.filter(|it| *it.1 != 0);
    let mut cases: Vec<_> = cases.map(|(key, &at)| (key, edges[at as usize])).collect();
    cases.sort_unstable_by_key(|it| it.0);
    func.loc = func[block].loc;
    func.set_exit(block, Exit::Jump, &edges[..1]);
    let default = share_arguments(func, &mut cases, edges[0]);
    let mut builder = Builder {
        func,
        value,
        default,
    };
    builder.search(block, &cluster(&cases));
}

/// A search repeats an edge wherever it finds that edge's case. So that a long list of arguments is
/// not repeated with it, such an edge is first given a block of its own. Returns the default's edge.
fn share_arguments(func: &mut Function, cases: &mut [(i64, Edge)], mut default: Edge) -> Edge {
    let mut shared = HashMap::<usize, Block>::default();
    let edges = cases.iter_mut().map(|it| &mut it.1).chain([&mut default]);
    for edge in edges.filter(|it| it.args.len() > MOST_REPEATED_ARGUMENTS) {
        // No two lists overlap, so a list's position tells its edge.
        let target = *shared
            .entry(edge.args.positions().start)
            .or_insert_with(|| {
                let (block, onward) = (func.add_block(&[]), func.copy_edge(*edge));
                func.set_exit(block, Exit::Jump, &[onward]);
                block
            });
        *edge = func.edge_to(target, &[]);
    }
    default
}

pub(crate) fn recover_switches(func: &mut Function, _: &Context) -> Outcome {
    let cfg = &*func.cfg();
    let mut is_spent = IdVec::filled(func.block_count(), false);
    let mut changed = false;
    // A long chain of orderings can fail at its far end, and would again from each of its blocks.
    let mut fuel = 16 * cfg.order.len();
    for &root in &cfg.order {
        let Some((_, value, _)) = test(func, root).filter(|_| !is_spent[root]) else {
            continue;
        };
        if !func
            .edges(root)
            .iter()
            .any(|&edge| continues(func, cfg, edge, value))
        {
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
            // Other blocks may use the comparisons.
            let mut out = Writer::new(func);
            std::iter::once(&root)
                .chain(&tree.blocks)
                .for_each(|&block| out.rewrite(block, Writer::keep));
            out.finish(root);
            func.loc = func[root].loc;
            let default = share_arguments(func, &mut tree.cases, tree.default);
            Builder {
                func,
                value,
                default,
            }
            .search(root, &cluster(&tree.cases));
            changed = true;
        }
    }
    Outcome::rewritten(changed)
}

/// Whether an edge leads to a block that is only a further test of `value`.
fn continues(func: &Function, cfg: &Cfg, edge: Edge, value: Value) -> bool {
    let data = &func[edge.target];
    test(func, edge.target).is_some_and(|(_, tested, _)| tested == value)
        && cfg.preds(edge.target).len() == 1
        && data.params.is_empty()
        && func[data.body]
            .iter()
            .all(|&it| data.exit == Exit::Branch(it))
}

/// Makes `low <= x && x <= high` one test of `x - low`.
fn merge_range(
    func: &mut Function,
    cfg: &Cfg,
    root: Block,
    is_spent: &mut IdVec<Block, bool>,
) -> Option<()> {
    let (first, value, first_limit) = test(func, root)?;
    let onward = func
        .edges(root)
        .iter()
        .position(|&edge| continues(func, cfg, edge, value))?;
    let (next, miss) = (
        func.edges(root)[onward].target,
        func.edges(root)[1 - onward],
    );
    let (second, _, second_limit) = test(func, next)?;
    let inside = 1 - func
        .edges(next)
        .iter()
        .position(|&edge| func.is_same_edge(edge, miss))?;
    let along = |cond: Cond, edge| {
        if edge == 0 {
            Some(cond)
        } else {
            cond.negated()
        }
    };
    let is_order = |cond| !matches!(cond, Cond::Eq | Cond::Ne);
    (is_order(first) && is_order(second) && first.is_signed() == second.is_signed())
        .then_some(())?;
    let bounds = Bounds::whole(func.ty(value).width()).limited(along(first, onward)?, first_limit);
    let (least, length) = bounds
        .limited(along(second, inside)?, second_limit)
        .extent(first.is_signed())?;

    is_spent[next] = true;
    let hit = func.edges(next)[inside];
    let mut out = Writer::new(func);
    [root, next]
        .into_iter()
        .for_each(|block| out.rewrite(block, Writer::keep));
    let distance = out.binary_with(BinaryOp::Add, value, least.wrapping_neg());
    let is_within = out.compare_with(Cond::Ule, distance, length);
    out.finish(root);
    func.set_exit(root, Exit::Branch(is_within), &[hit, miss]);
    Some(())
}

/// `None` if two wide ranges end in different places. With no `fuel`, only equalities are followed.
fn explore(
    func: &Function,
    cfg: &Cfg,
    root: Block,
    value: Value,
    fuel: &mut usize,
) -> Option<Tree> {
    let width = func.ty(value).width();
    let (mut cases, mut blocks, mut default) = (Vec::new(), Vec::new(), None);
    let follows_orders = *fuel > 0;
    let is_followed =
        |(cond, ..): (Cond, Value, u64)| follows_orders || matches!(cond, Cond::Eq | Cond::Ne);
    let mut narrow = Vec::new();
    let mut work = vec![(root, Bounds::whole(width))];
    while let Some((block, bounds)) = work.pop() {
        *fuel = fuel.saturating_sub(1);
        let (cond, _, constant) = test(func, block)?;
        for (&edge, cond) in func.edges(block).iter().zip([cond, cond.negated()?]) {
            let bounds = bounds.limited(cond, constant);
            if cond == Cond::Eq {
                cases.extend(bounds.members(WIDEST_RANGE)?.map(|case| (case, edge)));
            } else if continues(func, cfg, edge, value)
                && test(func, edge.target).is_some_and(is_followed)
            {
                blocks.push(edge.target);
                work.push((edge.target, bounds));
            } else if let Some(members) = bounds.members(WIDEST_RANGE) {
                narrow.extend(members.map(|case| (case, edge)));
            } else if !func.is_same_edge(*default.get_or_insert(edge), edge) {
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
    cases.retain(|&(_, edge)| !func.is_same_edge(edge, default));
    Some(Tree {
        cases,
        default,
        blocks,
    })
}

/// Each cluster is one case, or enough of them for a table.
fn cluster(cases: &[(i64, Edge)]) -> Vec<&[(i64, Edge)]> {
    let runs = cases.chunk_by(|a, b| b.0.checked_sub(a.0).is_some_and(|gap| gap <= WIDEST_GAP));
    runs.flat_map(|run| {
        run.chunks(if run.len() >= FEWEST_CASES {
            run.len()
        } else {
            1
        })
    })
    .collect()
}

struct Builder<'a> {
    func: &'a mut Function,
    value: Value,
    default: Edge,
}

impl Builder<'_> {
    fn push(&mut self, block: Block, inst: Inst, ty: Ty) -> Value {
        let value = self.func.add(inst, ty);
        self.func.append(block, value);
        value
    }

    fn branch(&mut self, block: Block, cond: Cond, value: Value, constant: i64, edges: [Edge; 2]) {
        let constant = self.func.bits(constant as u64, self.func.ty(value));
        let condition = self.push(block, Inst::Compare(cond, value, constant), Ty::Word);
        self.func.set_exit(block, Exit::Branch(condition), &edges);
    }

    /// An edge to where `clusters` are searched.
    fn edge_to_search(&mut self, clusters: &[&[(i64, Edge)]]) -> Edge {
        if clusters.is_empty() {
            return self.func.copy_edge(self.default);
        }
        let block = self.func.add_block(&[]);
        self.search(block, clusters);
        self.func.edge_to(block, &[])
    }

    fn search(&mut self, block: Block, clusters: &[&[(i64, Edge)]]) {
        if clusters.len() > 3 {
            let (low, high) = clusters.split_at(clusters.len() / 2);
            let edges = [self.edge_to_search(low), self.edge_to_search(high)];
            return self.branch(block, Cond::Slt, self.value, high[0][0].0, edges);
        }
        // Of a few, the largest is tried first.
        let mut rest = clusters.to_vec();
        rest.sort_by_key(|cluster| cluster.len());
        let Some(cases) = rest.pop() else { return };
        let miss = self.edge_to_search(&rest);
        match *cases {
            [(case, edge)] => {
                let hit = self.func.copy_edge(edge);
                self.branch(block, Cond::Eq, self.value, case, [hit, miss]);
            }
            _ => self.table(block, cases, miss),
        }
    }

    fn table(&mut self, block: Block, cases: &[(i64, Edge)], miss: Edge) {
        let ty = self.func.ty(self.value);
        let first = if (0..=4).contains(&cases[0].0) {
            0
        } else {
            cases[0].0
        };
        let shift = self.func.bits(first.wrapping_neg() as u64, ty);
        let index = if first == 0 {
            self.value
        } else {
            self.push(block, Inst::Binary(BinaryOp::Add, self.value, shift), ty)
        };
        // Most machines find the extension done already.
        let index = if ty == Ty::Word {
            self.push(block, Inst::Unary(UnaryOp::ZeroExtend32, index), Ty::Long)
        } else {
            index
        };
        let mut edges = vec![miss];
        let mut latest = HashMap::<Block, usize>::default();
        let mut table = Vec::new();
        for &(case, edge) in cases {
            let known = latest
                .get(&edge.target)
                .copied()
                .filter(|&at| self.func.is_same_edge(edges[at], edge));
            let at = known.unwrap_or(edges.len());
            if known.is_none() {
                edges.push(self.func.copy_edge(edge));
                latest.insert(edge.target, at);
            }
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

    /// A table with one target is a set, which fits in a constant.
    fn bit_test(&mut self, block: Block, index: Value, table: &[u32], hit: Edge, miss: Edge) {
        let within = self.func.add_block(&[]);
        let edges = [self.func.edge_to(within, &[]), self.func.copy_edge(miss)];
        self.branch(block, Cond::Ult, index, table.len() as i64, edges);
        let members = table
            .iter()
            .rev()
            .fold(0, |set, &edge| set << 1 | u64::from(edge));
        let members = self.func.bits(members, Ty::Long);
        let mut out = Writer::new(self.func);
        let count = out.convert(index, Ty::Word);
        let shifted = out.binary(BinaryOp::Shr, members, count);
        let bit = out.binary_with(BinaryOp::And, shifted, 1);
        out.finish(within);
        self.branch(within, Cond::Ne, bit, 0, [hit, miss]);
    }
}
