//! Says what compiled code is at an address, with no lock and no allocation.
//!
//! Each unit has whole pages, so a radix table of pages leads to its map. The table only ever grows.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::tools::Tools;
use crate::base::{Error, Id};
use crate::image::{Code, Image, SourcePosition};

const PAGE_BITS: u32 = 12;
const LEVEL_BITS: u32 = 9;
type Level = [AtomicUsize; 1 << LEVEL_BITS];

static ROOT: Level = [const { AtomicUsize::new(0) }; _];

/// The word for the page of this address. Without `grows`, only if there is one already.
fn entry(address: usize, grows: bool) -> Option<&'static AtomicUsize> {
    let page = (address >> PAGE_BITS) as u64;
    let mut entry = ROOT.get((page >> (3 * LEVEL_BITS)) as usize)?;
    for shift in [2 * LEVEL_BITS, LEVEL_BITS, 0] {
        if grows && entry.load(Ordering::Acquire) == 0 {
            grow(entry)?;
        }
        // SAFETY: it is null, or a level that started as zeros and is never freed.
        let level = unsafe { (entry.load(Ordering::Acquire) as *const Level).as_ref() }?;
        entry = &level[(page >> shift) as usize % level.len()];
    }
    Some(entry)
}

/// This is apart from [`entry`], whose frame in a signal handler must not hold a whole level.
#[inline(never)]
fn grow(entry: &AtomicUsize) -> Option<()> {
    let mut fresh = Vec::<Level>::new();
    fresh.try_reserve_exact(1).ok()?;
    fresh.push([const { AtomicUsize::new(0) }; _]);
    let address = fresh.as_ptr() as usize;
    if (entry.compare_exchange(0, address, Ordering::AcqRel, Ordering::Acquire)).is_ok() {
        std::mem::forget(fresh);
    }
    Some(())
}

/// Each list is sorted by address.
pub(super) struct CodeMap {
    pub tools: Tools,
    functions: Vec<(Range<usize>, Box<str>)>,
    lines: Vec<(usize, SourcePosition)>,
    traps: Vec<(usize, u16)>,
    files: Vec<Box<str>>,
}

/// A map that can be found for as long as this lives.
pub(super) struct Published {
    _map: std::sync::Arc<CodeMap>,
    pages: Range<usize>,
}

impl CodeMap {
    pub fn publish<'a>(
        image: &Image,
        functions: impl Iterator<Item = (usize, &'a Code)>,
        pages: Range<usize>,
        tools: Tools,
    ) -> Result<Published, Error> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        let files = image.debug.files.iter().map(|it| text(it)).collect();
        let (mut map, mut functions) = (
            CodeMap {
                tools,
                functions: Vec::new(),
                lines: Vec::new(),
                traps: Vec::new(),
                files,
            },
            Vec::from_iter(functions),
        );
        functions.sort_unstable_by_key(|it| it.0);
        for (start, code) in functions {
            map.functions.push((
                start..start + code.body.len(),
                text(&image.symbols[code.symbol].name),
            ));
            map.lines.extend(
                code.lines
                    .iter()
                    .map(|&(at, loc)| (start + at as usize, image.debug.positions[loc])),
            );
            map.traps.extend(
                code.traps
                    .iter()
                    .map(|&(at, code)| (start + at as usize, code)),
            );
        }
        map.lines.dedup();
        let map = std::sync::Arc::new(map);
        let (address, published) = (
            std::sync::Arc::as_ptr(&map) as usize,
            Published { _map: map, pages },
        );
        for page in published.pages.clone().step_by(1 << PAGE_BITS) {
            entry(page, true)
                .ok_or_else(|| Error::new("cannot map memory for a table of code"))?
                .store(address, Ordering::Release);
        }
        Ok(published)
    }

    /// # Safety
    /// Any compiled code at this address stays alive for `'a`.
    pub unsafe fn find<'a>(address: usize) -> Option<&'a CodeMap> {
        // SAFETY: a map outlives its entries, and the caller vouches for the rest.
        unsafe { (entry(address, false)?.load(Ordering::Acquire) as *const CodeMap).as_ref() }
    }

    pub fn site(&self, address: usize) -> Option<Site<'_>> {
        let (span, function) = self.functions
            [..self.functions.partition_point(|it| it.0.start <= address)]
            .last()
            .filter(|it| it.0.contains(&address))?;
        let line = self.lines[..self.lines.partition_point(|it| it.0 <= address)]
            .last()
            .filter(|it| it.0 >= span.start);
        Some(Site {
            function,
            position: line.map(|(_, it)| (&*self.files[it.file.index()], it.line, it.column)),
            code: self
                .traps
                .binary_search_by_key(&address, |it| it.0)
                .map_or(0, |at| self.traps[at].1),
        })
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        let entries = self
            .pages
            .clone()
            .step_by(1 << PAGE_BITS)
            .filter_map(|page| entry(page, false));
        entries.for_each(|it| it.store(0, Ordering::Release));
    }
}

/// A place in compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The name of the function, without its `$`.
    pub function: &'a str,
    /// The file, the line and the column of the `dbgloc` that is in force.
    pub position: Option<(&'a str, u32, u32)>,
    /// The code of a `hlt` here, or else zero.
    pub code: u16,
}

/// The compiled code at an address, if there is any. It takes no lock and allocates nothing, so a
/// signal handler may call it.
///
/// # Safety
/// Any compiled code there must stay alive for `'a`, as code that a thread is running does.
pub unsafe fn locate<'a>(address: *const u8) -> Option<Site<'a>> {
    // SAFETY: passed on to the caller.
    unsafe { CodeMap::find(address.addr()) }?.site(address.addr())
}
