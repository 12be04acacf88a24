//! Keeps the bindings true when values have been given several definitions.

use super::tracker::Tracker;
use crate::base::{HashMap, HashSet};
use crate::ir::{Block, Function, Held, Inst, Loc, Value, Var};

/// Makes each binding name the definition that reaches it. `definitions` has each original value
/// with a block and the value that stands for it there. `vars` has the variable by which the code
/// now reads an original, if it does.
#[cold]
pub(in crate::opt) fn repair_bindings(
    func: &mut Function,
    definitions: &[(Value, Block, Value)],
    vars: &HashMap<Value, Var>,
) {
    let mut named = HashSet::default();
    func.map_bindings(|held| {
        if let Held::Value(value) = held {
            named.insert(value);
        }
        held
    });
    let definitions = Vec::from_iter(definitions.iter().filter(|it| named.contains(&it.0)));
    if definitions.is_empty() {
        return;
    }
    let originals = HashSet::from_iter(definitions.iter().map(|it| it.0));
    let read_by = vars.iter().filter(|it| originals.contains(it.0));
    let read_by = HashMap::from_iter(read_by.map(|(&original, &var)| (var, original)));
    let mut twins = HashMap::<Block, Vec<_>>::default();
    for &&(original, block, twin) in &definitions {
        twins.entry(block).or_default().push((original, twin));
    }

    let mut tracker = Tracker::new(func, definitions.iter().map(|it| (it.1, it.0)));
    for block in tracker.blocks() {
        tracker.enter(block);
        // A twin that is named before its instruction is in no register yet, which does no harm.
        let own = HashMap::from_iter(twins.remove(&block).unwrap_or_default());
        let rebind = |func: &mut Function, tracker: &mut Tracker<Value>, loc: Option<Loc>| {
            let list = func.place(loc)?.bindings;
            let mut bindings = func.debug_mut().bindings[list].to_vec();
            let mut is_changed = false;
            for binding in &mut bindings {
                if let Held::Value(value) = binding.held
                    && originals.contains(&value)
                {
                    binding.held = match own.get(&value) {
                        Some(&twin) => Held::Value(twin),
                        None => tracker.look_up(value),
                    };
                    is_changed |= binding.held != Held::Value(value);
                }
            }
            if is_changed {
                tracker.place(func, loc, &bindings)
            } else {
                loc
            }
        };
        for at in func[block].body.positions() {
            let value = func.at(at);
            if let Inst::Get(var) = func[value]
                && let Some(&original) = read_by.get(&var)
            {
                tracker.read(original, value);
            }
            func.values[value].loc = rebind(func, &mut tracker, func.values[value].loc);
        }
        let loc = rebind(func, &mut tracker, func[block].loc);
        func.set_exit_loc(block, loc);
        let mut own = Vec::from_iter(own);
        own.sort_unstable();
        own.into_iter()
            .for_each(|(original, twin)| tracker.assign(original, twin));
        tracker.leave(block);
    }
    tracker.finish(func);
}
