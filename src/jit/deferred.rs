//! Code that is compiled later: at its first call, or again once it is hot.
//!
//! The unit that everything links to holds the data, and for each function a forwarder that jumps
//! through a slot. So its addresses never change, and an engine treats it as any other. Code comes
//! in further units, which import all that they name from it, and then a slot is pointed there.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::address::Address;
use super::background::Job;
use super::imports::Imports;
use super::link::link;
use super::process::delay_forks;
use super::unit::Unit;
use super::{Linker, host, lock};
use crate::arch::host as machine;
use crate::base::{Diagnostic, Error, HashMap, Id, IdVec, Level, Options};
use crate::compile::Counter;
use crate::compile::{Compiler, Destination, Request};
use crate::front::{Program, Surroundings};
use crate::image::{
    Binding, Code, Data, Datum, DebugInfo, Format, Image, Reach, RelocTarget, Symbol, SymbolInfo,
    SymbolKind,
};
use crate::ir::{AbiType, Signature, Ty};

/// A piece is hot after this many calls and rounds of loops, and more for each of its instructions,
/// which optimising will have to pay for.
const HOT: usize = 10_000;
const HOT_PER_INSTRUCTION: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tier {
    First,
    Optimised,
}

#[repr(C)]
struct Slot {
    target: AtomicUsize,
    /// What [`host::first_call`] asks.
    compile: unsafe extern "C-unwind" fn(&Slot) -> usize,
    owner: *const Deferred,
    index: usize,
}

pub(super) struct Deferred {
    program: Program<'static>,
    compiler: Compiler,
    options: Options,
    linker: Linker,
    /// Each function's first code, which one caller makes while the others wait.
    first: Vec<OnceLock<Result<(), Error>>>,
    countdown: Box<CacheLine>,
    /// Tiered code posts this when it is hot.
    job: Option<Arc<Job>>,
    optimised: OnceLock<Result<(), Error>>,
    /// `None` while there is no unit with the slots.
    home: Mutex<Option<Home>>,
}

#[repr(align(64))]
struct CacheLine(AtomicU32);

struct Home {
    slots: usize,
    addresses: IdVec<Symbol, Option<Address>>,
    units: Vec<Unit>,
}

/// Frees the later code when it is dropped.
pub(super) struct Attached(pub Arc<Deferred>);

impl Drop for Attached {
    fn drop(&mut self) {
        let home = lock(&self.0.home).take();
        drop(home);
    }
}

/// What has yet to be linked.
pub(super) struct Unattached {
    deferred: Arc<Deferred>,
    first_code: Vec<Code>,
}

impl Deferred {
    /// Checks all of the program, and gives the image that is to be linked now.
    pub fn start(
        mut program: Program,
        surroundings: &dyn Surroundings,
        options: &Options,
        linker: &Linker,
    ) -> Result<(Image, Unattached, Vec<Diagnostic>), Error> {
        program
            .declared
            .module
            .symbols
            .iter_mut()
            .for_each(|it| it.is_kept = true);
        let (program, level) = (
            program.into_static(),
            if options.tiered {
                Level::O0
            } else {
                options.level
            },
        );
        let compiler = Compiler::new(&program, options.clone().level(level), Destination::Memory)?;
        let (heads, size) = (
            program.declared.heads.len(),
            program
                .declared
                .heads
                .iter()
                .map(|it| it.size)
                .sum::<usize>(),
        );
        let deferred = Arc::new_cyclic(|this| Deferred {
            program,
            compiler,
            options: options.clone(),
            linker: Linker::new().with_tools(linker.tools()),
            first: (0..heads).map(|_| OnceLock::new()).collect(),
            countdown: Box::new(CacheLine(AtomicU32::new(
                (HOT + HOT_PER_INSTRUCTION * size) as u32,
            ))),
            job: options.tiered.then(|| Deferred::job(this.clone())),
            optimised: OnceLock::new(),
            home: Mutex::new(None),
        });
        let request = Request {
            only_reads: options.lazy,
            ..deferred.first_request(0..heads)
        };
        let report = deferred
            .compiler
            .run(&deferred.program, surroundings, request)?;
        Ok((
            deferred.skeleton(),
            Unattached {
                deferred,
                first_code: report.functions,
            },
            report.warnings,
        ))
    }

    fn job(this: Weak<Deferred>) -> Arc<Job> {
        Job::new(move || {
            if let Some(this) = this.upgrade() {
                // If there is no memory for better code, the first goes on running.
                _ = this.optimise();
            }
        })
    }

