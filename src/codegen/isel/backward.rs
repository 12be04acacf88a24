//! The selection driver for `-O1` and `-O2`, which walks a function backwards.
//!
//! It needs SSA that has been swept of dead code, and whose calls have been lowered. It leaves a
//! [`mach::Function`] with the opcode of each instruction, and notes in the frame which slots are
//! used.
//!
//! Going backwards, every use is seen before its definition. A value is computed only if it has an
//! effect or some instruction has asked for its register, so one that all its users have
//! *absorbed*, that is, computed as part of their own instructions, just disappears.

use super::{Driver, Selector};
use crate::base::{HashMap, Id, IdVec, List};
use crate::codegen::mach::{self, Constant, Constraint, Role, VReg, VRegInfo};
use crate::codegen::{Frame, Generator, Op, Settings, Target};
use crate::ir::analysis::{Frequencies, Loops};
use crate::ir::{self, Effects, Inst, Value};
use crate::machine::abi::Bound;
use crate::machine::{Class, Size};

/// What selection knows about one IR value.
#[derive(Clone, Copy, Default)]
pub(in crate::codegen) struct ValueInfo {
    /// The value's register, once an instruction has asked for it.
    pub(super) vreg: Option<VReg>,
    /// The defining block. For a constant, it is the block, or the header of the loop, whose uses
    /// share `vreg`.
    pub(super) block: Option<ir::Block>,
    /// The number of block starts and observable effects before the value. Memory does not change
    /// between two values of the same epoch.
    pub(super) epoch: u32,
    /// The number of block starts and calls up to the value. Two values with the same number are in
    /// one block, with no call between them.
    pub(super) call_epoch: u32,
    /// The number of uses, which saturates.
    pub(super) uses: u8,
    /// Whether the value has an effect, and so must be computed even if nothing uses it.
    pub(super) is_observable: bool,
    /// Whether it is a trapping load that nothing else that may fault follows in the next epoch, so
    /// that it may wait for its user there.
    pub(super) can_wait: bool,
    /// Whether `vreg` holds a constant, and so is only for the uses that `block` stands for.
    is_constant: bool,
}

impl ValueInfo {
    /// Returns the register that the value's own definition writes, if it has one.
    pub fn own_vreg(&self) -> Option<VReg> {
        self.vreg.filter(|_| !self.is_constant)
    }

    /// Returns whether the value is in some block.
    pub fn is_placed(&self) -> bool {
        self.block.is_some() && !self.is_constant
    }
}

/// The state of the backward driver.
pub(super) struct Backward<'a, T: Target> {
    func: &'a ir::Function,
    pub loops: &'a Loops,
    pub frame: &'a mut Frame,
    pub values: &'a mut IdVec<Value, ValueInfo>,
    pub out: &'a mut mach::Function,
    /// The opcode of each instruction of `out`. Both lists are in reverse until selection ends.
    pub ops: &'a mut Vec<Op<T>>,
    /// The epochs of the value being selected.
    pub epoch: u32,
    pub call_epoch: u32,
    /// For each block, whether a call that ends it needs the frame, and so cannot become a jump.
    /// `None` means that no call may become a jump.
    pub frame_keepers: Option<IdVec<ir::Block, bool>>,
    /// The registers of the constant vectors.
    vectors: HashMap<SharedVector, VReg>,
    /// How many [`Inst::EndVectors`] selection has passed.
    vector_ends: u32,
}

/// What the uses of a constant vector must have in common to share a register.
#[derive(PartialEq, Eq, Hash)]
struct SharedVector {
    bits: u128,
    ty: ir::Ty,
    scope: ir::Block,
    /// For a 256-bit vector, which does not survive an [`Inst::EndVectors`], the number of those
    /// that follow the use.
    ends: u32,
}

