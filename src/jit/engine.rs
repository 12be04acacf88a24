//! IL that is compiled piece by piece.

use std::sync::{Arc, Mutex, MutexGuard};

use super::pieces::{Pieces, Rules};
use super::signature::sealed::{Callable, Owner};
use super::startup::NO_ARGUMENTS;
use super::{Definition, Linker, Signature, lock};
use crate::base::{Diagnostic, Error, Options};
use crate::front::Source;

/// A program that grows: each piece of IL sees the functions, data and types of those before it,
/// exported or not. Clones share it; it is freed with the last clone or callable.
///
/// Defining an exported function again redirects its callers, its callables and every pointer to it,
/// even while other threads run it: calls under way finish in the old code. A piece that exports no
/// function exports everything. Any other keeps its own uses of its private names.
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

impl Engine {
    /// An empty engine, whose pieces are compiled with `options` and import through `linker`.
    pub fn new(linker: Linker, options: Options) -> Engine {
        Engine(Arc::new(Mutex::new(Pieces::new(linker, options))))
    }

    /// No compiled code may run under this lock, as it may call back into the engine.
    pub(crate) fn pieces(&self) -> MutexGuard<'_, Pieces> {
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
        let rules = Rules {
            stand_in: &|_| None,
            may_change: &|_| false,
            ignores_linkage: false,
        };
        // SAFETY: passed on to the caller.
        unsafe { self.add_with(sources, rules) }
    }

    /// # Safety
    /// As for [`Self::add`].
    pub(crate) unsafe fn add_with(
        &self,
        sources: &[Source],
        rules: Rules,
    ) -> Result<Vec<Diagnostic>, Error> {
        let (unit, warnings) = self.pieces().add(sources, rules)?;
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
        let (mut pieces, name) = (self.pieces(), name.as_bytes());
        pieces.find(name)?.definition.check::<S>()?;
        let address = pieces.address_of(name)?;
        let owner = Owner(Arc::new((pieces.pin(pieces.find(name)?), self.clone())));
        // SAFETY: the signature matches and cannot change; the rest is passed on to the caller.
        Ok(unsafe { S::Callable::bind(address, owner) })
    }

    /// The address of data or of a function, as [`Module::address`](super::Module::address)
    /// gives it. A function keeps its address when it is redefined.
    pub fn address(&self, name: &str) -> Result<*mut u8, Error> {
        Ok(self.pieces().address_of(name.as_bytes())? as *mut u8)
    }

    /// Forgets a name, so that it can be defined afresh with any signature. Code and callables
    /// that already use it keep the old definition.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        self.pieces().remove(name.as_bytes())
    }

    /// Frees the pieces that no name and no callable leads to any more, directly or through
    /// other pieces, and returns how many there were. Their destructors run first.
    ///
    /// # Safety
    /// No thread may be inside a function that has been redefined or removed. Pointers to removed
    /// functions, and to data that has been redefined or removed, must not be used again.
    pub unsafe fn collect(&self) -> usize {
        let (units, gates) = self.pieces().take_unreachable();
        // A destructor may have another of these pieces register one more handler.
        (units.iter().rev().cycle().take(2 * units.len())).for_each(|unit| unit.finish());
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
        self.pieces().disassemble(name.as_bytes())
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Engine").finish_non_exhaustive()
    }
}
