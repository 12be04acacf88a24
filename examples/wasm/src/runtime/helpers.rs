//! The host functions that compiled code calls, for what is too long to do in line.
//!
//! They are `C-unwind`, since traps and exceptions leave them by unwinding.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use super::external::Tag;
use super::table::Reference;
use super::types::Signature;
use super::{Exception, Memory, Segment, Table, range};
use crate::layout::Slot;
use crate::trap::Trap;

/// Each helper's name in the IL, and its address.
pub const ALL: [(&str, *const ()); 12] = [
    ("memory_grow", memory_grow as _),
    ("memory_init", memory_init as _),
    ("table_grow", table_grow as _),
    ("table_fill", table_fill as _),
    ("table_copy", table_copy as _),
    ("table_init", table_init as _),
    ("drop_data", drop_segment::<u8> as _),
    ("drop_elements", drop_segment::<Reference> as _),
    ("wait", wait as _),
    ("new_exception", new_exception as _),
    ("throw", throw as _),
    ("try_call", try_call as _),
];

/// What `memory.grow` and `table.grow` return if they fail.
const FAILED: u64 = u64::MAX;

fn or_trap<T>(result: Result<T, Trap>) -> T {
    result.unwrap_or_else(|trap| trap.raise())
}

extern "C-unwind" fn memory_grow(memory: &Memory, pages: u64) -> u64 {
    memory.grow(pages).unwrap_or(FAILED)
}

extern "C-unwind" fn memory_init(
    memory: &Memory,
    to: usize,
    segment: &Segment<u8>,
    from: usize,
    count: usize,
) {
    let bytes = segment.borrow();
    let range = or_trap(range(from, count, bytes.len()).ok_or(Trap::MemoryBounds));
    or_trap(memory.write(to, &bytes[range]));
}

extern "C-unwind" fn table_grow(table: &Table, initial: Reference, count: u64) -> u64 {
    table.grow(count, initial).unwrap_or(FAILED)
}

extern "C-unwind" fn table_fill(table: &Table, start: usize, reference: Reference, count: usize) {
    or_trap(table.fill(start, count, reference));
}

extern "C-unwind" fn table_copy(
    table: &Table,
    to: usize,
    source: &Table,
    from: usize,
    count: usize,
) {
    or_trap(table.write(to, &or_trap(source.read(from, count))));
}

extern "C-unwind" fn table_init(
    table: &Table,
    to: usize,
    segment: &Segment<Reference>,
    from: usize,
    count: usize,
) {
    let references = segment.borrow();
    let range = or_trap(range(from, count, references.len()).ok_or(Trap::TableBounds));
    or_trap(table.write(to, &references[range]));
}

extern "C-unwind" fn drop_segment<T>(segment: &Segment<T>) {
    segment.take();
}

/// Finishes `memory.atomic.wait`. There is no other thread, so a wait can only time out.
extern "C-unwind" fn wait(found_expected: u32, nanoseconds: i64) -> u64 {
    const NOT_EQUAL: u64 = 1;
    const TIMED_OUT: u64 = 2;
    if found_expected == 0 {
        return NOT_EQUAL;
    }
    std::thread::sleep(u64::try_from(nanoseconds).map_or(Duration::MAX, Duration::from_nanos));
    TIMED_OUT
}

/// Returns an exception whose values are still to be stored. It is never freed, since only a
/// collector could tell when the last reference to it has gone.
extern "C-unwind" fn new_exception(tag: &Tag) -> *mut Slot {
    let slots = vec![0; 1 + tag.0.shape.parameters.len()].leak();
    slots[0] = std::ptr::from_ref(tag) as Slot;
    slots.as_mut_ptr()
}

extern "C-unwind" fn throw(exception: usize) -> ! {
    resume_unwind(Box::new(Exception(exception)))
}

/// Calls a function, and returns the exception that it throws, or zero.
///
/// # Safety
/// As for [`Signature::call`].
unsafe extern "C-unwind" fn try_call(
    signature: &Signature,
    code: *const u8,
    slots: *mut Slot,
) -> usize {
    // SAFETY: passed on to the caller.
    match catch_unwind(AssertUnwindSafe(|| unsafe { signature.call(code, slots) })) {
        Ok(()) => 0,
        Err(payload) => match payload.downcast::<Exception>() {
            Ok(exception) => exception.0,
            Err(other) => resume_unwind(other),
        },
    }
}
