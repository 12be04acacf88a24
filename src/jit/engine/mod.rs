//! The engine: IL that is compiled piece by piece, and whose names can be defined again.
//!
//! This file is the public face. [`pieces`] holds the state, under one lock, and [`addition`]
//! compiles and links a new piece without holding that lock.
//!
//! A *piece* is the IL that one call adds to an engine. A [*gate*](crate::jit::link::gate) is the
//! stub that leads to a name's latest definition.

mod addition;
mod arrival;
mod pieces;

use std::sync::{Arc, Mutex, MutexGuard};

use super::process::startup::NO_ARGUMENTS;
use super::types::signature::sealed::Owner;
use super::{
    Definition, DynamicFunction, Layout, Linker, Optimising, Signature, instance, late, lock,
};
use crate::base::{Diagnostic, Error, Options, Profile};
use crate::compile::{Destination, Dump, compile};
use crate::front::{Source, build};
use addition::{Added, Addition};
use arrival::Purpose;
use pieces::Pieces;

/// A program that grows piece by piece. Each piece of IL sees the functions, data and types of
/// earlier pieces, exported or not. Several threads can add pieces at once. Clones share the
/// program, which is freed when the last clone and the last closure from [`get`](Self::get) or
/// [`dynamic`](Self::dynamic) have been dropped.
///
/// Defining an exported function again redirects its callers, its closures and every pointer to it,
/// even while other threads run it. Calls that are under way finish in the old code.
///
/// A piece that exports no function exports everything. In any other piece, the uses of a private
/// name always mean that piece's own definition. The engine forgets a piece's private names once
/// all of its exports have been replaced or removed.
///
/// ```
/// use qbers::jit::{Engine, Linker};
/// use qbers::{Options, Source};
///
/// let returning = |n| [Source::new("f.ssa", format!("function l $f() {{\n@start\n ret {n}\n}}"))];
/// let engine = Engine::new(Linker::new(), Options::new());
/// unsafe {
///     engine.add(&returning(1))?;
///     let f = engine.get::<fn() -> i64>("f")?;
///     assert_eq!(f(), 1);
///     engine.add(&returning(2))?;
///     assert_eq!(f(), 2);
/// }
/// # Ok::<(), qbers::Error>(())
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Mutex<Pieces>>);

/// Relaxes the rules of [`Engine::add`] for one call of [`Engine::add_with`], as a REPL needs to.
/// The default methods relax nothing.
pub trait Policy {
    /// Returns an address to use for a name that nothing defines. `None` makes that an error.
    fn stand_in(&self, _name: &[u8]) -> Option<*const u8> {
        None
    }

    /// Returns whether a name that cannot be redefined in place may get a new address. Its users
    /// keep the old definition until they are compiled again. If the host has taken the old
    /// address, [`Engine::collect`] never frees that definition.
    fn may_move(&self, _name: &[u8]) -> bool {
        false
    }

    /// Returns whether every definition is an export that replaces the last, whatever its linkage.
    fn ignores_linkage(&self) -> bool {
        false
    }

