//! Prints a built module's definitions as IL. The IR's own printer prints function bodies.

use std::fmt::{self, Display, Formatter};

use super::value::Kind;
use super::{Item, Value};
use crate::front::syntax::{
    self, Definition, Described, Field, FieldKind, Linkage, Number, TypeDef,
};
use crate::image::quoted;
use crate::ir::print::{global, lanes, letter};
use crate::ir::{Inlining, Width};

/// A constant in a data definition. Its bytes have been merged with their neighbours', and this
/// records where they are, so that it can print as a number.
pub(super) struct Constant {
    /// The index of the `Bytes` item that holds the constant.
    pub item: usize,
    /// The offset in that item at which the constant ends.
    pub end: usize,
    pub value: Value,
}

/// Returns the IL of a definition. For a function it returns only the linkage.
pub(super) fn definition(definition: &Definition, constants: &[Constant]) -> String {
    let align = |it: Option<Number>| it.map_or(1, |it| it.bits);
    match definition {
        Definition::Function(def) => linkage(&def.linkage),
        Definition::Data(def) => {
            let name = global(&def.name.bytes);
            let items = items(&def.items, constants).join(", ");
            let linkage = linkage(&def.linkage);
            let align = align(def.align);
            format!("{linkage}data {name} = align {align} {{ {items} }}")
        }
        Definition::Type(def) => {
            let name = def.name.bytes.escape_ascii();
            let align = align(def.align);
            format!("type :{name} = align {align} {{ {} }}", members(def))
        }
        Definition::Import(name, _) => format!("# imports {}", global(&name.bytes)),
        Definition::DebugFile(name) => format!("dbgfile {}", quoted(&name.bytes)),
        Definition::DebugType(def) => {
            let field = |(it, offset): &(Described, Number)| {
                format!("{} {} {}", quoted(&it.name.bytes), it.ty, offset.bits)
            };
            let fields = Vec::from_iter(def.fields.iter().map(field)).join(", ");
            let name = quoted(&def.name.bytes);
            format!("dbgtype {name} = {} {{ {fields} }}", def.size.bits)
        }
    }
}

/// Returns the keywords of a linkage, each followed by a space.
fn linkage(it: &Linkage) -> String {
    let inlining = it.inlining.map(|(inlining, _)| match inlining {
        Inlining::Always => "inline ",
        _ => "noinline ",
    });
    let flags = [
        (it.export, "export "),
        (it.weak, "weak "),
        (it.hidden, "hidden "),
        (it.thread, "thread "),
        (it.common, "common "),
    ];
    let mut text: String = flags
        .into_iter()
        .filter(|(flag, _)| flag.is_some())
        .map(|(_, word)| word)
        .chain(inlining)
        .collect();
    // The builder always gives a section a string of flags, though it may be empty.
    if let Some((name, Some(flags))) = &it.section {
        text += &format!("section {} {} ", quoted(&name.bytes), quoted(&flags.bytes));
    }
    if let Some(it) = &it.described {
        text += &format!("dbgglobal {}, {} ", quoted(&it.name.bytes), it.ty);
    }
    text
}

/// Returns the text between a type's outer braces: the size of an opaque type, the variants of a
/// union, each in its own braces, or the fields of a structure.
fn members(def: &TypeDef) -> String {
    let field = |it: &Field| {
        let count = it.count.map_or(1, |it| it.bits);
        match &it.kind {
            FieldKind::Scalar(Width::Word, is_float) if *is_float => format!("s {count}"),
            FieldKind::Scalar(Width::Long, is_float) if *is_float => format!("d {count}"),
            FieldKind::Scalar(width, _) => format!("{} {count}", letter(*width)),
            FieldKind::Aggregate(name) => format!(":{} {count}", name.bytes.escape_ascii()),
        }
    };
    let variants = def.fields.chunk_by(|_, next| !next.starts_variant);
    let variant = |fields: &[Field]| Vec::from_iter(fields.iter().map(field)).join(", ");
    let variants = Vec::from_iter(variants.map(variant)).join(" } { ");
    match def.size {
        Some(size) => size.bits.to_string(),
        None if def.is_union => format!("{{ {variants} }}"),
        None => variants,
    }
}

/// Returns the IL of each item of data, with the constants split out of the runs of bytes.
fn items(items: &[syntax::Item], constants: &[Constant]) -> Vec<String> {
    let mut shown = Vec::new();
    let mut constants = constants.iter().peekable();
    let string_item = |bytes: &[u8]| (!bytes.is_empty()).then(|| Item::Bytes(bytes).to_string());
    for (index, item) in items.iter().enumerate() {
        match item {
            syntax::Item::Bytes(bytes) => {
                let mut done = 0;
                while let Some(&Constant { end, value, .. }) =
                    constants.next_if(|it| it.item == index)
                {
                    let start = end - value.ty().width().bytes() as usize;
                    shown.extend(string_item(&bytes[done..start]));
                    done = end;
                    shown.push(Item::Constant(value).to_string());
                }
                shown.extend(string_item(&bytes[done..]));
            }
            syntax::Item::Zeros(count) => shown.push(Item::Zeros(*count).to_string()),
            syntax::Item::Address(name, width, offset) => {
                shown.push(address(*width, &name.bytes, *offset))
            }
        }
    }
    shown
}

/// Returns the IL of a data item that holds the address of `name` plus `offset`.
fn address(width: Width, name: &[u8], offset: i64) -> String {
    format!("{} {} + {offset}", letter(width), global(name))
}

impl Display for Item<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Item::Constant(value) if let Kind::Lanes(bytes, lane) = value.kind => {
                let lanes = lanes(u128::from_le_bytes(bytes), lane);
                write!(out, "{} {}", lane.letter(), lanes.join(" "))
            }
            Item::Constant(value) => match value.ty() {
                ty if ty.held().is_float() => write!(out, "{ty} {value}"),
                ty => write!(out, "{} {value}", letter(ty.width())),
            },
            Item::Bytes(bytes) => write!(out, "b {}", quoted(bytes)),
            Item::Zeros(count) => write!(out, "z {count}"),
            Item::Address(name, offset) => {
                out.write_str(&address(Width::Long, name.as_bytes(), offset))
            }
        }
    }
}
