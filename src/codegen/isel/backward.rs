//! Drives selection backwards over a function in SSA form, and makes a machine function of it.
//!
//! Going backwards, every use is seen before its definition. A value is computed only if some
//! instruction has asked for its register; one that its users have all folded in just disappears.

use super::{Driver, Selector};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach::{self, Constant, Constraint, Role, VReg, VRegInfo};
use crate::codegen::{Frame, Generator, Op, Settings, Target};
use crate::ir::analysis::{Frequencies, Loops};
use crate::ir::{self, Inst, Value};
use crate::machine::abi::Bound;
use crate::machine::{Class, Size};

#[derive(Clone, Copy, Default)]
pub(in crate::codegen) struct ValueInfo {
    pub(super) vreg: Option<VReg>,
    /// Where it is defined; for a constant, the block or loop header that `vreg` serves.
    pub(super) block: Option<ir::Block>,
    /// Counts the blocks and effects before it. Memory is the same throughout an epoch.
    pub(super) epoch: u32,
    /// Likewise counts the blocks and calls.
    pub(super) stretch: u32,
    pub(super) uses: u8,
}

pub(super) struct Backward<'a, T: Target> {
    func: &'a ir::Function,
    pub loops: &'a Loops,
    pub frame: &'a mut Frame,
    pub values: &'a mut IdVec<Value, ValueInfo>,
    pub out: &'a mut mach::Function,
    pub ops: &'a mut Vec<Op<T>>,
    /// Those of the instruction being selected.
    pub epoch: u32,
    pub stretch: u32,
    /// The blocks whose last call cannot be a jump. `None` is all of them.
    pub frame_keepers: Option<IdVec<ir::Block, bool>>,
}

pub(in crate::codegen) fn select<T: Target>(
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
    let operands = std::mem::take(&mut out.operands);
    let mut backward = Backward {
        func,
        loops,
        frame,
        values,
        out,
        ops,
        epoch: 0,
        stretch: 0,
        frame_keepers: None,
    };
    backward.survey();
    if settings.makes_sibling_calls && !backward.frame.has_slots() {
        backward.frame_keepers = Some(settings.callees.frame_keepers(func, &func.cfg()));
    }
    backward.copy_graph(frequencies);
    let mut selector = Selector::new(func, settings, operands, Driver::Backward(backward));
    for &block in loops.order.iter().rev() {
        let start = selector.backward().ops.len();
        selector.block = block;
        selector.select_block(bound);
        reversed.push(List::spanning(start..selector.backward().ops.len()));
    }
    let operands = std::mem::take(&mut selector.operands);
    drop(selector);

    out.operands = operands;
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

impl<T: Target> Backward<'_, T> {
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
            let mut params = List::EMPTY;
            for &param in func.params(block).iter().filter(|_| block != func.entry()) {
                let vreg = self.vreg(param, block);
                params = self.out.params.append(params, vreg);
            }
            let mut edges = List::EMPTY;
            for at in func[block].edges.positions() {
                let mut args = List::EMPTY;
                for &arg in &func[func.edge(at).args] {
                    let vreg = (func[arg] != Inst::Undefined).then(|| self.vreg(arg, block));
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

    /// Asks for a value to be computed, for a use in `block`.
    #[inline]
    pub fn vreg(&mut self, mut value: Value, block: ir::Block) -> VReg {
        let constant = loop {
            let (inst, ty) = (self.func[value], self.func.ty(value));
            if let Some(constant) = Constant::of(inst, ty) {
                break constant;
            } else if let Some(vreg) = self.values[value].vreg {
                return vreg;
            }
            value = match inst {
                Inst::Copy(original) => original,
                _ if let Some(original) = T::alias(self.func, value) => original,
                _ => {
                    let vreg = self.add_vreg(Class::of(ty), Size::of(ty), None);
                    return *self.values[value].vreg.insert(vreg);
                }
            };
        };
        // The uses of a constant share a register within one loop, or else within one block.
        let scope = (self.loops.innermost(block)).map_or(block, |it| self.loops.all[it].header);
        match self.values[value] {
            ValueInfo {
                vreg: Some(vreg),
                block,
                ..
            } if block == Some(scope) => vreg,
            _ => {
                let vreg = self.add_vreg(constant.class(), Size::Scalar, Some(constant));
                self.values[value].block = Some(scope);
                *self.values[value].vreg.insert(vreg)
            }
        }
    }

    #[inline]
    pub fn add_vreg(&mut self, class: Class, size: Size, constant: Option<Constant>) -> VReg {
        self.out.vregs.push(VRegInfo {
            class,
            size,
            constant,
        })
    }
}

impl<'a, T: Target> Selector<'a, T> {
    #[inline]
    fn backward(&mut self) -> &mut Backward<'a, T> {
        match &mut self.driver {
            Driver::Backward(backward) => backward,
            Driver::Forward(_) => unreachable!("a selector keeps its driver"),
        }
    }

    fn select_block(&mut self, bound: &Bound) {
        let func = self.func;
        let mut body = func.body(self.block);
        let backward = self.backward();
        (backward.epoch, backward.stretch) = body.last().map_or((0, 0), |&last| {
            let info = &backward.values[last];
            (
                info.epoch + u32::from(func.effects(last).is_observable()),
                info.stretch,
            )
        });
        self.in_order(func[self.block].loc, |this| body = this.select_exit(body));
        for (at, &value) in body.iter().enumerate().rev() {
            let backward = self.backward();
            let info = backward.values[value];
            if info.vreg.is_none() && !func.effects(value).is_observable() {
                continue;
            }
            (backward.epoch, backward.stretch) = (info.epoch, info.stretch);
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
            self.select_entry(bound);
        }
    }

    /// Lets `select` emit forwards in a list that is being built backwards.
    #[inline]
    fn in_order(&mut self, loc: Option<ir::Loc>, select: impl FnOnce(&mut Self)) {
        let start = self.backward().ops.len();
        self.next.loc = loc;
        self.absorbs_loads = true;
        select(self);
        let Backward { ops, out, .. } = self.backward();
        if ops.len() > start + 1 {
            ops[start..].reverse();
            out.insts[start..].reverse();
        }
    }
}
