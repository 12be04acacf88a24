//! Late compilation: a lazy function is compiled at its first call, and tiered code is compiled
//! again once it is hot.
//!
//! Such a program is first linked as a *skeleton*: a unit that holds the data and, in the place of
//! each function, a forwarder that jumps through a [`Slot`]. The skeleton's addresses never change,
//! so a module or an engine treats it like any other unit. Code arrives in further units, which
//! import everything that they name from the skeleton, and the slots are then pointed at that code.
//!
//! A [*unit*](crate::jit::link::Unit) is one linked image in memory. A
//! [*forwarder*](crate::jit::link::gate) is the stub through which a lazy or tiered function is
//! called.

mod background;
mod excerpt;

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::link::gate::Slot;
use super::link::{Address, Unit, link};
use super::process::delay_forks;
use super::tools::{Tools, trap};
use super::{host, lock};
use crate::arch::host::{MACHINE, forwarder};
use crate::base::{Diagnostic, Error, HashMap, Id, IdVec, Level, Options};
use crate::compile::{Compiler, Counter, Destination, Request};
use crate::front::{Program, Surroundings};
use crate::image::{Binding, Code, Data, Datum, Format, Image, Symbol, SymbolInfo, SymbolKind};
use crate::ir::{AbiType, Prototype, Signature, Ty};

use background::Job;

/// A program is hot after this many calls and loop iterations.
const HOT: usize = 10_000;
/// Each instruction raises that number by this much, since it makes optimising cost more.
const HOT_PER_INSTRUCTION: usize = 4;

/// Which version of a function's code is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    /// The code that runs first. Unless the program is tiered, it is also the last.
    First,
    /// The `-O2` code of a tiered program.
    Optimised,
}

/// A lazy or tiered program, with all that is needed to compile its functions later.
pub(super) struct Deferred {
    program: Program<'static>,
    imported: Imported,
    /// The compiler for the first tier.
    compiler: Compiler,
    options: Options,
    tools: Tools,
    /// The outcome of compiling each lazy function. One caller compiles while the others wait.
    first: Vec<OnceLock<Result<(), Error>>>,
    /// The first tier of a tiered program counts this down, and posts `job` at zero.
    countdown: Box<CacheLine>,
    /// The job that optimises the program, if it is tiered.
    job: Option<Arc<Job>>,
    /// The outcome of optimising the program.
    optimised: OnceLock<Result<(), Error>>,
    /// `None` before the skeleton is linked, and after it is freed.
    linked: Mutex<Option<Linked>>,
}

/// The prototypes that a program's imports had when it was added. The calls in its bodies on demand
/// are checked against these. Any other body has been checked by then.
#[derive(Default)]
struct Imported(HashMap<Box<[u8]>, Prototype>);

impl Imported {
    fn new(program: &Program, surroundings: &dyn Surroundings) -> Imported {
        if !program.declared.has_bodies_on_demand() {
            return Imported::default();
        }
        let symbols = program.declared.module.symbols.iter();
        let imports = symbols.filter(|it| it.kind == SymbolKind::Import);
        let known = |it: &SymbolInfo| Some((it.name.clone(), surroundings.function(&it.name)?));
        Imported(imports.filter_map(known).collect())
    }
}

impl Surroundings for Imported {
    fn function(&self, name: &[u8]) -> Option<Prototype> {
        self.0.get(name).cloned()
    }
}

/// A counter that shares its cache line with nothing, since running code writes it constantly.
#[repr(align(64))]
struct CacheLine(AtomicU32);

/// The state of a program whose skeleton is in memory.
struct Linked {
    /// The address of the skeleton's table of slots.
    slots: usize,
    /// The address that later code must use for each of the program's symbols.
    addresses: IdVec<Symbol, Option<Address>>,
    /// All the code so far. Replaced code stays, since a thread may still be running it.
    units: Vec<Unit>,
}

/// A program that has been checked, but whose skeleton has yet to be linked.
pub(super) struct Unattached {
    deferred: Arc<Deferred>,
    /// The first tier's code. A lazy program has none yet.
    first_code: Vec<Code>,
}

/// The owner of a program's later code. It must be dropped before the skeleton is.
pub(super) struct Attached {
    deferred: Arc<Deferred>,
    /// The address of the skeleton's table of slots.
    slots: usize,
}

