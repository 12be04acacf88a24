//! Reorders a long block that has more values under way than there are registers.
//!
//! Front ends compute breadth first where their source does: all four lanes of one step, and then
//! all four of the next. Depth first, each value is made just before it is first needed.
//!
//! ```text
//! %a1 = load; %b1 = load; %a2 = mul %a1; %b2 = mul %b1; store %a2; store %b2
//!     =>      %a1 = load; %a2 = mul %a1; %b1 = load; store %a2; %b2 = mul %b1; store %b2
//! ```

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::{Block, Effects, Function, Inst, Value};
use crate::machine::Class;

/// A shorter block is left as it is.
const SHORTEST: usize = 24;
/// A block has this many beyond those that a loop can spare.
const SPARE_REGISTERS: usize = 3;
/// The most loads that wait to be needed. Each store is compared with them all.
const MOST_WAITING: usize = 256;

#[derive(Clone, Copy, Default)]
struct State {
    block: Option<Block>,
    outlives_block: bool,
    is_placed: bool,
    is_live: bool,
}

struct Scheduler<'a> {
    func: &'a Function,
    states: &'a mut IdVec<Value, State>,
    block: Block,
    order: Vec<Value>,
}

pub(crate) fn order(func: &mut Function, context: &Context) -> Outcome {
    let cfg = &*func.cfg();
    let long: Vec<_> = cfg
        .order
        .iter()
        .copied()
        .filter(|&it| func.body(it).len() >= SHORTEST)
        .collect();
    if long.is_empty() {
        return Outcome::UNCHANGED;
    }
    let mut states = IdVec::filled(func.values.len(), State::default());
    for &block in &long {
        func.body(block)
            .iter()
            .for_each(|&it| states[it].block = Some(block));
    }
    for &block in &cfg.order {
        func.for_each_use(block, |it| {
            states[it].outlives_block |= states[it].block != Some(block)
        });
    }
    let room = context.costs.registers + SPARE_REGISTERS;
    for block in long {
        let mut scheduler = Scheduler {
            func,
            states: &mut states,
            block,
            order: Vec::new(),
        };
        let before = scheduler.crowding(func.body(block), room);
        if before == 0 {
            continue;
        }
        scheduler.depth_first();
        let order = std::mem::take(&mut scheduler.order);
        if scheduler.crowding(&order, room) * 8 < before * 7 {
            func.set_body(block, &order);
        }
    }
    Outcome::REARRANGED
}

impl Scheduler<'_> {
    /// By how much the live values exceed the `room` in their class, summed over all points.
    fn crowding(&mut self, order: &[Value], room: usize) -> usize {
        let (func, mut live, mut total) = (self.func, [0usize; 2], 0);
        let mut mark = |live: &mut [usize; 2], value: Value, is_live: bool| {
            let (state, count) = (
                &mut self.states[value],
                &mut live[Class::of(func.ty(value)) as usize],
            );
            if state.block == Some(self.block)
                && std::mem::replace(&mut state.is_live, is_live) != is_live
            {
                *count = if is_live { *count + 1 } else { *count - 1 };
            }
            state.outlives_block
        };
        for &value in order {
            if mark(&mut live, value, false) {
                mark(&mut live, value, true);
            }
        }
        func.for_each_exit_operand(self.block, |it| _ = mark(&mut live, it, true));
        func.edges(self.block)
            .iter()
            .flat_map(|it| &func[it.args])
            .for_each(|&it| _ = mark(&mut live, it, true));
        for &value in order.iter().rev() {
            mark(&mut live, value, false);
            func.for_each_operand(value, |it| _ = mark(&mut live, it, true));
            total += live.iter().map(|it| it.saturating_sub(room)).sum::<usize>();
        }
        total
    }

    fn depth_first(&mut self) {
        let (func, mut loads, mut done) = (self.func, Vec::new(), 0);
        let body = func.body(self.block);
        for (at, &value) in body.iter().enumerate() {
            match func[value] {
                _ if Effects::FLOAT.contains(func.effects(value)) => {}
                Inst::Load { access, .. } if !access.is_ordered() && loads.len() < MOST_WAITING => {
                    loads.push(value)
                }
                Inst::Store { access, .. } if !access.is_ordered() => {
                    func.for_each_operand(value, |it| self.place(it));
                    loads
                        .extract_if(.., |it| !are_apart(func, *it, value))
                        .for_each(|it| self.place(it));
                    self.place(value);
                }
                _ => {
                    self.flush(&body[std::mem::replace(&mut done, at)..=at]);
                    loads.clear();
                }
            }
        }
        self.flush(&body[done..]);
    }

    /// Places all of `values`, starting from those that none of the others needs.
    fn flush(&mut self, values: &[Value]) {
        let func = self.func;
        for &value in &values[..values.len() - 1] {
            func.for_each_operand(value, |it| self.states[it].is_live = true);
        }
        for &value in values {
            if !self.states[value].is_live {
                self.place(value);
            }
        }
        for &value in values {
            func.for_each_operand(value, |it| self.states[it].is_live = false);
        }
    }

    /// After whatever it needs.
    fn place(&mut self, root: Value) {
        let mut stack = vec![root];
        while let Some(&value) = stack.last() {
            let is_due =
                |it: Value| self.states[it].block == Some(self.block) && !self.states[it].is_placed;
            let mut first_due = None;
            self.func.for_each_operand(value, |it| {
                first_due = first_due.or(is_due(it).then_some(it))
            });
            match first_due {
                Some(operand) if is_due(value) => stack.push(operand),
                _ => {
                    self.order.extend(is_due(value).then_some(value));
                    self.states[value].is_placed |= self.states[value].block == Some(self.block);
                    stack.pop();
                }
            }
        }
    }
}

/// Whether a load and a store are sure to miss each other.
fn are_apart(func: &Function, load: Value, store: Value) -> bool {
    let extent = |value: Value| {
        let (access, address, offset) = func[value].as_access()?;
        Some((address, offset..offset + access.width.bytes() as i32))
    };
    let is_within = |slot, bytes: &std::ops::Range<i32>| {
        bytes.start >= 0 && bytes.end as u32 <= func.slots[slot].size
    };
    extent(load)
        .zip(extent(store))
        .is_some_and(|((a, first), (b, second))| match (func[a], func[b]) {
            _ if a == b => first.end <= second.start || second.end <= first.start,
            (Inst::Slot(x, 0), Inst::Slot(y, 0)) => is_within(x, &first) && is_within(y, &second),
            _ => false,
        })
}
