//! IL that is compiled all at once.

use std::ffi::{CString, OsStr};
use std::sync::Arc;

use super::draft::Draft;
use super::imports::Imports;
use super::link::link;
use super::process::{self, process};
use super::signature::sealed::{Callable, Owner};
use super::startup::{NO_ARGUMENTS, call_main};
use super::unit::{self, Unit};
use super::{Definition, DynamicFunction, Linker, Optimising, Signature, host, name};
use crate::base::{Diagnostic, Error, Options};
use crate::compile::record::{self, Loaded};
use crate::compile::{Destination, rules};
use crate::front::{Program, Source};
use crate::image::{Binding, SymbolInfo, Symbols, private_functions};

/// Compiled and linked IL. Clones share it; it is freed with the last clone or callable.
///
/// Only exported names can be looked up, but IL that exports no function exports them all.
///
/// The first [`get`](Self::get), [`dynamic`](Self::dynamic), [`address`](Self::address) or
/// [`exec`](Self::exec) runs the constructors in `.init_array`. Handlers given to `atexit`, and then
/// the destructors in `.fini_array`, run when the module is freed or the process exits.
///
/// ```
/// let il = "
///     export data $total = { l 40 }
///     export function $add(l %n) {
///     @start
///         %old =l loadl $total
///         %new =l add %old, %n
///         storel %new, $total
///         ret
///     }";
/// let module = qbers::jit::compile(il).module()?;
/// unsafe {
///     module.get::<fn(i64)>("add")?(2);
///     assert_eq!(*module.address("total")?.cast::<i64>(), 42);
/// }
/// # Ok::<(), qbers::Error>(())
/// ```
#[derive(Clone)]
pub struct Module(Arc<Linked>);

struct Linked {
    unit: Unit,
    /// Sorted by name.
    definitions: Vec<Definition>,
    warnings: Vec<Diagnostic>,
}

impl Drop for Linked {
    fn drop(&mut self) {
        unit::finish_all(&[&self.unit]);
    }
}

fn is_exported(symbol: &SymbolInfo) -> bool {
    symbol.binding != Binding::Local
}

fn export_if_all_private(symbols: &mut Symbols) {
    private_functions(symbols)
        .into_iter()
        .for_each(|it| symbols[it].binding = Binding::Global);
}

impl Module {
    pub(super) fn new(
        linker: &Linker,
        sources: &[Source],
        options: &Options,
    ) -> Result<Module, Error> {
        process::prepare()?;
        let mut program = Program::declare(
            sources,
            options,
            rules(options, Destination::Memory),
            linker,
        )?;
        let module = &mut program.declared.module;
        export_if_all_private(&mut module.symbols);
        let mut imports = Imports::new(linker);
        imports.mark_foreign(module, options)?;
        let definitions = Definition::all(&program, is_exported);
        let mut draft = Draft::new(program, linker, options, imports, &|_| false)?;
        let warnings = std::mem::take(&mut draft.warnings);
        Ok(Module::of(
            draft.link(&mut |_, symbol, imports| imports.find(symbol))?,
            definitions,
            warnings,
        ))
    }

    pub(super) fn load(linker: &Linker, object: &[u8]) -> Result<Module, Error> {
        process::prepare()?;
        let Loaded {
            mut image,
            mut prototypes,
        } = record::read(object)?;
        export_if_all_private(&mut image.symbols);
        let definitions =
            Definition::among(&image.symbols, |it| prototypes[it].take(), is_exported);
        let unit = link(
            image,
            Imports::new(linker),
            false,
            &mut |_, symbol, imports| imports.find(symbol),
        )?;
        Ok(Module::of(unit, definitions, Vec::new()))
    }

    fn of(unit: Unit, mut definitions: Vec<Definition>, warnings: Vec<Diagnostic>) -> Module {
        definitions
            .iter_mut()
            .for_each(|it| it.size = unit.spans[it.symbol].len());
        Module(Arc::new(Linked {
            unit,
            definitions,
            warnings,
        }))
    }

    fn find(&self, wanted: &str) -> Result<&Definition, Error> {
        let (definitions, wanted) = (self.definitions(), wanted.as_bytes());
        match definitions.binary_search_by(|it| (*it.name).cmp(wanted)) {
            Ok(index) => Ok(&definitions[index]),
            Err(_) => Err(Error::new(format!(
                "the module does not export {}",
                name(wanted)
            ))),
        }
    }