impl Deferred {
    /// Compiles the program's first tier or, if it is lazy, only checks the bodies that exist.
    /// Returns the image of the skeleton, the rest of the program, and the warnings.
    pub fn start(
        mut program: Program,
        surroundings: &dyn Surroundings,
        options: &Options,
        tools: Tools,
    ) -> Result<(Image, Unattached, Vec<Diagnostic>), Error> {
        for symbol in program.declared.module.symbols.iter_mut() {
            symbol.is_kept = true;
        }
        let program = program.into_static();
        let mut first_options = options.clone();
        if options.tiered {
            first_options.level = Level::O0;
        }
        let compiler = Compiler::new(&program, first_options, Destination::Memory)?;
        let count = program.declared.heads.len();
        let size: usize = program.declared.heads.iter().map(|head| head.size).sum();
        let countdown =
            AtomicU32::new((HOT + HOT_PER_INSTRUCTION * size).min(i32::MAX as usize) as u32);
        let deferred = Arc::new_cyclic(|this| Deferred {
            imported: Imported::new(&program, surroundings),
            program,
            compiler,
            options: options.clone(),
            tools,
            first: (0..count).map(|_| OnceLock::new()).collect(),
            countdown: Box::new(CacheLine(countdown)),
            job: options.tiered.then(|| Deferred::job(this.clone())),
            optimised: OnceLock::new(),
            linked: Mutex::new(None),
        });
        let mut request = deferred.first_request(0..count);
        request.only_reads = options.lazy;
        let compiler = &deferred.compiler;
        let report = compiler.run(&deferred.program, surroundings, request)?;
        let skeleton = deferred.skeleton();
        let unattached = Unattached {
            deferred,
            first_code: report.functions,
        };
        Ok((skeleton, unattached, report.warnings))
    }

    /// Returns the background job that optimises the program, if that is still alive by then.
    fn job(this: Weak<Deferred>) -> Arc<Job> {
        Job::new(move || {
            if let Some(this) = this.upgrade() {
                // If that fails, the first tier goes on running.
                _ = this.optimise();
            }
        })
    }

    /// Returns the request for the first tier of these functions, with counters if it is tiered.
    fn first_request(&self, functions: Range<usize>) -> Request {
        let counter = self.job.as_ref().map(|job| Counter {
            address: self.countdown.0.as_ptr() as u64,
            hook: host::call_first_word as *const () as u64,
            argument: Arc::as_ptr(job) as u64,
            signature: self.program.declared.intern_signature(&Signature {
                params: vec![AbiType::Base(Ty::Long)],
                ..Signature::default()
            }),
        });
        Request {
            functions,
            only_reads: false,
            is_apart: true,
            counter,
        }
    }

    /// Returns the image of the data and the forwarders. Its last symbol is the table of slots.
    fn skeleton(&self) -> Image {
        let declared = &self.program.declared;
        let mut symbols = declared.module.symbols.clone();
        let table = symbols.push(SymbolInfo {
            kind: SymbolKind::Data,
            binding: Binding::Local,
            ..SymbolInfo::import(b"[slots]")
        });
        let mut slots = Vec::new();
        let mut functions = Vec::new();
        for (index, head) in declared.heads.iter().enumerate() {
            let freed = declared.plans[head.signature].freed;
            if declared.is_linked(index) {
                functions.push(Code {
                    unwind: MACHINE.stub_unwind(freed),
                    ..forwarder(head.symbol, table, slots.len())
                });
            }
            let words = Slot::words(
                compile_first,
                freed,
                std::ptr::from_ref(self) as usize,
                index,
            );
            slots.extend(words.map(usize::to_ne_bytes).as_flattened());
        }
        let mut data = declared.module.data.clone();
        data.push(Data {
            symbol: table,
            align: 8,
            size: slots.len() as u64,
            items: vec![Datum::Bytes(slots)],
        });
        Image {
            machine: MACHINE,
            format: Format::Elf,
            symbols,
            sections: declared.module.sections.clone(),
            functions,
            data,
            debug: declared.module.debug.clone(),
        }
    }

    /// Compiles the lazy function at `index`, or waits for the thread that is doing so.
    fn compile(&self, index: usize) -> Result<(), Error> {
        let compile = || {
            let request = self.first_request(index..index + 1);
            let report = self.compiler.run(&self.program, &self.imported, request)?;
            self.install(report.functions, Tier::First)
        };
        let _forks = delay_forks();
        self.first[index].get_or_init(compile).clone()
    }

    /// Compiles the whole program at `-O2`, or waits for the thread that is doing so. The caller
    /// must be delaying `fork`.
    fn optimise(&self) -> Result<(), Error> {
        let optimise = || {
            let options = self.options.clone().level(Level::O2).threads(1);
            let compiler = Compiler::new(&self.program, options, Destination::Memory)?;
            let mut request = Request::all(&self.program);
            request.is_apart = true;
            let report = compiler.run(&self.program, &self.imported, request)?;
            self.install(report.functions, Tier::Optimised)
        };
        self.optimised.get_or_init(optimise).clone()
    }

    /// Links functions, and points their slots at them. First-tier code fills only empty slots,
    /// since the optimised code may have arrived while it was being compiled.
    fn install(&self, functions: Vec<Code>, tier: Tier) -> Result<(), Error> {
        let declared = &self.program.declared;
        let count = functions.len();
        let is_last_tier = tier == Tier::Optimised || !self.options.tiered;
        let (image, originals) = excerpt::excerpt(&declared.module, functions, is_last_tier);
        let Some(linked) = &mut *lock(&self.linked) else {
            return Ok(());
        };
        let unit = link(image, self.tools, false, &mut |symbol, _| {
            Ok(linked.addresses[originals[symbol]].clone())
        })?;
        for (&function, span) in originals.iter().zip(unit.spans.iter()).take(count) {
            // SAFETY: the skeleton is alive for as long as `linked` is there.
            let slot = unsafe { self.slot(linked.slots, function) };
            if tier == Tier::Optimised || slot.code().is_none() {
                slot.set_code(span.start);
            }
        }
        linked.units.push(unit);
        Ok(())
    }

