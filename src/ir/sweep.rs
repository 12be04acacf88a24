//! Dead code elimination by mark and sweep. It removes unused values and parameters, and the
//! contents of unreachable blocks, and makes the users of each copy name its original.
//!
//! In SSA form, one walk in postorder sees each use before its definition. The exception is an
//! argument on a back edge. That is marked *late*, and followed up with a worklist.

use super::analysis::Cfg;
use super::{Block, Function, Value};
use crate::base::{IdVec, Reused, reused};

struct Marker<'a> {
    cfg: &'a Cfg,
    is_live: Reused<IdVec<Value, bool>>,
    /// The live values that the walk may have passed already, whose operands have yet to be marked.
    late: Reused<Vec<Value>>,
    /// Some late instruction has been given another operand.
    has_changed_late: bool,
    /// The block of each parameter, and its index there. It is empty until some value is late.
    owners: Reused<IdVec<Value, Option<(Block, u32)>>>,
}

/// Sweeps a function. Returns whether that removed any instruction or parameter.
pub(crate) fn sweep(func: &mut Function) -> bool {
    func.is_swept = true;
    let cfg = &*func.cfg();
    let mut marker = Marker {
        cfg,
        is_live: reused!(IdVec<Value, bool>, func.values.len(), false),
        late: reused!(Vec<Value>),
        has_changed_late: false,
        owners: reused!(IdVec<Value, Option<(Block, u32)>>),
    };
    // These blocks had something that was not live when the walk passed it.
    let mut doubtful = reused!(Vec<Block>);
    for &block in cfg.order.iter().rev() {
        if !marker.visit(func, block) {
            doubtful.push(block);
        }
    }

    // The blocks of late instructions are not known.
    if marker.has_changed_late {
        func.blocks().for_each(|it| func.set_simplified(it, false));
    }

    let is_live = &marker.is_live;
    let mut live_params = reused!(Vec<bool>);
    let mut is_changed = false;
    for &block in &doubtful {
        let size = func[block].body.len();
        func.retain_body(block, |_, value| is_live[value]);
        is_changed |= func[block].body.len() < size;
        if block != func.entry() && func.params(block).iter().any(|&param| !is_live[param]) {
            live_params.clear();
            live_params.extend(func.params(block).iter().map(|&param| is_live[param]));
            let edges = cfg.preds(block).iter().map(|pred| pred.edge());
            func.retain_params(block, edges, &live_params);
            is_changed = true;
        }
    }
    func.clear_unreachable_blocks();
    is_changed
}

impl Marker<'_> {
    /// Marks the original of `value` as live, and returns it.
    #[inline(always)]
    fn mark(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        self.is_live[value] = true;
        value
    }

    /// Works as `mark` does, for a value that the walk may have passed.
    fn mark_late(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        if !std::mem::replace(&mut self.is_live[value], true) {
            self.late.push(value);
        }
        value
    }

    /// Marks what the block's live code uses. Returns whether all of the block is live.
    #[inline(always)]
    fn visit(&mut self, func: &mut Function, block: Block) -> bool {
        let cfg = self.cfg;
        let mut is_whole = true;
        func.map_exit_operands(block, |func, it| self.mark(func, it));
        for at in func[block].body.positions().rev() {
            let value = func.at(at);
            if self.is_live[value] || func.effects(value).is_observable() {
                self.is_live[value] = true;
                // Few operands are copies, so the instruction is rewritten only if one is.
                let mut has_copy = false;
                func.for_each_operand(value, |it| has_copy |= self.mark(func, it) != it);
                if has_copy {
                    func.map_operands(value, |func, it| func.resolve(it));
                    func.set_simplified(block, false);
                }
            } else {
                is_whole = false;
            }
        }
        for (index, at) in func[block].params.positions().enumerate() {
            if !self.is_live[func.at(at)] {
                is_whole = false;
                continue;
            }
            for pred in cfg.preds(block) {
                let arg = match func.arg(pred.edge(), index) {
                    arg if cfg.rank(pred.block) < cfg.rank(block) => self.mark(func, arg),
                    arg => self.mark_late(func, arg),
                };
                func.set_arg(pred.edge(), index, arg);
            }
        }
        if !self.late.is_empty() {
            self.catch_up(func);
        }
        is_whole
    }

    /// Marks all that the late values use, transitively.
    fn catch_up(&mut self, func: &mut Function) {
        if self.owners.is_empty() {
            self.owners.resize(func.values.len(), None);
            for &block in &self.cfg.order[1..] {
                for (&param, index) in func.params(block).iter().zip(0..) {
                    self.owners[param] = Some((block, index));
                }
            }
        }
        while let Some(value) = self.late.pop() {
            let Some((block, index)) = self.owners[value] else {
                func.map_operands(value, |func, operand| {
                    let original = self.mark_late(func, operand);
                    self.has_changed_late |= original != operand;
                    original
                });
                continue;
            };
            for pred in self.cfg.preds(block) {
                let arg = self.mark_late(func, func.arg(pred.edge(), index as usize));
                func.set_arg(pred.edge(), index as usize, arg);
            }
        }
    }
}
