//! The shared half of instruction selection.
//!
//! It goes backwards, so every use is seen before its definition. A value is computed only if some
//! instruction has asked for its register; one that its users have all folded in just disappears.

mod calls;
mod operands;

pub(crate) use operands::{Opd, Virtual};

use super::{Frame, Generator, Op, Settings, Target};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach::{self, Constraint, Role, VReg};
use crate::ir::analysis::{Frequencies, Loops};
use crate::ir::{self, Access, Cond, Exit, Inst, Value};
use crate::machine::Class;
use crate::machine::abi::Bound;

#[derive(Clone, Copy, Default)]
pub(super) struct ValueInfo {
    vreg: Option<VReg>,
    /// Where it is defined; for a constant, the block or loop header that `vreg` serves.
    block: Option<ir::Block>,
    /// Counts the blocks and effects before it. Memory is the same throughout an epoch.
    epoch: u32,
    /// Likewise counts the blocks and calls.
    stretch: u32,
    uses: u8,
}

pub(crate) struct Selector<'a, T: Target> {
    pub func: &'a ir::Function,
    pub settings: &'a Settings<'a>,
    loops: &'a Loops,
    frame: &'a mut Frame,
    values: &'a mut IdVec<Value, ValueInfo>,
    out: &'a mut mach::Function,
    ops: &'a mut Vec<Op<T>>,
    pub block: ir::Block,
    epoch: u32,
    stretch: u32,
    /// The instruction whose operands are being gathered.
    next: mach::MachInst,
    /// The blocks whose last call cannot be a jump. `None` is all of them.
    frame_keepers: Option<IdVec<ir::Block, bool>>,
}

pub(super) fn select<T: Target>(
    generator: &mut Generator<T>,
    func: &ir::Function,
    frequencies: &Frequencies,
    bound: &Bound,
    settings: &Settings,
) {
    let Generator {
        func: out,
        ops,
        values,
        frame,
        reversed,
        ..
    } = generator;
    let loops = &*func.loops();
    out.clear();
    ops.clear();
    reversed.clear();
    let size = loops.order.iter().map(|&it| func.body(it).len() + 2).sum();
    out.reserve(size, loops.order.len());
    ops.reserve(size);
    values.reset(func.values.len(), ValueInfo::default());
    let next = mach::MachInst::default();
    let mut selector = Selector {
        func,
        settings,
        loops,
        frame,
        values,
        out,
        ops,
        block: func.entry(),
        epoch: 0,
        stretch: 0,
        next,
        frame_keepers: None,
    };
    selector.survey();
    if settings.makes_sibling_calls && !selector.frame.has_slots() {
        selector.frame_keepers = Some(settings.callees.frame_keepers(func, &func.cfg()));
    }
    selector.copy_graph(frequencies);
    for &block in loops.order.iter().rev() {
        let start = selector.ops.len();
        selector.block = block;
        selector.select_block(bound);

        reversed.push(List::spanning(start..selector.ops.len()));
    }

    out.insts.reverse();
    ops.reverse();
    for (block, list) in out.blocks.iter_mut().zip(reversed.iter().rev()) {
        block.insts =
            List::spanning(ops.len() - list.positions().end..ops.len() - list.positions().start);
    }
    for info in loops.all.iter() {
        let (first, end) = (info.span.start as usize, info.span.end as usize);
        let blocks = mach::Block::new(first)..mach::Block::new(end);
        let insts = out.blocks[blocks.start].insts.positions().start
            ..out.blocks[mach::Block::new(end - 1)].insts.positions().end;
        out.loops.push(mach::LoopInfo {
            blocks,
            insts,
            height: info.height,
        });
    }
}

