//! Data definitions, and the sections that they and functions may name.

use super::{GIB, Reader};
use crate::image::{Attributes, Binding, Contents, Data, Datum, Section, SectionId, SymbolKind};
use crate::parse::decode_string;
use crate::syntax::{DataDef, Item, Linkage, Problem, Span};

const DEFAULT_ALIGNMENT: u32 = 8;
const MOST_ZEROS: u64 = 1 << 40;

/// The bytes of all data so far, with room for padding.
#[derive(Default)]
pub(super) struct Totals {
    stored: u64,
    zeros: u64,
}

impl Reader<'_> {
    pub(super) fn data(&mut self, def: &DataDef) {
        let align = def.align.map_or(DEFAULT_ALIGNMENT, |it| self.alignment(it));
        let mut items = Vec::with_capacity(1);
        for &(item, span) in &def.items {
            self.push_item(&mut items, item, span);
        }
        let sizes = items.iter().map(Datum::size);
        let (mut size, mut align) = (sizes.fold(0, u64::saturating_add), u64::from(align));

        let is_common = def.linkage.common.is_some();
        let (section, contents) = self.section(def.linkage).filter(|_| !is_common).unzip();
        let must_be_zero = is_common || contents == Some(Contents::Zeros);
        let is_blank = items.iter().all(Datum::is_zeros);
        let is_stored = !must_be_zero && (section.is_some() || !is_blank);
        self.count(def.name, size.saturating_add(align), is_stored);

        let symbol = self.symbols.find(self.text, def.name);
        if is_common && self.symbols.infos[symbol].binding == Binding::Common {
            let earlier = &self.module.data[self.symbols.definition_index(symbol)];
            (size, align) = (size.max(earlier.size), align.max(earlier.align));
        }
        if must_be_zero {
            self.require_zeros(def);
            items = vec![Datum::Zeros(size)];
        }
        let position = (SymbolKind::Data, self.module.data.len());
        self.define(symbol, def.name, def.linkage, position, section);
        self.module.data.push(Data {
            symbol,
            align,
            size,
            items,
        });
    }

    fn push_item(&mut self, items: &mut Vec<Datum>, item: Item, span: Span) {
        match (item, items.last_mut()) {
            (Item::Bits(width, bits), Some(Datum::Bytes(bytes))) => {
                bytes.extend_from_slice(&bits.to_le_bytes()[..width.bytes() as usize]);
            }
            (Item::Text, Some(Datum::Bytes(bytes))) => {
                decode_string(&self.text[span.range()], bytes);
            }
            (Item::Bits(..) | Item::Text, _) => {
                items.push(Datum::Bytes(Vec::new()));
                self.push_item(items, item, span);
            }
            (Item::Zeros(count), _) => items.push(Datum::Zeros(count)),
            (Item::Address(width, offset), _) => {
                let symbol = self.refer(span, false);
                items.push(Datum::Address {
                    symbol,
                    offset,
                    width,
                });
            }
        }
    }

    fn require_zeros(&mut self, def: &DataDef) {
        let is_zero = |&(item, span): &(Item, Span)| match item {
            Item::Zeros(_) => true,
            Item::Bits(width, bits) => bits & width.mask() == 0,
            Item::Address(..) => false,
            Item::Text => {
                let mut bytes = Vec::new();
                decode_string(&self.text[span.range()], &mut bytes);
                bytes.iter().all(|&byte| byte == 0)
            }
        };
        if let Some(&(_, span)) = def.items.iter().find(|item| !is_zero(item)) {
            let message = match def.linkage.section.filter(|_| def.linkage.common.is_none()) {
                Some((name, _)) => format!("section {} can hold only zeros", name.quote(self.text)),
                None => "`common` data can hold only zeros".into(),
            };
            self.log.error(|| Problem::new(span, message));
        }
    }

    fn count(&mut self, name: Span, size: u64, is_stored: bool) {
        let (total, limit, what) = if is_stored {
            let what = "initialised data over the limit of 1 GiB";
            (&mut self.totals.stored, GIB, what)
        } else {
            let what = "zeroed data over the limit of 1 TiB";
            (&mut self.totals.zeros, MOST_ZEROS, what)
        };
        if size <= limit - *total {
            *total += size;
        } else {
            let message = format!("{} takes the {what}", name.quote(self.text));
            self.log.error(|| Problem::new(name, message));
        }
    }

    /// The section that a linkage names, and what it can hold.
    pub(super) fn section(&mut self, linkage: Linkage) -> Option<(SectionId, Contents)> {
        let (name_span, flags_span) = linkage.section?;
        let name = self.c_string(name_span);
        let flags = flags_span.map(|span| self.c_string(span));
        if name.is_empty() {
            (self.log).error(|| Problem::new(name_span, "a section needs a name"));
            return None;
        }
        let contents = match Attributes::new(&name, flags.as_deref().unwrap_or_default()) {
            Ok(attributes) => attributes.contents,
            Err(letter) => {
                let message = format!("unknown section flag `{}`", letter.escape_ascii());
                let problem = Problem::new(flags_span?, message);
                (self.log).error(|| problem.help("the usual flags are `a`, `w`, `x` and `T`"));
                return None;
            }
        };
        let sections = &mut self.module.sections;
        let id = *self.sections.entry(name).or_insert_with_key(|name| {
            let name = name[..].into();
            sections.push(Section { name, flags: None })
        });
        if sections[id].flags.is_none() {
            sections[id].flags = flags.map(Vec::into_boxed_slice);
        }
        Some((id, contents))
    }
}
