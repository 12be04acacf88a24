//! Survives whatever an entry does.
//!
//! Code that faults may have overwritten anything, or may hold the allocator's lock, so the process
//! that ran it is not worth saving. Before each entry the session makes an heir, which sleeps. If
//! the entry ends well, the heir is killed. If not, the session dies and the heir carries on, with
//! memory as it was before the entry. The original process supervises, so that the shell has one
//! process to wait for.
//!
//! Running code must see none of this. The heir is the supervisor's child, shares the session's
//! descriptors, and is made without `fork`'s handlers. The processes talk through memory alone.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::io::{self, Read};
use std::mem::{MaybeUninit, zeroed};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize};
use std::time::Duration;

use qbers::jit::{self, TrapKind};

use super::streams;

const SIGNALS: [c_int; 7] = [
    libc::SIGINT,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
];

/// The session makes at most this many heirs for an entry, in search of one that can allocate.
const MOST_HEIRS: u32 = 40;

/// Where a trace has what may be a return address: after a wild call, the only clue to the caller.
const TOP: usize = 63;

/// In place of the length of a part of the script: the session wants the next one.
const WANTED: i32 = -1;

/// Where entries come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entries {
    Terminal,
    /// Standard input, which running code then finds empty.
    Script,
    Argument,
}

/// Memory that all the processes share. It starts as zeros.
struct Shared {
    session: AtomicI32,
    /// Zero between entries.
    heir: AtomicI32,
    /// The heir with this number has found that it can allocate.
    sound_heir: AtomicI32,
    interactive: AtomicBool,
    /// How the last session ended.
    status: AtomicI32,
    report: Report,
    /// Where it happened, then return addresses.
    trace: [AtomicUsize; TOP + 1],
    script_length: AtomicI32,
    script: [AtomicU8; 4096],
}

/// The first signal of an entry writes this, and the heir reads it once the session has ended.
struct Report {
    is_begun: AtomicBool,
    is_written: AtomicBool,
    cause: UnsafeCell<MaybeUninit<Cause>>,
}

// SAFETY: the two flags let one thread write the cause, and others read it only after that.
unsafe impl Sync for Report {}

impl Report {
    fn clear(&self) {
        self.is_written.store(false, SeqCst);
        self.is_begun.store(false, SeqCst);
    }

    fn write(&self, cause: Cause) {
        if !self.is_begun.swap(true, SeqCst) {
            // SAFETY: only this thread has got here, and nothing reads the cause yet.
            unsafe { (*self.cause.get()).write(cause) };
            self.is_written.store(true, SeqCst);
        }
    }

    fn read(&self) -> Option<Cause> {
        // SAFETY: the cause has been written, by a process that has ended.
        (self.is_written.load(SeqCst)).then(|| unsafe { (*self.cause.get()).assume_init() })
    }
}

static SHARED: OnceLock<&Shared> = OnceLock::new();

/// How an entry ended badly.
pub(super) struct Fault {
    pub cause: Cause,
    /// An address in each function that was running, innermost first.
    pub trace: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Cause {
    Interrupt,
    Trap(TrapKind),
    Abort,
    Ended(ExitStatus),
}

#[derive(Clone, Copy)]
pub(super) struct Guard(&'static Shared);

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Sleeps until the word is announced, unless it has changed, and for no longer than `patience`.
fn sleep_on(word: &AtomicI32, value: i32, patience: Duration) {
    let timeout = libc::timespec {
        tv_sec: patience.as_secs() as _,
        tv_nsec: patience.subsec_nanos().into(),
    };
    // SAFETY: the word and the timeout outlive the wait.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            libc::FUTEX_WAIT,
            value,
            &raw const timeout,
        )
    };
}

fn wait_until(word: &AtomicI32, is_ready: impl Fn(i32) -> bool) -> i32 {
    loop {
        match word.load(SeqCst) {
            now if is_ready(now) => return now,
            now => sleep_on(word, now, Duration::from_hours(1)),
        }
    }
}

/// Whether the running code may have threads. The folder has two links, and one for each thread.
pub(super) fn has_threads() -> bool {
    !std::fs::metadata("/proc/self/task").is_ok_and(|it| it.nlink() == 3)
}

fn announce(word: &AtomicI32, value: i32) {
    word.store(value, SeqCst);
    // SAFETY: this only wakes those who wait.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, c_int::MAX) };
}

