//! The thread that optimises hot code.
//!
//! Code may become hot in a signal handler, so [posting](Job::post) a job only pushes it on a list and
//! wakes the thread: it neither allocates nor locks. The thread therefore starts when a job is made,
//! and stays for as long as any job has yet to run.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::host;
use super::process::delay_forks;

/// While jobs wait, an idle thread asks this often whether it is the last.
const PATIENCE: Duration = Duration::from_millis(500);
/// After the last job, it stays this long, for a host that compiles and drops in a loop.
const LINGERING: Duration = Duration::from_millis(5);

/// The posted jobs start with the latest. The list owns a reference to each.
static POSTED: AtomicPtr<Job> = AtomicPtr::new(null_mut());
/// This counts the times that the thread has been woken, and it sleeps on it.
static WAKES: AtomicU32 = AtomicU32::new(0);
/// This counts the jobs that are alive and have not run.
static WAITING: AtomicUsize = AtomicUsize::new(0);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);

#[repr(C)]
pub(super) struct Job {
    /// Compiled code calls this, through [`host::call_first_word`].
    post: extern "C" fn(&Job),
    this: Weak<Job>,
    next: AtomicPtr<Job>,
    is_posted: AtomicBool,
    is_waiting: AtomicBool,
    /// This runs while `fork` is delayed.
    work: Box<dyn Fn() + Send + Sync>,
}

impl Job {
    pub fn new(work: impl Fn() + Send + Sync + 'static) -> Arc<Job> {
        WAITING.fetch_add(1, SeqCst);
        start_thread();
        Arc::new_cyclic(|this| Job {
            post: Job::post,
            this: this.clone(),
            next: AtomicPtr::default(),
            is_posted: AtomicBool::new(false),
            is_waiting: AtomicBool::new(true),
            work: Box::new(work),
        })
    }

    /// Has the job run, unless it has been posted before. A signal handler may call this.
    pub extern "C" fn post(&self) {
        if self.is_posted.swap(true, SeqCst) {
            return;
        }
        let Some(this) = self.this.upgrade() else {
            return;
        };
        let this = Arc::into_raw(this).cast_mut();
        POSTED.update(SeqCst, SeqCst, |latest| {
            self.next.store(latest, SeqCst);
            this
        });
        wake_thread();
    }

    fn stop_waiting(&self) {
        if self.is_waiting.swap(false, SeqCst) && WAITING.fetch_sub(1, SeqCst) == 1 {
            wake_thread();
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}

/// If the system refuses a thread, the first code goes on running, and the next job tries again.
fn start_thread() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    /// A child of `fork` has its parent's jobs, but not its thread.
    extern "C" fn in_child() {
        HAS_THREAD.store(false, SeqCst);
        if WAITING.load(SeqCst) > 0 {
            start_thread();
        }
    }
    if !IS_PREPARED.swap(true, SeqCst) {
        host::stay_loaded();
        // SAFETY: the handler is part of the library.
        unsafe { host::at_fork([0, 0, in_child as *const () as usize], 0) };
    }
    if !HAS_THREAD.swap(true, SeqCst) && !host::spawn(serve) {
        HAS_THREAD.store(false, SeqCst);
    }
}

fn wake_thread() {
    WAKES.fetch_add(1, SeqCst);
    host::wake(&WAKES);
}

fn serve() {
    loop {
        let wakes = WAKES.load(SeqCst);
        while run_latest() {}
        let patience = match WAITING.load(SeqCst) {
            0 => LINGERING,
            _ => PATIENCE,
        };
        if host::sleep_on(&WAKES, wakes, patience) {
            continue;
        }
        // A process whose main thread has left ends with its last thread, which must not be this one.
        if host::is_last_thread() {
            return;
        }
        if WAITING.load(SeqCst) == 0 {
            HAS_THREAD.store(false, SeqCst);
            // A job that has just been made may have counted on this thread.
            if WAITING.load(SeqCst) == 0 || HAS_THREAD.swap(true, SeqCst) {
                return;
            }
        }
    }
}

/// Tells whether there was a job to run.
fn run_latest() -> bool {
    // A child of `fork` finds each job either on the list or done.
    let _forks = delay_forks();
    // SAFETY: the list keeps its jobs alive, and only this thread takes any off it.
    let after = |job: *mut Job| Some(unsafe { job.as_ref() }?.next.load(SeqCst));
    let Ok(job) = POSTED.try_update(SeqCst, SeqCst, after) else {
        return false;
    };
    // SAFETY: this takes over the list's reference.
    let job = unsafe { Arc::from_raw(job) };
    // A fault of the optimiser's costs only this job its better code.
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&job.work));
    job.stop_waiting();
    true
}
