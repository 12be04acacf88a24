//! The walk's step for a call that has roots. Each root's old value is put in the slot of its new
//! one, which is then reloaded from there like any web that is not resident.

use super::super::live::{reading, writing};
use super::super::{Location, Source};
use super::{Reason, Walker, source};
use crate::codegen::mach::MachInst;

impl Walker<'_> {
    /// Gives a location to each operand of a call.
    #[cold]
    pub(super) fn safepoint(&mut self, inst: &MachInst) {
        let func = self.func;
        let (ordinary, roots) = func.split_roots(inst);
        let here = reading(self.at);
        for position in roots.positions().step_by(2) {
            let [old, new] =
                [position, position + 1].map(|it| self.webs.of(func.operands[it].vreg));
            let slot = self.webs.spill(new, reading(self.at + 1));
            self.result.locations[position..position + 2].fill(slot);
            self.trace.reads_slots = true;
            let held = self.webs[old].reg;
            if old == new && slot == self.webs.spill(old, here) {
                held.into_iter().for_each(|reg| self.clean(reg));
                continue;
            }
            match source(self.webs, old, held, here) {
                Source::At(from @ Location::Spill(_)) => self.copy_slot(self.at, old, slot, from),
                from => self.edit(self.at, old, slot, from, Reason::Needed),
            }
        }
        // The general step frees the registers of the arguments that die, once it has passed them.
        let arguments = func.operands[ordinary]
            .iter()
            .filter(|it| !it.role.is_def());
        for operand in &func.operands[roots] {
            let web = self.webs.of(operand.vreg);
            if let Some(reg) = self.webs[web].reg
                && !self.webs.is_live(web, writing(self.at))
                && !arguments.clone().any(|it| self.webs.of(it.vreg) == web)
            {
                self.release(reg);
            }
        }
        self.inst(&MachInst {
            operands: ordinary,
            ..*inst
        });
    }
}
