//! Gives the two values of a root at a call one spill slot, in which the collector turns the old
//! value into the new.
//!
//! If the old value dies at the call, the two are coalesced, and the slot is simply their web's.
//! Otherwise the old value is copied to the slot of the new one before the call. The new one's live
//! range then gets a span at the call, which keeps anything else out of that slot.
//!
//! Either way the web is not live at the call's writing point. So it crosses no call, wants no
//! callee-saved register, and is not restored after a call that may return twice.

use super::super::live::{Span, reading, writing};
use super::Webs;
use crate::codegen::mach::{Function, VReg};

impl Webs {
    /// Pairs the roots of every call. This must precede all other coalescing.
    #[cold]
    pub(super) fn pair_roots(&mut self, func: &Function) {
        self.budget = 256 * func.operands.len();
        for (at, inst) in func.insts.iter().enumerate() {
            if !inst.is_call {
                continue;
            }
            for pair in func.operands[func.split_roots(inst).1].chunks(2) {
                let [old, new] = [pair[0].vreg, pair[1].vreg];
                if !self.join(new, old) {
                    self.lead(new, Span::new(reading(at), writing(at)));
                }
            }
        }
    }

    /// Puts a span in front of the live range of a register that is still a web by itself.
    fn lead(&mut self, vreg: VReg, span: Span) {
        self.joined.clear();
        self.joined.push(span);
        let info = &mut self.infos[vreg];
        self.joined.extend_from_slice(&self.spans[info.spans]);
        info.spans = self.spans.replace(info.spans, &self.joined);
        info.ahead = info.spans;
    }
}
