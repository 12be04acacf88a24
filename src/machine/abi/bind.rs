//! Turns the stack pieces of parameters and calls into plain loads and stores. It runs just before
//! instruction selection, on a function that [`split`](super::split()) has rewritten.
//!
//! The area for this function's own stack arguments and the area for its callees' become two slots,
//! which the frame puts where the convention wants them. Afterwards parameters and calls list only
//! their register pieces, and no `vastart` or `vaarg` is left.
//!
//! A *piece* is one register or one stack location of a call.

use super::{CallPlan, Content, Convention, Frames, Passing, Plans, SHADOW_SPACE};
use crate::base::List;
use crate::ir::{Exit, Function, Inst, SigId, Slot, SlotInfo, Ty, Value, Writer};
use crate::machine::{Class, PReg};

/// A larger argument is copied to the stack by a blit.
const LONGEST_SCALAR_COPY: u32 = 32;

/// What selection and the frame need to know about a function after [`bind`].
pub(crate) struct Bound {
    /// The register in which each parameter of the entry block arrives.
    pub params: Vec<PReg>,
    /// The slot that stands for this function's stack arguments.
    pub incoming: Slot,
    /// How many bytes just below `incoming` the function uses: for a register save area, or for
    /// the arguments of a tail call that passes more than the function received.
    pub below_incoming: u32,
    /// The bytes of stack arguments that the function frees.
    pub freed: u32,
    /// Whether an unwinder that comes from a callee may have the wrong stack pointer, so that the
    /// frame must be found from a frame pointer.
    pub loses_stack_pointer: bool,
    /// The slot that stands for the stack arguments of its callees.
    pub outgoing: Slot,
    /// The float argument registers that a variadic function saves on entry, each with its slot and
    /// offset. All 16 bytes are saved, since C code may read a vector from the `va_list`.
    pub vector_saves: Vec<(PReg, Slot, i32)>,
}

/// The addresses at which a variadic function finds its variable arguments.
#[derive(Clone, Copy)]
pub(crate) struct VariadicAreas {
    /// The start of the register save area.
    pub registers: Value,
    /// The first byte after the named stack arguments.
    pub stack: Value,
}

/// Rewrites `func` as the module describes.
///
/// The same walk applies the target's own rewrites: `expand` may write other instructions in the
/// place of a value for which `may_expand` holds, and returns true if it has. `is_basic` is a
/// quicker test that `may_expand` does not hold.
pub(crate) fn bind(
    func: &mut Function,
    convention: &Convention,
    plans: &Plans,
    is_basic: impl Fn(&Inst) -> bool,
    may_expand: impl Fn(&Function, Value) -> bool,
    expand: impl Fn(&mut Writer, Value) -> bool,
) -> Bound {
    let shadow_space = match convention.frames {
        Frames::Fixed => SHADOW_SPACE,
        Frames::Free | Frames::Chained => 0,
    };
    let mut area = |size| func.slots.push(SlotInfo::new(size, 16));
    let mut bound = Bound {
        params: Vec::with_capacity(8),
        incoming: area(0),
        below_incoming: 0,
        freed: 0,
        loses_stack_pointer: false,
        outgoing: area(shadow_space),
        vector_saves: Vec::new(),
    };
    let plan = &plans[func.signature];
    let insts = || func.values.iter().map(|value| value.inst);
    let is_variadic = plan.is_variadic && insts().any(|inst| matches!(inst, Inst::VaStart(_)));
    bound.freed = plan.freed;
    // Windows's unwind codes cannot say that a function frees arguments, and any `tailcc` callee
    // may pass control to one that does.
    bound.loses_stack_pointer = convention.frames == Frames::Fixed
        && insts().any(|inst| matches!(inst, Inst::Call(it, _) if plans[it].is_tailcc));
    let mut out = Writer::new(func);
    bound.receive(&mut out, plans);
    let mut areas = None;
    if is_variadic {
        let (size, saved) = (convention.save_area)(plan);
        let registers = if convention.save_area_adjoins {
            bound.below_incoming = size;
            out.func.slot_address(bound.incoming, -(size as i32))
        } else {
            out.func.add_slot(size, 16)
        };
        bound.save(&mut out, registers, &saved);
        let stack = out
            .func
            .slot_address(bound.incoming, plan.stack_size as i32);
        areas = Some(VariadicAreas { registers, stack });
    }

    // Most functions have nothing to rewrite, and the array of values is the quickest to search.
    let func = &*out.func;
    let has_any = (func.values.entries())
        .any(|(it, data)| !is_basic(&data.inst) && needs_rewriting(func, it, plans, &may_expand));
    for block in out.func.blocks() {
        let func = &*out.func;
        let is_wanted = |&value: &Value| needs_rewriting(func, value, plans, &may_expand);
        if out.is_empty()
            && !matches!(func[block].exit, Exit::TailCall(..))
            && !(has_any && func.body(block).iter().any(is_wanted))
        {
            continue;
        }
        out.rewrite(block, |out, value| match (out.func[value], areas) {
            (Inst::Call(signature, operands), _) if plans[signature].stack_align > 0 => {
                out.func[value] =
                    Inst::Call(signature, bound.send(out, plans, signature, operands));
                out.keep(value);
            }
            (Inst::VaStart(list), Some(areas)) => (convention.va_start)(out, list, plan, areas),
            (Inst::VaArg(list), _) => {
                out.func[value] = Inst::Copy((convention.va_arg)(out, list, out.func.ty(value)))
            }
            _ if expand(out, value) => {}
            _ => out.keep(value),
        });
        if let Exit::TailCall(signature, operands) = out.func[block].exit
            && plans[signature].stack_align > 0
        {
            let operands = bound.pass_on(&mut out, plans, signature, operands);
            out.func
                .set_exit(block, Exit::TailCall(signature, operands), &[]);
        }
        out.finish(block);
    }
    bound
}

