//! Rewrites the function once its variables have their homes.

use super::{Schedule, State, Survey, ValueInfo};
use crate::base::Id;
use crate::codegen::Frame;
use crate::codegen::mach::VReg;
use crate::ir::{Block, Function, Inst, SlotInfo, Ty, UnaryOp, Writer};
use crate::machine::Class;

impl Survey {
    /// Makes each access to a variable a `Get` or a `Set`, and gives the other slots to the frame.
    pub(in crate::codegen::baseline) fn settle(&mut self, func: &mut Function, frame: &mut Frame) {
        let mut growth = SlotInfo::MOST_GROWTH;
        for slot in func.slots.ids() {
            let variable = &self.variables[self.of_slot(slot)];
            // A second survey will find the slot's variable among the function's own.
            func.vars.push(variable.ty);
            if variable.is_in_memory {
                func.slots[slot].grow_to(variable.end, &mut growth);
                frame.mention(slot);
            }
        }
        for &value in &self.far_values {
            let info = &mut self.values[VReg::new(value.index())];
            if let Some(home) = info.variable.and_then(|it| self.variables[it].home) {
                (info.state, info.location) = (State::Homed, home);
                info.class = Class::of(func.ty(value));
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
                        (info.state, info.location) = (State::Homed, home);
                        info.schedule = Schedule::Never;
                    }
                }
            }
        }
        for at in 0..self.narrow_readers.len() {
            self.extend_reads(func, self.narrow_readers[at]);
        }
    }

    /// Makes each load that is left of a variable a `Get` and an extension.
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
                // It needs no snapshot, as the extension is never computed after the next `Set`.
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
