//! Finds where packs may start. Every function comes here, so this takes one quick walk.

use super::graph::Group;
use crate::base::reused;
use crate::ir::{BinaryOp, Function, Inst, LoadOrStore, Mode, Ty, Value, Width};

/// The fewest operations in a chain that is worth taking apart.
const SHORTEST_SUM: u8 = 7;
/// Vectors save little on constants, so it takes this many in a row.
const FEWEST_CONSTANTS: usize = 4;

#[derive(Default)]
pub(super) struct Seeds {
    /// Each group stores to consecutive addresses, in order.
    pub stores: Vec<Group>,
    /// The last operation of each long chain that is associative and commutative.
    pub sums: Vec<Value>,
}

pub(super) fn find(func: &Function) -> Seeds {
    let mut seeds = Seeds::default();
    let mut stores = reused!(Vec<(Value, LoadOrStore)>);
    for &block in &func.cfg().order {
        let body = func.body(block);
        if body.len() < 2 || func[block].is_cold {
            continue;
        }
        let mut loads = 0;
        for &value in body {
            match func[value] {
                Inst::Load { .. } => loads += 1,
                inst @ Inst::Store { access, .. }
                    if access.mode == Mode::Plain && !access.width.is_vector() =>
                {
                    stores.extend(inst.as_access().map(|it| (value, it)));
                }
                Inst::Call(..) => seeds.add_stores(func, &mut stores),
                _ => {}
            }
        }
        seeds.add_stores(func, &mut stores);
        if loads > usize::from(SHORTEST_SUM) {
            seeds.add_sums(func, body);
        }
    }
    seeds
}

/// Returns the operator of `value`, if it is one by which integers can be folded in any order.
pub(super) fn folding_op(func: &Function, value: Value) -> Option<BinaryOp> {
    use BinaryOp::*;
    match func[value] {
        Inst::Binary(op @ (Add | And | Or | Xor | Min | Max | UMin | UMax), ..) => {
            func.ty(value).is_int().then_some(op)
        }
        _ => None,
    }
}

impl Seeds {
    /// Adds the groups among `stores`, and empties that list.
    #[inline]
    fn add_stores(&mut self, func: &Function, stores: &mut Vec<(Value, LoadOrStore)>) {
        if stores.len() > 1 {
            stores.sort_by_key(|it| (it.1.address, it.1.offset));
            for run in stores.chunk_by(|a, b| follows(a.1, b.1)) {
                self.add_run(func, run);
            }
        }
        stores.clear();
    }

    /// Cuts a run of stores to consecutive addresses into groups.
    fn add_run(&mut self, func: &Function, mut run: &[(Value, LoadOrStore)]) {
        let count = match run[0].1.access.width {
            Width::Long => 2,
            _ => 4,
        };
        let is_long = run.len() >= FEWEST_CONSTANTS;
        while let Some((first, rest)) = run.split_at_checked(count) {
            let stored = Group::from_iter(first.iter().filter_map(|it| it.1.stored));
            let is_constant = stored.iter().all(|&it| func.as_bits(it).is_some());
            if is_constant && is_long || are_alike(func, &stored) {
                self.stores.push(first.iter().map(|it| it.0).collect());
                run = rest;
            } else {
                run = &run[1..];
            }
        }
    }

    /// Adds the ends of a block's long chains.
    fn add_sums(&mut self, func: &Function, body: &[Value]) {
        // This has the length of each chain that no operation has continued yet.
        let mut lengths = reused!(crate::base::HashMap<Value, u8>);
        for &value in body {
            if let (Some(op), Inst::Binary(_, a, b)) = (folding_op(func, value), func[value]) {
                let mut length = 1u8;
                for operand in [a, b] {
                    if folding_op(func, operand) == Some(op) {
                        length = length.saturating_add(lengths.remove(&operand).unwrap_or(0));
                    }
                }
                lengths.insert(value, length);
            }
        }
        lengths.retain(|_, length| *length >= SHORTEST_SUM);
        if !lengths.is_empty() {
            self.sums
                .extend(body.iter().filter(|it| lengths.contains_key(it)));
        }
    }
}

/// Whether `second` accesses the bytes that come just after those of `first`, and as many.
pub(super) fn follows(first: LoadOrStore, second: LoadOrStore) -> bool {
    (first.address, first.access.width) == (second.address, second.access.width)
        && i64::from(second.offset) - i64::from(first.offset) == first.size().into()
}

/// Whether some values might be computed together more cheaply than apart.
fn are_alike(func: &Function, values: &[Value]) -> bool {
    let is_wide = values.len() > 2;
    values
        .windows(2)
        .all(|pair| match (func[pair[0]], func[pair[1]]) {
            (a, _) if pair[0] == pair[1] => is_wide && !a.is_constant(),
            // Copying two integers as a vector gains too little to repay the search.
            (a, b) if let (Some(a), Some(b)) = (a.as_access(), b.as_access()) => {
                if is_wide {
                    a.address == b.address
                } else {
                    follows(a, b) && func.ty(pair[0]).is_float()
                }
            }
            // Pairs of pointers and of counters are common, and are needed as scalars.
            (Inst::Binary(BinaryOp::Add | BinaryOp::Sub, ..) | Inst::Param, _)
                if func.ty(pair[0]) == Ty::Long =>
            {
                is_sum_of_loads(func, pair[0]) && is_sum_of_loads(func, pair[1])
            }
            (Inst::Binary(..), Inst::Binary(..)) | (Inst::Unary(..), Inst::Unary(..)) => true,
            (Inst::Select(..), Inst::Select(..)) | (Inst::Fma(..), Inst::Fma(..)) => true,
            (Inst::Param, Inst::Param) => func.ty(pair[0]).is_float(),
            _ => false,
        })
}

fn is_sum_of_loads(func: &Function, value: Value) -> bool {
    let is_load = |it: Value| matches!(func[it], Inst::Load { .. });
    matches!(func[value], Inst::Binary(_, a, b) if is_load(a) && is_load(b))
}