impl<T: Target> Selector<'_, T> {
    /// Counts uses and epochs, and notes what the frame holds.
    fn survey(&mut self) {
        let func = self.func;
        let (mut epoch, mut stretch) = (0, 0);
        for &block in &self.loops.order {
            epoch += 1;
            stretch += 1;
            func.params(block)
                .iter()
                .for_each(|&param| self.values[param].block = Some(block));
            for &value in func.body(block) {
                let info = &mut self.values[value];
                stretch += u32::from(matches!(func[value], Inst::Call(..)));
                (info.block, info.epoch, info.stretch) = (Some(block), epoch, stretch);
                epoch += u32::from(func.effects(value).is_observable());
                match func[value] {
                    Inst::Alloc(_) | Inst::StackRestore(_) => self.frame.is_dynamic = true,
                    Inst::StackSave => self.frame.is_observed = true,
                    _ => {}
                }
                func.for_each_operand(value, |operand| self.count_use(operand));
            }
            func.for_each_exit_operand(block, |operand| self.count_use(operand));
            for edge in func.edges(block) {
                func[edge.args].iter().for_each(|&arg| self.count_use(arg));
            }
        }
    }

    #[inline]
    fn count_use(&mut self, value: Value) {
        self.values[value].uses = self.values[value].uses.saturating_add(1);
        if let Inst::Slot(slot, _) = self.func[value] {
            self.frame.mention(slot);
        }
    }

    /// Makes the machine function's blocks and edges, with their parameters and arguments.
    fn copy_graph(&mut self, frequencies: &Frequencies) {
        let (func, loops) = (self.func, self.loops);
        let renumber = |block| mach::Block::new(loops.position(block) as usize);
        for &block in &loops.order {
            self.block = block;
            let mut params = List::EMPTY;
            for &param in func.params(block).iter().filter(|_| block != func.entry()) {
                let vreg = self.vreg(param);
                params = self.out.params.append(params, vreg);
            }
            let mut edges = List::EMPTY;
            for at in func[block].edges.positions() {
                let mut args = List::EMPTY;
                for &arg in &func[func.edge(at).args] {
                    let vreg = (func[arg] != Inst::Undefined).then(|| self.vreg(arg));
                    args = self.out.args.append(args, vreg);
                }
                let (from, to) = (renumber(block), renumber(func.edge(at).target));
                edges = self.out.edges.append(
                    edges,
                    mach::Edge {
                        from,
                        to,
                        args,
                        frequency: frequencies.edges[at],
                    },
                );
            }
            let (frequency, innermost) = (frequencies.blocks[block], loops.innermost(block));
            self.out.blocks.push(mach::BlockInfo {
                insts: List::EMPTY,
                params,
                edges,
                preds: List::EMPTY,
                frequency,
                innermost,
            });
        }
        self.out.link_preds();
    }

    fn select_block(&mut self, bound: &Bound) {
        let func = self.func;
        let mut body = func.body(self.block);
        self.epoch = body.last().map_or(0, |&last| {
            self.values[last].epoch + u32::from(func.effects(last).is_observable())
        });
        self.stretch = body.last().map_or(0, |&last| self.values[last].stretch);
        self.in_order(func[self.block].loc, |this| body = this.select_exit(body));
        for (at, &value) in body.iter().enumerate().rev() {
            let info = self.values[value];
            if info.vreg.is_none() && !func.effects(value).is_observable() {
                continue;
            }
            (self.epoch, self.stretch) = (info.epoch, info.stretch);
            self.in_order(func.values[value].loc, |this| match func[value] {
                Inst::Call(..) => this.select_call(value, &body[at + 1..]),
                Inst::Result(..) => {}
                // An aggregate that was passed on the stack has turned out to be in the frame.
                Inst::Keep(pointer) if func[func.resolve(pointer)].is_constant() => {}
                Inst::Keep(pointer) => {
                    this.operand(pointer, Role::Use, Constraint::Kept);
                    this.push(Op::Keep);
                }
                _ => T::select(this, value),
            });
        }
        if self.block == func.entry() {
            self.next.loc = None;
            for (&param, &reg) in func.params(self.block).iter().zip(&bound.params) {
                if self.values[param].vreg.is_some() {
                    self.write_fixed(param, reg);
                }
            }
            self.next.needs_frame = !bound.vector_saves.is_empty();
            self.push(Op::Enter);
        }
    }

    /// Lets `select` emit forwards in a list that is being built backwards.
    #[inline]
    fn in_order(&mut self, loc: Option<ir::Loc>, select: impl FnOnce(&mut Self)) {
        let start = self.ops.len();
        self.next.loc = loc;
        select(self);
        if self.ops.len() > start + 1 {
            self.ops[start..].reverse();
            self.out.insts[start..].reverse();
        }
    }

    /// Returns the part of the body that is left to select.
    fn select_exit<'b>(&mut self, body: &'b [Value]) -> &'b [Value] {
        let op = match self.func[self.block].exit {
            Exit::Jump => Op::Jump,
            Exit::Trap => Op::Trap(self.func[self.block].trap_code),
            Exit::Return(values) => return self.select_return(&self.func[values], body),
            Exit::TailCall(signature, operands) => {
                Op::SiblingCall(self.pass_arguments(signature, operands).0)
            }
            Exit::Branch(condition) => Op::Branch(T::select_test(self, condition)),
            Exit::Switch(index, table) => {
                self.read(index);
                let block = mach::Block::new(self.loops.position(self.block) as usize);
                let address = self.constant(mach::Constant::Table(block));
                self.read(address);
                self.spare(Class::Int);
                Op::Switch(table)
            }
        };
        self.push(op);
        body
    }

    #[inline]
    fn push(&mut self, op: Op<T>) {
        let next = mach::MachInst {
            loc: self.next.loc,
            ..mach::MachInst::default()
        };
        self.out.insts.push(std::mem::replace(&mut self.next, next));
        self.ops.push(op);
    }

    /// Ends an instruction. Its operands are those named since the last one.
    #[inline]
    pub fn emit(&mut self, inst: T::Inst) {
        self.push(Op::Target(inst));
    }

    /// Whether anything has asked for the value of the instruction being selected.
    pub fn is_wanted(&self, value: Value) -> bool {
        self.values[value].vreg.is_some()
    }

    #[inline]
    pub fn has_one_use(&self, value: Value) -> bool {
        self.values[value].uses == 1
    }

    /// Whether `value` is defined in the block being selected.
    #[inline]
    pub fn is_local(&self, value: Value) -> bool {
        self.values[value].block == Some(self.block)
    }

    /// Whether `value` is defined in this very loop, so that computing it here adds no work to it.
    #[inline]
    pub fn is_in_this_loop(&self, value: Value) -> bool {
        self.values[value]
            .block
            .is_some_and(|block| self.loops.innermost(block) == self.loops.innermost(self.block))
    }

    /// The instruction behind `value`, if its one user may as well compute it.
    #[inline]
    pub fn absorbable(&self, value: Value) -> Option<Inst> {
        (self.has_one_use(value) && self.is_in_this_loop(value)).then(|| self.func[value])
    }

    /// The operands of `condition`, if it is a comparison that can be made here. Comparing again is
    /// cheaper than keeping a result, but floats might come out otherwise after a call.
    #[inline]
    pub fn comparison(&self, condition: Value) -> Option<(Cond, Value, Value)> {
        match self.func[condition] {
            Inst::Compare(cond, a, b)
                if !cond.is_float() || self.values[condition].stretch == self.stretch =>
            {
                Some((cond, a, b))
            }
            _ => None,
        }
    }

    /// Says that the instruction being selected is one of several that compute the same, so it
    /// absorbs no load: another thread could make them read different values.
    pub fn absorb_no_loads(&mut self) {
        self.epoch = 0;
    }

    /// The slot and offset of an access to the frame. Its address must not wait in a register,
    /// however far it is, since outgoing arguments move with the stack pointer.
    #[inline]
    pub fn in_frame(&self, address: Value, offset: i32) -> Option<(ir::Slot, i32)> {
        match self.func[address] {
            Inst::Slot(slot, start) => Some((slot, start + offset)),
            _ => None,
        }
    }

    /// The address and offset of a vector that memory still holds.
    pub fn repeatable_load(&self, value: Value) -> Option<(Value, i32)> {
        match self.func[value] {
            Inst::VectorLoad(address, offset) if self.values[value].epoch == self.epoch => {
                Some((address, offset))
            }
            _ => None,
        }
    }

    /// If `value` is a load that the instruction being selected can do instead: its access,
    /// address and offset.
    #[inline]
    pub fn absorbable_load(&self, value: Value) -> Option<(Access, Value, i32)> {
        let Inst::Load {
            access,
            address,
            offset,
        } = self.func[value]
        else {
            return None;
        };
        let info = &self.values[value];
        (info.uses == 1 && info.vreg.is_none() && info.epoch == self.epoch && !access.is_ordered())
            .then_some((access, address, offset))
    }
}
