//! [`Definition`]: the name, size and signature of a compiled function or of data.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::signature::Signature;
use super::{Shape, is_alike};
use crate::base::Error;
use crate::front::Program;
use crate::image::{Symbol, SymbolInfo, SymbolKind, Symbols};
use crate::ir::{self, AbiType, Aggregate, Convention, Prototype};
use crate::jit::name;

/// A function or data that a [`Module`](crate::jit::Module) or an [`Engine`](crate::jit::Engine)
/// defines.
///
/// It displays like the first line of its IL, as in `function l $add(l, l)` or `data $table`.
#[derive(Clone, Debug)]
pub struct Definition {
    pub(crate) name: Box<[u8]>,
    /// The definition's symbol in its own module or piece.
    pub(crate) symbol: Symbol,
    pub(crate) size: usize,
    pub(crate) thread_local: bool,
    /// The signature of a function, or `None` for data.
    pub(crate) signature: Option<Prototype>,
    /// The bytes of stack arguments that a function frees. It is not known for a loaded object.
    pub(crate) freed: u32,
    source: Option<Arc<str>>,
}

impl Definition {
    /// Returns the program's definitions that `wanted` accepts, sorted by name. Their sizes are
    /// zero until the caller has linked the program and filled them in.
    pub(crate) fn all(program: &Program, wanted: impl Fn(&SymbolInfo) -> bool) -> Vec<Definition> {
        let module = &program.declared.module;
        let signature = |symbol| module.defined_as[symbol].map(|it| module.prototype(it));
        let mut all = Definition::among(&module.symbols, signature, wanted);
        let sources: Vec<Arc<str>> = program.sources.iter().map(|it| it.name().into()).collect();
        for definition in &mut all {
            let signature = module.defined_as[definition.symbol];
            definition.freed = signature.map_or(0, |it| program.declared.plans[it].freed);
            let index = program.declared.defining_file(definition.symbol);
            definition.source = index.map(|it| sources[it].clone());
        }
        all
    }

    /// Works as [`Self::all`] does for a table of symbols, with no names of sources.
    pub(crate) fn among(
        symbols: &Symbols,
        mut signature: impl FnMut(Symbol) -> Option<Prototype>,
        wanted: impl Fn(&SymbolInfo) -> bool,
    ) -> Vec<Definition> {
        let is_listed = |info: &SymbolInfo| {
            info.kind != SymbolKind::Import && !info.is_internal() && wanted(info)
        };
        let defined = symbols.entries().filter(|(_, info)| is_listed(info));
        let definition = |(symbol, info): (Symbol, &SymbolInfo)| Definition {
            name: info.name.clone(),
            symbol,
            size: 0,
            thread_local: info.thread_local,
            signature: signature(symbol),
            freed: 0,
            source: None,
        };
        let mut all: Vec<_> = defined.map(definition).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Returns the name, without its `$`.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// Returns the name of the [`Source`](crate::Source) whose definition was linked, or `None` for
    /// a loaded object.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// Returns whether this is a function, and not data.
    pub fn is_function(&self) -> bool {
        self.signature.is_some()
    }

    /// Returns the size in bytes of the data or of the machine code. For a lazy or tiered function,
    /// it is the size of the stub that leads to the code.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Returns the types of a function's parameters. Data has none.
    pub fn parameters(&self) -> Vec<Shape> {
        let params = self.signature.iter().flat_map(|it| &it.params);
        params.map(Shape::of).collect()
    }

    /// Returns the type of a function's result, if it has one.
    pub fn result(&self) -> Option<Shape> {
        self.signature.as_ref()?.result.as_ref().map(Shape::of)
    }

    /// Returns whether this is a function that takes further arguments after its parameters.
    pub fn is_variadic(&self) -> bool {
        self.signature.as_ref().is_some_and(|it| it.named.is_some())
    }

    /// Returns a function's calling convention. It is C's for data.
    pub fn convention(&self) -> Convention {
        self.signature
            .as_ref()
            .map_or(Convention::C, |it| it.convention)
    }

    /// Returns whether both are functions, and code that was compiled to call one can call the
    /// other.
    pub(crate) fn is_called_like(&self, other: &Definition) -> bool {
        matches!((&self.signature, &other.signature), (Some(a), Some(b)) if is_alike(a, b))
    }

    /// Returns the signature, or an error if this is data.
    pub(crate) fn expect_function(&self) -> Result<&Prototype, Error> {
        let is_data = || Error::new(format!("{} is data, not a function", name(&self.name)));
        self.signature.as_ref().ok_or_else(is_data)
    }

    /// Checks that this is a function that Rust can call as an `S`, through glue if it is `tailcc`.
    pub(crate) fn check<S: Signature>(&self) -> Result<(), Error> {
        let signature = self.expect_function()?;
        let wanted = Prototype {
            convention: signature.convention,
            ..S::types().prototype()
        };
        if is_alike(signature, &wanted) {
            return Ok(());
        }
        let wanted = std::any::type_name::<S>();
        let mut message = format!("`{self}` cannot be called as `{wanted}`");
        let is_aggregate = |ty: &AbiType<_>| matches!(ty, AbiType::Aggregate(_));
        if signature.named.is_some() || signature.types().any(|ty| matches!(ty, AbiType::Env)) {
            message +=
                "; use `dynamic` for `env`, and call its `address` to pass further arguments";
        } else if signature.types().any(is_aggregate) {
            message += "; an aggregate needs a `structure!` with the same fields";
        } else if signature.types().any(|ty| ty.ty().is_vector()) {
            message += "; a `v` is a `qbers::jit::Vector`";
        }
        Err(Error::new(message))
    }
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
        let result = signature.result.as_ref();
        let result = result.map_or(String::new(), |ty| spell(ty) + " ");
        let mut params: Vec<_> = signature.params.iter().map(spell).collect();
        params.extend(signature.named.map(|_| "...".into()));
        let convention = signature.convention.prefix();
        write!(
            out,
            "{convention}function {result}{name}({})",
            params.join(", ")
        )
    }
}