    fn first_request(&self, functions: std::ops::Range<usize>) -> Request {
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

    /// The data, the forwarders, and as the last symbol their slots.
    fn skeleton(&self) -> Image {
        let (declared, mut slots) = (&self.program.declared, Vec::new());
        let (mut symbols, mut data) = (
            declared.module.symbols.clone(),
            declared.module.data.clone(),
        );
        let table = symbols.push(SymbolInfo {
            kind: SymbolKind::Data,
            binding: Binding::Local,
            ..SymbolInfo::import(b"[slots]")
        });
        for index in 0..declared.heads.len() {
            let words = [
                host::first_call as *const () as usize,
                compile_first as *const () as usize,
                std::ptr::from_ref(self) as usize,
                index,
            ];
            slots.extend(words.map(usize::to_ne_bytes).as_flattened());
        }
        data.push(Data {
            symbol: table,
            align: 8,
            size: slots.len() as u64,
            items: vec![Datum::Bytes(slots)],
        });
        let linked = (0..declared.heads.len()).filter(|&it| declared.is_linked(it));
        let functions = linked
            .map(|it| machine::forwarder(declared.heads[it].symbol, table, it * size_of::<Slot>()))
            .collect();
        Image {
            machine: machine::MACHINE,
            format: Format::Elf,
            symbols,
            sections: declared.module.sections.clone(),
            functions,
            data,
            debug: DebugInfo::default(),
        }
    }

    fn compile(&self, index: usize) -> Result<(), Error> {
        let compile = || {
            self.install(
                self.compiler
                    .run(&self.program, &(), self.first_request(index..index + 1))?
                    .functions,
                Tier::First,
            )
        };
        let _forks = delay_forks();
        self.first[index].get_or_init(compile).clone()
    }

    /// Compiles all of it at `-O2`, or waits for the thread that is doing so. The caller delays
    /// `fork`.
    fn optimise(&self) -> Result<(), Error> {
        let optimise = || {
            let compiler = Compiler::new(
                &self.program,
                self.options.clone().level(Level::O2).threads(1),
                Destination::Memory,
            )?;
            self.install(
                compiler
                    .run(
                        &self.program,
                        &(),
                        Request {
                            is_apart: true,
                            ..Request::all(&self.program)
                        },
                    )?
                    .functions,
                Tier::Optimised,
            )
        };
        self.optimised.get_or_init(optimise).clone()
    }

    /// Links code, and points slots at it. Only optimised code replaces what is there.
    fn install(&self, functions: Vec<Code>, tier: Tier) -> Result<(), Error> {
        let declared = &self.program.declared;
        let indices: Vec<_> = functions
            .iter()
            .map(|it| declared.function_index(it.symbol))
            .collect();
        let (image, originals) = self.excerpt(functions, tier);
        let mut home = lock(&self.home);
        let Some(Home {
            slots,
            addresses,
            units,
        }) = &mut *home
        else {
            return Ok(());
        };
        let resolve = &mut |symbol: Symbol, _: &SymbolInfo, _: &mut Imports| {
            Ok(addresses[originals[symbol]].clone())
        };
        let unit = units.push_mut(link(image, Imports::new(&self.linker), false, resolve)?);
        for (index, span) in indices.into_iter().zip(unit.spans.iter()) {
            // SAFETY: there is a slot for each function, and the unit that has them is alive.
            let target = unsafe { &(*(*slots as *const Slot).add(index)).target };
            let is_open =
                |old| tier == Tier::Optimised || old == host::first_call as *const () as usize;
            _ = target.try_update(Ordering::SeqCst, Ordering::SeqCst, |old| {
                is_open(old).then_some(span.start)
            });
        }
        Ok(())
    }

    /// An image whose first symbols are these functions, and the program's symbol for each of its
    /// own. Any address that they take is the lasting one. They call each other directly, unless
    /// better code is to come, which a long loop or a chain of tail calls would then never reach.
    fn excerpt(&self, mut functions: Vec<Code>, tier: Tier) -> (Image, IdVec<Symbol, Symbol>) {
        let is_last = tier == Tier::Optimised || !self.options.tiered;
        let (module, mut symbols, mut originals) = (
            &self.program.declared.module,
            IdVec::default(),
            IdVec::<Symbol, _>::default(),
        );
        let mut add = |original: Symbol, kind, binding| {
            let SymbolInfo {
                name, thread_local, ..
            } = &module.symbols[original];
            symbols.push(SymbolInfo {
                kind,
                binding,
                thread_local: *thread_local,
                ..SymbolInfo::import(name)
            });
            originals.push(original)
        };
        let (mut own, mut imported) = (HashMap::default(), HashMap::default());
        for code in &mut functions {
            let original = code.symbol;
            code.symbol = add(original, SymbolKind::Function, Binding::Local);
            if is_last && module.symbols[original].is_final() {
                own.insert(original, code.symbol);
            }
        }
        let debug = DebugInfo {
            files: module.debug.files.clone(),
            ..DebugInfo::default()
        };
        for code in &mut functions {
            code.lines
                .iter_mut()
                .for_each(|(_, loc)| *loc = debug.positions.push(module.debug.positions[*loc]));
            for reloc in &mut code.relocs {
                if let RelocTarget::Symbol(symbol) = &mut reloc.target {
                    let direct = own
                        .get(symbol)
                        .copied()
                        .filter(|_| matches!(reloc.kind.0, Reach::Call | Reach::Jump));
                    *symbol = direct.unwrap_or_else(|| {
                        *imported
                            .entry(*symbol)
                            .or_insert_with(|| add(*symbol, SymbolKind::Import, Binding::Global))
                    });
                }
            }
        }
        (
            Image {
                machine: machine::MACHINE,
                format: Format::Elf,
                symbols,
                sections: IdVec::default(),
                functions,
                data: Vec::new(),
                debug,
            },
            originals,
        )
    }

    /// The code that a call would run now.
    pub fn disassemble(&self, function: Symbol) -> Option<String> {
        let index = self.program.declared.function_index(function);
        if self.options.lazy {
            self.compile(index).ok()?;
        }
        let _forks = delay_forks();
        let home = lock(&self.home);
        let Home { slots, units, .. } = home.as_ref()?;
        // SAFETY: as in `install`.
        let start = unsafe { &(*(*slots as *const Slot).add(index)).target }.load(Ordering::SeqCst);
        let unit = units.iter().find(|it| it.memory.code.contains(&start))?;
        Some(unit.disassemble(unit.spans.entries().find(|it| it.1.start == start)?.0))
    }
}

/// # Safety
/// The slot is one that [`Deferred::skeleton`] made.
unsafe extern "C-unwind" fn compile_first(slot: &Slot) -> usize {
    // SAFETY: the unit that holds the slot keeps its owner alive.
    let deferred = unsafe { &*slot.owner };
    // The caller may be on a coroutine's stack, which has no room for a compiler.
    let outcome = host::undisturbed(|| deferred.compile(slot.index).map_err(Box::new));
    let no_stack = || Err(Box::new(Error::new("cannot map a stack for the compiler")));
    if let Err(error) = outcome.unwrap_or_else(no_stack) {
        // Only memory can be lacking by now, and a call has no other way to fail.
        std::panic::resume_unwind(error);
    }
    slot.target.load(Ordering::SeqCst)
}

impl Unattached {
    pub fn attach(self, unit: &mut Unit) -> Result<(), Error> {
        let Unattached {
            deferred,
            first_code,
        } = self;
        let mut addresses: IdVec<Symbol, _> = unit
            .symbols
            .ids()
            .map(|it| Some(unit.address(it)))
            .collect();
        unit.entries
            .iter()
            .for_each(|it| addresses[it.symbol].clone_from(&it.address));
        let slots = unit.spans[Symbol::new(deferred.program.declared.module.symbols.len())].start;
        *lock(&deferred.home) = Some(Home {
            slots,
            addresses,
            units: Vec::new(),
        });
        let deferred = &unit.deferred.insert(Attached(deferred)).0;
        if first_code.is_empty() {
            Ok(())
        } else {
            deferred.install(first_code, Tier::First)
        }
    }
}

/// Code that is being optimised in the background.
pub struct Optimising(Vec<Weak<Deferred>>);

impl Optimising {
    pub(super) fn start<'a>(units: impl Iterator<Item = &'a Unit>) -> Optimising {
        let mut tiered = Vec::new();
        for Attached(deferred) in units.filter_map(|it| it.deferred.as_ref()) {
            if let Some(job) = &deferred.job {
                job.post();
                tiered.push(Arc::downgrade(deferred));
            }
        }
        Optimising(tiered)
    }

    /// Returns once new calls run the optimised code.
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
