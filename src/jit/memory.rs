//! Pooled memory for code and data.
//!
//! A chunk is one mapping: pages for code, then bytes for data. So 32-bit references between the
//! two always reach, and however many modules a chunk holds, the kernel counts two mappings.
//!
//! ```text
//! | code: executable | never used: writable | data: writable |
//! ```
//!
//! A module has its code pages to itself. They are writable only while it is being linked, and
//! stay executable once it is freed, because other protections would split the mapping.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memmap2::{MmapMut, MmapOptions};
use region::Protection;

use super::process::process;
use super::unwind::{PageRules, PageTable};
use crate::base::Error;

// Together less than a huge page, which the kernel would clear in full at the first touch.
const CHUNK_PAGES: usize = 256;
const CHUNK_DATA: usize = 1 << 19;
/// A cache line, so that threads running different modules share none.
const DATA_GRAIN: usize = 64;

fn chunk_code() -> usize {
    CHUNK_PAGES * region::page::size()
}

pub(super) struct Pool {
    /// By address.
    chunks: BTreeMap<usize, Chunk>,
    /// Those that have free pages for code.
    open: BTreeSet<usize>,
}

impl Pool {
    pub const fn new() -> Pool {
        Pool {
            chunks: BTreeMap::new(),
            open: BTreeSet::new(),
        }
    }
}

/// The size and alignment of something being laid out.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub size: usize,
    pub align: usize,
}

impl Extent {
    /// Makes room for one more part, and returns its offset.
    pub fn append(&mut self, size: u64, align: u64) -> usize {
        // Far more than can be mapped, and far from overflow.
        let bounded = |amount: u64| amount.min(usize::MAX as u64 / 8) as usize;
        let offset = bounded(self.size as u64).next_multiple_of(bounded(align));
        self.size = offset + bounded(size);
        self.align = self.align.max(bounded(align));
        offset
    }

    /// How many bytes, in whole grains, are sure to hold it aligned.
    fn padded(self, grain: usize) -> usize {
        // Even empty data needs an address that the code can reach.
        (self.size.max(1) + self.align.saturating_sub(grain)).next_multiple_of(grain)
    }

    fn within(self, room: &Range<usize>) -> Range<usize> {
        let start = room.start.next_multiple_of(self.align.max(1));
        start..start + self.size
    }
}

/// Addresses that are not in use: sorted, and never adjacent.
#[derive(Default)]
struct FreeList(Vec<Range<usize>>);

impl FreeList {
    fn take(&mut self, size: usize) -> Option<Range<usize>> {
        let index = self.0.iter().position(|free| free.len() >= size)?;
        let start = self.0[index].start;
        self.0[index].start += size;
        if self.0[index].is_empty() {
            self.0.remove(index);
        }
        Some(start..start + size)
    }

    fn give(&mut self, mut range: Range<usize>) {
        let first = self.0.partition_point(|free| free.end < range.start);
        let last = self.0.partition_point(|free| free.start <= range.end);
        for free in self.0.drain(first..last) {
            range = range.start.min(free.start)..range.end.max(free.end);
        }
        self.0.insert(first, range);
    }
}

pub(super) struct Chunk {
    /// If there is one, the chunk serves only modules that have [`PageRules`].
    unwind: Option<PageTable>,
    map: MmapMut,
    code: FreeList,
    data: FreeList,
    /// Code pages from here on have never been used.
    fresh: usize,
    users: usize,
}

/// A module's share of a chunk.
struct Share {
    chunk: usize,
    code: Range<usize>,
    data: Range<usize>,
    /// Whether an earlier module had any of the code pages.
    was_executable: bool,
}

impl Chunk {
    fn new(code: usize, data: usize, rules: Option<&PageRules>) -> Result<Chunk, Error> {
        let map = MmapOptions::new().len(code + data).map_anon();
        let mut map = map.map_err(|error| {
            let size = code + data;
            Error::new(format!("cannot map {size} bytes of memory: {error}"))
        })?;
        // Linux joins the pieces of a mapping again only if it was touched before it was split.
        map[0] = 0;
        let start = map.as_mut_ptr() as usize;
        let pages = (start..start + code).step_by(region::page::size());
        let mut chunk = Chunk {
            unwind: rules.map(|model| PageTable::new(model, pages)),
            map,
            code: FreeList::default(),
            data: FreeList::default(),
            fresh: start,
            users: 0,
        };
        chunk.code.give(start..start + code);
        chunk.data.give(start + code..start + code + data);
        Ok(chunk)
    }

