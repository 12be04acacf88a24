//! Survives whatever an entry does.
//!
//! Code that faults may have overwritten anything, or may hold the allocator's lock, so the process
//! that ran it is not worth saving. Before each entry the session forks an heir, which sleeps. If
//! the entry ends well, the heir is killed. If not, the session dies and the heir carries on, with
//! everything as it was before the entry. The original process only waits, so that the shell has
//! one process to wait for.

use std::ffi::{c_int, c_void};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use crate::arch::host;

const SIGNALS: [c_int; 7] = [
    libc::SIGINT,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
];

/// An access this near the stack pointer can fail only because the stack is full.
const STACK_REACH: usize = 1 << 16;

/// Where a trace has the word on top of the stack: after a wild call, the only clue to the caller.
const TOP: usize = 63;

/// Memory that all the processes share. It starts as zeros.
struct Shared {
    session: AtomicI32,
    /// Zero between entries.
    heir: AtomicI32,
    interactive: AtomicBool,
    signal: AtomicI32,
    address: AtomicUsize,
    overflow: AtomicBool,
    /// Where it happened, then return addresses.
    trace: [AtomicUsize; TOP + 1],
}

static SHARED: OnceLock<&Shared> = OnceLock::new();

/// How an entry ended badly.
pub(super) struct Fault {
    pub cause: Cause,
    /// An address in each function that was running, innermost first.
    pub trace: Vec<usize>,
}

pub(super) enum Cause {
    Interrupt,
    Access(usize),
    Overflow,
    Division,
    Trap,
    Abort,
    Ended(ExitStatus),
}

pub(super) struct Guard {
    shared: &'static Shared,
    /// Wakes the heir, and tells it how the session ended.
    news: PipeReader,
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

impl Guard {
    /// Returns in a new process. This one, which must have no other thread, exits when that does.
    pub fn new(interactive: bool) -> io::Result<Guard> {
        let (news, sender) = io::pipe()?;
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS,
        );
        // SAFETY: the mapping is new and never unmapped, and zeros are valid atomics.
        let shared: &Shared = unsafe {
            match libc::mmap(null_mut(), size_of::<Shared>(), access, flags, -1, 0) {
                libc::MAP_FAILED => return Err(io::Error::last_os_error()),
                memory => &*memory.cast(),
            }
        };
        shared.interactive.store(interactive, SeqCst);
        SHARED.get_or_init(|| shared);
        // SAFETY: there is no other thread, so the child's memory is consistent.
        let session = checked(unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            libc::fork()
        })?;
        if session != 0 {
            supervise(session, shared, sender);
        }
        let stack = vec![0u8; 1 << 18].leak();
        let stack = libc::stack_t {
            ss_sp: stack.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: stack.len(),
        };
        // SAFETY: the stack is never freed.
        checked(unsafe { libc::sigaltstack(&stack, null_mut()) })?;
        // SAFETY: nothing has used the stream yet. A buffer's content would be lost in a fault.
        unsafe { libc::setvbuf(stdout, null_mut(), libc::_IONBF, 0) };
        SIGNALS
            .into_iter()
            .for_each(|signal| handle(signal, on_signal));
        let guard = Guard { shared, news };
        guard.take_over();
        Ok(guard)
    }

    fn take_over(&self) {
        self.shared.session.store(std::process::id() as i32, SeqCst);
        // SAFETY: this only asks to be killed along with the original process.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    }

    /// Runs `entry`. After a fault, nothing that it did to memory has happened.
    pub fn run<T>(&mut self, entry: impl FnOnce() -> T) -> io::Result<Result<T, Fault>> {
        self.shared.signal.store(0, SeqCst);
        self.shared.trace.iter().for_each(|it| it.store(0, SeqCst));
        // SAFETY: any other threads are the user's, and the C library prepares its locks for this.
        let heir = checked(unsafe { libc::fork() })?;
        if heir == 0 {
            return Ok(Err(self.inherit()));
        }
        self.shared.heir.store(heir, SeqCst);
        let result = catch_unwind(AssertUnwindSafe(entry));
        // SAFETY: null means every stream.
        unsafe { libc::fflush(null_mut()) };
        // The entry may have forked, and only one process can go on.
        let (Ok(result), true) = (result, self.shared.is_session()) else {
            exit(1)
        };
        self.shared.heir.store(0, SeqCst);
        // SAFETY: the heir is this process's child.
        unsafe {
            libc::kill(heir, libc::SIGKILL);
            libc::waitpid(heir, null_mut(), 0);
        }
        Ok(Ok(result))
    }

    fn inherit(&mut self) -> Fault {
        let mut status = [0; 4];
        if self.news.read_exact(&mut status).is_err() {
            exit(1);
        }
        self.take_over();
        let shared = self.shared;
        let cause = match shared.signal.load(SeqCst) {
            libc::SIGINT => Cause::Interrupt,
            libc::SIGSEGV if shared.overflow.load(SeqCst) => Cause::Overflow,
            libc::SIGSEGV | libc::SIGBUS => Cause::Access(shared.address.load(SeqCst)),
            libc::SIGFPE => Cause::Division,
            libc::SIGILL | libc::SIGTRAP => Cause::Trap,
            libc::SIGABRT => Cause::Abort,
            _ => Cause::Ended(ExitStatus::from_raw(i32::from_ne_bytes(status))),
        };
        // A return address may lie just past the end of its function.
        let trace = shared.trace.iter().map(|it| it.load(SeqCst)).enumerate();
        let trace = trace
            .map(|(depth, it)| it.wrapping_sub(depth.min(1)))
            .collect();
        Fault { cause, trace }
    }
}

