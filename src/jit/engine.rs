//! IL that is compiled piece by piece.

use std::sync::{Arc, Mutex, MutexGuard};

use super::addition::Addition;
use super::pieces::Pieces;
use super::signature::sealed::{Callable, Owner};
use super::startup::NO_ARGUMENTS;
use super::{Definition, DynamicFunction, Layout, Linker, Optimising, Signature, lock, unit};
use crate::base::{Diagnostic, Error, Options};
use crate::compile::{Destination, Dump, compile};
use crate::front::Source;

/// A program that grows: each piece of IL sees the functions, data and types of those before it,
/// exported or not. Threads can add pieces at once. Clones share it; it is freed with the last
/// clone or callable.
///
/// Defining an exported function again redirects its callers, its callables and every pointer to it,
/// even while other threads run it: calls under way finish in the old code. A piece that exports no
/// function exports everything. Any other keeps its own uses of its private names, and the engine
/// forgets those names once none of the piece's exports is current.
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

/// Where [`Engine::add_with`] is more forgiving than [`Engine::add`], as a REPL has to be.
pub trait Policy {
    /// An address that stands in for a name that nothing defines.
    fn stand_in(&self, _name: &[u8]) -> Option<*const u8> {
        None
    }

    /// Whether a name that cannot be redefined in place may get a new address. Its users keep the
    /// old definition until they are compiled again. If the host has taken its address,
    /// [`Engine::collect`] never frees it.
    fn may_move(&self, _name: &[u8]) -> bool {
        false
    }

    /// Whether every definition replaces the last, whatever its linkage.
    fn ignores_linkage(&self) -> bool {
        false
    }

