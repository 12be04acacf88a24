//! Classifies the callee of each call, to tell what the call may do.
//!
//! Three questions depend on the callee. A call may change the *environment*, which is the
//! floating-point mode and the running thread. It may return twice, as `setjmp` does. And it may be
//! a *safepoint*, during which a garbage collector can run.

use super::Cfg;
use crate::base::IdVec;
use crate::ir::{Block, Function, Inst, Signatures, Symbol, Value};

/// What is known about a symbol when it is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CalleeKind {
    /// A C function that only computes and copies, such as `memcpy`.
    Builtin,
    /// A function of this module that the linker cannot replace. It returns at most once, because
    /// IL has no way to return twice.
    Own,
    /// Any other callee. It may even be `setjmp` under another name.
    Unknown,
}

/// The kind of every symbol of the module, as a callee.
pub(crate) struct Callees {
    pub kinds: IdVec<Symbol, CalleeKind>,
    /// The symbols of the module whose names are those of `setjmp` and similar functions.
    pub twice_returning: Vec<Symbol>,
}

impl Callees {
    /// Returns the kind of the callee, or `None` if `value` is not a call.
    #[inline]
    fn called(&self, func: &Function, value: Value) -> Option<CalleeKind> {
        let Inst::Call(_, operands) = func[value] else {
            return None;
        };
        Some(match func[func[operands][0]] {
            Inst::Global(symbol, 0) => self.kinds[symbol],
            _ => CalleeKind::Unknown,
        })
    }

    pub fn is_own(&self, symbol: Symbol) -> bool {
        self.kinds[symbol] == CalleeKind::Own
    }

    /// Whether `value` is a call that may change the rounding mode, test the exception flags, or
    /// return on another thread.
    #[inline]
    pub fn changes_environment(&self, func: &Function, value: Value) -> bool {
        self.called(func, value)
            .is_some_and(|kind| kind != CalleeKind::Builtin)
    }

    /// Whether `value` is a call that may return twice.
    #[inline]
    pub fn may_return_twice(&self, func: &Function, value: Value) -> bool {
        self.called(func, value) == Some(CalleeKind::Unknown)
    }

    /// Whether `value` is a call during which a garbage collector may run.
    pub fn is_safepoint(&self, func: &Function, value: Value, signatures: &Signatures) -> bool {
        matches!(func[value], Inst::Call(signature, _) if !signatures[signature].is_leaf)
            && self.called(func, value) != Some(CalleeKind::Builtin)
    }

    /// Whether `func` names a function that is known to return a second time.
    pub fn names_setjmp(&self, func: &Function) -> bool {
        let is_named = |&symbol: &Symbol| func.has_constant(Inst::Global(symbol, 0));
        self.twice_returning.iter().any(is_named)
    }

    /// Marks each block whose last call may run after a call that can return twice. That last call
    /// might `longjmp` back into this frame, so it cannot become a tail call.
    pub fn frame_keepers(&self, func: &Function, cfg: &Cfg) -> IdVec<Block, bool> {
        let mut keepers = IdVec::filled(func.blocks.len(), false);
        let mut work = Vec::new();
        for &block in &cfg.order {
            let mut calls = func
                .body(block)
                .iter()
                .filter_map(|&it| self.called(func, it));
            if calls.any(|kind| kind == CalleeKind::Unknown) {
                keepers[block] = calls.next().is_some();
                work.push(block);
            }
        }
        while let Some(block) = work.pop() {
            let targets = func.edges(block).iter().map(|edge| edge.target);
            work.extend(targets.filter(|&it| !std::mem::replace(&mut keepers[it], true)));
        }
        keepers
    }
}
