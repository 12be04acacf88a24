//! Follows what some keys hold through a function, by a walk down the dominator tree.
//!
//! This is SSA construction that adds no parameters. Where assignments meet, a key holds a *ghost*:
//! a value that has no name yet. If the code reads the key while it holds that ghost, then real SSA
//! construction will give the read its value, and so the read names the ghost everywhere.

use std::hash::Hash;

use crate::base::{HashMap, HashSet, IdVec, List};
use crate::ir::analysis::{Cfg, Dominators};
use crate::ir::{Binding, Block, Function, Held, Loc, MOST_BINDINGS, Place, Value};

/// The most blocks and assignments to search between a join and its dominator. Beyond that, every
/// key is taken to have changed.
const LONGEST_SEARCH: usize = 2000;

/// What the keys hold, with the most recently mentioned last.
type State<K> = Vec<(K, Held)>;

pub(super) struct Tracker<K> {
    /// These two are not the function's own, since a pass can tell whether those are cached.
    cfg: Cfg,
    dominators: Dominators,
    assigned: HashMap<Block, Vec<K>>,
    at_exit: IdVec<Block, State<K>>,
    /// The join whose search last visited each block.
    searched: IdVec<Block, Option<Block>>,
    pub current: State<K>,
    /// The value that has been found for each ghost.
    ghosts: Vec<Option<Value>>,
    /// The position of the first binding that this walk has made.
    first_binding: usize,
    /// The last place that was made, which the next instruction can often share.
    latest: Option<Loc>,
}

impl<K: Copy + Eq + Hash> Tracker<K> {
    /// Prepares a walk, given every key that is assigned, with the block that does so.
    pub fn new(func: &mut Function, assignments: impl Iterator<Item = (Block, K)>) -> Self {
        let cfg = Cfg::new(func);
        let mut assigned = HashMap::<_, Vec<_>>::default();
        assignments.for_each(|(block, key)| assigned.entry(block).or_default().push(key));
        Tracker {
            dominators: Dominators::new(&cfg, func.block_count()),
            cfg,
            assigned,
            at_exit: IdVec::filled(func.block_count(), Vec::new()),
            searched: IdVec::filled(func.block_count(), None),
            current: Vec::new(),
            // The first ghost is never found, so that `Unknown(0)` is always unknown.
            ghosts: vec![None],
            first_binding: func.debug_mut().bindings.len(),
            latest: None,
        }
    }

    /// Returns the blocks, in the order in which they must be entered and left.
    pub fn blocks(&self) -> Vec<Block> {
        self.dominators.preorder.to_vec()
    }

    pub fn enter(&mut self, block: Block) {
        let Some(parent) = self.dominators.parent(block) else {
            return self.current.clear();
        };
        self.current.clone_from(&self.at_exit[parent]);
        let changed = self.assigned_between(parent, block);
        let changed = changed.unwrap_or_else(|| self.current.iter().map(|it| it.0).collect());
        for key in changed {
            self.ghosts.push(None);
            self.put(key, Held::Unknown(self.ghosts.len() as u32 - 1));
        }
    }

    pub fn leave(&mut self, block: Block) {
        self.at_exit[block] = std::mem::take(&mut self.current);
    }

    /// Returns the keys that some path from the end of `dominator` to `join` assigns, unless that
    /// takes too long to find.
    fn assigned_between(&mut self, dominator: Block, join: Block) -> Option<Vec<K>> {
        let mut keys = Vec::new();
        let mut steps = 0;
        let mut work = vec![join];
        while let Some(block) = work.pop() {
            for pred in self.cfg.preds(block).iter().map(|it| it.block) {
                if pred != dominator && self.searched[pred].replace(join) != Some(join) {
                    keys.extend(self.assigned.get(&pred).into_iter().flatten());
                    work.push(pred);
                }
                steps += 1;
                if steps + keys.len() > LONGEST_SEARCH {
                    return None;
                }
            }
        }
        // A key that had no value at the dominator is most likely dead, so it must not push out
        // those that had.
        let mut room = MOST_BINDINGS.saturating_sub(self.current.len());
        let mut seen = HashSet::default();
        keys.retain(|&key| {
            seen.insert(key)
                && (self.current.iter().any(|it| it.0 == key)
                    || room.checked_sub(1).map(|it| room = it).is_some())
        });
        Some(keys)
    }

    fn take(&mut self, key: K) -> Option<Held> {
        let at = self.current.iter().position(|it| it.0 == key)?;
        Some(self.current.remove(at).1)
    }

    fn put(&mut self, key: K, held: Held) {
        if self.take(key).is_none() && self.current.len() == MOST_BINDINGS {
            self.current.remove(0);
        }
        self.current.push((key, held));
    }

    pub fn assign(&mut self, key: K, value: Value) {
        self.put(key, Held::Value(value));
    }

    /// Notes that `key` may have been changed, to a value that has no name.
    pub fn forget(&mut self, key: K) {
        self.take(key);
    }

    /// Notes that the code reads `key`, and gets `value`.
    pub fn read(&mut self, key: K, value: Value) {
        if let Some(Held::Unknown(ghost)) = self.take(key) {
            self.ghosts[ghost as usize].get_or_insert(value);
        }
        self.assign(key, value);
    }

    /// Returns what a key holds, and counts that as a mention.
    pub fn look_up(&mut self, key: K) -> Held {
        let held = self.take(key);
        held.inspect(|&it| self.put(key, it))
            .unwrap_or(Held::Unknown(0))
    }

    /// Returns a place that has the position of `loc`, and these bindings.
    pub fn place(
        &mut self,
        func: &mut Function,
        loc: Option<Loc>,
        bindings: &[Binding],
    ) -> Option<Loc> {
        let row = func.place(loc)?.row;
        let latest = func.place(self.latest);
        let debug = func.debug_mut();
        let bindings = match latest.filter(|it| debug.bindings[it.bindings] == *bindings) {
            Some(same) if same.row == row => return self.latest,
            Some(same) => same.bindings,
            None => debug.bindings.add(bindings),
        };
        self.latest = Some(debug.places.push(Place { row, bindings }));
        self.latest
    }

    /// Puts the values that have been found in the places of their ghosts.
    pub fn finish(self, func: &mut Function) {
        let pool = &mut func.debug_mut().bindings;
        let made = List::spanning(self.first_binding..pool.len());
        for binding in &mut pool[made] {
            if let Held::Unknown(ghost) = binding.held {
                binding.held = self.ghosts[ghost as usize].map_or(Held::Unknown(0), Held::Value);
            }
        }
    }
}