    /// The name that the engine is to use wherever the source at this index writes `name`. If the
    /// source defines it, the definition is an export that replaces the last, whatever its linkage.
    ///
    /// This lets a host keep the private names of several sources apart, and still redefine them.
    fn name_for(&self, _source: usize, _name: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

struct Strict;

impl Policy for Strict {}

struct AllExported;

impl Policy for AllExported {
    fn ignores_linkage(&self) -> bool {
        true
    }
}

impl Engine {
    /// An empty engine, whose pieces are compiled with `options` and import through `linker`.
    pub fn new(linker: Linker, options: Options) -> Engine {
        Engine(Arc::new(Mutex::new(Pieces::new(linker, options))))
    }

    /// No compiled code may run under this lock, as it may call back into the engine.
    fn pieces(&self) -> MutexGuard<'_, Pieces> {
        lock(&self.0)
    }

    /// Compiles the sources as one piece, runs its constructors, and returns its warnings.
    ///
    /// It is an error to name what is not defined yet, or to change a function's signature. After
    /// an error the engine is as it was.
    ///
    /// # Safety
    /// IL can do whatever C can. The piece's constructors and destructors must be sound, and so
    /// must the functions it redefines, for all who can already call them.
    pub unsafe fn add(&self, sources: &[Source]) -> Result<Vec<Diagnostic>, Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.add_with(sources, &Strict) }
    }

    /// Like [`add`](Self::add), under a policy, which must not use this engine.
    ///
    /// # Safety
    /// As for [`Self::add`].
    pub unsafe fn add_with(
        &self,
        sources: &[Source],
        policy: &dyn Policy,
    ) -> Result<Vec<Diagnostic>, Error> {
        let (unit, warnings) = loop {
            if let Some(added) = Addition::new(&self.0).attempt(sources, policy)? {
                break added;
            }
        };
        // SAFETY: passed on to the caller.
        unsafe { unit.start(NO_ARGUMENTS) };
        Ok(warnings)
    }

    /// The function `name`, as a closure that always calls its latest definition. It is an error
    /// if `S` is not the IL's signature.
    ///
    /// # Safety
    /// Every call of the closure, from any thread, must be sound.
    pub unsafe fn get<S: Signature>(&self, name: &str) -> Result<S::Callable, Error> {
        let (definition, address, owner) = self.hold(name)?;
        definition.check::<S>()?;
        // SAFETY: the signature matches and cannot change; the rest is passed on to the caller.
        Ok(unsafe { S::Callable::bind(address, owner) })
    }

    /// Like [`get`](Self::get), to be called with a list of values.
    ///
    /// # Safety
    /// As for [`Self::get`].
    pub unsafe fn dynamic(&self, name: &str) -> Result<DynamicFunction, Error> {
        let (definition, address, owner) = self.hold(name)?;
        let tools = self.pieces().linker.tools();
        // SAFETY: as above.
        unsafe { DynamicFunction::new(&definition, address, owner, tools) }
    }

    fn hold(&self, name: &str) -> Result<(Definition, usize, Owner), Error> {
        let mut pieces = self.pieces();
        let name = &pieces.key(name);
        let definition = pieces.find(name)?.definition.clone();
        definition.expect_function()?;
        let (address, pin) = pieces.pin(name)?;
        Ok((definition, address, Owner(Arc::new((pin, self.clone())))))
    }

    /// Has the [tiered](Options::tiered) pieces optimised now, without waiting for them to be hot.
    pub fn optimise(&self) -> Optimising {
        Optimising::start(self.pieces().units())
    }

    /// The address of data or of a function, as [`Module::address`](super::Module::address)
    /// gives it. A function keeps its address when it is redefined.
    pub fn address(&self, name: &str) -> Result<*mut u8, Error> {
        let mut pieces = self.pieces();
        let name = pieces.key(name);
        Ok(pieces.address_of(&name)? as *mut u8)
    }

    /// Forgets a name, so that it can be defined afresh with any signature. Code and callables
    /// that already use it keep the old definition.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let mut pieces = self.pieces();
        let name = pieces.key(name);
        pieces.remove(&name)
    }

    /// Frees the pieces that no name and no callable leads to any more, directly or through
    /// other pieces, and returns how many there were. Their destructors run first.
    ///
    /// # Safety
    /// No thread may be inside a function that has been redefined or removed. Pointers to removed
    /// functions, to data that has been redefined or removed, and to the private definitions of a
    /// piece that has been replaced, must not be used again.
    pub unsafe fn collect(&self) -> usize {
        let (units, gates) = self.pieces().take_unreachable();
        unit::finish_all(&Vec::from_iter(units.iter().map(|it| &**it)));
        self.pieces().close(gates);
        units.len()
    }

    /// The current definitions, sorted by name.
    pub fn definitions(&self) -> Vec<Definition> {
        self.pieces()
            .names
            .values()
            .map(|it| it.definition.clone())
            .collect()
    }

    /// A function's machine code: a line for each instruction, with its address and bytes.
    pub fn disassemble(&self, name: &str) -> Result<String, Error> {
        let pieces = self.pieces();
        let (unit, symbol) = pieces.function(&pieces.key(name))?;
        drop(pieces);
        Ok(unit.disassemble(symbol))
    }

    /// The current definition of a name.
    pub fn definition(&self, name: &str) -> Result<Definition, Error> {
        let pieces = self.pieces();
        Ok(pieces.find(&pieces.key(name))?.definition.clone())
    }

    /// The latest type of this name, which is given without its `:`.
    pub fn layout(&self, name: &str) -> Option<Layout> {
        self.pieces()
            .types
            .get(name.as_bytes())
            .cloned()
            .map(Layout)
    }

    /// A name by which the next piece can use a type, even if its own has been defined again.
    pub fn type_name(&self, Layout(layout): &Layout) -> String {
        let types = &mut self.pieces().types;
        let names = [layout.name.to_string()]
            .into_iter()
            .chain((1..).map(|it| format!("{}.{it}", layout.name)));
        let mut names = names.filter(|name| {
            Arc::ptr_eq(
                types
                    .entry(name.as_bytes().into())
                    .or_insert_with(|| layout.clone()),
                layout,
            )
        });
        names.next().unwrap_or_default()
    }

    /// Sets how later pieces are compiled.
    pub fn set_options(&self, options: Options) {
        self.pieces().options = options;
    }

    /// Sets what later pieces import through.
    pub fn set_linker(&self, linker: Linker) {
        self.pieces().linker = linker;
    }

    /// Compiles the sources as a piece whose functions can all be redefined, but only to give what
    /// [`Options::dump_pass`] asks for.
    pub fn inspect(&self, sources: &[Source], options: &Options) -> Result<Vec<Dump>, Error> {
        let addition = Addition::new(&self.0);
        Ok(compile(
            addition.declare(sources, &AllExported)?,
            &addition,
            options,
            Destination::Memory,
        )?
        .1
        .dumps)
    }

    /// Removes a function, and at once frees the piece that holds it, unless that defines more, has
    /// users, or has registered an exit handler. This suits code that is run only once.
    ///
    /// # Safety
    /// Nothing may be running the piece, or use it or its callables again.
    pub unsafe fn discard(&self, name: &str) {
        let mut pieces = self.pieces();
        let name = pieces.key(name);
        pieces.discard(&name);
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Engine").finish_non_exhaustive()
    }
}
