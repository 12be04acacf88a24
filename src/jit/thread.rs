//! Thread-local data. Code passes a descriptor to [`locate`], which makes the calling thread's
//! copy of a module's data on first use.

use std::cell::RefCell;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, Weak};

use super::memory::Extent;
use super::{lock, os};

/// Where the copies of some thread-local data come from.
pub(super) enum Storage {
    Module {
        /// Its place in each thread's `BLOCKS`, unique among live modules.
        index: usize,
        /// The address of the initial values.
        template: usize,
        extent: Extent,
    },
    Library(os::Library, CString),
}

/// One thread's copy of one module's data.
#[derive(Default)]
struct Block {
    /// Tells a copy from one left by an earlier module with the same index.
    of: Weak<Storage>,
    _bytes: Vec<u8>,
    /// Of the aligned part of the bytes.
    start: usize,
}

/// Indices of freed modules, and the number ever in use.
static INDICES: Mutex<(Vec<usize>, usize)> = Mutex::new((Vec::new(), 0));

thread_local! {
    static BLOCKS: ManuallyDrop<RefCell<Vec<Block>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Storage {
    pub fn new(template: usize, extent: Extent) -> Arc<Storage> {
        let (free, count) = &mut *lock(&INDICES);
        let index = free.pop().unwrap_or(*count);
        *count = (*count).max(index + 1);
        Arc::new(Storage::Module {
            index,
            template,
            extent,
        })
    }

    /// The address of the calling thread's copy.
    pub fn address(self: &Arc<Storage>) -> usize {
        let (index, template, extent) = match &**self {
            Storage::Library(library, name) => return library.find(name).unwrap_or(0),
            &Storage::Module {
                index,
                template,
                extent,
            } => (index, template, extent),
        };
        BLOCKS.with(|blocks| {
            // A shared borrow, since a signal handler may come here while its thread already is.
            if let Some(block) = blocks.borrow().get(index)
                && block.of.as_ptr() == Arc::as_ptr(self)
            {
                return block.start;
            }
            let blocks = &mut *blocks.borrow_mut();
            if blocks.len() <= index {
                os::at_thread_exit(|| drop(BLOCKS.with(|blocks| blocks.take())));
                blocks.resize_with(index + 1, Block::default);
            }
            let mut bytes = vec![0; extent.size + extent.align];
            let start = (bytes.as_mut_ptr() as usize).next_multiple_of(extent.align);
            // SAFETY: both spans are that long, and the template lives while it can be named.
            unsafe { std::ptr::copy(template as *const u8, start as *mut u8, extent.size) };
            blocks[index] = Block {
                of: Arc::downgrade(self),
                _bytes: bytes,
                start,
            };
            start
        })
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Storage::Module { index, .. } = *self {
            lock(&INDICES).0.push(index);
        }
    }
}

/// The two words that stand for a thread-local in a module's code.
pub(super) fn descriptor(storage: &Arc<Storage>, offset: usize) -> [usize; 2] {
    [Arc::as_ptr(storage) as usize, offset]
}

/// # Safety
/// The words are from [`descriptor`], and their storage is alive.
pub(super) unsafe extern "C" fn locate(&[storage, offset]: &[usize; 2]) -> usize {
    // SAFETY: the pointer is a live `Arc`'s, and its count is left as it was.
    let storage = ManuallyDrop::new(unsafe { Arc::from_raw(storage as *const Storage) });
    storage.address() + offset
}
