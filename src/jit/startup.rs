//! The constructors and destructors of a unit, in the order that a static linker gives them.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Condvar, PoisonError};
use std::thread::ThreadId;

use super::exit::Exits;
use super::host;
use super::process::process;
use crate::base::Error;
use crate::image::{Contents, Section, SectionFlags};

/// The type of `main`, and of constructors.
type Main = unsafe extern "C-unwind" fn(c_int, *const *const c_char, *const *const c_char) -> c_int;

/// The arguments of a program that has none.
pub(super) const NO_ARGUMENTS: &[*const c_char] = &[std::ptr::null()];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Destruct,
    Prepare,
    Construct,
}

/// A section of function pointers.
struct Array {
    phase: Phase,
    priority: u32,
    /// `.ctors` and `.dtors` run the other way.
    is_reversed: bool,
    span: Range<usize>,
}

pub(super) struct Startup {
    arrays: Vec<Array>,
    /// This many of the arrays' functions have been run or scheduled.
    begun: AtomicUsize,
    is_done: AtomicBool,
}

/// A thread that is running a unit's constructors.
pub(super) struct Starter {
    /// This is the address of the unit's [`Startup`].
    unit: usize,
    thread: ThreadId,
    /// A child of `fork` must not wait for a thread of its parent's.
    process: u32,
    /// One of the constructors has led to a lookup in this unit, whose turn the thread waits for.
    awaits: Option<usize>,
}

/// Threads wait on this, under the process's lock, for another's turn to end.
static TURN_ENDED: Condvar = Condvar::new();

/// The right to run the constructors of the unit whose [`Startup`] is at this address.
struct Turn(usize);

impl Turn {
    /// Waits for any other thread's turn. `None` means that the turn could never come: one of the
    /// unit's own constructors has led to this lookup, or waits for one of this thread's.
    fn take(unit: usize) -> Option<Turn> {
        let own = Starter {
            unit,
            thread: std::thread::current().id(),
            process: std::process::id(),
            awaits: None,
        };
        let set_awaited = |starters: &mut [Starter], awaited| {
            let own = starters.iter_mut().filter(|it| it.thread == own.thread);
            own.for_each(|it| it.awaits = awaited);
        };
        let mut process = process();
        (process.starters).retain(|it| it.process == own.process || it.thread == own.thread);
        loop {
            let starter_of = |unit| process.starters.iter().find(|it| it.unit == unit);
            let Some(first) = starter_of(unit) else {
                process.starters.push(own);
                return Some(Turn(unit));
            };
            let mut chain = std::iter::successors(Some(first), |it| starter_of(it.awaits?));
            if chain.any(|it| it.thread == own.thread) {
                return None;
            }
            set_awaited(&mut process.starters, Some(unit));
            process = (TURN_ENDED.wait(process)).unwrap_or_else(PoisonError::into_inner);
            set_awaited(&mut process.starters, None);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        process().starters.retain(|it| it.unit != self.0);
        TURN_ENDED.notify_all();
    }
}

/// Refuses a section that would not do here what it does in a linked program.
pub(super) fn check_section(section: &Section) -> Result<(), Error> {
    let fault = if section.has(SectionFlags::WRITABLE | SectionFlags::EXECUTABLE) {
        "is writable and executable, which the JIT's memory never is"
    } else if matches!(&*section.name, b".init" | b".fini") {
        "is part of the C library's own code; use `.init_array` or `.fini_array`"
    } else {
        return Ok(());
    };
    Err(Error::new(format!(
        "section \"{}\" {fault}",
        section.name.escape_ascii()
    )))
}

impl Array {
    fn new(section: &Section, span: Range<usize>) -> Option<Array> {
        let mut words = section.name.split(|&byte| byte == b'.');
        let (phase, is_reversed) = match (section.contents, words.next()?, words.next()?) {
            (Contents::PreinitArray, ..) => (Phase::Prepare, false),
            (Contents::InitArray, ..) => (Phase::Construct, false),
            (Contents::FiniArray, ..) => (Phase::Destruct, false),
            (_, b"", b"ctors") => (Phase::Construct, true),
            (_, b"", b"dtors") => (Phase::Destruct, true),
            _ => return None,
        };
        let number = words
            .next()
            .and_then(|it| str::from_utf8(it).ok()?.parse::<u16>().ok());
        let priority = number.map_or(u32::MAX, |it| if is_reversed { !it } else { it }.into());
        Some(Array {
            phase,
            priority,
            is_reversed,
            span,
        })
    }

    fn functions(&self) -> Vec<usize> {
        let slots = (0..self.span.len() / 8).map(|index| self.span.start + 8 * index);
        // SAFETY: the array is part of the unit's memory.
        let read = |slot| unsafe { (slot as *const usize).read_unaligned() };
        // Aligning a definition leaves zeros between it and the one before.
        let mut functions: Vec<_> = slots.map(read).filter(|&it| it != 0).collect();
        if self.is_reversed {
            functions.reverse();
        }
        functions
    }
}

impl Startup {
    pub fn new<'a>(sections: impl Iterator<Item = (&'a Section, Range<usize>)>) -> Startup {
        let mut arrays: Vec<_> = sections
            .filter_map(|(section, span)| Array::new(section, span))
            .collect();
        arrays.sort_by_key(|it| (it.phase, it.priority));
        Startup {
            is_done: AtomicBool::new(arrays.is_empty()),
            begun: AtomicUsize::new(0),
            arrays,
        }
    }

    /// Schedules the destructors and runs the constructors, each of them once. If one traps, the next
    /// call goes on after it. `argv` ends in null.
    ///
    /// # Safety
    /// They must be safe to run.
    pub unsafe fn run(&self, exits: &Exits, argv: &[*const c_char]) {
        if self.is_done.load(Ordering::Acquire) {
            return;
        }
        let Some(_turn) = Turn::take(std::ptr::from_ref(self) as usize) else {
            return;
        };
        let functions = self.arrays.iter().flat_map(|array| {
            let functions = array.functions().into_iter();
            functions.map(|function| (array.phase, function))
        });
        for (phase, function) in functions.skip(self.begun.load(Ordering::Relaxed)) {
            self.begun.fetch_add(1, Ordering::Relaxed);
            match phase {
                Phase::Destruct => exits.add(function, 0, false),
                // SAFETY: passed on to the caller.
                _ => unsafe { call_main(function, argv) },
            };
        }
        self.is_done.store(true, Ordering::Release);
    }
}

/// # Safety
/// The function must be safe to call as a [`Main`]. `argv` ends in null.
pub(super) unsafe fn call_main(function: usize, argv: &[*const c_char]) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe {
        let function = std::mem::transmute::<usize, Main>(function);
        function(argv.len() as c_int - 1, argv.as_ptr(), host::environment())
    }
}