impl Guard {
    /// Returns in a new process. This one, which must have no other thread, exits when that does.
    pub fn new(entries: Entries) -> io::Result<Guard> {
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
        shared
            .interactive
            .store(entries == Entries::Terminal, SeqCst);
        SHARED.get_or_init(|| shared);
        // SAFETY: there is no other thread, so the child's memory is consistent. The stack is never
        // freed, and nothing has used standard output.
        unsafe {
            let inherited = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            if let session @ 1.. = checked(libc::fork())? {
                supervise(session, shared, entries);
            }
            libc::signal(libc::SIGCHLD, inherited);
            let stack = vec![0u8; 1 << 18].leak();
            let stack = libc::stack_t {
                ss_sp: stack.as_mut_ptr().cast(),
                ss_flags: 0,
                ss_size: stack.len(),
            };
            checked(libc::sigaltstack(&stack, null_mut()))?;
            streams::unbuffer_output();
            if entries == Entries::Script {
                libc::close(libc::STDIN_FILENO);
                checked(libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY))?;
            }
        }
        SIGNALS
            .into_iter()
            .for_each(|signal| handle(signal, on_signal));
        shared.session.store(std::process::id() as i32, SeqCst);
        end_with_supervisor();
        Ok(Guard(shared))
    }

    /// Runs `entry`. After a fault, nothing that it did to memory has happened.
    pub fn run<T>(self, entry: impl FnOnce() -> T) -> io::Result<Result<T, Fault>> {
        let shared = self.0;
        shared.report.clear();
        shared.trace.iter().for_each(|it| it.store(0, SeqCst));
        let Some(heir) = make_heir(shared)? else {
            return Ok(Err(self.fault()));
        };
        let result = catch_unwind(AssertUnwindSafe(entry));
        streams::flush(has_threads());
        // The entry may have forked, and only one process can go on.
        let (Ok(result), true) = (result, shared.is_session()) else {
            exit(1)
        };
        shared.heir.store(0, SeqCst);
        // SAFETY: the heir is a process of our own, which nobody has reaped.
        unsafe { libc::kill(heir, libc::SIGKILL) };
        Ok(Ok(result))
    }

    fn fault(self) -> Fault {
        let shared = self.0;
        let ending = Cause::Ended(ExitStatus::from_raw(shared.status.load(SeqCst)));
        let cause = shared.report.read().unwrap_or(ending);
        // A return address may lie just past the end of its function.
        let trace = shared.trace.iter().map(|it| it.load(SeqCst)).enumerate();
        let trace = trace
            .map(|(depth, it)| it.wrapping_sub(depth.min(1)))
            .collect();
        Fault { cause, trace }
    }

    /// The next part of the script, which is empty at its end.
    pub fn read_script(self) -> Vec<u8> {
        announce(&self.0.script_length, WANTED);
        let length = wait_until(&self.0.script_length, |it| it != WANTED);
        self.0.script[..length as usize]
            .iter()
            .map(|it| it.load(SeqCst))
            .collect()
    }
}

/// Returns the heir's number; or, in the heir, nothing, and only once it has become the session.
fn make_heir(shared: &Shared) -> io::Result<Option<c_int>> {
    // SAFETY: zeros are valid sets, and the mask is this thread's own.
    unsafe {
        let (mut all, mut mask) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, &mut mask);
        let heir = make_sound_heir(shared);
        match heir {
            Ok(None) => {
                wait_until(&shared.session, |it| it == libc::getpid());
                streams::reset_locks();
                // What came in the meantime was meant for the entry.
                while libc::sigtimedwait(&all, null_mut(), &zeroed()) > 0 {}
            }
            Ok(Some(heir)) => shared.heir.store(heir, SeqCst),
            Err(_) => {}
        }
        libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
        heir
    }
}

/// Another thread may hold the allocator's lock as the process is copied, and the heir would then
/// wait for it for ever. So if there are threads, the heir tries the allocator, or makes way for another.
fn make_sound_heir(shared: &Shared) -> io::Result<Option<c_int>> {
    let has_threads = has_threads();
    let mut attempt = 0;
    loop {
        attempt += 1;
        let needs_trial = has_threads && attempt < MOST_HEIRS;
        shared.sound_heir.store(0, SeqCst);
        let Some(heir) = copy_process()? else {
            end_with_supervisor();
            if needs_trial {
                // A smaller block would come from the thread's own cache, which has no lock.
                drop(std::hint::black_box(Vec::<u8>::with_capacity(4096)));
                announce(&shared.sound_heir, std::process::id() as i32);
            }
            return Ok(None);
        };
        if needs_trial {
            sleep_on(&shared.sound_heir, 0, Duration::from_millis(4) * attempt);
        }
        if !needs_trial || shared.sound_heir.load(SeqCst) == heir {
            return Ok(Some(heir));
        }
        // SAFETY: the heir is a process of our own, which nobody has reaped.
        unsafe { libc::kill(heir, libc::SIGKILL) };
    }
}

