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
    PositionId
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

#[derive(Clone, Copy)]
struct Site {
    call: &'static Location<'static>,
    position: Option<PositionId>,
    name: Option<NameId>,
}

pub(super) struct Sites {
    owner: u32,
    /// Those that this is a clone of, and the first site that it does not share with each.
    ancestors: Vec<Origin>,
    list: IdVec<SiteId, Site>,
    positions: IdVec<PositionId, (Arc<str>, u32, u32)>,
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
        let (ancestors, positions, names) = Default::default();
        let mut sites = Sites {
            owner: new_tag(),
            ancestors,
            list: IdVec::with_capacity(capacity),
            positions,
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
        let position = self.positions.len().checked_sub(1).map(PositionId::new);
        self.list.push(Site {
            call: Location::caller(),
            position,
            name: None,
        });
    }

    #[inline]
    pub fn origin(&self) -> Origin {
        Origin {
            owner: self.owner,
            site: SiteId::new(self.list.len() - 1),
        }
    }

    #[inline]
    pub fn owns(&self, origin: Origin) -> bool {
        origin.owner == self.owner
            || (self.ancestors.iter()).any(|it| it.owner == origin.owner && origin.site < it.site)
    }

    #[inline]
    pub fn here(&self) -> Span {
        self.about(self.origin())
    }

    #[inline]
    pub fn about(&self, origin: Origin) -> Span {
        Span::new(self.list.len() - 1, origin.site.index())
    }

    /// Names what the current site makes.
    pub fn set_name(&mut self, name: &str) {
        let site = self.origin().site;
        self.list[site].name = Some(self.names.push(name.into()));
    }

    pub fn copy_name(&mut self, from: Origin) {
        let site = self.origin().site;
        self.list[site].name = self.list[from.site].name;
    }

    pub fn move_to(&mut self, file: &str, line: u32, column: u32) {
        let same = self.positions.iter().last().filter(|it| *it.0 == *file);
        let file = same.map_or_else(|| file.into(), |it| it.0.clone());
        let position = self.positions.push((file, line, column));
        if self.list.len() == 1 {
            self.list[SiteId::new(0)].position = Some(position);
        }
    }

    pub fn excerpt(&self, site: usize) -> Excerpt {
        let Site { call, position, .. } = self.list[SiteId::new(site)];
        let given = position
            .map(|it| &self.positions[it])
            .map(|it| (&*it.0, it.1, it.2));
        let (file, line, column) = given.unwrap_or((call.file(), call.line(), call.column()));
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
        match self.list[SiteId::new(site)].name {
            Some(name) => quote(self.names[name].as_bytes()),
            None => {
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
            names: self.names.clone(),
        }
    }
}