impl Shared {
    fn is_session(&self) -> bool {
        self.session.load(SeqCst) == std::process::id() as i32
    }
}

/// The life of the original process.
fn supervise(mut session: c_int, shared: &Shared, mut news: PipeWriter) -> ! {
    extern "C" fn forward(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        if let Some(session @ 1..) = SHARED.get().map(|it| it.session.load(SeqCst)) {
            // SAFETY: this passes Ctrl-C to a process of our own.
            unsafe { libc::kill(session, signal) };
        }
    }
    handle(libc::SIGINT, forward);
    loop {
        let mut status = 0;
        // SAFETY: `status` is writable.
        if unsafe { libc::waitpid(session, &mut status, 0) } < 0 {
            exit(1);
        }
        session = shared.heir.swap(0, SeqCst);
        if session == 0 || news.write_all(&status.to_ne_bytes()).is_err() {
            let status = ExitStatus::from_raw(status);
            exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
        }
    }
}

fn handle(signal: c_int, handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) {
    // SAFETY: zeros are a valid action, and the handler has the type that `SA_SIGINFO` means.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaddset(&mut action.sa_mask, libc::SIGINT);
        libc::sigaction(signal, &action, null_mut());
    }
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(shared) = SHARED.get() else { return };
    let in_entry = shared.heir.load(SeqCst) != 0;
    // SAFETY: the kernel's pointers are valid. The rest may fault or hang, but the process is
    // about to end anyway, and each finding is shared as soon as it is made.
    unsafe {
        if shared.is_session() && in_entry {
            let (pc, sp) = host::interrupted_at(&*context.cast());
            let address = (*info).si_addr() as usize;
            let overflow = signal == libc::SIGSEGV && address.abs_diff(sp) < STACK_REACH;
            shared.address.store(address, SeqCst);
            shared.overflow.store(overflow, SeqCst);
            shared.trace[0].store(pc, SeqCst);
            shared.signal.store(signal, SeqCst);
            // In case the unwinder waits for a lock that the interrupted code holds.
            libc::alarm(2);
            if !overflow {
                shared.trace[TOP].store(*(sp as *const usize), SeqCst);
            }
            _Unwind_Backtrace(record, &mut 0);
        } else if signal == libc::SIGINT {
            if !shared.is_session() || shared.interactive.load(SeqCst) {
                return;
            }
        } else if libc::gettid() != libc::getpid() {
            let message = b"error: a thread faulted between entries, and was stopped\n";
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            loop {
                libc::pause();
            }
        }
    }
    exit(128 + signal);
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut usize) -> c_int,
        depth: &mut usize,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Notes one frame. Anything but zero stops the walk.
extern "C" fn record(frame: *mut c_void, depth: &mut usize) -> c_int {
    *depth += 1;
    // SAFETY: the unwinder passed this frame.
    let address = unsafe { _Unwind_GetIP(frame) };
    SHARED.wait().trace[*depth].store(address, SeqCst);
    (*depth + 1 == TOP).into()
}

fn exit(status: c_int) -> ! {
    // SAFETY: this runs no handlers, which are the surviving process's to run.
    unsafe { libc::_exit(status) }
}