/// Selects `func` into the generator's machine function. `bound` is the result of binding the
/// function to its calling convention.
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
        ..
    } = generator;
    let loops = &*func.loops();
    out.clear();
    ops.clear();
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
        call_epoch: 0,
        frame_keepers: None,
        vectors: HashMap::default(),
        vector_ends: 0,
    };
    backward.survey();
    // A sibling call frees the frame first, and its callee might have a pointer to a slot.
    if settings.makes_sibling_calls && !backward.frame.has_slots() {
        backward.frame_keepers = Some(settings.callees.frame_keepers(func, &func.cfg()));
    }
    backward.copy_graph(frequencies);
    let mut selector = Selector::new(func, settings, operands, Driver::Backward(backward));
    for &block in loops.order.iter().rev() {
        let start = selector.backward().ops.len();
        let first_operand = selector.operands.len();
        selector.block = block;
        selector.select_block(bound);
        let operands = List::spanning(first_operand..selector.operands.len());
        let Backward { out, ops, .. } = selector.backward();
        let info = &mut out.blocks[mach::Block::new(loops.position(block) as usize)];
        // Until the lists are reversed, these positions count from the function's end.
        info.insts = List::spanning(start..ops.len());
        info.operands = operands;
    }
    let operands = std::mem::take(&mut selector.operands);
    drop(selector);

    out.operands = operands;
    // Put the instructions in forward order, and make the blocks' positions match.
    out.insts.reverse();
    ops.reverse();
    for block in out.blocks.iter_mut() {
        let reversed = block.insts.positions();
        block.insts = List::spanning(ops.len() - reversed.end..ops.len() - reversed.start);
    }
    // A loop's blocks are consecutive, so its instructions are too.
    for info in loops.all.iter() {
        let blocks =
            mach::Block::new(info.span.start as usize)..mach::Block::new(info.span.end as usize);
        let first = out.blocks[blocks.start].insts.positions().start;
        let last = out.blocks[mach::Block::new(blocks.end.index() - 1)].terminator();
        out.loops.push(mach::LoopInfo {
            blocks,
            insts: first..last + 1,
            height: info.height,
        });
    }
}

/// Returns whether any of `values` may fault, before the first that has an observable effect.
#[inline(never)]
fn may_fault_soon(func: &ir::Function, values: &[Value]) -> bool {
    let effects = values.iter().map(|&it| func.effects(it));
    effects
        .take_while(|it| !it.is_observable())
        .any(|it| it.contains(Effects::TRAPS))
}

