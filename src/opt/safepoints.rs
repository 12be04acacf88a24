//! Makes the values of roots start afresh at each *safepoint*: a call during which a garbage
//! collector may run, and may replace them.
//!
//! [`store_roots`] gives each root a slot, which is accessed as volatile. No pass can then carry a
//! root's value past a call, and inlining needs no care: the caller's slots are simply live across
//! the callee's calls. The baseline generator leaves the roots there.
//!
//! After inlining, [`relocate_roots`] puts them in SSA form. Each root that is live across a
//! safepoint gets a new value there, an [`Inst::Relocated`], as with LLVM's statepoints. So a root
//! is in a register between safepoints, and nothing that was computed from it before one can stand
//! for a computation after it.

use super::budget::Budget;
use super::{Context, Outcome, ssa};
use crate::base::{HashMap, Id, IdVec};
use crate::ir::analysis::LiveRoots;
use crate::ir::{
    Access, Block, Function, Inst, Mode, Slot, SlotInfo, Tracing, Ty, Value, Var, Width, Writer,
};

const VOLATILE: Access = Access {
    width: Width::Long,
    signed: false,
    mode: Mode::Volatile,
};

/// Liveness takes a bit for each root at each block and each call. Beyond this many, every root is
/// traced at every call.
const MOST_LIVENESS_BITS: usize = 1 << 30;

// These two limit how many pairs of a call and a live root are told apart. The number of pairs can
// be quadratic in a function's size.
/// Beyond this, every root is traced at every call, so that all calls share one map.
const FOR_MAPS: Budget = Budget {
    each: 64,
    least: 1 << 20,
};
/// Beyond this, the roots stay in their slots.
const FOR_SSA: Budget = Budget {
    each: 4,
    least: 1 << 12,
};

fn is_safepoint(func: &Function, value: Value, context: &Context) -> bool {
    context
        .callees
        .is_safepoint(func, value, context.signatures)
}

/// Moves the variables that are roots into slots.
pub(crate) fn store_roots(func: &mut Function, context: &Context) -> Outcome {
    if func.roots.is_empty() {
        return Outcome::UNCHANGED;
    }
    let calls = func.values.ids();
    let calls = calls.filter(|&it| matches!(func[it], Inst::Call(..)));
    let bits = func.roots.len() * (calls.count() + func.block_count());
    let first_slot = func.slots.len();
    let names_setjmp = context.callees.names_setjmp(func);
    give_slots(func, names_setjmp, context);
    // `longjmp` makes a root live where the graph shows no path to a use of it. So does a debugger,
    // for which some roots may have slots already.
    if names_setjmp || func.has_root_slots || bits > MOST_LIVENESS_BITS || !prune(func, context) {
        for slot in &mut (*func.slots)[first_slot..] {
            slot.root = Some(Tracing::Always);
        }
    }
    func.has_root_slots = func.slots.iter().any(|it| it.root.is_some());
    Outcome::CHANGED
}

/// Turns the `Get`s and `Set`s of roots into loads and stores, and makes each root zero on entry.
/// Within a block, a root is loaded at most once between two safepoints.
fn give_slots(func: &mut Function, names_setjmp: bool, context: &Context) {
    let mut addresses = IdVec::<Var, Option<Value>>::filled(func.vars.len(), None);
    let roots = std::mem::take(&mut func.roots);
    for &var in &roots {
        let slot = func.slots.push(SlotInfo {
            root: Some(Tracing::WhileLive),
            ..SlotInfo::new(8, 8)
        });
        addresses[var] = Some(func.slot_address(slot, 0));
    }
    let zero = func.zero(Ty::Long);
    let mut out = Writer::new(func);
    out.func.loc = None;
    for address in roots.iter().filter_map(|&var| addresses[var]) {
        out.push(Inst::store(VOLATILE, zero, address, 0), Ty::Void);
    }
    // The value that each root is known to have, with the stretch of code in which that holds: a
    // block, and the safepoint that it follows there.
    let mut known = IdVec::<Var, Option<(_, Value)>>::filled(addresses.len(), None);
    let mut same = IdVec::<Value, Option<Value>>::filled(out.func.values.len(), None);
    for block in out.func.blocks() {
        let mut stretch = (block, None);
        out.rewrite(block, |out, value| {
            match out.func[value] {
                Inst::Get(var) if let Some(address) = addresses[var] => match known[var] {
                    Some((when, held)) if when == stretch => return same[value] = Some(held),
                    _ => {
                        out.func[value] = Inst::load(VOLATILE, address, 0);
                        known[var] = Some((stretch, value));
                    }
                },
                Inst::Set(var, new) if let Some(address) = addresses[var] => {
                    out.func[value] = Inst::store(VOLATILE, new, address, 0);
                    known[var] = Some((stretch, new));
                }
                _ if is_safepoint(out.func, value, context) => stretch = (block, Some(value)),
                // Even a leaf may return a second time, after a collection.
                Inst::Call(..) if names_setjmp => stretch = (block, Some(value)),
                // A collector may rewrite what the program itself never writes.
                _ => out.func[value].forget_invariance(),
            }
            out.keep(value);
        });
        out.finish(block);
    }
    // The baseline generator takes the input as it is, so the users are given the originals here.
    for (value, &held) in same.entries() {
        if let Some(held) = held {
            func[value] = Inst::Copy(held);
        }
    }
    let original = |func: &mut Function, value: Value| match same.get(value.index()) {
        Some(Some(_)) => func.resolve(value),
        _ => value,
    };
    for block in func.blocks() {
        for at in func[block].body.positions() {
            func.map_operands(func.at(at), original);
        }
        func.map_exit_uses(block, original);
    }
}

