//! The syntax tree of a source's top-level definitions. Function bodies have no tree: they go
//! straight to the checker.

use std::borrow::Cow;
use std::ops::Range;

use super::{Span, quote};
use crate::image::{Binding, SourceType, SymbolKind};
use crate::ir::{AbiType, Convention, Inlining, Signature, Ty, Width};

/// The bytes of a name or a string, without sigil, quotes or escapes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Name<'s> {
    pub bytes: Cow<'s, [u8]>,
    pub span: Span,
    /// Whether this is a global that the text wrote in quotes, which matters on Mach-O.
    pub is_quoted: bool,
}

impl Name<'_> {
    /// Returns a name with its own copy of `text`, as the builder needs.
    pub fn owned(text: &str, span: Span) -> Name<'static> {
        Name {
            bytes: text.as_bytes().to_vec().into(),
            span,
            is_quoted: false,
        }
    }

    fn to_static(&self) -> Name<'static> {
        Name {
            bytes: self.bytes.to_vec().into(),
            ..*self
        }
    }

    /// Returns the name as a message shows it: in backquotes, after `sigil`.
    pub fn quote(&self, sigil: &str) -> String {
        quote(&[sigil.as_bytes(), &self.bytes].concat())
    }
}

/// One top-level item of a source, with its names not yet resolved.
#[derive(Clone, Debug)]
pub(crate) enum Definition<'s> {
    Function(FunctionDef<'s>),
    Data(DataDef<'s>),
    Type(TypeDef<'s>),
    DebugFile(Name<'s>),
    DebugType(DebugTypeDef<'s>),
    /// A global that bodies on demand may use in this way. Only the builder makes one.
    Import(Name<'s>, Mention),
}

impl Definition<'_> {
    /// Returns the name of the global that this defines or imports, if there is one.
    pub fn global(&self) -> Option<&Name<'_>> {
        match self {
            Definition::Function(def) => Some(&def.name),
            Definition::Data(def) => Some(&def.name),
            Definition::Import(name, _) => Some(name),
            Definition::Type(_) | Definition::DebugFile(_) | Definition::DebugType(_) => None,
        }
    }

    /// Replaces each global name for which `rename` returns another. A definition whose own name is
    /// replaced is also exported, so that the other sources can refer to it by the new name.
    pub fn rename(&mut self, rename: &mut dyn FnMut(&[u8]) -> Option<Vec<u8>>) {
        let mut apply = |name: &mut Name| rename(&name.bytes).map(|it| name.bytes = it.into());
        let (name, linkage) = match self {
            Definition::Function(def) => {
                for (name, _) in &mut def.mentions {
                    apply(name);
                }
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
            Definition::Import(name, _) => {
                apply(name);
                return;
            }
            Definition::Type(_) | Definition::DebugFile(_) | Definition::DebugType(_) => return,
        };
        if apply(name).is_some() {
            linkage.export.get_or_insert(name.span);
        }
    }
}

/// The keywords before a definition. Each flag holds the span of its keyword, if that is present.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linkage<'s> {
    pub export: Option<Span>,
    pub thread: Option<Span>,
    pub common: Option<Span>,
    pub weak: Option<Span>,
    pub hidden: Option<Span>,
    pub inlining: Option<(Inlining, Span)>,
    /// The section's name, and its string of flags if one is given.
    pub section: Option<(Name<'s>, Option<Name<'s>>)>,
    /// The variable that a debugger is to find in the data.
    pub described: Option<Box<Described<'s>>>,
}

impl Linkage<'_> {
    /// Returns the binding that these keywords give to a symbol of this kind.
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
    /// Each mention of a global in the body, in order.
    pub mentions: Vec<(Name<'s>, Mention)>,
    /// For text, the byte range from just after the `(` to the end of the body. For a built module,
    /// the range starts at the definition's index.
    pub body: Range<usize>,
    /// An estimate of the number of IR values in the body.
    pub size: usize,
    /// Whether the text of the body has a string, as only the description of a variable does.
    pub has_strings: bool,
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
    /// The span of the first item that is not all zeros.
    pub first_content: Option<Span>,
}

/// A run of a data definition's contents. Adjacent numbers and strings make one `Bytes`.
#[derive(Clone, Debug)]
pub(crate) enum Item<'s> {
    Bytes(Vec<u8>),
    Zeros(u64),
    /// The address of a global, stored with this width, plus an offset.
    Address(Name<'s>, Width, i64),
}

impl<'s> DataDef<'s> {
    /// Lets `append` add bytes to the end of the data. `span` is the token that they come from.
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

    /// Appends the low `width` bytes of a number, in little-endian order.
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
    /// The layout of a type that the JIT already has. If present, it overrides the other fields.
    pub known: Option<std::sync::Arc<crate::ir::Aggregate>>,
}

/// A member of a structure, or of one variant of a union.
#[derive(Clone, Debug)]
pub(crate) struct Field<'s> {
    pub kind: FieldKind<'s>,
    /// The length of an array. `None` means one element.
    pub count: Option<Number>,
    /// Whether this is the first field of its variant, and so lies at offset zero.
    pub starts_variant: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum FieldKind<'s> {
    /// A number or a vector of this width. The flag is false for an integer.
    Scalar(Width, bool),
    Aggregate(Name<'s>),
}

/// A variable or a field, as a debugger is to show it.
#[derive(Clone, Debug)]
pub(crate) struct Described<'s> {
    pub name: Name<'s>,
    pub ty: SourceType,
    /// The span of the type's last token.
    pub type_span: Span,
}

impl Described<'_> {
    pub fn to_static(&self) -> Described<'static> {
        Described {
            name: self.name.to_static(),
            ty: self.ty.clone(),
            type_span: self.type_span,
        }
    }
}

