//! Exit handlers and destructors. Each runs once: when its code is about to be freed, or else when
//! the process ends. They are kept here, because the C library's own list never shrinks.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::process::process;
use super::{Linker, host};

/// The C library ties the handlers of these to the program or library that registers them.
pub(super) const NAMES: [&str; 6] = [
    "atexit",
    "__cxa_atexit",
    "on_exit",
    "at_quick_exit",
    "pthread_atfork",
    "__dso_handle",
];

#[derive(Clone, Copy)]
struct Handler {
    owner: usize,
    function: usize,
    argument: usize,
    /// It takes the exit status before its argument.
    takes_status: bool,
}

pub(super) struct Schedule {
    /// By the order of registration.
    handlers: BTreeMap<u64, Handler>,
    by_owner: BTreeSet<(usize, u64)>,
    count: u64,
    is_hooked: bool,
    /// No code will be freed any more, so handlers take their turns among those of libraries.
    pub is_program: bool,
}

impl Schedule {
    pub const fn new() -> Schedule {
        Schedule {
            handlers: BTreeMap::new(),
            by_owner: BTreeSet::new(),
            count: 0,
            is_hooked: false,
            is_program: false,
        }
    }

    fn add(&mut self, handler: Handler) -> c_int {
        extern "C-unwind" fn run_latest(_: usize, status: c_int) {
            let latest = process().exits.take(None);
            latest.into_iter().for_each(|it| it.run(status));
        }
        extern "C-unwind" fn run_all(_: usize, status: c_int) {
            // Should a handler call `exit`, the rest still run.
            process().exits.is_hooked = false;
            let next = || {
                let exits = &mut process().exits;
                exits.take(None).inspect(|_| _ = exits.hook(run_all))
            };
            std::iter::from_fn(next).for_each(|it| it.run(status));
        }
        self.count += 1;
        self.handlers.insert(self.count, handler);
        self.by_owner.insert((handler.owner, self.count));
        self.is_hooked &= !self.is_program;
        self.hook(if self.is_program { run_latest } else { run_all })
    }

    fn hook(&mut self, hook: extern "C-unwind" fn(usize, c_int)) -> c_int {
        if std::mem::replace(&mut self.is_hooked, true) {
            return 0;
        }
        // SAFETY: the hook is part of the library. glibc passes it the exit status.
        unsafe { host::at_exit(hook as usize, 0) }
    }

    /// The latest handler, of this owner or of any.
    fn take(&mut self, owner: Option<usize>) -> Option<Handler> {
        let number = match owner {
            Some(owner) => {
                self.by_owner
                    .range((owner, 0)..(owner + 1, 0))
                    .next_back()?
                    .1
            }
            None => *self.handlers.last_key_value()?.0,
        };
        let handler = self.handlers.remove(&number)?;
        self.by_owner.remove(&(handler.owner, number));
        Some(handler)
    }
}

impl Handler {
    fn run(self, status: c_int) {
        // SAFETY: whoever let the code run vouched for its handlers, and the code is still there.
        let function = unsafe {
            std::mem::transmute::<usize, extern "C-unwind" fn(usize, usize)>(self.function)
        };
        match self.takes_status {
            true => function(status as usize, self.argument),
            false => function(self.argument, 0),
        }
    }
}

/// The handlers of one module or piece. Its address is that code's `__dso_handle`.
#[derive(Default)]
pub(super) struct Exits {
    has_handlers: AtomicBool,
    is_known_to_host: AtomicBool,
    /// Each gate that the piece has opened or taken over, with its own code for it. A piece's
    /// handler stays its own, whatever replaces that function.
    pub own_code: OnceLock<Vec<(usize, usize)>>,
}

impl Exits {
    fn owner(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    pub fn add(&self, function: usize, argument: usize, takes_status: bool) -> c_int {
        let own = self
            .own_code
            .get()
            .into_iter()
            .flatten()
            .find(|it| it.0 == function);
        self.has_handlers.store(true, Ordering::Relaxed);
        process().exits.add(Handler {
            owner: self.owner(),
            function: own.map_or(function, |it| it.1),
            argument,
            takes_status,
        })
    }

    pub fn has_any(&self) -> bool {
        self.has_handlers.load(Ordering::Relaxed) || self.is_known_to_host.load(Ordering::Relaxed)
    }

    /// Does for this code what `exit` does for a program.
    pub fn run(&self) {
        if self.has_handlers.load(Ordering::Relaxed) {
            let next = || process().exits.take(Some(self.owner()));
            std::iter::from_fn(next).for_each(|handler| handler.run(0));
        }
        if self.is_known_to_host.swap(false, Ordering::Relaxed) {
            host::forget_handlers(self.owner());
        }
    }

    /// Supplies [`NAMES`].
    pub fn linker(self: &Arc<Exits>) -> Linker {
        let [a, b, c, d, e] = [(); 5].map(|()| self.clone());
        let handle = |exits: &Exits| {
            exits.is_known_to_host.store(true, Ordering::Relaxed);
            exits.owner()
        };
        // SAFETY, of both: `run` withdraws the handlers before their code is freed.
        let at_quick_exit = move |it: usize| unsafe { host::at_quick_exit(it, handle(&d)) };
        let at_fork =
            move |x: usize, y: usize, z: usize| unsafe { host::at_fork([x, y, z], handle(&e)) };
        Linker::new()
            .function("atexit", move |it: usize| a.add(it, 0, false))
            .function("__cxa_atexit", move |it: usize, with: usize| {
                b.add(it, with, false)
            })
            .function("on_exit", move |it: usize, with: usize| {
                c.add(it, with, true)
            })
            .function("at_quick_exit", at_quick_exit)
            .function("pthread_atfork", at_fork)
            .symbol("__dso_handle", Arc::as_ptr(self))
    }
}