    /// Returns a function's slot.
    ///
    /// # Safety
    /// `slots` is the address of this program's table, which must outlive the reference.
    unsafe fn slot(&self, slots: usize, function: Symbol) -> &Slot {
        // SAFETY: the table has a slot for each function.
        unsafe { &*(slots as *const Slot).add(self.program.declared.function_index(function)) }
    }
}

/// Compiles a lazy function at its first call, and returns the address of its code.
///
/// # Safety
/// The slot is one that [`Deferred::skeleton`] made.
unsafe extern "C-unwind" fn compile_first(slot: &Slot) -> usize {
    // SAFETY: whatever owns the skeleton also keeps the program alive.
    let deferred = unsafe { &*(slot.owner as *const Deferred) };
    // The caller may be on a coroutine's stack, which has no room for a compiler.
    let outcome = host::undisturbed(|| deferred.compile(slot.index).map_err(Box::new));
    let no_stack = || Err(Box::new(Error::new("cannot map a stack for the compiler")));
    if let Err(error) = outcome.unwrap_or_else(no_stack) {
        // A body on demand has a mistake, or memory has run out.
        trap::raise_error(*error);
    }
    slot.code().expect("the function has been compiled")
}

impl Unattached {
    /// Joins the program to its linked skeleton, and installs the first tier's code if there is
    /// any.
    pub fn attach(self, skeleton: &Unit) -> Result<Attached, Error> {
        let deferred = self.deferred;
        let symbols = skeleton.symbols.ids();
        let mut addresses: IdVec<Symbol, _> =
            symbols.map(|it| Some(skeleton.address(it))).collect();
        // An entry says where an import is, and which gate stands for a replaceable function.
        for entry in &skeleton.entries {
            addresses[entry.symbol].clone_from(&entry.address);
        }
        let table = Symbol::new(deferred.program.declared.module.symbols.len());
        let slots = skeleton.spans[table].start;
        *lock(&deferred.linked) = Some(Linked {
            slots,
            addresses,
            units: Vec::new(),
        });
        let attached = Attached { deferred, slots };
        if !self.first_code.is_empty() {
            attached.deferred.install(self.first_code, Tier::First)?;
        }
        Ok(attached)
    }
}

impl Attached {
    /// Returns the addresses of all the code that has been compiled so far.
    pub fn extents(&self) -> Vec<Range<usize>> {
        let linked = lock(&self.deferred.linked);
        let units = linked.iter().flat_map(|it| &it.units);
        units.flat_map(Unit::extents).collect()
    }

    /// Returns the slot behind a function's forwarder.
    pub fn slot(&self, function: Symbol) -> &Slot {
        // SAFETY: the skeleton outlives `self`.
        unsafe { self.deferred.slot(self.slots, function) }
    }

    /// Lists the code that a call of the function would run now, and compiles it first if it is
    /// lazy. Returns `None` if that fails.
    pub fn disassemble(&self, function: Symbol) -> Option<String> {
        let slot = self.slot(function);
        if self.deferred.options.lazy {
            self.deferred.compile(slot.index).ok()?;
        }
        let _forks = delay_forks();
        let linked = lock(&self.deferred.linked);
        let start = slot.code()?;
        let mut units = linked.as_ref()?.units.iter();
        let unit = units.find(|unit| unit.memory.code.contains(&start))?;
        Some(unit.disassemble(unit.symbol_at(start)?))
    }
}

impl Drop for Attached {
    /// Frees the later code. The background thread may still hold the program, but it finds that
    /// `linked` is `None`, and installs nothing.
    fn drop(&mut self) {
        let linked = lock(&self.deferred.linked).take();
        drop(linked);
    }
}

/// A handle to code that is being optimised in the background. The work goes on if it is dropped.
pub struct Optimising(Vec<Weak<Deferred>>);

impl Optimising {
    /// Asks the background thread to optimise each of the programs that is tiered.
    pub(super) fn start<'a>(programs: impl IntoIterator<Item = &'a Attached>) -> Optimising {
        let mut tiered = Vec::new();
        for Attached { deferred, .. } in programs {
            if let Some(job) = &deferred.job {
                job.post();
                tiered.push(Arc::downgrade(deferred));
            }
        }
        Optimising(tiered)
    }

    /// Waits until new calls run the optimised code.
    pub fn wait(self) -> Result<(), Error> {
        for deferred in self.0.iter().filter_map(Weak::upgrade) {
            let _forks = delay_forks();
            deferred.optimise()?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Optimising {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Optimising").finish_non_exhaustive()
    }
}
