//! Finds the loads from memory in the frame that only this function can reach, and that a loop
//! does not write.

use std::cell::OnceCell;

use crate::base::HashMap;
use crate::ir::analysis::{Exposure, Loop, Loops, follow_addresses};
use crate::ir::{Function, Inst, Slot, Value};
use crate::machine::abi::Content;
use crate::opt::Context;

/// A slot, or an aggregate that was passed on the stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Private {
    Slot(Slot),
    Argument(Value),
}

/// For each that is written, where in the order of the loops. `None` if its address escapes.
type Writes = HashMap<Private, Option<Vec<u32>>>;

pub(super) struct Privates<'a> {
    func: &'a Function,
    context: &'a Context<'a>,
    loops: &'a Loops,
    /// After a second return from `setjmp`, a slot may hold what was stored later.
    returns_twice: bool,
    writes: OnceCell<Writes>,
}

impl<'a> Privates<'a> {
    pub fn new(func: &'a Function, context: &'a Context<'a>, loops: &'a Loops) -> Self {
        Privates {
            func,
            context,
            loops,
            returns_twice: context.callees.names_setjmp(func),
            writes: OnceCell::new(),
        }
    }

    /// Whether `value` is such a load, for this loop.
    pub fn is_steady(&self, value: Value, this: Loop) -> bool {
        let Some(private) = self.read_by(value) else {
            return false;
        };
        let span = &self.loops.all[this].span;
        let misses = |places: &Vec<u32>| {
            places
                .get(places.partition_point(|&it| it < span.start))
                .is_none_or(|&it| it >= span.end)
        };
        let writes = self.writes.get_or_init(|| self.find_writes());
        (writes.get(&private)).is_none_or(|it| it.as_ref().is_some_and(misses))
    }

    /// The one that holds all that a plain load reads.
    fn read_by(&self, load: Value) -> Option<Private> {
        match self.func[load] {
            Inst::Load {
                access,
                address,
                offset,
            } if !access.is_ordered() && !self.returns_twice => {
                let (private, size, start) = self.at(address)?;
                let end = u32::try_from(start + offset).ok()? + access.width.bytes();
                (end <= size).then_some(private)
            }
            _ => None,
        }
    }

    /// With its size, and the offset in it that `address` has.
    fn at(&self, address: Value) -> Option<(Private, u32, i32)> {
        let func = self.func;
        match func[address] {
            Inst::Slot(slot, offset) => Some((Private::Slot(slot), func.slots[slot].size, offset)),
            Inst::Param
                if let plan = &self.context.plans[func.signature]
                    && plan.stack_size > 0 =>
            {
                let mut pieces = func.params(func.entry()).iter().zip(&plan.args);
                match pieces.find(|it| *it.0 == address)?.1.content {
                    Content::Copy { size, .. } => Some((Private::Argument(address), size, 0)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn find_writes(&self) -> Writes {
        let mut writes = Writes::default();
        let private = |address| self.at(address).map(|it| it.0);
        follow_addresses(
            self.func,
            &self.func.cfg(),
            |it| private(it).is_some(),
            |address, exposure, block| {
                let Some(private) = private(address).filter(|_| exposure != Exposure::Read) else {
                    return;
                };
                match (writes.entry(private).or_insert(Some(Vec::new())), exposure) {
                    (Some(places), Exposure::Written) => places.push(self.loops.position(block)),
                    (places, _) => *places = None,
                }
            },
        );
        writes
            .values_mut()
            .flatten()
            .for_each(|it| it.sort_unstable());
        writes
    }
}
