//! What is known of a name after it has been compiled.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::shape::prototype;
use super::signature::Signature;
use super::{Shape, name};
use crate::base::Error;
use crate::front::Program;
use crate::image::{Symbol, SymbolInfo, SymbolKind, Symbols};
use crate::ir::{self, AbiType, Aggregate, Prototype};

/// A function or data that a [`Module`](super::Module) or an [`Engine`](super::Engine) defines.
///
/// It displays as the head of its IL: `function l $add(l, l)`, or `data $table`.
#[derive(Clone, Debug)]
pub struct Definition {
    pub(super) name: Box<[u8]>,
    pub(super) symbol: Symbol,
    pub(super) size: usize,
    pub(super) thread_local: bool,
    /// `None` for data.
    pub(super) signature: Option<Prototype>,
    source: Option<Arc<str>>,
}

impl Definition {
    /// Returns those of the program's definitions that are `wanted`, sorted by name. Their sizes are
    /// not set yet.
    pub(super) fn all(program: &Program, wanted: impl Fn(&SymbolInfo) -> bool) -> Vec<Definition> {
        let module = &program.declared.module;
        let signature = |symbol| module.defined_as[symbol].map(|it| module.prototype(it));
        let mut all = Definition::among(&module.symbols, signature, wanted);
        let sources: Vec<Arc<str>> = program.sources.iter().map(|it| it.name().into()).collect();
        for definition in &mut all {
            let index = program.declared.defining_file(definition.symbol);
            definition.source = index.map(|it| sources[it].clone());
        }
        all
    }

    pub(super) fn among(
        symbols: &Symbols,
        mut signature: impl FnMut(Symbol) -> Option<Prototype>,
        wanted: impl Fn(&SymbolInfo) -> bool,
    ) -> Vec<Definition> {
        let defined = symbols
            .entries()
            .filter(|it| it.1.kind != SymbolKind::Import && wanted(it.1));
        let definition = |(symbol, info): (Symbol, &SymbolInfo)| Definition {
            name: info.name.clone(),
            symbol,
            size: 0,
            thread_local: info.thread_local,
            signature: signature(symbol),
            source: None,
        };
        let mut all: Vec<_> = defined.map(definition).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The name, without its `$`.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// The name of the [`Source`](crate::Source) whose definition was linked. A loaded object has none.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// Whether it is a function, and not data.
    pub fn is_function(&self) -> bool {
        self.signature.is_some()
    }

    /// The size in bytes of the data or of the machine code. For a lazy or tiered function, that
    /// is the stub that leads to its code.
    pub fn size(&self) -> usize {
        self.size
    }

    /// A function's parameters.
    pub fn parameters(&self) -> Vec<Shape> {
        self.signature
            .iter()
            .flat_map(|it| &it.params)
            .map(Shape::of)
            .collect()
    }

    /// A function's result, if it has one.
    pub fn result(&self) -> Option<Shape> {
        self.signature.as_ref()?.result.as_ref().map(Shape::of)
    }

    /// Whether it takes further arguments after its parameters.
    pub fn is_variadic(&self) -> bool {
        self.signature.as_ref().is_some_and(|it| it.named.is_some())
    }

    /// Whether code that was compiled to call `self` can call `other`.
    pub(super) fn is_called_like(&self, other: &Definition) -> bool {
        self.signature
            .as_ref()
            .zip(other.signature.as_ref())
            .is_some_and(|(a, b)| is_alike(a, b))
    }

    pub(super) fn expect_function(&self) -> Result<&Prototype, Error> {
        let is_data = || Error::new(format!("{} is data, not a function", name(&self.name)));
        self.signature.as_ref().ok_or_else(is_data)
    }

    /// Checks that this is a function that Rust can call as an `S`.
    pub(super) fn check<S: Signature>(&self) -> Result<(), Error> {
        let signature = self.expect_function()?;
        if is_alike(signature, &prototype(&S::params(), S::result().as_ref())) {
            return Ok(());
        }
        let mut message = format!(
            "`{self}` cannot be called as `{}`",
            std::any::type_name::<S>()
        );
        if signature.named.is_some() || signature.types().any(|it| matches!(it, AbiType::Env)) {
            message +=
                "; use `dynamic` for `env`, and call its `address` to pass further arguments";
        } else if signature
            .types()
            .any(|it| matches!(it, AbiType::Aggregate(_)))
        {
            message += "; an aggregate needs a `structure!` with the same fields";
        }
        Err(Error::new(message))
    }
}

pub(super) fn is_alike(a: &Prototype, b: &Prototype) -> bool {
    let is_same = |(a, b): (&AbiType<Arc<Aggregate>>, &AbiType<Arc<Aggregate>>)| match (a, b) {
        (AbiType::Aggregate(a), AbiType::Aggregate(b)) => a.has_fields_of(b),
        _ => a.map(|_| ()) == b.map(|_| ()),
    };
    let shape = |it: &Prototype| (it.params.len(), it.named, it.result.is_some());
    shape(a) == shape(b) && a.types().zip(b.types()).all(is_same)
}

impl fmt::Display for Definition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = name(&self.name);
        let Some(signature) = &self.signature else {
            let thread = if self.thread_local { "thread " } else { "" };
            return write!(out, "{thread}data {name}");
        };
        let spell =
            |ty: &AbiType<Arc<Aggregate>>| ir::print::abi_type(ty, |it| it.name.to_string());
        let result = signature
            .result
            .as_ref()
            .map_or(String::new(), |ty| spell(ty) + " ");
        let mut params: Vec<_> = signature.params.iter().map(spell).collect();
        params.extend(signature.named.map(|_| "...".into()));
        write!(out, "function {result}{name}({})", params.join(", "))
    }
}
