//! What all modules share, under one lock. `fork` takes it too, so that a child finds it free and
//! everything whole: the C library's and the unwinder's lists are only ever changed under it.
//!
//! Before that, `fork` waits for lazy and tiered compilation. A child could not do without the
//! functions that another thread had begun on, and its parent may not know of that thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::deferred::Queue;
use super::exit::Schedule;
use super::memory::Pool;
use super::{host, lock};
use crate::arch::host as machine;
use crate::base::Error;

pub(super) struct Process {
    pub pool: Pool,
    pub exits: Schedule,
    pub hot: Queue,
    pub perf_map: Option<[u64; 3]>,
}

static PROCESS: Mutex<Process> = Mutex::new(Process {
    pool: Pool::new(),
    exits: Schedule::new(),
    hot: Queue::new(),
    perf_map: None,
});

/// Only `fork` takes it to write.
static FORKS: RwLock<()> = RwLock::new(());

type Held = (RwLockWriteGuard<'static, ()>, MutexGuard<'static, Process>);

thread_local! {
    static HELD_FOR_FORK: Cell<Option<Held>> = const { Cell::new(None) };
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
        let take_both = || {
            let forks = FORKS.write().unwrap_or_else(PoisonError::into_inner);
            Some((forks, process()))
        };
        _ = HELD_FOR_FORK.try_with(|held| held.set(held.take().or_else(take_both)));
    }
    extern "C" fn release() {
        _ = HELD_FOR_FORK.try_with(Cell::take);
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
