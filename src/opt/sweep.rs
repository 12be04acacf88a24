//! Removes what has no effect on the program: unused values and parameters, copies, and the
//! contents of unreachable blocks.

use crate::analysis::{Cfg, Flow};
use crate::base::IdVec;
use crate::ir::{Block, BlockData, Exit, Function, Inst, Value};

struct Marker {
    is_live: IdVec<Value, bool>,
    work: Vec<Value>,
}

impl Marker {
    /// Marks the value behind `value`, and returns it.
    #[inline]
    fn mark(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        if !std::mem::replace(&mut self.is_live[value], true) && !func[value].is_constant() {
            self.work.push(value);
        }
        value
    }

    #[inline]
    fn mark_listed(&mut self, func: &mut Function, position: usize) {
        func.lists[position] = self.mark(func, func.lists[position]);
    }
}

pub(crate) fn sweep(func: &mut Function, flow: &Flow) {
    func.is_swept = true;
    let cfg = flow.cfg(func);
    let is_live = mark_live(func, cfg);
    let mut live_params = Vec::new();
    for block in func.blocks.ids() {
        if !cfg.is_reachable(block) {
            func[block] = BlockData::EMPTY;
            continue;
        }
        func[block].body = func
            .lists
            .retain(func[block].body, |_, value| is_live[value]);
        if block != func.entry() && func.params(block).iter().any(|&param| !is_live[param]) {
            live_params.clear();
            live_params.extend(func.params(block).iter().map(|&param| is_live[param]));
            let edges = cfg.preds(block).iter().map(|pred| pred.edge());
            func.retain_params(block, edges, &live_params);
        }
    }
}

/// Finds what the effects and exits need, and replaces each copy among their operands.
fn mark_live(func: &mut Function, cfg: &Cfg) -> IdVec<Value, bool> {
    let mut marker = Marker {
        is_live: IdVec::filled(func.values.len(), false),
        work: Vec::with_capacity(64),
    };
    let mut owners = IdVec::<Value, Option<(Block, u32)>>::filled(func.values.len(), None);
    for &block in &cfg.order[1..] {
        for (index, &param) in func.params(block).iter().enumerate() {
            owners[param] = Some((block, index as u32));
        }
    }

    for &block in &cfg.order {
        for at in func[block].body.positions() {
            if func.effects(func.lists[at]).is_observable() {
                marker.mark(func, func.lists[at]);
            }
        }
        match func[block].exit {
            Exit::Branch(condition) => {
                func[block].exit = Exit::Branch(marker.mark(func, condition))
            }
            Exit::Switch(index, table) => {
                func[block].exit = Exit::Switch(marker.mark(func, index), table)
            }
            Exit::Return(values) => values
                .positions()
                .for_each(|at| marker.mark_listed(func, at)),
            Exit::Jump | Exit::Trap => {}
        }
        while let Some(value) = marker.work.pop() {
            match func[value] {
                Inst::Call(_, operands) => operands
                    .positions()
                    .for_each(|at| marker.mark_listed(func, at)),
                Inst::Param => {
                    let Some((block, index)) = owners[value] else {
                        continue;
                    };
                    for pred in cfg.preds(block) {
                        let args = func.edges[pred.edge()].args;
                        marker.mark_listed(func, args.positions().start + index as usize);
                    }
                }
                mut inst => {
                    inst.for_each_inline_operand(|operand| *operand = marker.mark(func, *operand));
                    func[value] = inst;
                }
            }
        }
    }

    marker.is_live
}
