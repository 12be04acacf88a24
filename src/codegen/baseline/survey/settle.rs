//! Rewrites the function once its variables have their homes, so that the selector sees a `Get` or
//! a `Set` in the place of each access to a slot that has become a variable.
//!
//! A variable's *home* is the one register or spill slot that it has for its whole life.

use super::{Schedule, State, Survey, ValueInfo};
use crate::base::Id;
use crate::codegen::Frame;
use crate::codegen::mach::VReg;
use crate::ir::{Block, Function, Inst, SlotInfo, Ty, UnaryOp, Writer};

impl Survey {
    /// Makes each access to a variable a `Get` or a `Set`, and gives the other slots to the frame.
    /// A read that needs no copy comes to stand for the variable's home, and makes no code.
    pub(in crate::codegen::baseline) fn settle(&mut self, func: &mut Function, frame: &mut Frame) {
        let mut growth = SlotInfo::MOST_GROWTH;
        for slot in func.slots.ids() {
            let variable = &self.variables[self.of_slot(slot)];
            // If the function is generated again, the slot's variable is one of the IR's own.
            func.vars.push(variable.ty);
            if variable.is_in_memory {
                func.slots[slot].grow_to(variable.end, &mut growth);
                frame.mention(slot);
            }
        }
        for &value in &self.far_values {
            let info = &mut self.values[VReg::new(value.index())];
            if let Some(home) = info.variable.and_then(|it| self.variables[it].home) {
                info.state = State::Homed;
                info.location = home;
                info.ty = func.ty(value);
            }
        }
        for &(value, var) in &self.accesses {
            let variable = &self.variables[var];
            if variable.is_in_memory {
                continue;
            }
            match func[value] {
                Inst::Store { value: new, .. } => func[value] = Inst::Set(var, new),
                Inst::Set(..) => {}
                Inst::Load { access, .. } if access.width != func.ty(value).width() => {}
                _ => {
                    func[value] = Inst::Get(var);
                    let info = &mut self.values[VReg::new(value.index())];
                    if let Some(home) = variable.home
                        && !info.is_snapshot
                    {
                        info.state = State::Homed;
                        info.location = home;
                        info.schedule = Schedule::Never;
                    }
                }
            }
        }
        for at in 0..self.narrow_readers.len() {
            self.extend_reads(func, self.narrow_readers[at]);
        }
    }

    /// Turns each extending load of a variable in this block into a `Get` and an extension.
    fn extend_reads(&mut self, func: &mut Function, block: Block) {
        let mut out = Writer::new(func);
        out.rewrite(block, |out, value| {
            if let Inst::Load {
                access, address, ..
            } = out.func[value]
                && let Inst::Slot(slot, _) = out.func[address]
                && let var = self.of_slot(slot)
                && let Some(home) = self.variables[var].home
            {
                let word = out.push(Inst::Get(var), Ty::Word);
                out.func[value] = Inst::Unary(UnaryOp::extend(access.width, access.signed), word);
                // The `Get` needs no copy, as the extension is never computed after the next `Set`.
                self.values.push(ValueInfo {
                    uses: 1,
                    state: State::Homed,
                    location: home,
                    ..ValueInfo::CONSTANT
                });
            }
            out.keep(value);
        });
        out.finish(block);
    }
}