    fn take(&mut self, code: usize, data: usize, rules: Option<&PageRules>) -> Option<Share> {
        if self.unwind.is_some() != rules.is_some() {
            return None;
        }
        let code = self.code.take(code)?;
        let Some(data) = self.data.take(data) else {
            self.code.give(code);
            return None;
        };
        let was_executable = code.start < self.fresh;
        self.fresh = self.fresh.max(code.end);
        self.users += 1;
        let chunk = self.map.as_ptr() as usize;
        if let Some((table, rules)) = self.unwind.as_mut().zip(rules) {
            table.set((code.start - chunk) / code.len(), rules);
        }
        Some(Share {
            chunk,
            code,
            data,
            was_executable,
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Pool { chunks: pool, open } = &mut process().pool;
        let Some(chunk) = pool.get_mut(&self.chunk) else {
            return;
        };
        chunk.code.give(self.code.clone());
        chunk.data.give(self.data.clone());
        chunk.users -= 1;
        open.insert(self.chunk);
        // One idle chunk of each kind is kept, so that compiling and dropping maps nothing.
        let kind = chunk.unwind.is_some();
        let is_spare = |other: &&Chunk| other.users == 0 && other.unwind.is_some() == kind;
        if chunk.users == 0
            && (chunk.map.len() != chunk_code() + CHUNK_DATA
                || pool.values().filter(is_spare).count() > 1)
        {
            pool.remove(&self.chunk);
            open.remove(&self.chunk);
        }
    }
}

/// Zeroed room for one module's code and data, near each other.
pub(super) struct Memory {
    pub code: Range<usize>,
    pub data: Range<usize>,
    share: Share,
}

impl Memory {
    /// Allocates memory, lets `fill` write the code and the data, and makes the code executable.
    pub fn new(
        code: Extent,
        data: Extent,
        rules: Option<&PageRules>,
        fill: impl FnOnce(&mut [u8], &mut [u8]) -> Result<(), Error>,
    ) -> Result<Memory, Error> {
        let (code_room, data_room, pooled) = room(code, data);
        let share = allocate(code_room, data_room, pooled, rules)?;
        let memory = Memory {
            code: code.within(&share.code),
            data: data.within(&share.data),
            share,
        };
        if memory.share.was_executable {
            memory.protect(Protection::READ_WRITE)?;
        }
        let [code, data] = [&memory.code, &memory.data].map(|range| {
            // SAFETY: the range is mapped and writable, and belongs to this share alone.
            unsafe { std::slice::from_raw_parts_mut(range.start as *mut u8, range.len()) }
        });
        if pooled {
            code.fill(0);
            data.fill(0);
        }
        let filled = fill(code, data);
        memory.protect(Protection::READ_EXECUTE)?;
        filled?;
        super::host::publish_code(memory.read(memory.code.clone()))?;
        Ok(memory)
    }

    fn protect(&self, protection: Protection) -> Result<(), Error> {
        let pages = &self.share.code;
        // SAFETY: the pages belong to this share alone, and nothing is using them.
        unsafe { region::protect(pages.start as *const u8, pages.len(), protection) }
            .map_err(|error| Error::new(format!("cannot protect memory for code: {error}")))
    }

    /// The bytes at these addresses, which lie in the code.
    pub fn read(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: code stays mapped, readable and unchanged for as long as `self` lives.
        let code = unsafe { std::slice::from_raw_parts(self.code.start as _, self.code.len()) };
        &code[range.start - self.code.start..][..range.len()]
    }
}

/// How many bytes of code and of data to take, and whether from a shared chunk.
fn room(code: Extent, data: Extent) -> (usize, usize, bool) {
    let page = region::page::size();
    let (code, data) = (code.padded(page), data.padded(DATA_GRAIN));
    (
        code,
        data,
        code <= chunk_code() / 4 && data <= CHUNK_DATA / 4,
    )
}

/// Only such a module may have [`PageRules`].
pub(super) fn is_one_pooled_page(code: Extent, data: Extent) -> bool {
    let (code, _, pooled) = room(code, data);
    pooled && code == region::page::size()
}

fn allocate(
    code: usize,
    data: usize,
    pooled: bool,
    rules: Option<&PageRules>,
) -> Result<Share, Error> {
    let Pool { chunks, open } = &mut process().pool;
    let mut candidates = open.iter().filter(|_| pooled);
    let found = match candidates.find_map(|it| chunks.get_mut(it)?.take(code, data, rules)) {
        Some(found) => found,
        None => {
            let (code_size, data_size) = if pooled {
                (chunk_code(), CHUNK_DATA)
            } else {
                (code, data)
            };
            let mut chunk = Chunk::new(code_size, data_size, rules)?;
            let found = chunk.take(code, data, rules).expect("a new chunk has room");
            chunks.insert(found.chunk, chunk);
            open.insert(found.chunk);
            found
        }
    };
    if chunks[&found.chunk].code.0.is_empty() {
        open.remove(&found.chunk);
    }
    Ok(found)
}
