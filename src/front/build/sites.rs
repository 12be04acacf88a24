//! Where each call of the builder was made.
//!
//! A span is two sites here: that of the call, and that of the thing which the call names.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::base::{Excerpt, Id, IdVec, id};
use crate::front::syntax::{Span, quote};

id! {
    SiteId
}

id! {
    NameId
}

/// Where a value, a variable or a block was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    owner: u32,
    pub site: SiteId,
}

/// A place in the author's own input.
#[derive(Clone)]
struct Position {
    /// It holds from this site until the next position's.
    first: SiteId,
    file: Arc<str>,
    line: u32,
    column: u32,
}

pub(super) struct Sites {
    owner: u32,
    /// Those that this is a clone of, and the first site that it does not share with each.
    ancestors: Vec<Origin>,
    list: IdVec<SiteId, &'static Location<'static>>,
    positions: Vec<Position>,
    /// The sites that make something with a name, in order.
    named: Vec<(SiteId, NameId)>,
    names: IdVec<NameId, Box<str>>,
}

/// A number that is not handed out again, short of four billion others.
pub(super) fn new_tag() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Sites {
    /// The caller is the first site.
    #[track_caller]
    pub fn new(capacity: usize) -> Sites {
        let (ancestors, positions, named, names) = Default::default();
        let mut sites = Sites {
            owner: new_tag(),
            ancestors,
            list: IdVec::with_capacity(capacity),
            positions,
            named,
            names,
        };
        sites.add();
        sites
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Makes the caller the current site.
    #[track_caller]
    #[inline]
    pub fn add(&mut self) {
        self.list.push(Location::caller());
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        Origin {
            owner: self.owner,
            site: SiteId::new(self.list.len() - 1),
        }
    }

    /// Whether this very function made it, and not one that it is a clone of.
    #[inline(always)]
    pub fn is_own(&self, origin: Origin) -> bool {
        origin.owner == self.owner
    }

    #[inline]
    pub fn owns(&self, origin: Origin) -> bool {
        self.is_own(origin)
            || (self.ancestors.iter()).any(|it| it.owner == origin.owner && origin.site < it.site)
    }

    #[inline]
    pub fn here(&self) -> Span {
        Span::new(self.list.len() - 1, self.list.len() - 1)
    }

    #[inline]
    pub fn about(&self, origin: Origin) -> Span {
        Span::new(self.list.len() - 1, origin.site.index())
    }

    /// Names what the current site makes.
    pub fn set_name(&mut self, name: &str) -> NameId {
        let name = self.names.push(name.into());
        self.repeat_name(name);
        name
    }

    /// Gives what the current site makes a name that an earlier one has.
    pub fn repeat_name(&mut self, name: NameId) {
        self.named.push((self.origin().site, name));
    }

    pub fn move_to(&mut self, file: &str, line: u32, column: u32) {
        let file = match self.positions.last() {
            Some(last) if *last.file == *file => last.file.clone(),
            _ => file.into(),
        };
        // A position that comes before any other call is that of the function itself too.
        let first = if self.len() == 1 { 0 } else { self.len() };
        self.positions.push(Position {
            first: SiteId::new(first),
            file,
            line,
            column,
        });
    }

    pub fn excerpt(&self, site: usize) -> Excerpt {
        let site = SiteId::new(site);
        let earlier = &self.positions[..self.positions.partition_point(|it| it.first <= site)];
        let (file, line, column) = match (earlier.last(), self.list[site]) {
            (Some(given), _) => (&*given.file, given.line, given.column),
            (None, call) => (call.file(), call.line(), call.column()),
        };
        Excerpt {
            file: file.into(),
            line: line as usize,
            column: column as usize,
            function: None,
            shown: None,
        }
    }

    /// What a message calls the thing that a span names.
    pub fn name(&self, span: Span) -> String {
        let site = span.range().end;
        match self.named.binary_search_by_key(&site, |it| it.0.index()) {
            Ok(at) => quote(self.names[self.named[at].1].as_bytes()),
            Err(_) => {
                let Excerpt { file, line, .. } = self.excerpt(site);
                format!("what {file}:{line} made")
            }
        }
    }
}

/// What the two make from now on is foreign to the other.
impl Clone for Sites {
    fn clone(&self) -> Sites {
        let parent = Origin {
            owner: self.owner,
            site: SiteId::new(self.list.len()),
        };
        Sites {
            owner: new_tag(),
            ancestors: [&self.ancestors[..], &[parent]].concat(),
            list: self.list.clone(),
            positions: self.positions.clone(),
            named: self.named.clone(),
            names: self.names.clone(),
        }
    }
}
