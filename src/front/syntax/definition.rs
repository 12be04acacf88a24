//! The definitions of a source, but for the bodies of its functions.

use std::borrow::Cow;
use std::ops::Range;

use super::{Span, quote};
use crate::image::{Binding, SymbolKind};
use crate::ir::{AbiType, Inlining, Signature, Width};

/// The bytes of a name or a string, without sigil, quotes or escapes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Name<'s> {
    pub bytes: Cow<'s, [u8]>,
    pub span: Span,
    /// It is a global that text has put in quotes.
    pub is_quoted: bool,
}

impl Name<'_> {
    pub fn owned(text: &str, span: Span) -> Name<'static> {
        Name {
            bytes: text.as_bytes().to_vec().into(),
            span,
            is_quoted: false,
        }
    }

    /// As a message shows it.
    pub fn quote(&self, sigil: &str) -> String {
        quote(&[sigil.as_bytes(), &self.bytes].concat())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Definition<'s> {
    Function(FunctionDef<'s>),
    Data(DataDef<'s>),
    Type(TypeDef<'s>),
    DebugFile(Name<'s>),
}

impl Definition<'_> {
    /// Replaces each global name for which `rename` has another. If that is the definition's own, it
    /// is exported, so that the other sources mean it by that name too.
    pub fn rename(&mut self, rename: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>) {
        let mut apply = |name: &mut Name| rename(&name.bytes).map(|it| name.bytes = it.into());
        let (name, linkage) = match self {
            Definition::Function(def) => {
                (def.mentions.iter_mut()).for_each(|(name, _)| _ = apply(name));
                (&mut def.name, &mut def.linkage)
            }
            Definition::Data(def) => {
                for item in &mut def.items {
                    if let Item::Address(name, ..) = item {
                        apply(name);
                    }
                }
                (&mut def.name, &mut def.linkage)
            }
            Definition::Type(_) | Definition::DebugFile(_) => return,
        };
        if apply(name).is_some() {
            linkage.export.get_or_insert(name.span);
        }
    }
}

/// Each flag is the place of its keyword.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linkage<'s> {
    pub export: Option<Span>,
    pub thread: Option<Span>,
    pub common: Option<Span>,
    pub weak: Option<Span>,
    pub hidden: Option<Span>,
    pub inlining: Option<(Inlining, Span)>,
    /// The name and the flags.
    pub section: Option<(Name<'s>, Option<Name<'s>>)>,
}

impl Linkage<'_> {
    pub fn binding(&self, kind: SymbolKind) -> Binding {
        if self.common.is_some() && kind == SymbolKind::Data {
            Binding::Common
        } else if self.weak.is_some() {
            Binding::Weak
        } else if self.export.is_some() || self.hidden.is_some() {
            Binding::Global
        } else {
            Binding::Local
        }
    }
}

/// An integer as written, wrapped to 64 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub bits: u64,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct FunctionDef<'s> {
    pub linkage: Linkage<'s>,
    pub name: Name<'s>,
    pub signature: Signature<Name<'s>>,
    /// Each global that the body names.
    pub mentions: Vec<(Name<'s>, Mention)>,
    /// Its bytes in a text, from the parameters on; or its place among a module's functions.
    pub body: Range<usize>,
    /// Roughly, in IR values.
    pub size: usize,
}

/// How a global name is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mention {
    pub is_thread_local: bool,
    pub is_extern: bool,
    pub is_callee: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DataDef<'s> {
    pub linkage: Linkage<'s>,
    pub name: Name<'s>,
    pub align: Option<Number>,
    pub items: Vec<Item<'s>>,
    /// The first item that is not all zeros.
    pub first_content: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) enum Item<'s> {
    Bytes(Vec<u8>),
    Zeros(u64),
    /// With an offset.
    Address(Name<'s>, Width, i64),
}

impl<'s> DataDef<'s> {
    /// Adds the bytes that `append` adds to a vector.
    #[inline]
    pub fn push_with(&mut self, span: Span, append: impl FnOnce(&mut Vec<u8>)) {
        if !matches!(self.items.last(), Some(Item::Bytes(_))) {
            self.items.push(Item::Bytes(Vec::new()));
        }
        if let Some(Item::Bytes(bytes)) = self.items.last_mut() {
            let start = bytes.len();
            append(bytes);
            if self.first_content.is_none() && bytes[start..].iter().any(|&byte| byte != 0) {
                self.first_content = Some(span);
            }
        }
    }

    pub fn push_bytes(&mut self, bytes: &[u8], span: Span) {
        self.push_with(span, |all| all.extend_from_slice(bytes));
    }

    #[inline]
    pub fn push_bits(&mut self, width: Width, Number { bits, span }: Number) {
        self.push_with(span, |bytes| {
            // Copying all eight and dropping some is faster than a copy whose size varies.
            let end = bytes.len() + width.bytes() as usize;
            bytes.extend_from_slice(&bits.to_le_bytes());
            bytes.truncate(end);
        });
    }

    pub fn push_address(&mut self, name: Name<'s>, width: Width, offset: i64) {
        self.first_content.get_or_insert(name.span);
        self.items.push(Item::Address(name, width, offset));
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TypeDef<'s> {
    pub name: Name<'s>,
    pub align: Option<Number>,
    /// The size of an opaque type.
    pub size: Option<Number>,
    pub is_union: bool,
    pub fields: Vec<Field<'s>>,
    /// It has been laid out already, elsewhere.
    pub known: Option<std::sync::Arc<crate::ir::Aggregate>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Field<'s> {
    pub kind: FieldKind<'s>,
    pub count: Option<Number>,
    pub starts_variant: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum FieldKind<'s> {
    /// With whether it is a float.
    Scalar(Width, bool),
    Aggregate(Name<'s>),
}

/// Adds a parameter or an argument, or with `None` the `...`. The error is the rule that it breaks.
pub(crate) fn extend<A>(
    signature: &mut Signature<A>,
    next: Option<AbiType<A>>,
    is_call: bool,
) -> Result<(), &'static str> {
    let has_env = |it: &Signature<A>| it.params.iter().any(|it| matches!(it, AbiType::Env));
    let is_special = matches!(next, None | Some(AbiType::Env));
    match next {
        None if signature.named.is_some() => return Err("a call can have only one `...`"),
        Some(AbiType::Env) if has_env(signature) => return Err("there can be only one `env`"),
        None => signature.named = Some(signature.params.len()),
        Some(ty) => signature.params.push(ty),
    }
    if is_special && is_call && signature.named.is_some() && has_env(signature) {
        return Err("a call cannot have both `env` and `...`");
    }
    Ok(())
}