    /// The function `name`, as a closure. It is an error if `S` is not the IL's signature.
    ///
    /// # Safety
    /// IL can do whatever C can. The module's constructors and destructors, and every call of
    /// the closure from any thread, must be sound.
    pub unsafe fn get<S: Signature>(&self, name: &str) -> Result<S::Callable, Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.bind::<S>(self.find(name)?) }
    }

    /// # Safety
    /// As for [`Self::get`].
    pub(super) unsafe fn bind<S: Signature>(
        &self,
        function: &Definition,
    ) -> Result<S::Callable, Error> {
        function.check::<S>()?;
        let unit = &self.0.unit;
        // SAFETY: the signature matches; the rest is passed on to the caller.
        unsafe {
            unit.start(NO_ARGUMENTS);
            Ok(S::Callable::bind(
                unit.spans[function.symbol].start,
                Owner(self.0.clone()),
            ))
        }
    }

    /// The function `name`, to be called with a list of values.
    ///
    /// # Safety
    /// As for [`Self::get`].
    pub unsafe fn dynamic(&self, name: &str) -> Result<DynamicFunction, Error> {
        let (function, unit) = (self.find(name)?, &self.0.unit);
        let (address, owner) = (unit.spans[function.symbol].start, Owner(self.0.clone()));
        let tools = unit.imports.linker().tools();
        // SAFETY: passed on to the caller.
        unsafe {
            let callable = DynamicFunction::new(function, address, owner, tools)?;
            unit.start(NO_ARGUMENTS);
            Ok(callable)
        }
    }

    /// Has a [tiered](Options::tiered) module optimised now, without waiting for it to be hot.
    pub fn optimise(&self) -> Optimising {
        Optimising::start([&self.0.unit].into_iter())
    }

    /// The address of data or of a function, valid while the module lives. For `thread` data it
    /// is the calling thread's copy.
    ///
    /// Functions follow the C calling convention, so one that is variadic
    /// can be called by transmuting its address to an `extern "C" fn`.
    ///
    /// # Safety
    /// The module's constructors and destructors must be sound.
    pub unsafe fn address(&self, name: &str) -> Result<*mut u8, Error> {
        let address = self.locate(name)?;
        // SAFETY: passed on to the caller.
        unsafe { self.0.unit.start(NO_ARGUMENTS) };
        Ok(address as *mut u8)
    }

    /// Like [`Self::address`], but no constructor runs.
    pub(super) fn locate(&self, name: &str) -> Result<usize, Error> {
        let address = self.0.unit.address(self.find(name)?.symbol);
        Ok(address.for_this_thread() as usize)
    }

    /// Runs the module as a C program: calls `$main` with these arguments, of which the first is
    /// the program's name, and exits the process with its result. It returns only an error.
    ///
    /// # Safety
    /// The program must be sound.
    pub unsafe fn exec(&self, args: &[impl AsRef<OsStr>]) -> Error {
        // SAFETY: passed on to the caller.
        let Err(error) = unsafe { self.run_main(args) };
        error
    }

    /// # Safety
    /// As for [`Self::exec`].
    unsafe fn run_main(
        &self,
        args: &[impl AsRef<OsStr>],
    ) -> Result<std::convert::Infallible, Error> {
        let main = self.find("main")?;
        let has_status = main.expect_function()?.result.is_some();
        let args = args
            .iter()
            .map(|it| CString::new(it.as_ref().as_encoded_bytes()));
        let args: Vec<_> = (args.collect::<Result<_, _>>())
            .map_err(|_| Error::new("an argument holds a zero byte"))?;
        // Never freed: exit handlers and other threads may still use them.
        let (args, unit) = (&*args.leak(), &self.0.unit);
        std::mem::forget(self.clone());
        let argv =
            Vec::from_iter(args.iter().map(|it| it.as_ptr()).chain([std::ptr::null()])).leak();
        process().exits.is_program = true;
        host::become_program(args.first().map(CString::as_c_str), || {
            // SAFETY: passed on to the caller.
            let status = unsafe {
                unit.start(argv);
                call_main(unit.spans[main.symbol].start, argv)
            };
            if has_status { status } else { 0 }
        })
    }

    /// What the module exports, sorted by name.
    pub fn definitions(&self) -> &[Definition] {
        &self.0.definitions
    }

    /// A function's machine code: a line for each instruction, with its address and bytes.
    pub fn disassemble(&self, name: &str) -> Result<String, Error> {
        let function = self.find(name)?;
        function.expect_function()?;
        Ok(self.0.unit.disassemble(function.symbol))
    }

    /// What was suspect in the IL, though it compiled.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.0.warnings
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self.definitions().iter().map(Definition::name).collect();
        out.debug_tuple("Module").field(&names).finish()
    }
}
