//! Reassociation: orders a chain of one associative operator so that the operand which is ready
//! last goes in last. That shortens the critical path, and adds no instruction.
//!
//! ```text
//! t = late + a; u = t + b; v = u + c     =>     t = a + b; u = t + c; v = u + late
//! ```
//!
//! Only integers are reassociated, in loops and in long blocks. The operands that a loop does not
//! change then come together, so the pass runs before `hoist`.

use super::{Context, Outcome};
use crate::base::{HashSet, IdVec, Reused, reused};
use crate::ir::analysis::Loops;
use crate::ir::{BinaryOp, Block, Function, Held, Inst, Ty, UnaryOp, Value};

/// The most operands that are reordered together.
const LONGEST_CHAIN: usize = 8;
/// Outside loops, only a block of this many instructions has a critical path worth shortening. No
/// chain is longer either, which bounds the work.
const LONG_BLOCK: usize = 100;

/// A time in cycles, counted from the start of a block.
type Time = i32;
/// The time of a value that is ready long before its block starts.
const EARLY: Time = -8;

#[derive(Clone, Copy)]
struct Info {
    /// How many uses it has. The count saturates.
    uses: u8,
    is_address: bool,
    ready: Time,
    /// Its index in the block that is being visited, if that block defines it after its last call.
    index: Option<u32>,
}

struct Reassociator<'a> {
    func: &'a mut Function,
    infos: Reused<IdVec<Value, Info>>,
    /// The links that now compute other values than they did.
    changed: HashSet<Value>,
}

pub(crate) fn reassociate(func: &mut Function, _: &Context) -> Outcome {
    let loops = &*func.loops();
    let is_candidate = |&block: &Block| {
        let body = func.body(block);
        (loops.innermost(block).is_some() || body.len() >= LONG_BLOCK)
            && body.iter().any(|&it| continues_chain(func, it))
    };
    let blocks: Vec<_> = loops.order.iter().copied().filter(is_candidate).collect();
    if blocks.is_empty() {
        return Outcome::UNCHANGED;
    }
    let mut this = Reassociator {
        infos: count_uses(func, loops),
        changed: HashSet::default(),
        func,
    };
    for block in blocks {
        this.visit(block, loops);
    }
    let changed = this.changed;
    func.map_bindings(|held| match held {
        Held::Value(value) if changed.contains(&value) => Held::Unknown(0),
        _ => held,
    });
    Outcome::CHANGED.only_if(!changed.is_empty())
}

/// Returns the operator and the operands of `value`, if it may be a link of a chain.
fn link(func: &Function, value: Value) -> Option<(BinaryOp, [Value; 2])> {
    use BinaryOp::*;
    match func[value] {
        Inst::Binary(op @ (Add | And | Or | Xor), a, b) if func.ty(value).is_int() => {
            Some((op, [a, b]))
        }
        _ => None,
    }
}

/// Whether `value` and one of its operands are links of one chain. A link with a constant does not
/// count, since most of those are addresses.
fn continues_chain(func: &Function, value: Value) -> bool {
    link(func, value).is_some_and(|(op, operands)| {
        let is_alike = |&it: &Value| matches!(func[it], Inst::Binary(inner, ..) if inner == op);
        operands.iter().any(is_alike) && !func[operands[1]].is_constant()
    })
}

fn count_uses(func: &Function, loops: &Loops) -> Reused<IdVec<Value, Info>> {
    let unseen = Info {
        uses: 0,
        is_address: false,
        ready: EARLY,
        index: None,
    };
    let mut infos = reused!(IdVec<Value, Info>, func.values.len(), unseen);
    for &block in &loops.order {
        func.for_each_use(block, |it| {
            infos[it].uses = infos[it].uses.saturating_add(1)
        });
        for access in func
            .body(block)
            .iter()
            .filter_map(|&it| func[it].as_access())
        {
            infos[access.address].is_address = true;
        }
    }
    infos
}

/// Returns about how many cycles an instruction takes.
fn latency(func: &Function, value: Value) -> Time {
    match func[value] {
        Inst::Load { .. } => 4,
        Inst::Binary(BinaryOp::Mul | BinaryOp::MulHigh | BinaryOp::UMulHigh, ..) => 3,
        Inst::Binary(op, ..) if op.is_division() => 12,
        Inst::Unary(UnaryOp::Truncate | UnaryOp::ZeroExtend32, _) => 0,
        _ if func.ty(value).is_int() => 1,
        _ => 3,
    }
}

