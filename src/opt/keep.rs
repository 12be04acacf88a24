//! Keeps a pointer into each object that is still to be accessed, for conservative collectors.
//!
//! Such a collector frees an object unless a register or a stack word points into it. Several
//! passes can leave a *disguised pointer* (Boehm, "Simple Garbage-Collector-Safety") as the only
//! one:
//!
//! ```text
//! simplify   a[i - 1000]       =>   t = a + 8 * i;     t[-1000]
//! hoist      (a - low)[i]      =>   t = a - 8 * low;   loop { t[i] }
//! reduce     a[i] = b[i]       =>   t = b - a;         loop { *p = *(t + p) }
//! ```
//!
//! Each time, the true pointer is still a summand of the address. So this pass runs after them all,
//! and adds a `keep` of each summand that may be the pointer, wherever a partial sum would
//! otherwise stand in for it. A `keep` makes no code, and lets its operand stay in a spill slot.
//! The pass changes nothing else.

use super::{Context, Outcome};
use crate::base::{IdVec, Reused, reused};
use crate::ir::analysis::Loop;
use crate::ir::{BinaryOp, Block, Exit, Function, Inst, Ty, UnaryOp, Value, VectorOp, Width};

/// How many levels of nested sums are searched. Strength reduction can put four levels on top of
/// the sum that the input had.
const DEEPEST_SUM: u32 = 6;

/// A place in the function. A *stretch* is a run of one block's instructions with no call in it,
/// and stretches are numbered so that those of a loop are consecutive.
#[derive(Clone, Copy)]
struct Point {
    block: Block,
    stretch: u32,
    /// The position in the block's body.
    index: usize,
}

/// What is known about one value.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// The stretch that defines the value.
    stretch: u32,
    /// The index in `Keeper::keeps` of its latest `keep`.
    latest: Option<u32>,
}

/// The state of the walk that finds the pointers to keep.
struct Keeper<'a> {
    func: &'a Function,
    facts: Reused<IdVec<Value, Facts>>,
    /// The point that is being visited.
    here: Point,
    /// The start of the innermost loop around that point.
    loop_start: Option<Point>,
    /// The pointers to keep, each with the point up to which it must be live.
    keeps: Vec<(Point, Value)>,
}

/// Inserts a `keep` at each point that [`find_keeps`] chooses.
pub(crate) fn keep_pointers(func: &mut Function, _: &Context) -> Outcome {
    let mut keeps = find_keeps(func);
    keeps.sort_by_key(|(point, _)| (point.block, point.index));
    let mut body = Vec::new();
    func.loc = None;
    for in_block in keeps.chunk_by(|a, b| a.0.block == b.0.block) {
        let block = in_block[0].0.block;
        let mut copied = 0;
        body.clear();
        for &(point, pointer) in in_block {
            body.extend_from_slice(&func.body(block)[copied..point.index]);
            body.push(func.add(Inst::Keep(pointer), Ty::Void));
            copied = point.index;
        }
        body.extend_from_slice(&func.body(block)[copied..]);
        func.set_body(block, &body);
    }
    Outcome::CHANGED.only_if(!keeps.is_empty())
}

/// Returns the pointers to keep, and where, without changing the function.
fn find_keeps(func: &Function) -> Vec<(Point, Value)> {
    let loops = &*func.loops();
    let start = Point {
        block: func.entry(),
        stretch: 0,
        index: 0,
    };
    let mut loop_starts = IdVec::<Loop, Point>::filled(loops.all.len(), start);
    let mut keeper = Keeper {
        func,
        facts: reused!(IdVec<Value, Facts>, func.values.len(), Facts::default()),
        here: start,
        loop_start: None,
        keeps: Vec::new(),
    };
    for &block in &loops.order {
        keeper.here = Point {
            block,
            stretch: keeper.here.stretch + 1,
            index: 0,
        };
        if let Some(this) = loops.headed_by(block) {
            loop_starts[this] = keeper.here;
        }
        keeper.loop_start = loops.innermost(block).map(|it| loop_starts[it]);
        keeper.visit(block);
        // The first value of a strength-reduced address may itself lie outside its object.
        if func[block].exit == Exit::Jump
            && let edge = func.edges(block)[0]
            && let Some(entered) = loops.headed_by(edge.target)
            && !loops.contains(entered, block)
        {
            keeper.here.index = func.body(block).len();
            for &first in &func[edge.args] {
                keeper.keep_summands(first);
            }
        }
    }
    keeper.keeps
}

