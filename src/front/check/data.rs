//! Data definitions.

use super::{Declarations, GIB, Rules};
use crate::front::syntax::{DataDef, Item, Mention, Name, Problem};
use crate::image::{
    Binding, Contents, Data, Datum, Format, SectionFlags, SectionId, SymbolKind, Width,
};

const DEFAULT_ALIGNMENT: u32 = 8;
const MOST_ZEROS: u64 = 1 << 40;
/// Code finds data by a 32-bit distance. This leaves room for the code itself.
const MOST_NEAR: u64 = (1 << 31) - (1 << 26);
/// Zeroed data that would take the near data past this goes after it, and is found through the GOT.
const MOST_NEAR_BY_CHOICE: u64 = 1 << 28;
/// AArch64 finds the executable's thread-locals, those of other objects too, by a 24-bit offset.
const MOST_NEAR_IN_THREAD: u64 = 1 << 20;

/// The bytes of all data so far, with room for padding.
#[derive(Default)]
pub(super) struct Totals {
    stored: u64,
    zeros: u64,
    near: u64,
    thread_local: u64,
}

impl Declarations {
    pub(super) fn data(&mut self, def: &mut DataDef) {
        if let Some((_, span)) = def.linkage.inlining {
            self.log
                .error(|| Problem::new(span, "only a function can be inlined or not"));
        }
        let align = def.align.map_or(DEFAULT_ALIGNMENT, |it| self.alignment(it));
        let (limits, is_common) = (self.rules.limits, def.linkage.common.is_some());
        let section = (!is_common)
            .then(|| self.section(&def.linkage, SymbolKind::Data))
            .flatten();
        let is_thread_local = def.linkage.thread.is_some()
            || section.is_some_and(|it| self.module.sections[it].has(SectionFlags::THREAD_LOCAL));
        let (mut size, mut align) = (0u64, u64::from(align));
        self.check_placement(def, align, is_thread_local);
        self.check_destructors(def, section);
        let mut items = Vec::with_capacity(def.items.len());
        for item in def.items.drain(..) {
            if let Item::Address(name, width, _) = &item {
                self.check_address(name, *width, size, section);
                align = align.max(limits.address_alignment);
            }
            size = size.saturating_add(items.push_mut(self.datum(item)).size());
        }

        let must_be_zero = is_common
            || section.is_some_and(|it| self.module.sections[it].contents == Contents::Zeros);
        let is_blank = items.iter().all(Datum::is_zeros);
        let is_stored = !must_be_zero
            && (section.is_some() || !is_blank || is_thread_local && !limits.has_blank_threads);
        let room = size.saturating_add(align);
        let is_far = limits.has_far_data
            && !is_stored
            && section.is_none()
            && def.linkage.thread.is_none()
            && self.totals.near.saturating_add(room) > MOST_NEAR_BY_CHOICE;
        self.count(
            &def.name,
            room,
            is_stored,
            is_far || is_common && limits.has_far_data,
        );

        let symbol = self.intern(&def.name);
        if is_common && self.module.symbols[symbol].binding == Binding::Common {
            let earlier = &self.module.data[self.symbols.definition_index(symbol)];
            (size, align) = (size.max(earlier.size), align.max(earlier.align));
        }
        if must_be_zero {
            self.require_zeros(def);
            items = vec![Datum::Zeros(size)];
        }
        let position = (SymbolKind::Data, self.module.data.len());
        self.define(symbol, &def.name, &def.linkage, position, section);
        let info = &mut self.module.symbols[symbol];
        info.is_far |= is_far;
        self.totals.thread_local += if info.thread_local { room.min(GIB) } else { 0 };
        self.module.data.push(Data {
            symbol,
            align,
            size,
            items,
        });
    }

    fn datum(&mut self, item: Item) -> Datum {
        match item {
            Item::Bytes(bytes) => Datum::Bytes(bytes),
            Item::Zeros(count) => Datum::Zeros(count),
            Item::Address(name, width, offset) => Datum::Address {
                symbol: self.refer(&name, Mention::default()),
                offset,
                width,
            },
        }
    }

    fn check_placement(&mut self, def: &DataDef, align: u64, is_thread_local: bool) {
        let (most, what) = match self.rules.limits {
            limits if is_thread_local => (limits.thread_alignment, "thread data"),
            limits => (limits.data_alignment, "data"),
        };
        if let Some(number) = def.align.filter(|_| align > most) {
            let message = format!("this target aligns {what} to at most {most}");
            self.log.error(|| Problem::new(number.span, message));
        }
        // A linker directive gives its alignment, and has no escapes.
        if self.rules.format == Format::Coff
            && def.linkage.common.is_some()
            && def.name.bytes.contains(&b'"')
        {
            let message = "on this target, the name of `common` data cannot hold a quote";
            self.log.error(|| Problem::new(def.name.span, message));
        }
    }

    fn check_address(
        &mut self,
        name: &Name,
        width: Width,
        offset: u64,
        section: Option<SectionId>,
    ) {
        let Rules { format, limits, .. } = self.rules;
        let message = if width < limits.narrowest_address {
            format!(
                "this target cannot hold an address in {} bits",
                width.bits()
            )
        } else if !offset.is_multiple_of(limits.address_alignment) {
            format!(
                "this target needs an address at a multiple of {} bytes",
                limits.address_alignment
            )
        } else if section.is_some_and(|it| !self.module.sections[it].holds_addresses(format)) {
            "this target cannot hold an address in a section of `__TEXT`".into()
        } else {
            return;
        };
        self.log.error(|| Problem::new(name.span, message));
    }

    fn require_zeros(&mut self, def: &DataDef) {
        if let Some(span) = def.first_content {
            let message = match def
                .linkage
                .section
                .as_ref()
                .filter(|_| def.linkage.common.is_none())
            {
                Some((name, _)) => format!("section {} can hold only zeros", name.quote("")),
                None => "`common` data can hold only zeros".into(),
            };
            self.log.error(|| Problem::new(span, message));
        }
    }

    fn count(&mut self, name: &Name, size: u64, is_stored: bool, is_far: bool) {
        let Totals {
            stored,
            zeros,
            near,
            ..
        } = &mut self.totals;
        let by_kind = match is_stored {
            true => (stored, GIB, "initialised data over the limit of 1 GiB"),
            false => (zeros, MOST_ZEROS, "zeroed data over the limit of 1 TiB"),
        };
        let by_reach = (near, MOST_NEAR, "data beyond the 2 GiB that code can reach");
        for (total, limit, what) in [by_kind].into_iter().chain((!is_far).then_some(by_reach)) {
            if size > limit - *total {
                let message = format!("{} takes the {what}", name.quote("$"));
                return self.log.error(|| Problem::new(name.span, message));
            }
            *total += size;
        }
    }

    pub(super) fn mark_far_threads(&mut self) {
        if self.totals.thread_local > MOST_NEAR_IN_THREAD {
            (self.module.symbols.iter_mut()).for_each(|info| info.is_far |= info.thread_local);
        }
    }
}