/// Makes an ordinary slot of each root that is live across no safepoint, and removes the stores
/// that no load can see. Returns false, and changes nothing, if the maps would be too large.
fn prune(func: &mut Function, context: &Context) -> bool {
    let live = LiveRoots::new(func);
    let mut crossing = live.empty_set();
    let mut pairs = 0;
    let mut is_dead = IdVec::<Value, bool>::filled(func.values.len(), false);
    for &block in &func.cfg().order {
        live.walk_back(func, block, |value, after| {
            if let Some((slot, Some(_))) = func.root_access(value) {
                is_dead[value] = !live.contains(after, slot);
            } else if let Inst::Call(..) = func[value] {
                // Code generation cannot tell a leaf from a safepoint, so it maps every call.
                pairs += after.len();
                if is_safepoint(func, value, context) {
                    crossing.add_all(after);
                }
            }
        });
    }
    if pairs > FOR_MAPS.of(func) {
        return false;
    }
    for block in func.blocks() {
        func.retain_body(block, |func, value| {
            if let Some((slot, _)) = func.root_access(value)
                && !live.contains(&crossing, slot)
                && let Some(mut parts) = func[value].as_access()
            {
                parts.access.mode = Mode::Plain;
                func[value] = parts.inst();
            }
            !is_dead[value]
        });
    }
    for slot in func.slots.ids() {
        if !live.contains(&crossing, slot) {
            func.slots[slot].root = None;
        }
    }
    true
}

/// Puts the roots that are in slots into SSA form.
pub(crate) fn relocate_roots(func: &mut Function, context: &Context) -> Outcome {
    if !func.has_root_slots || func.slots.iter().any(|it| it.root == Some(Tracing::Always)) {
        return Outcome::UNCHANGED;
    }
    let order = func.cfg().order.to_vec();
    let Some(crossings) = find_crossings(func, &order, context) else {
        return Outcome::UNCHANGED;
    };
    let variable = |it: &SlotInfo| it.root.map(|_| func.vars.push(Ty::Long));
    let vars: IdVec<Slot, Option<Var>> = func.slots.iter().map(variable).collect();
    let mut out = Writer::new(func);
    for &block in &order {
        // These roots were live across the last call, and wait for its results to be defined.
        let mut waiting = Vec::new();
        let relocate = |out: &mut Writer, waiting: &mut Vec<(Var, Value)>| {
            for (var, old) in waiting.drain(..) {
                let new = out.push(Inst::Relocated(old), Ty::Long);
                out.push(Inst::Set(var, new), Ty::Void);
            }
        };
        out.rewrite(block, |out, value| {
            if !matches!(out.func[value], Inst::Result(..)) {
                relocate(out, &mut waiting);
            }
            if let Some((slot, stored)) = out.func.root_access(value)
                && let Some(var) = vars[slot]
            {
                out.func[value] = stored.map_or(Inst::Get(var), |new| Inst::Set(var, new));
            }
            for var in crossings.get(&value).into_iter().flatten() {
                let var = vars[*var].expect("every root has a variable");
                waiting.push((var, out.push(Inst::Get(var), Ty::Long)));
            }
            out.keep(value);
        });
        relocate(&mut out, &mut waiting);
        out.finish(block);
    }
    func.slots.iter_mut().for_each(|it| it.root = None);
    func.has_root_slots = false;
    ssa::construct(func);
    merge_equal_roots(func, &order);
    Outcome::REWRITTEN
}

/// Returns the roots that are live across each safepoint, unless there are too many.
fn find_crossings(
    func: &Function,
    order: &[Block],
    context: &Context,
) -> Option<HashMap<Value, Vec<Slot>>> {
    let live = LiveRoots::new(func);
    let mut crossings = HashMap::default();
    let mut pairs = 0;
    for &block in order {
        live.walk_back(func, block, |value, after| {
            if is_safepoint(func, value, context) && pairs <= FOR_SSA.of(func) {
                pairs += after.len();
                crossings.insert(value, live.members(after).collect());
            }
        });
    }
    (pairs <= FOR_SSA.of(func)).then_some(crossings)
}

/// Relocates a value only once at each call, even if several roots hold it. That is common after
/// inlining, when a caller and its callee both protect an argument.
fn merge_equal_roots(func: &mut Function, order: &[Block]) {
    for &block in order {
        let mut relocations = HashMap::default();
        let mut call = None;
        for at in func[block].body.positions() {
            let value = func.at(at);
            match func[value] {
                Inst::Call(..) => call = Some(value),
                Inst::Relocated(old) => {
                    let key = (call, func.resolve(old));
                    let first = *relocations.entry(key).or_insert(value);
                    if first != value {
                        func[value] = Inst::Copy(first);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Undoes the relocations of the instruction at `index` in a block's body, which was a
/// safepoint and is about to be expanded in line.
pub(super) fn cancel_relocations(func: &mut Function, block: Block, index: usize) {
    for at in func[block].body.positions().skip(index + 1) {
        let value = func.at(at);
        match func[value] {
            Inst::Call(..) => return,
            Inst::Relocated(old) => func[value] = Inst::Copy(old),
            _ => {}
        }
    }
}