impl Reassociator<'_> {
    fn visit(&mut self, block: Block, loops: &Loops) {
        self.time_params(block, loops);
        let mut body = self.func.body(block).to_vec();
        let mut start = 0;
        let mut is_changed = false;
        for at in 0..body.len() {
            let value = body[at];
            // What is computed from a root must not cross a call, so no chain does.
            if matches!(self.func[value], Inst::Call(..)) {
                body[start..at]
                    .iter()
                    .for_each(|&it| self.infos[it].index = None);
                start = at;
            }
            self.infos[value].index = Some(at as u32);
            self.time(value);
            if link(self.func, value).is_some() && !self.infos[value].is_address {
                is_changed |= self.reorder(block, value, &mut body[..=at]);
            }
        }
        for &value in self.func.params(block).iter().chain(&body) {
            self.infos[value].index = None;
            self.infos[value].ready = EARLY;
        }
        if is_changed {
            self.func.set_body(block, &body);
        }
    }

    /// A parameter is late if the iteration before has only just computed it. A counter is not,
    /// since it can run ahead of the rest, and nor is a copy of another parameter.
    fn time_params(&mut self, block: Block, loops: &Loops) {
        let func = &*self.func;
        let cfg = func.cfg();
        let latch = cfg
            .preds(block)
            .last()
            .filter(|_| loops.headed_by(block).is_some());
        for (index, &param) in func.params(block).iter().enumerate() {
            let is_early = latch.is_some_and(|latch| match func[func.arg(latch.edge(), index)] {
                Inst::Binary(BinaryOp::Add, counter, step) => {
                    counter == param && func[step].is_constant()
                }
                inst => inst == Inst::Param,
            });
            self.infos[param].ready = if is_early { EARLY } else { 0 };
        }
    }

    fn time(&mut self, value: Value) {
        let mut start = EARLY;
        self.func
            .for_each_operand(value, |it| start = start.max(self.infos[it].ready));
        self.infos[value].ready = start + latency(self.func, value);
    }

    /// Reorders the chain that ends in `last`, which ends `body`, if that makes it ready sooner.
    fn reorder(&mut self, block: Block, last: Value, body: &mut [Value]) -> bool {
        let mut links = reused!(Vec<Value>, 1, last);
        let mut terms = reused!(Vec<Value>);
        let mut next = 0;
        while let Some((op, operands)) = links.get(next).and_then(|&it| link(self.func, it)) {
            for operand in operands {
                let info = self.infos[operand];
                let is_link = link(self.func, operand).is_some_and(|it| it.0 == op)
                    && info.uses == 1
                    && info
                        .index
                        .is_some_and(|it| body.len() - (it as usize) < LONG_BLOCK)
                    && links.len() + 1 < LONGEST_CHAIN;
                if is_link {
                    links.push(operand)
                } else {
                    terms.push(operand)
                }
            }
            next += 1;
        }
        if links.len() == 1 {
            return false;
        }
        // A constant has to be a second operand, and so must not come first.
        terms.sort_by_key(|&it| {
            (
                self.infos[it].ready,
                self.func[it].is_constant(),
                self.infos[it].index,
            )
        });
        let times = terms.iter().map(|&it| self.infos[it].ready);
        let ready = times.reduce(|sum, term| sum.max(term) + 1);
        if ready >= Some(self.infos[last].ready) || self.func[terms[0]].is_constant() {
            return false;
        }
        // A sum of longs that left its loop could hide a pointer from a conservative collector.
        let is_outside =
            |it: &Value| self.infos[*it].index.is_none() && !self.func.params(block).contains(it);
        let is_long_sum = matches!(self.func[last], Inst::Binary(BinaryOp::Add, ..))
            && self.func.ty(last) == Ty::Long;
        if is_long_sum && terms[..2].iter().all(is_outside) {
            return false;
        }
        self.rebuild(&mut links, &terms, body);
        true
    }

    /// Makes the links fold the terms in order. Each link moves down to just after its term, if
    /// that comes later.
    fn rebuild(&mut self, links: &mut [Value], terms: &[Value], body: &mut [Value]) {
        links.sort_by_key(|&it| self.infos[it].index);
        let Inst::Binary(op, ..) = self.func[links[0]] else {
            unreachable!("a link is a binary operation")
        };
        let first = self.infos[links[0]].index.unwrap_or(0) as usize;
        let mut places = Vec::from_iter(
            body[first..]
                .iter()
                .map(|&it| (self.infos[it].index, 0, it)),
        );
        let mut sum = terms[0];
        let mut after = self.infos[sum].index;
        for ((&link, &term), rank) in links.iter().zip(&terms[1..]).zip(1..) {
            let own = self.infos[link].index;
            after = after.max(own).max(self.infos[term].index);
            places[own.unwrap_or(0) as usize - first] = (after, rank, link);
            self.func[link] = Inst::Binary(op, sum, term);
            self.time(link);
            sum = link;
        }
        places.sort_unstable();
        for (at, (_, _, value)) in (first..).zip(places) {
            body[at] = value;
            self.infos[value].index = Some(at as u32);
        }
        for &link in &links[..links.len() - 1] {
            self.func.displace(link);
            self.changed.insert(link);
        }
    }
}
