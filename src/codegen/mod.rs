//! From optimised IR to machine code, for any [`Target`].

mod baseline;
mod buffer;
mod emit;
mod frame;
mod isel;
mod layout;
mod listing;
pub(crate) mod lower;
pub(crate) mod mach;
pub(crate) mod regalloc;
mod target;

pub(crate) use buffer::{CodeBuffer, Label};
pub(crate) use frame::{Frame, FramePlace};
pub(crate) use isel::{Opd, Selector, Virtual};
pub(crate) use target::{Arrival, Callee, Emitter, Op, Target};

use crate::base::{IdVec, Level, List};
use crate::image::{Binding, Code, DebugInfo, Format, Names, Symbol, Symbols};
use crate::ir;
use crate::ir::analysis::{Callees, Frequencies};
use crate::machine::abi::{self, Bound, Plans};
use crate::machine::{Class, Features, Platform, RegSet, Registers};
use baseline::{Baseline, Shortfall, Trace, Walk};
use regalloc::Allocator;

/// What code generation knows of the module.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub platform: &'a Platform,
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
    pub thread_table: Option<i32>,
    /// The code is loaded apart from the rest of its module.
    pub is_apart: bool,
    pub keeps_frame_pointer: bool,
    pub wants_backtraces: bool,
    pub makes_sibling_calls: bool,
    pub level: Level,
    pub register_limit: Option<usize>,
}

/// How code finds a thread-local. The first three are ELF's models of the same names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TlsModel {
    LocalExec,
    InitialExec,
    GeneralDynamic,
    /// Mach-O's: the symbol names a descriptor, which starts with a function to call.
    Descriptor,
    /// COFF's: at an offset in one of the thread's blocks.
    Indexed,
    /// The JIT's on x86-64: in a block from the table that this word of the thread's segment points to.
    Table(i32),
}

impl TlsModel {
    pub fn is_call(self) -> bool {
        matches!(self, TlsModel::GeneralDynamic | TlsModel::Descriptor)
    }
}

impl<'a> Settings<'a> {
    pub fn names(&self) -> Names<'a> {
        Names {
            format: self.platform.format,
            symbols: self.symbols,
        }
    }

    /// Only ELF can say that code has them.
    pub fn has_landing_pads(&self) -> bool {
        self.platform.format == Format::Elf
    }

    pub fn registers(&self) -> Registers {
        self.platform.convention.registers
    }

    /// Whether to spend code size on aligning loops and repeating dispatch.
    fn tunes_layout(&self) -> bool {
        self.level == Level::O2
    }

    #[inline]
    pub fn has(&self, features: Features) -> bool {
        self.platform.features.contains(features)
    }

    /// Whether a symbol is at a fixed distance from the code. Others are reached through the GOT.
    pub fn is_near(&self, symbol: Symbol) -> bool {
        let info = &self.symbols[symbol];
        let is_elsewhere = self.is_apart || info.is_far || info.is_extern && info.thread_local;
        info.is_bound_here(self.is_pic) && !is_elsewhere
    }

    /// Whether a call may name a symbol. In COFF, GNU as misses a weak definition by its offset.
    pub fn can_call(&self, symbol: Symbol) -> bool {
        self.platform.format != Format::Coff || self.symbols[symbol].binding != Binding::Weak
    }

    pub fn tls_model(&self, symbol: Symbol) -> TlsModel {
        match self.platform.format {
            Format::MachO => TlsModel::Descriptor,
            Format::Coff => TlsModel::Indexed,
            Format::Elf if let Some(offset) = self.thread_table => TlsModel::Table(offset),
            Format::Elf if self.has_dynamic_tls => TlsModel::GeneralDynamic,
            Format::Elf if self.is_near(symbol) => TlsModel::LocalExec,
            Format::Elf => TlsModel::InitialExec,
        }
    }
}

/// One function on its way through the steps below. Its buffers serve the next function too.
pub(crate) struct Generator<T: Target> {
    func: mach::Function,
    /// What each instruction of `func` does.
    ops: Vec<Op<T>>,
    values: IdVec<ir::Value, isel::ValueInfo>,
    /// Scratch for selection: each block's instructions, counted from the function's end.
    reversed: Vec<List>,
    frame: Frame,
    allocator: Allocator,
    graph: layout::Graph,
    baseline: Baseline,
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
            baseline: Baseline::default(),
            buffer: CodeBuffer::default(),
        }
    }
}

impl<T: Target> Generator<T> {
    /// Whether its buffers are cheap to keep.
    pub fn is_small(&self) -> bool {
        self.ops.capacity().max(self.baseline.size()) <= 4096
    }

    /// Lowers what the convention and the machine lack, and starts the frame.
    fn bind(&mut self, func: &mut ir::Function, settings: &Settings) -> Bound {
        let features = settings.platform.features;
        let bound = abi::bind(
            func,
            settings.platform.convention,
            settings.plans,
            |func, value| lower::may_lower::<T>(func, value, features),
            |out, value| lower::lower::<T>(out, value, features),
        );
        self.frame.reset(func, &bound, settings);
        bound
    }

    /// Makes a function's code with the baseline generator, in the place of all the steps below. An error
    /// is a fault that the check has found, if `is_checked`.
    pub fn baseline(
        &mut self,
        func: &mut ir::Function,
        settings: &Settings,
        is_checked: bool,
    ) -> Result<Code, String> {
        let bound = self.bind(func, settings);
        // The prologue comes first, so the frame is a guess. Now and then the code has to be made again.
        let mut shortfall = Shortfall::default();
        loop {
            self.baseline
                .analyse(func, &mut self.frame, &bound, settings);
            let registers = self.allocatable(settings);
            let supply = (registers, settings.register_limit);
            (self.baseline).place((func, &mut self.frame, &bound), supply, shortfall);

            let (func, frame) = (&*func, &self.frame);
            let mut trace = is_checked.then(Trace::default);
            self.buffer
                .reset(func.symbol, self.baseline.block_count(), settings);
            let mut out = T::Emitter::new(&mut self.buffer, frame, settings);
            out.start_function(func.symbol, func.first_loc, settings);
            let function = (func, frame, settings);
            let walk = Walk::<T>::new(out, &mut self.baseline, function, shortfall, trace.as_mut());
            let mut walk = isel::generate(walk, (func, settings), &bound, &mut self.func.operands);
            if let Some(more) = walk.finish() {
                shortfall = more;
                continue;
            }
            let code = buffer::finish::<T>(&mut walk.out, settings.names());
            drop(walk);
            if let Some(trace) = trace {
                self.baseline.check(&trace, func, registers)?;
            }
            return Ok(code);
        }
    }

    /// Needs a swept function.
    pub fn select(&mut self, func: &mut ir::Function, settings: &Settings) {
        let bound = self.bind(func, settings);
        T::arrange(func);
        let loops = &*func.loops();
        isel::select(self, func, &Frequencies::new(func, loops), &bound, settings);
    }

    pub fn allocate(&mut self, settings: &Settings) {
        let registers = self.registers(settings);
        self.allocator.run(&self.func, &registers);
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
            allocation.used & settings.registers().callee_saved,
        );
        self.graph
            .build(&self.func, &self.ops, allocation, &self.frame);
        emit::emit(self, func, settings)
    }

    fn allocatable(&self, settings: &Settings) -> Registers {
        let mut registers = settings.registers();
        if self.frame.has_pointer() {
            registers.allocatable -= T::FRAME_POINTER;
        }
        registers
    }

    /// The registers that the allocator may use, within any limit.
    fn registers(&self, settings: &Settings) -> Registers {
        let mut registers = self.allocatable(settings);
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
