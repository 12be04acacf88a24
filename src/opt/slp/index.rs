//! Says where each value is defined and used, which the IR itself does not record.

use std::sync::Arc;

use crate::base::{IdVec, Reused, reused};
use crate::ir::analysis::Frequencies;
use crate::ir::{Block, Effects, Function, Inst, Mode, Value};

/// The most instructions in a region, which bounds the work for each pack.
const LONGEST_REGION: u32 = 1024;

/// Where a value is defined. Constants have a region of their own in the entry block.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub block: Block,
    /// Instructions can change places only within one *region*: a run of a block that has nothing
    /// but arithmetic and plain accesses. Any other instruction is a region by itself, as are the
    /// parameters of a block.
    pub region: u32,
    /// Its index in the block's body, or among the parameters.
    pub index: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    /// The instruction, or the parameter that the value is passed to. An exit has `None`.
    pub user: Option<Value>,
    pub block: Block,
    /// The number of the value's previous use. Uses are numbered from one, so zero means none.
    previous: u32,
}

pub(super) struct Index {
    pub sites: Reused<IdVec<Value, Site>>,
    frequencies: Arc<Frequencies>,
    /// The number of each value's last use.
    last_uses: Reused<IdVec<Value, u32>>,
    uses: Reused<Vec<Use>>,
}

/// Whether an instruction may change places with others, as far as its operands and its accesses
/// allow.
pub(super) fn is_movable(func: &Function, value: Value) -> bool {
    match func[value].as_access() {
        Some(it) => matches!(it.access.mode, Mode::Plain | Mode::Invariant),
        None => Effects::FLOAT.contains(func.effects(value)),
    }
}

impl Index {
    /// Returns `None` if a collector may move any of the function's roots, since it would not find
    /// one in a vector.
    pub fn new(func: &Function) -> Option<Index> {
        let nowhere = Site {
            block: func.entry(),
            region: 0,
            index: 0,
        };
        let mut sites = reused!(IdVec<Value, Site>, func.values.len(), nowhere);
        let mut last_uses = reused!(IdVec<Value, u32>, func.values.len(), 0);
        let mut uses = reused!(Vec<Use>);
        let mut add_use = |value: Value, user, block| {
            let previous = std::mem::replace(&mut last_uses[value], uses.len() as u32 + 1);
            uses.push(Use {
                user,
                block,
                previous,
            });
        };
        let mut region = 0;
        for &block in &func.cfg().order {
            region += 1;
            let site = |region, index| Site {
                block,
                region,
                index,
            };
            for (&param, index) in func.params(block).iter().zip(0..) {
                sites[param] = site(region, index);
            }
            for (&value, index) in func.body(block).iter().zip(0..) {
                if matches!(func[value], Inst::Relocated(_)) {
                    return None;
                }
                region += u32::from(index % LONGEST_REGION == 0);
                let is_barrier = u32::from(!is_movable(func, value));
                sites[value] = site(region + is_barrier, index);
                region += 2 * is_barrier;
                func.for_each_operand(value, |it| add_use(it, Some(value), block));
            }
            func.for_each_exit_operand(block, |it| add_use(it, None, block));
            for edge in func.edges(block) {
                for (&param, &arg) in func.params(edge.target).iter().zip(&func[edge.args]) {
                    add_use(arg, Some(param), block);
                }
            }
        }
        (!func.has_root_slots).then(|| Index {
            sites,
            frequencies: func.settled_frequencies(),
            last_uses,
            uses,
        })
    }

    /// Returns the uses of a value, the last first.
    pub fn uses(&self, value: Value) -> impl Iterator<Item = Use> {
        let at = |number: u32| Some(self.uses[number.checked_sub(1)? as usize]);
        std::iter::successors(at(self.last_uses[value]), move |it| at(it.previous))
    }

    /// Whether two values are close enough to be members of one pack.
    pub fn are_near(&self, a: Value, b: Value) -> bool {
        self.sites[a].region == self.sites[b].region
    }

    pub fn has_one_use(&self, value: Value) -> bool {
        self.uses(value).take(2).count() == 1
    }

    /// Returns how often a block runs in one call.
    pub fn runs(&self, block: Block) -> f32 {
        self.frequencies.blocks[block]
    }
}