/// Returns the copy's number, or in the copy nothing.
fn copy_process() -> io::Result<Option<c_int>> {
    let flags = libc::CLONE_PARENT
        | libc::CLONE_FILES
        | libc::CLONE_CHILD_SETTID
        | libc::CLONE_CHILD_CLEARTID
        | libc::SIGCHLD;
    // SAFETY: the copy has its own memory. The kernel gives it its own number where the C library
    // keeps this thread's.
    let copy = unsafe {
        let mut own_number = null_mut::<c_int>();
        libc::prctl(libc::PR_GET_TID_ADDRESS, &mut own_number);
        libc::syscall(
            libc::SYS_clone,
            flags,
            0usize,
            0usize,
            own_number,
            own_number,
        )
    };
    match checked(copy as c_int)? {
        0 => Ok(None),
        copy => Ok(Some(copy)),
    }
}

fn end_with_supervisor() {
    // SAFETY: this only asks to be killed along with the original process.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

impl Shared {
    fn is_session(&self) -> bool {
        self.session.load(SeqCst) == std::process::id() as i32
    }
}

/// Whether nobody reads standard output any more. A negative time waits until that is so.
fn has_lost_reader(milliseconds: c_int) -> bool {
    let mut output = libc::pollfd {
        fd: libc::STDOUT_FILENO,
        events: 0,
        revents: 0,
    };
    // SAFETY: there is one such entry.
    while unsafe { libc::poll(&mut output, 1, milliseconds) } < 0 {}
    output.revents & libc::POLLERR != 0
}

/// The life of the original process.
fn supervise(mut session: c_int, shared: &'static Shared, entries: Entries) -> ! {
    extern "C" fn forward(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        if let Some(session @ 1..) = SHARED.get().map(|it| it.session.load(SeqCst)) {
            // SAFETY: this passes Ctrl-C to a process of our own.
            unsafe { libc::kill(session, signal) };
        }
    }
    handle(libc::SIGINT, forward);
    std::thread::spawn(|| has_lost_reader(-1).then(|| exit(1)).is_some());
    if entries == Entries::Script {
        std::thread::spawn(|| {
            loop {
                wait_until(&shared.script_length, |it| it == WANTED);
                let mut part = vec![0; shared.script.len()];
                let length = io::stdin().read(&mut part).unwrap_or(0);
                (shared.script.iter().zip(part)).for_each(|(to, byte)| to.store(byte, SeqCst));
                announce(&shared.script_length, length as i32);
            }
        });
    }
    loop {
        let mut status = 0;
        // SAFETY: `status` is writable.
        match unsafe { libc::wait(&mut status) } {
            ..0 => exit(1),
            ended if ended != session => continue,
            _ => session = shared.heir.swap(0, SeqCst),
        }
        let ending = ExitStatus::from_raw(status);
        if ending.signal() == Some(libc::SIGPIPE) && has_lost_reader(0) {
            exit(1);
        } else if session == 0 {
            exit(ending.code().unwrap_or(128 + ending.signal().unwrap_or(0)));
        }
        shared.status.store(status, SeqCst);
        announce(&shared.session, session);
    }
}

fn handle(signal: c_int, handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) {
    // SAFETY: zeros are a valid action, and the handler has the type that `SA_SIGINFO` means.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaddset(&mut action.sa_mask, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &action.sa_mask, null_mut());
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
            let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext;
            // The last is where a call leaves its return address.
            let [pc, link] = cfg_select! {
                target_arch = "x86_64" => {
                    [libc::REG_RIP, libc::REG_RSP].map(|it| registers.gregs[it as usize] as usize)
                }
                _ => [registers.pc as usize, (&raw const registers.regs[30]).addr()],
            };
            let cause = match signal {
                libc::SIGINT => Cause::Interrupt,
                libc::SIGABRT => Cause::Abort,
                _ if let Some(kind) = jit::classify(info.cast(), context) => Cause::Trap(kind),
                _ => Cause::Ended(ExitStatus::from_raw(signal)),
            };
            shared.trace[0].store(pc, SeqCst);
            shared.report.write(cause);
            // In case the unwinder waits for a lock that the interrupted code holds.
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(2);
            if !matches!(cause, Cause::Trap(TrapKind::StackOverflow)) {
                shared.trace[TOP].store(*(link as *const usize), SeqCst);
            }
            _Unwind_Backtrace(record, &mut 0);
        } else if !shared.is_session() {
            // A child of the running code ends as it would without us.
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        } else if signal == libc::SIGINT {
            if shared.interactive.load(SeqCst) {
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
