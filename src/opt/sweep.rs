//! Removes what has no effect on the program: unused values and parameters, copies, and the
//! contents of unreachable blocks.
//!
//! One walk backwards sees each use before its definition. Only what a loop passes back has to be
//! followed up by itself.

use crate::base::IdVec;
use crate::ir::analysis::Cfg;
use crate::ir::{Block, Function, Value};

struct Marker<'a> {
    cfg: &'a Cfg,
    is_live: IdVec<Value, bool>,
    /// Live values that the walk may have passed.
    late: Vec<Value>,
    /// The block of each parameter, and its place there. Empty until something is late.
    owners: IdVec<Value, Option<(Block, u32)>>,
}

pub(crate) fn sweep(func: &mut Function) {
    func.is_swept = true;
    let cfg = &*func.cfg();
    let mut marker = Marker {
        cfg,
        is_live: IdVec::filled(func.values.len(), false),
        late: Vec::new(),
        owners: IdVec::default(),
    };
    let mut doubtful = Vec::with_capacity(cfg.order.len());
    doubtful.extend(
        cfg.order
            .iter()
            .rev()
            .filter(|&&it| !marker.visit(func, it))
            .copied(),
    );

    let (is_live, mut live_params) = (&marker.is_live, Vec::new());
    for block in doubtful {
        func.retain_body(block, |_, value| is_live[value]);
        if block != func.entry() && func.params(block).iter().any(|&param| !is_live[param]) {
            live_params.clear();
            live_params.extend(func.params(block).iter().map(|&param| is_live[param]));
            let edges = cfg.preds(block).iter().map(|pred| pred.edge());
            func.retain_params(block, edges, &live_params);
        }
    }
    func.clear_unreachable_blocks();
}

impl Marker<'_> {
    /// Marks the value behind `value`, and returns it.
    #[inline(always)]
    fn mark(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        self.is_live[value] = true;
        value
    }

    fn mark_late(&mut self, func: &Function, value: Value) -> Value {
        let value = func.resolve(value);
        if !std::mem::replace(&mut self.is_live[value], true) {
            self.late.push(value);
        }
        value
    }

    /// Marks what the block needs, and tells whether all of it is needed.
    #[inline(always)]
    fn visit(&mut self, func: &mut Function, block: Block) -> bool {
        let (cfg, mut is_whole) = (self.cfg, true);
        func.map_exit_operands(block, |func, it| self.mark(func, it));
        for at in func[block].body.positions().rev() {
            let value = func.at(at);
            if self.is_live[value] || func.effects(value).is_observable() {
                self.is_live[value] = true;
                func.map_operands(value, |func, it| self.mark(func, it));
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

    fn catch_up(&mut self, func: &mut Function) {
        if self.owners.is_empty() {
            self.owners = IdVec::filled(func.values.len(), None);
            for &block in &self.cfg.order[1..] {
                for (&param, index) in func.params(block).iter().zip(0..) {
                    self.owners[param] = Some((block, index));
                }
            }
        }
        while let Some(value) = self.late.pop() {
            let Some((block, index)) = self.owners[value] else {
                func.map_operands(value, |func, it| self.mark_late(func, it));
                continue;
            };
            for (edge, index) in self
                .cfg
                .preds(block)
                .iter()
                .map(|it| (it.edge(), index as usize))
            {
                func.set_arg(edge, index, self.mark_late(func, func.arg(edge, index)));
            }
        }
    }
}