/// Returns whether [`bind`] may have to rewrite a value.
#[inline(always)]
fn needs_rewriting(
    func: &Function,
    value: Value,
    plans: &Plans,
    may_expand: &impl Fn(&Function, Value) -> bool,
) -> bool {
    match func[value] {
        Inst::Call(signature, _) => plans[signature].stack_align > 0,
        Inst::VaStart(_) | Inst::VaArg(_) => true,
        _ => may_expand(func, value),
    }
}

impl Bound {
    /// Records the registers of the entry block's parameters, and replaces each stack parameter
    /// with a load from the incoming area, or with an address in it.
    fn receive(&mut self, out: &mut Writer, plans: &Plans) {
        let entry = out.func.entry();
        let pieces = &plans[out.func.signature].args;
        let params = out.func[entry].params;
        for (at, piece) in params.positions().zip(pieces) {
            let param = out.func.at(at);
            match (piece.place, piece.content) {
                (Passing::Reg(reg), _) => self.params.push(reg),
                (Passing::Stack(offset), Content::Copy { .. }) => {
                    out.func[param] = Inst::Slot(self.incoming, offset as i32)
                }
                (Passing::Stack(offset), _) => {
                    let address = out.func.slot_address(self.incoming, offset as i32);
                    out.func[param] = Inst::Load {
                        access: piece.access(),
                        address,
                        offset: 0,
                    };
                    out.keep(param);
                }
            }
        }
        if self.params.len() == pieces.len() {
            return;
        }
        let in_registers: Vec<_> = pieces.iter().map(|it| it.reg().is_some()).collect();
        out.func
            .retain_params(entry, std::iter::empty(), &in_registers);
    }

    /// Arranges for each register in `saved` to be stored at its offset in `area`. An integer
    /// register becomes a further parameter, and a float register is left to the prologue.
    fn save(&mut self, out: &mut Writer, area: Value, saved: &[(PReg, i32)]) {
        let entry = out.func.entry();
        for &(reg, offset) in saved {
            if let (Class::Float, Inst::Slot(slot, start)) = (reg.class(), out.func[area]) {
                self.vector_saves.push((reg, slot, start + offset));
                continue;
            }
            let param = out.func.add_param(entry, Ty::Long);
            self.params.push(reg);
            out.store(param, area, offset);
        }
    }

    /// Stores a tail call's stack pieces over this function's own, and returns the remaining
    /// operands. An aggregate may itself lie in the incoming area, so each is first copied aside.
    ///
    /// In `tailcc` the new arguments end where the old ones did, so they may start lower.
    fn pass_on(
        &mut self,
        out: &mut Writer,
        plans: &Plans,
        signature: SigId,
        operands: List,
    ) -> List {
        for (at, piece) in operands.positions().skip(1).zip(&plans[signature].args) {
            if let Content::Copy { size, align } = piece.content {
                let from = out.func.at(at);
                let aside = out.slot(size, align);
                copy(out, from, aside, size);
                out.func.set_at(at, aside);
            }
        }
        let plan = &plans[signature];
        self.below_incoming = self
            .below_incoming
            .max(plan.freed.saturating_sub(self.freed));
        let start = self.freed as i32 - plan.freed as i32;
        store_pieces(out, plan, (self.incoming, start), operands)
    }

    /// Stores a call's stack pieces in the outgoing area, which grows to fit them, and returns the
    /// remaining operands.
    fn send(&mut self, out: &mut Writer, plans: &Plans, signature: SigId, operands: List) -> List {
        let plan = &plans[signature];
        let area = &mut out.func.slots[self.outgoing];
        area.size = area.size.max(plan.stack_size);
        area.align = area.align.max(plan.stack_align);
        self.loses_stack_pointer |= plan.freed > 0;
        store_pieces(out, plan, (self.outgoing, 0), operands)
    }
}

/// Stores the stack pieces of a call from the offset `start` in `area`. Returns the callee and the
/// register pieces.
fn store_pieces(
    out: &mut Writer,
    plan: &CallPlan,
    (area, start): (Slot, i32),
    operands: List,
) -> List {
    let mut remaining = Vec::with_capacity(1 + plan.args.len());
    remaining.push(out.func[operands][0]);
    for (at, piece) in operands.positions().skip(1).zip(&plan.args) {
        let value = out.func.at(at);
        let Passing::Stack(offset) = piece.place else {
            remaining.push(value);
            continue;
        };
        let to = out.func.slot_address(area, start + offset as i32);
        match piece.content {
            Content::Copy { size, .. } => copy(out, value, to, size),
            _ => out.store_bytes(value, piece.size(), to, 0),
        }
    }
    out.func.list(&remaining)
}

fn copy(out: &mut Writer, from: Value, to: Value, size: u32) {
    match size {
        ..=LONGEST_SCALAR_COPY => out.copy_bytes(from, to, size),
        _ => out.blit(from, to, size),
    }
}
