//! What all modules share, under one lock. `fork` takes it too, so that a child finds it free and
//! everything whole: the C library's and the unwinder's lists are only ever changed under it.
//!
//! Before that, `fork` waits for lazy and tiered compilation. A child could not do without the
//! functions that another thread had begun on, and its parent may not know of that thread.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::exit::Schedule;
use super::memory::Pool;
use super::startup::Starter;
use super::{host, lock};
use crate::arch::host as machine;
use crate::base::Error;

pub(super) struct Process {
    pub pool: Pool,
    pub exits: Schedule,
    pub starters: Vec<Starter>,
    pub perf_map: Option<[u64; 3]>,
}

static PROCESS: Mutex<Process> = Mutex::new(Process {
    pool: Pool::new(),
    exits: Schedule::new(),
    starters: Vec::new(),
    perf_map: None,
});

/// Only `fork` takes it to write.
static FORKS: RwLock<()> = RwLock::new(());

/// `fork` takes these locks, in this order.
struct Held {
    _forks: RwLockWriteGuard<'static, ()>,
    _process: MutexGuard<'static, Process>,
    _system: MutexGuard<'static, ()>,
}

thread_local! {
    /// This has no destructor, so it is still there for a `fork` in an exit handler.
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
}

/// Makes `fork` wait. A thread must not do this twice at once, nor under the process's lock.
pub(super) fn delay_forks() -> RwLockReadGuard<'static, ()> {
    FORKS.read().unwrap_or_else(PoisonError::into_inner)
}

/// No compiled code and no callback may run under this lock.
pub(super) fn process() -> MutexGuard<'static, Process> {
    lock(&PROCESS)
}

/// Comes before any compilation.
pub(super) fn prepare() -> Result<(), Error> {
    // Not a `Once`, which a child could inherit half done. So the handlers may be there twice.
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    extern "C" fn hold() {
        let held = HELD_FOR_FORK.take().unwrap_or_else(|| {
            ManuallyDrop::new(Held {
                _forks: FORKS.write().unwrap_or_else(PoisonError::into_inner),
                _process: process(),
                _system: host::hold_system(),
            })
        });
        HELD_FOR_FORK.set(Some(held));
    }
    extern "C" fn release() {
        drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
    }
    host::check()?;
    if !IS_PREPARED.load(Ordering::Acquire) {
        let handlers = [hold, release, release].map(|it: extern "C" fn()| it as usize);
        // SAFETY: the handlers are part of the library.
        unsafe { host::at_fork(handlers, 0) };
        // These fill tables on first use.
        let _process = process();
        machine::prepare_encoder();
        region::page::size();
        IS_PREPARED.store(true, Ordering::Release);
    }
    Ok(())
}
