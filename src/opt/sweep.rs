//! Removes what has no effect on the program: unused values and parameters, copies, and the
//! contents of unreachable blocks.

use crate::base::IdVec;
use crate::ir::analysis::Cfg;
use crate::ir::{Block, Function, Value};

struct Marker {
    is_live: IdVec<Value, bool>,
    work: Vec<Value>,
}

impl Marker {
    /// Marks the value behind `value`, and returns it.
    #[inline(always)]
    fn mark(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        if !std::mem::replace(&mut self.is_live[value], true) && !func[value].is_constant() {
            self.work.push(value);
        }
        value
    }
}

pub(crate) fn sweep(func: &mut Function) {
    func.is_swept = true;
    let cfg = &*func.cfg();
    let is_live = mark_live(func, cfg);
    let mut live_params = Vec::new();
    for block in func.blocks() {
        if !cfg.is_reachable(block) {
            func.clear_block(block);
            continue;
        }
        func.retain_body(block, |_, value| is_live[value]);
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
            if func.effects(func.at(at)).is_observable() {
                marker.mark(func, func.at(at));
            }
        }
        func.map_exit_operands(block, |func, it| marker.mark(func, it));
        while let Some(value) = marker.work.pop() {
            let Some((block, index)) = owners[value] else {
                func.map_operands(value, |func, it| marker.mark(func, it));
                continue;
            };
            for (edge, index) in cfg
                .preds(block)
                .iter()
                .map(|it| (it.edge(), index as usize))
            {
                func.set_arg(edge, index, marker.mark(func, func.arg(edge, index)));
            }
        }
    }
    marker.is_live
}
