//! What compiled code may import from the program that hosts it.

use std::any::Any;
use std::ffi::OsStr;
use std::sync::{Arc, OnceLock};

use super::address::Address;
use super::glue::{self, Dynamic, Shapes, Value};
use super::process::delay_forks;
use super::shape::{Shape, prototype};
use super::signature::{HostFunction, Signature};
use super::tools::Tools;
use super::{Compiled, Module, host};
use crate::base::{Error, HashMap, Options};
use crate::front::{Source, Surroundings};
use crate::ir::Prototype;

/// Says what the names that IL does not define mean, and which tools are told about its code.
///
/// A name is sought among the registered [functions](Self::function) and
/// [symbols](Self::symbol), then from the [resolver](Self::resolver), then in the
/// [libraries](Self::library), and last in the [process](Self::process_symbols).
///
/// ```
/// use qbers::{Options, Source, jit::Linker};
///
/// let il = "function l $f(l %x) {\n@start\n %y =l call $scale(l %x)\n ret %y\n}";
/// let factor = 6;
/// let linker = Linker::new().function("scale", move |x: i64| x * factor);
/// let compiled = linker.compile(&[Source::new("f.ssa", il)], &Options::new());
/// let f = unsafe { compiled.call::<fn(i64) -> i64>() }?;
/// assert_eq!(f(7), 42);
/// # Ok::<(), qbers::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Linker(Arc<Settings>);

type Resolver = dyn Fn(&str) -> Option<*const u8> + Send + Sync;

#[derive(Clone, Default)]
struct Settings {
    symbols: HashMap<Box<[u8]>, Registered>,
    resolver: Option<Arc<Resolver>>,
    libraries: Vec<host::Library>,
    hide_process: bool,
    tools: Tools,
}

#[derive(Clone)]
enum Registered {
    Address(usize),
    Function(Arc<Closure>),
}

struct Closure {
    state: Arc<dyn Any + Send + Sync>,
    /// A C function that takes the state first.
    adapter: usize,
    shapes: Shapes,
    /// Makes the function that calls the adapter.
    build: fn(&Shapes, Tools, usize, usize) -> Result<Module, Error>,
    /// A function that calls the Rust one with its state. It is compiled when first imported.
    thunk: OnceLock<Module>,
}

