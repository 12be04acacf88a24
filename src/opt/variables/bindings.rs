//! Gives each instruction a place that says what the variables hold just before it.
//!
//! Most variables of a C-like front end lie in slots, which are soon promoted. So if a slot is only
//! ever loaded and stored, its *content* is followed, and not its address.

use super::tracker::Tracker;
use crate::base::{HashMap, HashSet, IdVec};
use crate::ir::analysis::Callees;
use crate::ir::{
    Binding, Event, EventKind, Function, Home, Inst, LoadOrStore, Loc, MOST_BINDINGS, Slot, Temp,
    Value, Variable,
};
use crate::opt::promote::{Fate, second_returns};

/// Something that holds variables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Temp(Temp),
    Content(Slot),
}

/// The variables that each key holds.
type Holders = HashMap<Key, Vec<Variable>>;

/// Computes the bindings. `events` are sorted by their places.
pub(super) fn bind(func: &mut Function, events: &[Event], callees: &Callees) {
    let (landings, fates) = if callees.names_setjmp(func) {
        second_returns(func, callees)
    } else {
        (Vec::new(), IdVec::filled(func.slots.len(), Fate::Unchanged))
    };
    let (holders, roots) = find_holders(func, events, &fates);
    // What these slots held before a call of `setjmp` may be untrue when it returns.
    let dead = fates.entries().filter(|it| *it.1 == Fate::Dead);
    let mut stale = Vec::from_iter(dead.map(|it| Key::Content(it.0)));
    stale.retain(|it| holders.contains_key(it));
    let mut assignments = Vec::new();
    for &(block, _) in &landings {
        assignments.extend(stale.iter().map(|&key| (block, key)));
    }
    for event in events {
        if let EventKind::Assign(temp, _) = event.kind {
            assignments.push((event.block, Key::Temp(temp)));
        }
    }
    for block in func.blocks() {
        for &value in func.body(block) {
            if let Some((slot, Some(_))) = slot_access(func, value) {
                assignments.push((block, Key::Content(slot)));
            }
        }
    }
    assignments.retain(|it| holders.contains_key(&it.1));
    let mut tracker = Tracker::new(func, assignments.into_iter());
    // A collector may change a root in any call, and only the next read tells what it became.
    let forget_roots = |it: &mut Tracker<Key>| it.current.retain(|it| !roots.contains(&it.0));
    for block in tracker.blocks() {
        tracker.enter(block);
        forget_roots(&mut tracker);
        let first = events.partition_point(|it| it.block < block);
        let own = events[first..].iter().take_while(|it| it.block == block);
        let mut own = own.peekable();
        let body = func.body(block).to_vec();
        for index in 0..=body.len() {
            while let Some(event) = own.next_if(|it| it.index as usize == index) {
                match event.kind {
                    EventKind::Assign(temp, value) if holders.contains_key(&Key::Temp(temp)) => {
                        tracker.assign(Key::Temp(temp), value)
                    }
                    EventKind::Read(temp, value) if holders.contains_key(&Key::Temp(temp)) => {
                        tracker.read(Key::Temp(temp), value)
                    }
                    _ => {}
                }
            }
            let Some(&value) = body.get(index) else { break };
            if let Inst::Call(..) = func[value] {
                forget_roots(&mut tracker);
            }
            func.values[value].loc = place(func, func.values[value].loc, &mut tracker, &holders);
            if matches!(func[value], Inst::Call(..)) && landings.contains(&(block, index)) {
                stale.iter().for_each(|&key| tracker.forget(key));
            }
            if let Some((slot, stored)) = slot_access(func, value)
                && holders.contains_key(&Key::Content(slot))
            {
                let is_whole = |it: LoadOrStore| it.access.width == func.ty(value).width();
                match stored {
                    // An extension may be simplified by what a branch shows, so it names no ghost.
                    None if func[value].as_access().is_some_and(is_whole) => {
                        tracker.read(Key::Content(slot), value)
                    }
                    _ => tracker.assign(Key::Content(slot), stored.unwrap_or(value)),
                }
            }
        }
        let loc = place(func, func[block].loc, &mut tracker, &holders);
        func.set_exit_loc(block, loc);
        tracker.leave(block);
    }
    tracker.finish(func);
}