impl<T: Target> Backward<'_, T> {
    /// Fills in each value's block, epochs and count of uses, and notes what the frame must hold.
    fn survey(&mut self) {
        let func = self.func;
        let mut epoch = 0;
        let mut call_epoch = 0;
        for &block in &self.loops.order {
            epoch += 1;
            call_epoch += 1;
            for &param in func.params(block) {
                self.values[param].block = Some(block);
            }
            let mut body = func.body(block).iter();
            while let Some(&value) = body.next() {
                match func[value] {
                    Inst::Load { access, .. } if access.is_trapping() => {
                        self.values[value].can_wait = !may_fault_soon(func, body.as_slice());
                    }
                    Inst::Call(..) => call_epoch += 1,
                    Inst::Alloc(_) | Inst::StackRestore(_) => self.frame.is_dynamic = true,
                    Inst::Relocated(_) => self.out.has_roots = true,
                    Inst::StackSave => self.frame.is_observed = true,
                    _ => {}
                }
                let is_observable = func.effects(value).is_observable();
                let info = &mut self.values[value];
                info.block = Some(block);
                info.epoch = epoch;
                info.call_epoch = call_epoch;
                info.is_observable = is_observable;
                epoch += u32::from(is_observable);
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
        let info = &mut self.values[value];
        info.uses = info.uses.saturating_add(1);
        // Only constants are in no block.
        if info.block.is_none()
            && let Inst::Slot(slot, _) = self.func[value]
        {
            self.frame.mention(slot);
        }
    }

    /// Makes the machine function's blocks and edges, with their parameters and arguments.
    fn copy_graph(&mut self, frequencies: &Frequencies) {
        let func = self.func;
        let loops = self.loops;
        for &block in &loops.order {
            let mut params = List::EMPTY;
            if block != func.entry() {
                for &param in func.params(block) {
                    let vreg = self.vreg(param, block);
                    params = self.out.params.append(params, vreg);
                }
            }
            let first_edge = self.out.edges.len();
            for at in func[block].edges.positions() {
                let edge = func.edge(at);
                let first_arg = self.out.args.len();
                for &arg in &func[edge.args] {
                    let vreg = match func[arg] {
                        Inst::Undefined => None,
                        _ => Some(self.vreg(arg, block)),
                    };
                    self.out.args.push(vreg);
                }
                self.out.edges.push(mach::Edge {
                    from: mach::Block::new(self.out.blocks.len()),
                    to: mach::Block::new(loops.position(edge.target) as usize),
                    args: List::spanning(first_arg..self.out.args.len()),
                    frequency: frequencies.edges[at],
                });
            }
            self.out.blocks.push(mach::BlockInfo {
                insts: List::EMPTY,
                operands: List::EMPTY,
                params,
                edges: List::spanning(first_edge..self.out.edges.len()),
                preds: List::EMPTY,
                frequency: frequencies.blocks[block],
                innermost: loops.innermost(block),
            });
        }
        self.out.link_preds();
    }

    /// Returns the register of `value` for a use in `block`, and so asks for it to be computed.
    #[inline]
    pub fn vreg(&mut self, value: Value, block: ir::Block) -> VReg {
        let info = &self.values[value];
        match info.vreg {
            Some(vreg) if !info.is_constant => vreg,
            _ => self.find_vreg(value, block),
        }
    }

    /// Does the work of [`Self::vreg`] for a constant, a value's first use, or an *alias*: a value
    /// that its operand's register already holds.
    #[inline(never)]
    fn find_vreg(&mut self, mut value: Value, block: ir::Block) -> VReg {
        let constant = loop {
            let inst = self.func[value];
            let ty = self.func.ty(value);
            if let Some(constant) = Constant::of(inst, ty) {
                break constant;
            } else if let Some(vreg) = self.values[value].vreg {
                return vreg;
            }
            value = match inst {
                Inst::Copy(original) => original,
                Inst::Lanes(..) | Inst::Undefined => {
                    let bits = self.func.as_lanes(value).unwrap_or(0);
                    return self.vector_constant(bits, ty, block);
                }
                _ if let Some(original) = T::alias(self.func, value) => original,
                _ => {
                    let vreg = self.add_vreg(Class::of(ty), Size::of(ty), None);
                    return *self.values[value].vreg.insert(vreg);
                }
            };
        };
        let scope = self.scope_of_constants(block);
        if let Some(vreg) = self.values[value].vreg
            && self.values[value].block == Some(scope)
        {
            return vreg;
        }
        let vreg = self.add_vreg(constant.class(), Size::Scalar, Some(constant));
        let info = &mut self.values[value];
        info.block = Some(scope);
        info.is_constant = true;
        *info.vreg.insert(vreg)
    }

    /// Returns the block that stands for all those whose uses of a constant share a register with
    /// the uses in `block`. They are the blocks of one loop, or else just this one.
    #[inline]
    fn scope_of_constants(&self, block: ir::Block) -> ir::Block {
        let innermost = self.loops.innermost(block);
        innermost.map_or(block, |it| self.loops.all[it].header)
    }

    /// Returns the register of a constant vector for a use in `block`.
    #[inline(never)]
    pub fn vector_constant(&mut self, bits: u128, ty: ir::Ty, block: ir::Block) -> VReg {
        let size = Size::of(ty);
        let key = SharedVector {
            bits,
            ty,
            scope: self.scope_of_constants(block),
            ends: if size == Size::V256 {
                self.vector_ends
            } else {
                0
            },
        };
        if let Some(&vreg) = self.vectors.get(&key) {
            return vreg;
        }
        let constant = Constant::Vector(self.out.vectors.push(bits));
        let vreg = self.add_vreg(Class::Float, size, Some(constant));
        self.vectors.insert(key, vreg);
        vreg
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

    /// Selects the current block, from its terminator back to its start.
    fn select_block(&mut self, bound: &Bound) {
        let func = self.func;
        let mut body = func.body(self.block);
        let backward = self.backward();
        // The terminator has the epochs that follow the last value. Zero matches no value's.
        let last = body
            .last()
            .map(|&last| backward.values[last])
            .unwrap_or_default();
        backward.epoch = last.epoch + u32::from(last.is_observable);
        backward.call_epoch = last.call_epoch;
        self.in_order(func[self.block].loc, |this| body = this.select_exit(body));
        for (at, &value) in body.iter().enumerate().rev() {
            let backward = self.backward();
            let info = &backward.values[value];
            if info.vreg.is_none() && !info.is_observable {
                continue;
            }
            backward.epoch = info.epoch;
            backward.call_epoch = info.call_epoch;
            self.in_order(func.values[value].loc, |this| match func[value] {
                Inst::Call(..) => this.select_call(value, &body[at + 1..]),
                // `select_call` defines all of a call's results, and its roots.
                Inst::Result(..) | Inst::Relocated(_) => {}
                // A constant, such as the address of a stack argument, needs no keeping alive.
                Inst::Keep(pointer) if func[func.resolve(pointer)].is_constant() => {}
                Inst::Keep(pointer) => {
                    this.operand(pointer, Role::Use, Constraint::KeepAlive);
                    this.push(Op::Keep);
                }
                Inst::EndVectors => {
                    this.backward().vector_ends += 1;
                    this.next.ends_vectors = true;
                    T::select(this, value);
                    // The machine may have needed no instruction.
                    this.next.ends_vectors = false;
                }
                _ => T::select(this, value),
            });
        }
        if self.block == func.entry() {
            self.select_entry(bound);
        }
    }

    /// Runs `select`, which emits instructions in their forward order, and then reverses those to
    /// fit the list that is being built backwards. `loc` is their source position.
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
