//! From optimised IR to machine code, for any [`Target`].

mod buffer;
mod emit;
mod frame;
mod layout;
mod select;
mod target;

pub(crate) use buffer::{CodeBuffer, Label};
pub(crate) use frame::{Frame, FramePlace};
pub(crate) use select::{Opd, Selector, Virtual};
pub(crate) use target::{Arrival, Callee, Emitter, Op, Target};

use crate::abi::{self, Plans};
use crate::analysis::{Callees, Flow, Frequencies};
use crate::base::{IdVec, List};
use crate::image::{Code, DebugInfo, Symbol, Symbols};
use crate::mach::{Class, RegSet, Registers};
use crate::regalloc::{self, Allocator};
use crate::{ir, mach};

/// What code generation knows of the module.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub symbols: &'a Symbols,
    pub plans: &'a Plans,
    pub callees: &'a Callees,
    pub debug: &'a DebugInfo,
    /// Make assembly text, not bytes.
    pub is_text: bool,
    /// The code may end up in a shared library, where exported names can be overridden.
    pub is_pic: bool,
    /// The thread-local block is not the executable's own.
    pub has_dynamic_tls: bool,
    pub keeps_frame_pointer: bool,
    pub makes_sibling_calls: bool,
    /// Spend code size on aligning loops and repeating dispatch.
    pub tunes_layout: bool,
    pub register_limit: Option<usize>,
}

/// How code finds a thread-local: the ELF models of the same names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TlsModel {
    LocalExec,
    InitialExec,
    GeneralDynamic,
}

impl Settings<'_> {
    /// Whether a symbol is at a fixed distance from the code. Others are reached through the GOT.
    pub fn is_near(&self, symbol: Symbol) -> bool {
        let info = &self.symbols[symbol];
        info.is_bound_here(self.is_pic) && !info.is_far && !(info.is_extern && info.thread_local)
    }

    pub fn tls_model(&self, symbol: Symbol) -> TlsModel {
        match (self.has_dynamic_tls, self.is_near(symbol)) {
            (true, _) => TlsModel::GeneralDynamic,
            (false, true) => TlsModel::LocalExec,
            (false, false) => TlsModel::InitialExec,
        }
    }
}

/// One function on its way through the steps below. Its buffers serve the next function too.
pub(crate) struct Generator<T: Target> {
    func: mach::Function,
    /// What each instruction of `func` does.
    ops: Vec<Op<T>>,
    values: IdVec<ir::Value, select::ValueInfo>,
    /// Scratch for selection: each block's instructions, counted from the function's end.
    reversed: Vec<List>,
    frame: Frame,
    allocator: Allocator,
    graph: layout::Graph,
    buffer: CodeBuffer<T::Branch>,
}

impl<T: Target> Default for Generator<T> {
    fn default() -> Self {
        Generator {
            func: mach::Function::default(),
            ops: Vec::new(),
            values: IdVec::default(),
            reversed: Vec::new(),
            frame: Frame::default(),
            allocator: Allocator::default(),
            graph: layout::Graph::default(),
            buffer: CodeBuffer::default(),
        }
    }
}

impl<T: Target> Generator<T> {
    /// Whether its buffers are cheap to keep.
    pub fn is_small(&self) -> bool {
        self.ops.capacity() <= 4096
    }

    /// Needs a swept function.
    pub fn select(&mut self, func: &mut ir::Function, flow: &Flow, settings: &Settings) {
        let bound = abi::bind::<T>(func, settings.plans, T::expand);
        let loops = flow.loops(func);
        self.frame.reset(func, &bound, settings.keeps_frame_pointer);
        select::select(
            self,
            func,
            flow,
            &Frequencies::new(func, loops),
            &bound,
            settings,
        );
    }

    pub fn allocate(&mut self, settings: &Settings) {
        self.allocator.run(&self.func, &self.registers(settings));
    }

    pub fn check(&self, settings: &Settings) -> Result<(), String> {
        regalloc::check(
            &self.func,
            &self.registers(settings),
            self.allocator.allocation(),
        )
    }

    pub fn emit(&mut self, func: &ir::Function, settings: &Settings) -> Code {
        let allocation = self.allocator.allocation();
        self.frame.lay_out(
            func,
            allocation.spill_count,
            allocation.used & T::REGISTERS.callee_saved,
        );
        self.graph
            .build(&self.func, &self.ops, allocation, &self.frame);
        emit::emit(self, func, settings)
    }

    /// The selected code, with its locations if it `is_allocated`.
    pub fn listing(&self, is_allocated: bool) -> String {
        emit::listing(self, is_allocated.then(|| self.allocator.allocation()))
    }

    fn registers(&self, settings: &Settings) -> Registers {
        let mut registers = T::REGISTERS;
        if self.frame.has_pointer() {
            registers.allocatable -= T::FRAME_POINTER;
        }
        if let Some(limit) = settings.register_limit {
            // No instruction needs more than four of a class. Some of each kind make a better test.
            let limit = limit.max(4);
            let all = std::mem::take(&mut registers.allocatable);
            for class in [Class::Int, Class::Float].map(|class| all & RegSet::class(class)) {
                let saved = (class & registers.callee_saved).iter().take(limit / 2);
                saved
                    .chain((class - registers.callee_saved).iter())
                    .take(limit)
                    .for_each(|reg| registers.allocatable |= reg);
            }
        }
        registers
    }
}