/// A structure, as a debugger is to show it.
#[derive(Clone, Debug)]
pub(crate) struct DebugTypeDef<'s> {
    pub name: Name<'s>,
    pub size: Number,
    /// Each field, with its offset.
    pub fields: Vec<(Described<'s>, Number)>,
}

impl DebugTypeDef<'_> {
    pub fn to_static(&self) -> DebugTypeDef<'static> {
        let fields = self.fields.iter().map(|it| (it.0.to_static(), it.1));
        DebugTypeDef {
            name: self.name.to_static(),
            size: self.size,
            fields: fields.collect(),
        }
    }
}

/// Appends a parameter or an argument to a signature, or the `...` if `next` is `None`. An error is
/// the message for the rule that this breaks.
pub(crate) fn extend<A>(
    signature: &mut Signature<A>,
    next: Option<AbiType<A>>,
    is_call: bool,
) -> Result<(), &'static str> {
    let has_env = |it: &Signature<A>| it.params.iter().any(|it| matches!(it, AbiType::Env));
    let is_special = matches!(next, None | Some(AbiType::Env));
    match next {
        None if signature.convention == Convention::Tail => return Err(NO_VARIADIC_TAILCC),
        None if signature.named.is_some() => return Err("a call can have only one `...`"),
        Some(AbiType::Env) if has_env(signature) => return Err("there can be only one `env`"),
        Some(AbiType::Base(Ty::V128)) if signature.named.is_some() => {
            return Err("a vector cannot be a variable argument; pass its address");
        }
        None => signature.named = Some(signature.params.len()),
        Some(ty) => signature.params.push(ty),
    }
    if is_special && is_call && signature.named.is_some() && has_env(signature) {
        return Err("a call cannot have both `env` and `...`");
    }
    Ok(())
}

pub(crate) const NO_VARIADIC_TAILCC: &str = "`tailcc` takes no `...`";

/// The start of the name of each type that the builder makes for a list of results.
pub(crate) const RESULTS_PREFIX: &str = "results.";