impl Keeper<'_> {
    /// Finds the addresses that a block accesses, stores in a loop, or passes to a call.
    fn visit(&mut self, block: Block) {
        let func = self.func;
        for &param in func.params(block) {
            self.facts[param].stretch = self.here.stretch;
        }
        for (index, &value) in func.body(block).iter().enumerate() {
            // A `keep` goes after a load or a store, so that the object outlives the access.
            self.here.index = index + 1;
            match func[value] {
                Inst::Load {
                    address, offset, ..
                } => self.note_access(address, offset),
                Inst::Store {
                    value: stored,
                    address,
                    offset,
                    ..
                } => {
                    self.note_access(address, offset);
                    if self.loop_start.is_some() {
                        self.note_pointer(stored, DEEPEST_SUM);
                    }
                }
                // A pointer in a vector may be on its way to a store.
                Inst::Vector(VectorOp::Splat, _, [scalar, ..])
                | Inst::Vector(VectorOp::Insert(_), _, [_, scalar, _])
                    if self.loop_start.is_some() =>
                {
                    self.note_pointer(scalar, DEEPEST_SUM)
                }
                Inst::Blit { .. } | Inst::Atomic { .. } | Inst::Call(..) => {
                    // These instructions hold the whole pointers as operands, so a `keep` can go
                    // before them.
                    self.here.index = index;
                    func.for_each_operand(value, |it| self.note_pointer(it, DEEPEST_SUM));
                    self.here.stretch += u32::from(matches!(func[value], Inst::Call(..)));
                }
                _ => {}
            }
            self.facts[value].stretch = self.here.stretch;
        }
    }

    /// Keeps what an access to `address + offset` needs. With an offset, `address` alone may lie
    /// outside the object.
    #[inline]
    fn note_access(&mut self, address: Value, offset: i32) {
        let Some(mut summands) = summands(self.func, address) else {
            return;
        };
        // A field lies in the same element as the sum that it is an offset from.
        let is_field = |it| (0..element_size(self.func, it)).contains(&offset.into());
        if offset == 0 || summands.any(is_field) {
            self.note_pointer(address, DEEPEST_SUM);
        } else {
            self.keep_summands(address);
        }
    }

    /// Keeps what is needed while `pointer` is computed. It points into its object, but a partial
    /// sum of it need not. A partial sum that was computed in this stretch is safe, since it is
    /// used at once, as it was in the input.
    fn note_pointer(&mut self, pointer: Value, depth: u32) {
        let Some(parts) = summands(self.func, pointer) else {
            return;
        };
        for part in parts {
            if self.facts[part].stretch != self.here.stretch {
                self.keep_summands(part);
            } else if depth > 0 {
                self.note_pointer(part, depth - 1);
            }
        }
    }

    /// Keeps whatever may be the pointer that `sum` was made from, if it is a sum.
    fn keep_summands(&mut self, sum: Value) {
        if summands(self.func, sum).is_none() {
            return;
        }
        let has_pointer = self.keep_candidates(sum, DEEPEST_SUM, is_index);
        if !has_pointer {
            // If every summand looks like an index, one may be a compressed pointer, which is
            // shifted or extended too.
            self.keep_candidates(sum, DEEPEST_SUM, |_| false);
        }
    }

    /// Keeps each summand of `sum` that is neither constant nor ruled out, looking through `depth`
    /// levels of nested sums. Returns whether it found a possible pointer. A slot or a symbol
    /// counts as one, but then the sum needs nothing kept, as no collector frees those.
    fn keep_candidates(&mut self, sum: Value, depth: u32, is_ruled_out: fn(Inst) -> bool) -> bool {
        let func = self.func;
        let Some(parts) = summands(func, sum) else {
            return false;
        };
        if parts
            .clone()
            .any(|it| matches!(func[it], Inst::Slot(..) | Inst::Global(..)))
        {
            return true;
        }
        let mut has_pointer = false;
        for part in parts {
            if func[part].is_constant() || is_ruled_out(func[part]) {
                continue;
            }
            if depth > 0 && summands(func, part).is_some() {
                let is_derived = self.keep_candidates(part, depth - 1, is_ruled_out);
                // The input may have held this sum itself, such as a heap's base plus an offset.
                if is_derived && self.facts[part].stretch != self.here.stretch {
                    self.keep(part);
                }
                has_pointer |= is_derived;
            } else {
                self.keep(part);
                has_pointer = true;
            }
        }
        has_pointer
    }

    /// Records that `pointer` must be live here. Within one stretch, only its last `keep` is
    /// retained.
    fn keep(&mut self, pointer: Value) {
        let facts = &mut self.facts[pointer];
        // One use in a loop keeps a value that is defined outside it alive throughout the loop.
        let point = match self.loop_start {
            Some(start) if facts.stretch < start.stretch => start,
            _ => self.here,
        };
        match facts.latest.map(|at| &mut self.keeps[at as usize].0) {
            Some(earlier) if earlier.stretch == point.stretch => *earlier = point,
            _ => {
                facts.latest = Some(self.keeps.len() as u32);
                self.keeps.push((point, pointer));
            }
        }
    }
}

/// If `value` is a sum or a difference of longs, returns the operands that are added. What is
/// subtracted cannot be the pointer.
#[inline]
fn summands(func: &Function, value: Value) -> Option<impl Iterator<Item = Value> + Clone + use<>> {
    let (parts, count) = match func[value] {
        Inst::Binary(BinaryOp::Add, a, b) => ([a, b], 2),
        Inst::Binary(BinaryOp::Sub, a, b) => ([a, b], 1),
        _ => return None,
    };
    (func.ty(value) == Ty::Long).then(|| parts.into_iter().take(count))
}

/// Returns whether an instruction looks like an index rather than a pointer.
fn is_index(inst: Inst) -> bool {
    match inst {
        Inst::Binary(op, ..) => matches!(op, BinaryOp::Mul | BinaryOp::Shl),
        Inst::Unary(op, _) => op == UnaryOp::Neg || op.extension().is_some(),
        Inst::Load { access, .. } => access.width < Width::Long,
        _ => false,
    }
}

/// Returns the constant by which `value` scales an index, or zero.
fn element_size(func: &Function, value: Value) -> i64 {
    match func[value] {
        Inst::Binary(BinaryOp::Mul, _, size) => func.as_signed(size).unwrap_or(0),
        Inst::Binary(BinaryOp::Shl, _, count) => func.as_bits(count).map_or(0, |it| 1 << (it % 64)),
        _ => 0,
    }
}
