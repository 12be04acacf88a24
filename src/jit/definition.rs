//! What is known of a name after it has been compiled.

use std::borrow::Cow;
use std::fmt;

use super::name;
use super::signature::Signature;
use crate::base::Error;
use crate::image::{Symbol, SymbolInfo};
use crate::ir::{self, AbiType, Aggregate};

/// A function or data that a [`Module`](super::Module) or an [`Engine`](super::Engine) defines.
///
/// It displays as the head of its IL: `function l $add(l, l)`, or `data $table`.
#[derive(Clone, Debug)]
pub struct Definition {
    pub(crate) name: Box<[u8]>,
    pub(crate) symbol: Symbol,
    pub(crate) size: usize,
    pub(super) thread_local: bool,
    /// `None` for data.
    pub(crate) signature: Option<ir::Signature>,
    /// The aggregate types of the result and the parameters, in that order.
    aggregates: Vec<Aggregate>,
}

fn types(signature: &ir::Signature) -> impl Iterator<Item = AbiType> {
    signature.result.iter().chain(&signature.params).copied()
}

/// A type that is not an aggregate, as the IL writes it.
pub(super) fn spell(ty: AbiType) -> String {
    ir::print::abi_type(ty, &Default::default())
}

impl Definition {
    /// Those of the module's definitions that are `wanted`, sorted by name. Their sizes are not set yet.
    pub(super) fn all(
        module: &ir::Module,
        wanted: impl Fn(&SymbolInfo) -> bool,
    ) -> Vec<Definition> {
        let functions = module.functions.iter();
        let functions = functions.map(|it| (it.symbol, Some(&module.signatures[it.signature])));
        let data = module.data.iter().map(|it| (it.symbol, None));
        let aggregate = |ty| match ty {
            AbiType::Aggregate(id) => Some(module.aggregates[id].clone()),
            _ => None,
        };
        let mut all: Vec<_> = (functions.chain(data))
            .filter(|&(symbol, _)| wanted(&module.symbols[symbol]))
            .map(|(symbol, signature)| Definition {
                name: module.symbols[symbol].name.clone(),
                symbol,
                size: 0,
                thread_local: module.symbols[symbol].thread_local,
                signature: signature.cloned(),
                aggregates: signature
                    .into_iter()
                    .flat_map(types)
                    .filter_map(aggregate)
                    .collect(),
            })
            .collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// The name, without its `$`.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// Whether it is a function, and not data.
    pub fn is_function(&self) -> bool {
        self.signature.is_some()
    }

    /// The size in bytes of the data or of the machine code.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether code that was compiled to call `self` can call `other`.
    pub(super) fn is_called_like(&self, other: &Definition) -> bool {
        let (Some(a), Some(b)) = (&self.signature, &other.signature) else {
            return false;
        };
        let same_kind =
            |(a, b)| a == b || matches!((a, b), (AbiType::Aggregate(_), AbiType::Aggregate(_)));
        let same_layout = |(a, b): (&Aggregate, &Aggregate)| {
            (a.size, a.align, &a.scalars) == (b.size, b.align, &b.scalars)
        };
        (a.params.len(), a.named, a.result.is_some())
            == (b.params.len(), b.named, b.result.is_some())
            && types(a).zip(types(b)).all(same_kind)
            && self
                .aggregates
                .iter()
                .zip(&other.aggregates)
                .all(same_layout)
    }

    pub(crate) fn expect_function(&self) -> Result<&ir::Signature, Error> {
        let is_data = || Error::new(format!("{} is data, not a function", name(&self.name)));
        self.signature.as_ref().ok_or_else(is_data)
    }

    /// Checks that this is a function that Rust can call as an `S`.
    pub(super) fn check<S: Signature>(&self) -> Result<(), Error> {
        let signature = self.expect_function()?;
        let params = signature.params.iter().map(|&param| Some(param));
        if signature.named.is_none()
            && signature.result == S::RESULT.0
            && params.eq(S::PARAMS.iter().map(|param| param.0))
        {
            return Ok(());
        }
        let mut message = format!(
            "`{self}` cannot be called as `{}`",
            std::any::type_name::<S>()
        );
        let is_special = |ty| matches!(ty, AbiType::Aggregate(_) | AbiType::Env);
        if signature.named.is_some() || types(signature).any(is_special) {
            message += "; call its `address` to use aggregates, `env` or `...`";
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
        let mut aggregates = self.aggregates.iter();
        let mut spell = |ty| match ty {
            AbiType::Aggregate(_) => format!(":{}", aggregates.next().map_or("", |it| &it.name)),
            _ => spell(ty),
        };
        let result = signature.result.map_or(String::new(), |ty| spell(ty) + " ");
        let mut params: Vec<_> = signature.params.iter().map(|&ty| spell(ty)).collect();
        params.extend(signature.named.map(|_| "...".into()));
        write!(out, "function {result}{name}({})", params.join(", "))
    }
}
