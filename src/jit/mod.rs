//! Compiles IL into this process's memory, and calls it.
//!
//! ```
//! let il = "
//!     function l $next(l %x) {
//!     @start
//!         %y =l add %x, 1
//!         ret %y
//!     }";
//! let f = unsafe { qbers::jit::compile(il).call::<fn(i64) -> i64>() }?;
//! assert_eq!(f(41), 42);
//! # Ok::<(), qbers::Error>(())
//! ```
//!
//! A [`Module`] is compiled all at once; an [`Engine`] takes IL piece by piece, and can redefine
//! functions. A [`Linker`] gives either of them the host's functions and data.
//!
//! Compiled IL is native code, **not a sandbox**: it can read, write and call anything in the
//! process. So compiling is safe, and whatever lets the code run is `unsafe`.
//!
//! The JIT runs on x86-64 and AArch64 Linux, with glibc. Elsewhere, compiling returns an error.

mod addition;
mod address;
mod background;
mod code_map;
mod deferred;
mod definition;
mod draft;
mod engine;
mod exit;
mod gate;
#[cfg(feature = "gdb")]
mod gdb;
mod glue;
mod host;
mod imports;
mod link;
mod linker;
mod memory;
mod module;
mod pieces;
mod process;
mod shape;
mod signature;
mod startup;
mod thread;
mod tools;
mod trap;
mod unit;
mod unwind;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use code_map::{Site, locate};
pub use deferred::Optimising;
pub use definition::Definition;
pub use engine::{Engine, Policy};
pub use glue::{DynamicFunction, Value};
pub use linker::Linker;
pub use module::Module;
pub use shape::{Layout, Shape};
pub use signature::{Field, HostFunction, Scalar, Signature, Struct};
pub use trap::{Frame, Trap, TrapKind, classify, guard};

use crate::base::{Error, Options};
use crate::front::Source;

/// Compiles IL with the default options. It can import whatever the process has loaded.
pub fn compile(il: impl AsRef<[u8]>) -> Compiled {
    compile_with(&[Source::new("<il>", il.as_ref())], &Options::new())
}

/// Like [`compile`], for named sources and with options.
pub fn compile_with(sources: &[Source], options: &Options) -> Compiled {
    Linker::new().compile(sources, options)
}

/// A [`Module`], or the reason that there is none.
#[derive(Debug)]
#[must_use]
pub struct Compiled(Result<Module, Error>);

impl Compiled {
    /// The module, for looking things up by name.
    pub fn module(self) -> Result<Module, Error> {
        self.0
    }

    /// The only exported function, or the only function, as a closure. It is an error if the IL
    /// did not compile, or if `S` is not its signature.
    ///
    /// # Safety
    /// As for [`Module::get`].
    pub unsafe fn call<S: Signature>(self) -> Result<S::Callable, Error> {
        let module = self.0?;
        let mut functions = module.definitions().iter().filter(|it| it.is_function());
        match (functions.next(), functions.next()) {
            // SAFETY: passed on to the caller.
            (Some(only), None) => unsafe { module.bind::<S>(only) },
            (None, _) => Err(Error::new("the module defines no function")),
            (Some(first), Some(second)) => Err(Error::new(format!(
                "both {} and {} could be meant; export one function, or `get` it by name",
                name(&first.name),
                name(&second.name),
            ))),
        }
    }
}

/// A global name as messages show it.
fn name(name: &[u8]) -> impl std::fmt::Display + '_ {
    std::fmt::from_fn(move |out| write!(out, "${}", String::from_utf8_lossy(name).escape_debug()))
}

/// A host's resolver may panic under a lock, but no state is ever left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The guide's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/jit.md")]
struct Guide;