impl Linker {
    /// A linker that finds names in the process, and registers unwind information.
    pub fn new() -> Linker {
        Linker::default()
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Linker {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Names a Rust function or closure. It lives as long as any code that can call it, and a
    /// panic in it unwinds through that code.
    #[must_use]
    pub fn function<S: Signature, F: HostFunction<S>>(self, name: &str, function: F) -> Linker {
        let closure = Closure {
            state: Arc::new(function),
            adapter: F::adapter(),
            shapes: Shapes {
                params: S::params(),
                result: S::result(),
            },
            build: Shapes::forwarding,
            thunk: OnceLock::new(),
        };
        self.with_closure(name, closure)
    }

    /// Names a closure whose signature is known only at run time. If it returns anything but a
    /// value of the `result`'s shape, that is a panic.
    #[must_use]
    pub fn dynamic_function(
        self,
        name: &str,
        params: &[Shape],
        result: Option<Shape>,
        function: impl Fn(&[Value]) -> Option<Value> + Send + Sync + 'static,
    ) -> Linker {
        let as_passed = |shape: &Shape| Shape::of(&shape.passed());
        let shapes = Shapes {
            params: params.iter().map(as_passed).collect(),
            result: result.as_ref().map(as_passed),
        };
        let closure = Closure {
            state: Arc::new(Dynamic(shapes.clone(), Box::new(function))),
            adapter: glue::run_dynamic as *const () as usize,
            shapes,
            build: Shapes::gathering,
            thunk: OnceLock::new(),
        };
        self.with_closure(name, closure)
    }

    fn with_closure(self, name: &str, closure: Closure) -> Linker {
        let function = Registered::Function(Arc::new(closure));
        self.with(|it| _ = it.symbols.insert(name.as_bytes().into(), function))
    }

    /// Names data or an `extern "C"` function, which must outlive the code that uses it.
    #[must_use]
    pub fn symbol<T>(self, name: &str, address: *const T) -> Linker {
        let address = Registered::Address(address as usize);
        self.with(|it| _ = it.symbols.insert(name.as_bytes().into(), address))
    }

    /// Sets a callback that is asked for names that are not registered. It may add to the
    /// [`Engine`](super::Engine) that is asking.
    #[must_use]
    pub fn resolver(
        self,
        resolver: impl Fn(&str) -> Option<*const u8> + Send + Sync + 'static,
    ) -> Linker {
        self.with(|it| it.resolver = Some(Arc::new(resolver)))
    }

    /// Loads a shared library, by path or by a file name such as `libz.so.1`, for good. It may
    /// use the names of earlier ones, which the whole process then sees.
    ///
    /// # Safety
    /// This runs the library's constructors.
    pub unsafe fn library(self, path: impl AsRef<OsStr>) -> Result<Linker, Error> {
        // SAFETY: passed on to the caller.
        let library =
            unsafe { host::Library::open(path.as_ref().as_encoded_bytes(), &self.0.libraries) }
                .map_err(|cause| Error::new(format!("cannot load library: {cause}")))?;
        Ok(self.with(|it| it.libraries.push(library)))
    }

    /// Whether the process's own symbols can be imported, the C and maths libraries' among them.
    /// On by default. Turning it off catches mistakes; it does not confine the code.
    #[must_use]
    pub fn process_symbols(self, visible: bool) -> Linker {
        self.with(|it| it.hide_process = !visible)
    }

    /// Whether panics and backtraces can cross compiled code. On by default; when it is off, a
    /// panic that reaches compiled code aborts.
    #[must_use]
    pub fn unwinding(self, enabled: bool) -> Linker {
        self.with(|it| it.tools.no_unwinding = !enabled)
    }

    /// Whether gdb is told about compiled code. Off by default. Needs the `gdb` feature.
    #[cfg(feature = "gdb")]
    #[must_use]
    pub fn gdb(self, enabled: bool) -> Linker {
        self.with(|it| it.tools.gdb = enabled)
    }

    /// Whether compiled functions are listed in `/tmp/perf-PID.map`, where `perf` finds their
    /// names. Off by default.
    #[must_use]
    pub fn perf_map(self, enabled: bool) -> Linker {
        self.with(|it| it.tools.perf_map = enabled)
    }

    /// Compiles the sources into one module, and links it. None of its code runs yet.
    pub fn compile(&self, sources: &[Source], options: &Options) -> Compiled {
        Compiled(Module::new(self, sources, options))
    }

    /// Links an object that was made with [`Options::loadable`], as if it had been compiled here.
    pub fn load(&self, object: &[u8]) -> Compiled {
        Compiled(Module::load(self, object))
    }

    pub(super) fn tools(&self) -> Tools {
        self.0.tools
    }

    pub(super) fn with_tools(self, tools: Tools) -> Linker {
        self.with(|it| it.tools = tools)
    }

    pub(super) fn sees_process(&self) -> bool {
        !self.0.hide_process
    }

    /// What the host has registered, resolves, or has loaded a library for.
    pub(super) fn find_own(&self, name: &[u8]) -> Result<Option<Address>, Error> {
        if let Some(address) = self.find_registered(name)? {
            return Ok(Some(Address::Fixed(address)));
        }
        let found = host::find_in_libraries(&self.0.libraries, name);
        found.map(Address::of_export).transpose()
    }

    pub(super) fn find_system(&self, name: &[u8]) -> Result<Option<Address>, Error> {
        let mut found = None;
        if self.sees_process() {
            found = host::find_in_process(name).or_else(|| {
                // A child of `fork` could not use a library that was half loaded.
                let _forks = delay_forks();
                host::find_in_maths(name)
            });
        }
        let found = found.or_else(|| host::find_behind_libraries(&self.0.libraries, name));
        found.map(Address::of_export).transpose()
    }

    fn find_registered(&self, name: &[u8]) -> Result<Option<usize>, Error> {
        let closure = match self.0.symbols.get(name) {
            Some(Registered::Address(address)) => return Ok(Some(*address)),
            Some(Registered::Function(closure)) => closure,
            None => {
                let asked = self.0.resolver.as_ref().zip(str::from_utf8(name).ok());
                return Ok(asked.and_then(|(resolver, name)| Some(resolver(name)? as usize)));
            }
        };
        let thunk = match closure.thunk.get() {
            Some(thunk) => thunk,
            None => {
                let state = Arc::as_ptr(&closure.state).addr();
                // Clones of the linker share it, and they may unwind even if this one does not.
                let tools = Tools {
                    no_unwinding: false,
                    ..self.tools()
                };
                let thunk = (closure.build)(&closure.shapes, tools, closure.adapter, state)?;
                closure.thunk.get_or_init(|| thunk)
            }
        };
        glue::entry(thunk).map(Some)
    }
}

impl std::fmt::Debug for Linker {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Linker").finish_non_exhaustive()
    }
}

impl Surroundings for Linker {
    fn function(&self, name: &[u8]) -> Option<Prototype> {
        let Registered::Function(closure) = self.0.symbols.get(name)? else {
            return None;
        };
        Some(prototype(
            &closure.shapes.params,
            closure.shapes.result.as_ref(),
        ))
    }
}
