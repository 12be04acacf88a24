//! Keeps each described temporary in a slot, where a debugger can read and change it at any line.

use crate::base::{HashMap, HashSet};
use crate::ir::{
    Access, Event, EventKind, Exit, Function, Home, Inst, Mode, SlotInfo, Temp, Tracing, Ty, Value,
    Writer,
};
use crate::opt::Context;
use crate::opt::decide::decide_branches;
use crate::opt::promote::{grow_slots, promote};
use crate::opt::safepoints::store_roots;

/// The slot of a described temporary.
struct Kept {
    address: Value,
    ty: Ty,
    /// Whether reads must load it. They need not if it only holds the address of a variable.
    is_reloaded: bool,
}

fn volatile(ty: Ty) -> Access {
    Access {
        mode: Mode::Volatile,
        ..Access::plain(ty.width())
    }
}

/// Stores each assignment of a described temporary, and makes each read a load. `events` are sorted
/// by their places.
pub(super) fn keep_in_memory(func: &mut Function, events: &[Event], context: &Context) {
    use_constants(func, context);
    let (kept, roots) = give_slots(func);
    let mut events = events.iter().peekable();
    let mut out = Writer::new(func);
    for &address in &roots {
        let zero = out.func.zero(Ty::Long);
        out.push(Inst::store(volatile(Ty::Long), zero, address, 0), Ty::Void);
    }
    for block in out.func.blocks() {
        let body = out.func.body(block).to_vec();
        for index in 0..=body.len() {
            while let Some(event) =
                events.next_if(|it| (it.block, it.index as usize) == (block, index))
            {
                match event.kind {
                    EventKind::Assign(temp, value) if let Some(it) = kept.get(&temp) => {
                        // A debugger must not stop before the parameters and phis are all stored.
                        let is_arrival = index == 0 && out.func[value] == Inst::Param;
                        out.func.loc = event.loc.filter(|_| !is_arrival);
                        out.push(Inst::store(volatile(it.ty), value, it.address, 0), Ty::Void);
                    }
                    EventKind::Read(temp, copy)
                        if let Some(it) = kept.get(&temp).filter(|it| it.is_reloaded) =>
                    {
                        out.func[copy] = Inst::load(volatile(it.ty), it.address, 0);
                        out.keep(copy);
                    }
                    _ => {}
                }
            }
            body.get(index).into_iter().for_each(|&it| out.keep(it));
        }
        out.finish(block);
    }
    func.loc = None;
}

/// Does what the IL promises to do with constants, which the loads would hide: grows the slots that
/// are stored to beyond their ends, and drops the dead sides of branches. A copy of the function
/// shows which those are.
fn use_constants(func: &mut Function, context: &Context) {
    let mut trial = func.compact_copy();
    grow_slots(&mut trial);
    func.slots.copy_from(&trial.slots, 0);
    store_roots(&mut trial, context);
    promote(&mut trial, context);
    decide_branches(&mut trial, context);
    for block in func.blocks() {
        if let (Exit::Jump, [taken]) = (trial[block].exit, trial.edges(block))
            && func[block].exit != Exit::Jump
            && let Some(edge) =
                (func[block].edges.positions()).find(|&it| func.edge(it).target == taken.target)
        {
            func.decide(block, edge);
        }
    }
}

/// Gives each variable its home. Returns the slots, and the addresses of those that hold roots.
fn give_slots(func: &mut Function) -> (HashMap<Temp, Kept>, Vec<Value>) {
    let root_vars = HashSet::from_iter(func.roots.iter().copied());
    let mut kept = HashMap::default();
    let mut slots = HashMap::default();
    let mut roots = Vec::new();
    let mut variables = std::mem::take(&mut func.debug_mut().variables);
    for (description, home) in variables.iter_mut() {
        let Home::Temp(temp, ty, var) = *home else {
            continue;
        };
        let is_root = var.is_some_and(|it| root_vars.contains(&it));
        let slot = *slots.entry(temp).or_insert_with(|| {
            let size = ty.bytes().max(8);
            // The debugger may follow a root after its last use, so a collector must still see it.
            let slot = func.slots.push(SlotInfo {
                root: is_root.then_some(Tracing::Always),
                ..SlotInfo::new(size, size)
            });
            roots.extend(is_root.then(|| func.slot_address(slot, 0)));
            slot
        });
        let entry = kept.entry(temp).or_insert(Kept {
            address: func.slot_address(slot, 0),
            ty,
            is_reloaded: false,
        });
        entry.is_reloaded |= !description.is_indirect;
        *home = Home::Slot(slot);
    }
    func.debug_mut().variables = variables;
    func.has_root_slots = !roots.is_empty();
    (kept, roots)
}
