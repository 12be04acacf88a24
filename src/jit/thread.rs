//! Thread-local data. Code passes a descriptor to [`locate`], which makes the calling thread's
//! copy of a module's data on first use. That may be in a signal handler, so nothing here locks or
//! calls the allocator.
//!
//! Each thread takes a numbered *seat*, and each module has a table of copies by seat, which it
//! frees along with itself. Nothing runs when a thread ends, so its data outlasts all of its
//! destructors. A later thread finds that the seat's owner is gone, and takes its place.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::host;
use super::memory::Extent;
use crate::base::Error;

/// How many seats a new thread looks at before it adds one.
const SEATS_TRIED: usize = 8;

/// Two words for each seat, in blocks that double in size and never move.
struct Table([AtomicUsize; 20]);

impl Table {
    /// The entries of the first block.
    const FIRST: usize = 256;

    const fn new() -> Table {
        Table([const { AtomicUsize::new(0) }; _])
    }

    fn block_size(level: usize) -> usize {
        (Table::FIRST << level) * size_of::<[AtomicU64; 2]>()
    }

    /// `None` if there is no memory for it.
    #[inline]
    fn entry(&self, seat: usize) -> Option<&[AtomicU64; 2]> {
        let level = (seat / Table::FIRST + 1).ilog2() as usize;
        let block = match self.0[level].load(SeqCst) {
            0 => self.grow(level)?,
            block => block,
        };
        let index = seat + Table::FIRST - (Table::FIRST << level);
        // SAFETY: the block has that many entries, which start as zeros, and lasts as the table does.
        Some(unsafe { &*(block as *const [AtomicU64; 2]).add(index) })
    }

    #[cold]
    fn grow(&self, level: usize) -> Option<usize> {
        let block = host::map(Table::block_size(level))?;
        let Err(other) = self.0[level].compare_exchange(0, block, SeqCst, SeqCst) else {
            return Some(block);
        };
        // SAFETY: nobody else has seen the block.
        unsafe { host::unmap(block, Table::block_size(level)) };
        Some(other)
    }
}

/// A thread's place in every table. No two threads ever have the same ticket, and none has zero.
#[derive(Clone, Copy)]
struct Seat {
    number: usize,
    ticket: u64,
}

/// The first word of each entry is the identity of the seat's owner.
static SEATS: Table = Table::new();
static SEAT_COUNT: AtomicUsize = AtomicUsize::new(0);
static TICKETS: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static SEAT: Cell<Option<Seat>> = const { Cell::new(None) };
}

fn take_seat() -> Option<Seat> {
    let (identity, ticket) = (host::thread_identity(), TICKETS.fetch_add(1, SeqCst));
    let take_over = |&number: &usize| {
        SEATS.entry(number).is_some_and(|[owner, _]| {
            let last = owner.load(SeqCst);
            host::has_ended(last)
                && owner
                    .compare_exchange(last, identity, SeqCst, SeqCst)
                    .is_ok()
        })
    };
    let count = SEAT_COUNT.load(SeqCst);
    let mut tried =
        (0..count.min(SEATS_TRIED)).map(|at| (ticket as usize * SEATS_TRIED + at) % count);
    let number = (tried.find(take_over)).unwrap_or_else(|| SEAT_COUNT.fetch_add(1, SeqCst));
    SEATS.entry(number)?[0].store(identity, SeqCst);
    SEAT.set(Some(Seat { number, ticket }));
    SEAT.get()
}

/// Where the copies of some thread-local data come from.
pub(super) enum Storage {
    Module(Box<Copies>),
    Library([usize; 2]),
}

pub(super) struct Copies {
    /// Where the initial values are, up to the zeros that end them.
    template: Range<usize>,
    extent: Extent,
    /// For each seat, the ticket that its copy was made for, and the copy's mapping.
    table: Table,
}

impl Copies {
    fn mapped_size(&self) -> usize {
        self.extent.size + self.extent.align
    }

    #[inline]
    fn find(&self) -> Option<usize> {
        let seat = SEAT.get()?;
        let [ticket, mapping] = self.table.entry(seat.number)?;
        let start =
            || (mapping.load(SeqCst) as usize + self.extent.align - 1) & !(self.extent.align - 1);
        (ticket.load(SeqCst) == seat.ticket).then(start)
    }

    #[cold]
    fn make(&self) -> Option<usize> {
        let seat = SEAT.get().or_else(take_seat)?;
        let [ticket, mapping] = self.table.entry(seat.number)?;
        if ticket.load(SeqCst) != seat.ticket {
            self.release(mapping);
            let fresh = host::map(self.mapped_size())?;
            let start = fresh.next_multiple_of(self.extent.align) as *mut u8;
            // SAFETY: the mapping is new, and has room. The template lasts while it can be named.
            unsafe { start.copy_from(self.template.start as *const u8, self.template.len()) };
            mapping.store(fresh as u64, SeqCst);
            ticket.store(seat.ticket, SeqCst);
        }
        self.find()
    }

    fn release(&self, mapping: &AtomicU64) {
        if let start @ 1.. = mapping.swap(0, SeqCst) {
            // SAFETY: its thread has ended, or its module is being freed.
            unsafe { host::unmap(start as usize, self.mapped_size()) };
        }
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        for (level, block) in self.table.0.iter().enumerate() {
            if let block @ 1.. = block.load(SeqCst) {
                let seats = (Table::FIRST << level) - Table::FIRST
                    ..(Table::FIRST << (level + 1)) - Table::FIRST;
                (seats.filter_map(|seat| self.table.entry(seat)))
                    .for_each(|entry| self.release(&entry[1]));
                // SAFETY: the table is not used again.
                unsafe { host::unmap(block, Table::block_size(level)) };
            }
        }
    }
}

impl Storage {
    pub fn new(template: Range<usize>, extent: Extent) -> Result<Storage, Error> {
        let copies = Copies {
            template,
            extent,
            table: Table::new(),
        };
        // Code has no way to hear that its copy cannot be made, so find out now.
        let size = copies.mapped_size();
        let trial = host::map(size)
            .ok_or_else(|| Error::new(format!("cannot map {size} bytes of thread data")))?;
        // SAFETY: nothing has used it.
        unsafe { host::unmap(trial, size) };
        Ok(Storage::Module(Box::new(copies)))
    }

    /// The address of the calling thread's copy, or zero if there is no memory for it.
    #[inline]
    pub fn address(&self) -> usize {
        match self {
            Storage::Library(descriptor) => host::thread_address(descriptor),
            Storage::Module(copies) => (copies
                .find()
                .or_else(|| host::undisturbed(|| copies.make())))
            .unwrap_or(0),
        }
    }
}

/// The two words that stand for a thread-local in a module's code.
pub(super) fn descriptor(storage: &Arc<Storage>, offset: usize) -> [usize; 2] {
    [Arc::as_ptr(storage) as usize, offset]
}

/// # Safety
/// The words are from [`descriptor`], and their storage is alive.
#[allow(dead_code, reason = "a host with no JIT never calls it")]
pub(super) unsafe extern "C" fn locate(&[storage, offset]: &[usize; 2]) -> usize {
    // SAFETY: passed on to the caller.
    unsafe { &*(storage as *const Storage) }.address() + offset
}