/// Returns a place with the position of `loc`, and with what the variables hold now.
fn place(
    func: &mut Function,
    loc: Option<Loc>,
    tracker: &mut Tracker<Key>,
    holders: &Holders,
) -> Option<Loc> {
    loc?;
    let bindings = tracker.current.iter().rev().flat_map(|&(key, held)| {
        let variables = holders[&key].iter();
        variables.map(move |&variable| Binding { variable, held })
    });
    let bindings = Vec::from_iter(bindings.take(MOST_BINDINGS));
    tracker.place(func, loc, &bindings)
}

/// If `value` is a plain access to the start of a slot, returns the slot, and the value of a store.
fn slot_access(func: &Function, value: Value) -> Option<(Slot, Option<Value>)> {
    let it = func[value].as_access()?;
    match func[it.address] {
        Inst::Slot(slot, 0) if it.offset == 0 && !it.access.is_ordered() => Some((slot, it.stored)),
        _ => None,
    }
}

/// Chooses the key for each variable. Also returns the keys that are roots.
fn find_holders(
    func: &mut Function,
    events: &[Event],
    fates: &IdVec<Slot, Fate>,
) -> (Holders, HashSet<Key>) {
    // This has the slot of each temporary whose only assignment gives it that slot's address.
    let mut fixed = HashMap::default();
    for event in events {
        if let EventKind::Assign(temp, value) = event.kind {
            let slot = match func[func.resolve(value)] {
                Inst::Slot(slot, 0) => Some(slot),
                _ => None,
            };
            fixed
                .entry(temp)
                .and_modify(|it| *it = None)
                .or_insert(slot);
        }
    }
    let sizes = followed_sizes(func);
    let root_vars = HashSet::from_iter(func.roots.iter().copied());
    let mut holders = Holders::default();
    let mut roots = HashSet::default();
    let variables = &mut func.debug_mut().variables;
    for variable in variables.ids() {
        let (description, home) = &mut variables[variable];
        let Home::Temp(temp, _, var) = std::mem::replace(home, Home::Bound) else {
            continue;
        };
        let mut key = Key::Temp(temp);
        // After a `longjmp`, a slot may hold what no path of the graph has put there.
        if description.is_indirect
            && let Some(&Some(slot)) = fixed.get(&temp)
            && fates[slot] != Fate::Changed
            && (description.ty.scalar_size()).is_some_and(|size| size <= sizes[slot])
        {
            description.is_indirect = false;
            key = Key::Content(slot);
        } else if var.is_some_and(|it| root_vars.contains(&it)) {
            roots.insert(key);
        }
        holders.entry(key).or_default().push(variable);
    }
    (holders, roots)
}

/// Returns how many bytes of each slot's content can be followed: those that every access covers,
/// or none if its address has any other use.
fn followed_sizes(func: &Function) -> IdVec<Slot, u32> {
    let mut sizes = IdVec::<Slot, u32>::filled(func.slots.len(), u32::MAX);
    let limit = |sizes: &mut IdVec<Slot, u32>, value: Value, size| {
        if let Inst::Slot(slot, _) = func[func.resolve(value)] {
            sizes[slot] = sizes[slot].min(size);
        }
    };
    for block in func.blocks() {
        for &value in func.body(block) {
            match func[value].as_access() {
                Some(it) if slot_access(func, value).is_some() => {
                    limit(&mut sizes, it.address, it.size());
                    it.stored.inspect(|&stored| limit(&mut sizes, stored, 0));
                }
                _ => func.for_each_operand(value, |it| limit(&mut sizes, it, 0)),
            }
        }
        func.for_each_exit_operand(block, |it| limit(&mut sizes, it, 0));
        for edge in func.edges(block) {
            (func[edge.args].iter()).for_each(|&it| limit(&mut sizes, it, 0));
        }
    }
    sizes
}
