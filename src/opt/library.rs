//! What the optimiser knows about functions of the C library, by their names.

use crate::base::{Builtins, Options};
use crate::image::{SymbolInfo, SymbolKind};
use crate::ir::Ty;

/// A function that can be expanded in line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Builtin {
    Copy,
    Move,
    Set,
    Sqrt(Ty),
    Abs(Ty),
}

impl Builtin {
    /// Returns the builtin that an import names, if the options allow it.
    pub fn of(symbol: &SymbolInfo, allowed: Builtins) -> Option<Builtin> {
        if !is_library(symbol) || allowed == Builtins::None {
            return None;
        }
        Some(match &*symbol.name {
            b"memcpy" => Builtin::Copy,
            b"memmove" => Builtin::Move,
            b"memset" => Builtin::Set,
            _ if allowed == Builtins::Memory => return None,
            b"sqrt" => Builtin::Sqrt(Ty::Double),
            b"sqrtf" => Builtin::Sqrt(Ty::Single),
            b"abs" => Builtin::Abs(Ty::Word),
            b"labs" | b"llabs" => Builtin::Abs(Ty::Long),
            b"fabs" => Builtin::Abs(Ty::Double),
            b"fabsf" => Builtin::Abs(Ty::Single),
            _ => return None,
        })
    }
}

/// Whether a function returns to its caller. A later variant says more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Returns {
    #[default]
    Normally,
    /// Its name or its cold blocks suggest that it does not return, but it may.
    Unlikely,
    Never,
}

/// Whether a symbol may be the C library's. One that the JIT's host or IL added earlier to the same
/// engine supplies is not.
fn is_library(symbol: &SymbolInfo) -> bool {
    symbol.kind == SymbolKind::Import && !symbol.is_foreign
}

/// Whether this is the name of a C function that never returns.
pub(super) fn is_noreturn_name(name: &[u8]) -> bool {
    const NAMES: &str = "abort exit _exit _Exit quick_exit longjmp _longjmp siglongjmp \
        __longjmp_chk __assert_fail __assert_rtn __stack_chk_fail pthread_exit thrd_exit";
    NAMES.split(' ').any(|it| it.as_bytes() == name)
}

/// Whether the optimiser would assume that this import is the C library's function of that name.
pub(crate) fn is_builtin_name(symbol: &SymbolInfo, options: &Options) -> bool {
    Builtin::of(symbol, options.builtins).is_some()
        || options.builtins == Builtins::All && is_library(symbol) && is_noreturn_name(&symbol.name)
}