    /// Returns the name that the engine is to use wherever the source at this index writes `name`,
    /// or `None` to use it as written. If a name is returned and the source defines it, the
    /// definition is an export that replaces the last, whatever its linkage.
    ///
    /// This lets a host keep the private names of several sources apart, and still redefine them.
    fn name_for(&self, _source: usize, _name: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// The policy of [`Engine::add`].
struct Strict;

impl Policy for Strict {}

/// The policy of [`Engine::inspect`].
struct AllExported;

impl Policy for AllExported {
    fn ignores_linkage(&self) -> bool {
        true
    }
}

impl Engine {
    /// Makes an empty engine, whose pieces are compiled with `options` and import through `linker`.
    pub fn new(linker: Linker, options: Options) -> Engine {
        Engine(Arc::new(Mutex::new(Pieces::new(linker, options))))
    }

    /// Locks the state. No compiled code may run under this lock, since it may call the engine.
    fn pieces(&self) -> MutexGuard<'_, Pieces> {
        lock(&self.0)
    }

    /// Compiles the sources as one piece, runs its constructors, and returns its warnings.
    ///
    /// It is an error to use a name that is neither defined nor [declared](Self::declare) yet, or
    /// to change a function's signature. An error leaves the engine as it was.
    ///
    /// # Safety
    /// IL can do whatever C can. The piece's constructors and destructors must be sound, and so
    /// must the functions it redefines, for all who can already call them.
    pub unsafe fn add(&self, sources: &[Source]) -> Result<Vec<Diagnostic>, Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.add_with(sources, &Strict) }
    }

    /// Adds a piece as [`add`](Self::add) does, under a policy. The policy must not use this
    /// engine.
    ///
    /// # Safety
    /// As for [`Self::add`].
    pub unsafe fn add_with(
        &self,
        sources: &[Source],
        policy: &dyn Policy,
    ) -> Result<Vec<Diagnostic>, Error> {
        let (instance, warnings) = self.commit(sources, policy, Purpose::Define)?;
        // SAFETY: passed on to the caller.
        unsafe { instance.start(NO_ARGUMENTS) };
        Ok(warnings)
    }

    /// Adds a piece, and tries again for as long as other threads get in the way.
    fn commit(
        &self,
        sources: &[Source],
        policy: &dyn Policy,
        purpose: Purpose,
    ) -> Result<Added, Error> {
        loop {
            if let Some(added) = Addition::new(&self.0).attempt(sources, policy, purpose)? {
                return Ok(added);
            }
        }
    }

    /// Declares a function that a later piece will export, so that pieces can use it already. The
    /// name then never means the host's or the C library's function. It does nothing if the engine
    /// has the name.
    ///
    /// Calls of it cannot be checked against its signature. Until it is defined, a call traps as
    /// `hlt` does.
    pub fn declare(&self, name: &str) -> Result<(), Error> {
        let mut stand_in = build::Function::new(name, None);
        stand_in.halt();
        let mut module = build::Module::new("<declaration>");
        module.function(build::Linkage::exported(), &stand_in);
        self.commit(&[module.source()], &Strict, Purpose::Declare)?;
        Ok(())
    }

    /// Returns the function `name` as a closure that always calls its latest definition. It is an
    /// error if `S` is not the function's signature.
    ///
    /// # Safety
    /// Every call of the closure, from any thread, must be sound.
    pub unsafe fn get<S: Signature>(&self, name: &str) -> Result<S::Callable, Error> {
        let (definition, address, owner) = self.hold(name)?;
        let tools = self.pieces().linker.tools();
        // SAFETY: the signature cannot change; the rest is passed on to the caller.
        unsafe { super::linker::closure::<S>(&definition, address, owner, tools) }
    }

    /// Returns the function `name` as [`get`](Self::get) does, to be called with a list of values.
    ///
    /// # Safety
    /// As for [`Self::get`].
    pub unsafe fn dynamic(&self, name: &str) -> Result<DynamicFunction, Error> {
        let (definition, address, owner) = self.hold(name)?;
        let tools = self.pieces().linker.tools();
        // SAFETY: as above.
        unsafe { DynamicFunction::new(&definition, address, owner, tools) }
    }

    /// Returns a function's definition, its gate's address, and an owner that keeps the gate alive.
    fn hold(&self, name: &str) -> Result<(Definition, usize, Owner), Error> {
        let mut pieces = self.pieces();
        let definition = pieces.find_defined(name)?.definition.clone();
        definition.expect_function()?;
        let (address, pin) = pieces.pin(name)?;
        Ok((definition, address, Owner(Arc::new((pin, self.clone())))))
    }

    /// Starts optimising the [tiered](Options::tiered) pieces now, without waiting for them to be
    /// hot.
    pub fn optimise(&self) -> Optimising {
        Optimising::start(self.pieces().instances().flat_map(|it| &it.deferred))
    }

    /// Returns what the [tiered](Options::tiered) pieces have counted so far, for a later
    /// compilation.
    pub fn profile(&self) -> Profile {
        late::profile(self.pieces().instances().flat_map(|it| &it.deferred))
    }

    /// Returns the address of data or of a function, as [`Module::address`](super::Module::address)
    /// does. A function keeps its address when it is redefined.
    pub fn address(&self, name: &str) -> Result<*mut u8, Error> {
        self.pieces().address_of(name)
    }

    /// Forgets a name, so that it can be defined afresh with any signature. Code and closures that
    /// already use it keep the old definition.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        self.pieces().remove(name)
    }

    /// Frees the pieces that no name and no closure leads to, directly or through other pieces, and
    /// returns how many there were. Their exit handlers and destructors run first.
    ///
    /// # Safety
    /// No thread may be inside a function that has been redefined or removed. Pointers to removed
    /// functions, to data that has been redefined or removed, and to the private definitions of a
    /// piece that has been replaced, must not be used again.
    pub unsafe fn collect(&self) -> usize {
        // SAFETY: passed on to the caller.
        unsafe { self.collect_except(&[]) }
    }

    /// Works as [`collect`](Self::collect) does, but keeps whatever the addresses `in_use` lead to.
    /// Each may be a pointer to a function or into data, or an address in running code, such as
    /// [`walk`](super::walk) gives. Any other address is ignored.
    ///
    /// # Safety
    /// As for [`Self::collect`], but for the code and data that those addresses lead to.
    pub unsafe fn collect_except(&self, in_use: &[usize]) -> usize {
        let mut in_use = in_use.to_vec();
        in_use.sort_unstable();
        let (instances, gates) = self.pieces().take_unreachable(&in_use);
        // The destructors run with the lock free, and may still call through the gates.
        instance::finish_all(&Vec::from_iter(instances.iter().map(Arc::as_ref)));
        self.pieces().gates.close(gates);
        instances.len()
    }

    /// Returns the current definitions, sorted by name.
    pub fn definitions(&self) -> Vec<Definition> {
        let names = &self.pieces().names;
        let defined = names.values().filter(|it| it.purpose == Purpose::Define);
        defined.map(|it| it.definition.clone()).collect()
    }

    /// Lists a function's machine code, with the address and the bytes of each instruction.
    pub fn disassemble(&self, name: &str) -> Result<String, Error> {
        let (instance, symbol) = self.pieces().function(name)?;
        Ok(instance.disassemble(symbol))
    }

    /// Returns the current definition of a name.
    pub fn definition(&self, name: &str) -> Result<Definition, Error> {
        Ok(self.pieces().find_defined(name)?.definition.clone())
    }

    /// Returns the latest aggregate type of this name, which is given without its `:`.
    pub fn layout(&self, name: &str) -> Option<Layout> {
        Some(Layout(self.pieces().types.get(name.as_bytes())?.clone()))
    }

    /// Returns a name, without its `:`, by which the next piece can use a type. If the type's own
    /// name now means another type, this defines a name with a suffix, such as `point.1`.
    pub fn type_name(&self, Layout(layout): &Layout) -> String {
        let types = &mut self.pieces().types;
        let mut name = layout.name.to_string();
        for suffix in 1.. {
            let known = types.entry(name.as_bytes().into());
            if Arc::ptr_eq(known.or_insert_with(|| layout.clone()), layout) {
                break;
            }
            name = format!("{}.{suffix}", layout.name);
        }
        name
    }

    /// Sets the options that later pieces are compiled with.
    pub fn set_options(&self, options: Options) {
        self.pieces().options = options;
    }

    /// Sets the linker that later pieces import through.
    pub fn set_linker(&self, linker: Linker) {
        self.pieces().linker = linker;
    }

    /// Compiles the sources without adding them, and returns the dumps that [`Options::dump_pass`]
    /// asks for. They are compiled as a piece whose functions can all be redefined.
    pub fn inspect(&self, sources: &[Source], options: &Options) -> Result<Vec<Dump>, Error> {
        let addition = Addition::new(&self.0);
        let program = addition.declare(sources, &AllExported)?;
        let (_, report) = compile(program, &addition, options, Destination::Memory)?;
        Ok(report.dumps)
    }

    /// Removes a function, and frees its piece at once. This suits code that is run only once. The
    /// piece stays if it defines anything else, if another piece uses the function, or if it has
    /// registered an exit handler.
    ///
    /// # Safety
    /// No thread may be running the piece, and its code and closures must not be used again.
    pub unsafe fn discard(&self, name: &str) {
        self.pieces().discard(name);
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Engine").finish_non_exhaustive()
    }
}
