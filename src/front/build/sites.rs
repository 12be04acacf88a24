//! Records where each call of the builder was made, so that an error can point at it.
//!
//! A *site* is one call of a builder method, and a function's sites are numbered in order. For
//! built input a [`Span`] is a pair of sites. The first is the call at which an error is reported.
//! The second is the call that made the value, variable or block that the error is about.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::base::{Excerpt, Id, IdVec, id};
use crate::front::syntax::{Span, quote};

id! {
    /// The number of a site within its function.
    SiteId
}

id! {
    /// A name that the author gave to a variable or a block.
    NameId
}

/// Where a value, a variable or a block was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    /// The tag of the function that made it.
    owner: u32,
    pub site: SiteId,
}

/// A place in the author's own input, which errors show in the place of the Rust line.
#[derive(Clone)]
struct Position {
    /// The first site that has this position. It applies until the next position's first site.
    first: SiteId,
    file: Arc<str>,
    line: u32,
    column: u32,
}

/// The Rust line of each site.
pub(super) type SiteList = IdVec<SiteId, &'static Location<'static>>;

/// The sites of one function, or of one other definition.
pub(super) struct Sites {
    /// A tag that no other `Sites` has, not even a clone.
    owner: u32,
    /// The functions that this one was cloned from, each with the first site that it does not share
    /// with this one.
    ancestors: Vec<Origin>,
    list: SiteList,
    positions: Vec<Position>,
    /// The sites that make something with a name, in increasing order.
    named: Vec<(SiteId, NameId)>,
    names: IdVec<NameId, Box<str>>,
}

/// Returns a number that is not returned again until four billion others have been.
pub(super) fn new_tag() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Sites {
    /// Returns a list with room for `capacity` sites, whose first site is the caller.
    #[track_caller]
    pub fn new(capacity: usize) -> Sites {
        Sites::in_list(SiteList::with_capacity(capacity))
    }

    /// Works as [`Self::new`] does, in the buffer of another list.
    #[track_caller]
    pub fn in_list(list: SiteList) -> Sites {
        let mut sites = Sites {
            owner: new_tag(),
            ancestors: Vec::new(),
            list: list.emptied(),
            positions: Vec::new(),
            named: Vec::new(),
            names: IdVec::default(),
        };
        sites.add();
        sites
    }

    /// Gives up the list's buffer, for [`Self::in_list`].
    pub fn take_list(&mut self) -> SiteList {
        std::mem::take(&mut self.list)
    }

    /// Makes all the sites so far stand for the first call of `other`.
    pub fn attribute_to(&mut self, other: &Sites) {
        self.list.fill(other.list[SiteId::new(0)]);
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Adds the caller as a new site, which becomes the current one.
    #[track_caller]
    #[inline]
    pub fn add(&mut self) {
        self.list.push(Location::caller());
    }

    /// Returns the origin of what the current site makes.
    #[inline]
    pub fn origin(&self) -> Origin {
        Origin {
            owner: self.owner,
            site: SiteId::new(self.list.len() - 1),
        }
    }

    /// Returns whether this very function made something, and not one that it was cloned from.
    #[inline(always)]
    pub fn is_own(&self, origin: Origin) -> bool {
        origin.owner == self.owner
    }

    /// Returns whether this function may use something: it made it, or inherited it in a clone.
    #[inline]
    pub fn owns(&self, origin: Origin) -> bool {
        let is_inherited = |from: &Origin| from.owner == origin.owner && origin.site < from.site;
        self.is_own(origin) || self.ancestors.iter().any(is_inherited)
    }

    /// Returns the span of the current site.
    #[inline]
    pub fn here(&self) -> Span {
        Span::new(self.list.len() - 1, self.list.len() - 1)
    }

    /// Returns the span of the current site's use of something that was made at `origin`.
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

    /// Gives the following sites a position in the author's input.
    pub fn move_to(&mut self, file: &str, line: u32, column: u32) {
        let file = match self.positions.last() {
            Some(last) if *last.file == *file => last.file.clone(),
            _ => file.into(),
        };
        // A position that is given before any other call applies to the function's own site too.
        let first = if self.len() == 1 { 0 } else { self.len() };
        self.positions.push(Position {
            first: SiteId::new(first),
            file,
            line,
            column,
        });
    }

    /// Returns the place of a site: its position if it has one, and otherwise its Rust line.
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

    /// Returns what a message calls the thing that a span is about: its name, or where it was made.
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

/// The clone gets a new tag, so neither copy may use what the other makes from now on.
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
