//! gdb's JIT interface: a list of ELF objects in memory, and a function on which gdb keeps a
//! breakpoint, to be called after each change to the list.

use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::Mutex;

use object::LittleEndian;
use object::elf::{FileHeader64, SHF_ALLOC, SHT_RELA, SectionHeader64};

use super::lock;
use crate::Error;
use crate::image::Image;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    bytes: *const u8,
    size: u64,
}

#[repr(u32)]
enum Action {
    None,
    Register,
    Unregister,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: Action,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[unsafe(export_name = "__jit_debug_descriptor")]
static mut DESCRIPTOR: Descriptor = Descriptor {
    version: 1,
    action: Action::None,
    relevant: null_mut(),
    first: null_mut(),
};

/// Guards `DESCRIPTOR` and all entries.
static LIST: Mutex<()> = Mutex::new(());

#[unsafe(export_name = "__jit_debug_register_code")]
#[inline(never)]
extern "C" fn notify() {
    // Otherwise nothing reads the descriptor, and the optimiser would drop this and it.
    std::hint::black_box(&raw mut DESCRIPTOR);
}

/// An object that gdb knows for as long as this lives.
pub(super) struct Object {
    /// The address of its boxed [`Entry`].
    entry: usize,
    _bytes: Vec<u8>,
}

impl Object {
    pub fn new(image: &Image, sections: impl Iterator<Item = usize>) -> Result<Object, Error> {
        let mut bytes = crate::elf::write(image, false)?;
        place_sections(&mut bytes, sections);
        let _list = lock(&LIST);
        // SAFETY: the lock is held, and every entry in the list is alive.
        unsafe {
            let entry = Box::into_raw(Box::new(Entry {
                next: DESCRIPTOR.first,
                previous: null_mut(),
                bytes: bytes.as_ptr(),
                size: bytes.len() as u64,
            }));
            if let Some(next) = (*entry).next.as_mut() {
                next.previous = entry;
            }
            DESCRIPTOR.first = entry;
            (DESCRIPTOR.action, DESCRIPTOR.relevant) = (Action::Register, entry);
            notify();
            Ok(Object {
                entry: entry as usize,
                _bytes: bytes,
            })
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let _list = lock(&LIST);
        let entry = self.entry as *mut Entry;
        // SAFETY: the lock is held, every entry in the list is alive, and this one is ours.
        unsafe {
            let Entry { next, previous, .. } = *entry;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => DESCRIPTOR.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
            (DESCRIPTOR.action, DESCRIPTOR.relevant) = (Action::Unregister, entry);
            notify();
            drop(Box::from_raw(entry));
        }
    }
}

/// Gives an object's first sections their addresses in memory.
fn place_sections(object: &mut [u8], addresses: impl Iterator<Item = usize>) {
    type Header = SectionHeader64<LittleEndian>;
    let (words, _) = object.as_chunks_mut::<8>();
    let table = u64::from_le_bytes(words[offset_of!(FileHeader64<LittleEndian>, e_shoff) / 8]);
    let mut headers = words[table as usize / 8..]
        .chunks_mut(size_of::<Header>() / 8)
        .skip(1)
        .filter(|header| header[0][4..] != SHT_RELA.0.to_le_bytes());
    let (flags, address) = (
        offset_of!(Header, sh_flags) / 8,
        offset_of!(Header, sh_addr) / 8,
    );
    let mut code = None;
    for (at, header) in addresses.zip(&mut headers) {
        header[address] = (at as u64).to_le_bytes();
        code.get_or_insert(header[address]);
    }
    // The unwind table comes next. It is not in memory, but must seem near the code it refers to.
    if let (Some(header), Some(code)) = (headers.next(), code)
        && header[flags] == SHF_ALLOC.0.to_le_bytes()
    {
        (header[flags], header[address]) = ([0; 8], code);
    }
}
