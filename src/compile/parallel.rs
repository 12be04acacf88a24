//! Spreads work over threads. The result never depends on how many threads there are.

use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::thread::{Scope, ScopedJoinHandle};

use crate::base::{Error, Options};

/// A thread is worth starting for this many IR values.
const WORK_PER_THREAD: usize = 4000;
/// The address space that must be free before a thread is started. A new thread aborts the process
/// if it cannot map its signal stack or its heap.
const ROOM_PER_THREAD: usize = 160 << 20;

/// Returns how many threads are worth using for functions of these sizes.
pub(super) fn thread_count(
    options: &Options,
    sizes: impl ExactSizeIterator<Item = usize>,
) -> usize {
    let useful = sizes.len().min(sizes.sum::<usize>() / WORK_PER_THREAD);
    if useful <= 1 {
        return 1;
    }
    allowed_threads(options).min(useful)
}

/// Returns the most threads that the options allow, which by default is one for each core.
fn allowed_threads(options: &Options) -> usize {
    options
        .threads
        .or_else(|| std::thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get)
}

/// Starts a thread, unless the system has no room for one.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    Vec::<u8>::new().try_reserve_exact(ROOM_PER_THREAD).ok()?;
    std::thread::Builder::new().spawn_scoped(scope, work).ok()
}

/// Runs `work` on every item. Each thread has a state of its own, which is passed to `retire` when
/// the thread is done.
pub(super) fn for_each<Item, State: Send>(
    items: impl Iterator<Item = Item> + Send,
    threads: usize,
    new_state: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, Item) -> Result<(), Error> + Sync,
    mut retire: impl FnMut(State),
) -> Result<(), Error> {
    let queue = Mutex::new(items);
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        let mut state = new_state();
        std::iter::from_fn(next)
            .try_for_each(|item| work(&mut state, item))
            .map(|()| state)
    };
    if threads == 1 {
        return drain().map(retire);
    }
    std::thread::scope(|scope| {
        // The threads that do start take on the share of any that cannot.
        let others: Vec<_> = (1..threads).filter_map(|_| spawn(scope, drain)).collect();
        let own = drain();
        let others = others.into_iter().map(|it| {
            it.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        std::iter::once(own)
            .chain(others)
            .try_for_each(|state| state.map(&mut retire))
    })
}
