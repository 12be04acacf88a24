//! Takes a finished copy of a built function for a module, and runs its deferred checks. When the
//! module is compiled, that copy is copied again and [relocated](super::relocation).

use super::relocation::{Relocation, Tables};
use super::{DebugSites, DeferredCheck, Function, Global, OwnType};
use crate::base::{HashMap, IdVec};
use crate::front::build::Aggregate;
use crate::front::build::results::ResultList;
use crate::front::build::sites::Sites;
use crate::front::check::function::{Checker, Fault, Notes, Temp};
use crate::front::syntax::{
    FunctionDef, Linkage, Log, MOST_REPORTED, Mention, Name, Problem, Span,
};
use crate::ir::analysis::Cfg;
use crate::ir::{self, AggregateId, Exit, Inst, SigId, Signature, Signatures, Symbol, print};

/// A function as a module holds it. Its spans count from its own first site.
pub(in crate::front::build) struct Finished {
    func: ir::Function,
    notes: Notes,
    pub problems: Vec<Problem>,
    pub sites: Sites,
    /// The last global is the function itself, and the last signature is its own.
    globals: IdVec<Symbol, Global>,
    signatures: IdVec<SigId, Signature>,
    types: IdVec<AggregateId, OwnType>,
    /// The uses of globals, in the same order as [`Head::globals`] has them.
    mentions: Vec<(Symbol, Mention)>,
    debug_sites: DebugSites,
    pub aggregates: Vec<(Aggregate, Span)>,
}

impl Function {
    /// Returns a finished copy of the function, with its mistakes put into words.
    pub(in crate::front::build) fn finish(&self) -> Finished {
        let (mut func, faults, open) = match self.checker.finished_copy() {
            Some(func) => (func, self.checker.faults.clone(), None),
            None => self.finish_malformed(),
        };
        let problems = self.mistakes(&func, faults, open);
        let mut globals = self.globals.clone();
        let mut signatures = self.signature_table();
        func.signature = signatures.push(self.own_signature());
        func.symbol = globals.push(Global {
            name: self.name.as_str().into(),
            is_extern: false,
            is_thread_local: false,
            span: Span::NOWHERE,
        });
        Finished {
            problems,
            mentions: if self.globals.is_empty() {
                Vec::new()
            } else {
                mentions(&func)
            },
            func,
            notes: self.checker.notes.clone(),
            sites: self.sites.clone(),
            globals,
            signatures,
            types: self.type_table(),
            debug_sites: self.debug_sites.clone(),
            aggregates: self.aggregates.clone(),
        }
    }

    /// Finishes a function that has a bad label, or whose last block has no terminator. Returns its
    /// IR, its faults, and that last block if it had none.
    #[cold]
    fn finish_malformed(&self) -> (ir::Function, Vec<Fault>, Option<ir::Block>) {
        let mut checker = self.checker.clone();
        let open = close(&mut checker);
        (checker.func, checker.faults, open)
    }

    /// Returns the mistakes in the finished `func`: the `faults` so far, or else those that the
    /// deferred checks find. `open` is the last block, if it had no terminator.
    pub(super) fn mistakes(
        &self,
        func: &ir::Function,
        mut faults: Vec<Fault>,
        open: Option<ir::Block>,
    ) -> Vec<Problem> {
        if faults.is_empty() && (open.is_some() || !self.deferred.is_empty()) {
            let no_jump = open.map(|block| (block, DeferredCheck::NoJump, self.sites.here()));
            let deferred = self.deferred.iter().copied().chain(no_jump);
            faults = run_deferred_checks(func, &self.checker, deferred);
        }
        self.put_in_words(faults)
    }

    /// Puts faults into words.
    pub(super) fn put_in_words(&self, faults: Vec<Fault>) -> Vec<Problem> {
        let describe = |fault: Fault| {
            let function = format!("`{}`", print::global(self.name.as_bytes()));
            fault.describe(&function, |span| self.sites.name(span))
        };
        faults.into_iter().map(describe).collect()
    }

    /// Returns the function's signature as it now stands.
    pub(super) fn own_signature(&self) -> Signature {
        let param_count = self.signature.params.len();
        Signature {
            named: self.checker.is_variadic.then_some(param_count),
            ..self.signature.clone()
        }
    }

    /// Returns the types that the function's signatures name, by their ids.
    pub(super) fn type_table(&self) -> IdVec<AggregateId, OwnType> {
        let mut types = Vec::from_iter(&self.types);
        types.sort_unstable_by_key(|it| it.1);
        types.into_iter().map(|it| it.0.clone()).collect()
    }

    /// Returns the signatures of the function's calls, by their ids.
    pub(super) fn signature_table(&self) -> IdVec<SigId, Signature> {
        let mut signatures = IdVec::filled(self.signatures.len(), Signature::default());
        for (signature, &id) in &self.signatures {
            signatures[id] = signature.clone();
        }
        signatures
    }
}

/// Finishes a checker's function in place. Returns the last block if that had no terminator.
pub(super) fn close(checker: &mut Checker) -> Option<ir::Block> {
    let open = checker.is_in_block().then(|| checker.block());
    if open.is_some() {
        checker.halt(None);
    }
    checker.finish();
    open
}

/// Runs the deferred checks on the finished graph, and returns the faults that they find.
fn run_deferred_checks(
    func: &ir::Function,
    checker: &Checker,
    deferred: impl Iterator<Item = (ir::Block, DeferredCheck, Span)>,
) -> Vec<Fault> {
    let cfg = func.cfg();
    let dominators = func.dominators();
    let mut faults = Vec::new();
    let dominates = |maker, block| cfg.is_reachable(maker) && dominators.dominates(maker, block);
    let is_settled = |&(block, check, _): &(ir::Block, DeferredCheck, Span)| match check {
        _ if !cfg.is_reachable(block) => true,
        DeferredCheck::Dominates(maker) => dominates(maker, block),
        DeferredCheck::Assigned(_, first) => first != block && dominates(first, block),
        DeferredCheck::NoResult | DeferredCheck::NoJump => false,
    };
    let mut deferred = Vec::from_iter(deferred.filter(|it| !is_settled(it)));
    if deferred.is_empty() {
        return faults;
    }
    let mut setters = HashMap::<_, Vec<_>>::default();
    for (temp, block) in checker.assignments() {
        setters.entry(temp).or_default().push(block);
    }
    let mut searched = IdVec::filled(func.block_count(), None);
    // Sorting puts the searches for one variable together, so that each can skip the blocks that an
    // earlier one has visited.
    deferred.sort_by_key(|it| match it.1 {
        DeferredCheck::Assigned(temp, _) => Some(temp),
        _ => None,
    });
    for (block, check, span) in deferred {
        let fault = match check {
            DeferredCheck::Dominates(_) => Fault::About(
                span,
                "is not made on every path to this use; keep it in a variable".into(),
            ),
            DeferredCheck::Assigned(temp, _) => {
                if !is_bypassed(&cfg, block, temp, &setters[&temp], &mut searched) {
                    continue;
                }
                Fault::About(span, "is not assigned on every path to this use".into())
            }
            DeferredCheck::NoResult => {
                Fault::Rule(span, "this returns nothing, but the function has a result")
            }
            DeferredCheck::NoJump => Fault::NoJump(span),
        };
        faults.push(fault);
        if faults.len() == MOST_REPORTED {
            break;
        }
    }
    faults
}

/// Returns whether some path reaches the start of `block` without passing any of `setters`, the
/// sorted blocks that assign `temp`. `searched` has, for each block, the last variable whose search
/// visited it, and the search does not go past a block that it has visited before.
fn is_bypassed(
    cfg: &Cfg,
    block: ir::Block,
    temp: Temp,
    setters: &[ir::Block],
    searched: &mut IdVec<ir::Block, Option<Temp>>,
) -> bool {
    let mut work = vec![block];
    while let Some(block) = work.pop() {
        if cfg.preds(block).is_empty() {
            return true;
        } else if searched[block].replace(temp) != Some(temp) {
            let preds = cfg.preds(block).iter().map(|it| it.block);
            work.extend(preds.filter(|it| setters.binary_search(it).is_err()));
        }
    }
    false
}

/// Returns the uses of globals in the order in which they print, so that symbols get the same ids
/// as they would from the printed text.
fn mentions(func: &ir::Function) -> Vec<(Symbol, Mention)> {
    let mut found = Vec::with_capacity(func.constant_count());
    let mut note = |value: ir::Value, is_callee: bool| {
        let value = func.resolve(value);
        let (Inst::Global(symbol, _) | Inst::ThreadLocal(symbol)) = func[value] else {
            return;
        };
        let is_thread_local = matches!(func[value], Inst::ThreadLocal(_));
        let mention = Mention {
            is_thread_local,
            is_callee: is_callee && !is_thread_local,
            is_extern: false,
        };
        found.push((symbol, mention));
    };
    for block in func.blocks() {
        for &value in func.body(block) {
            match func[value] {
                Inst::ThreadLocal(_) => note(value, false),
                Inst::Call(_, operands) => {
                    for (at, &operand) in func[operands].iter().enumerate() {
                        note(operand, at == 0);
                    }
                }
                mut inst => inst.for_each_inline_operand(|&mut operand| {
                    // This test is here, and inlined, because it nearly always fails.
                    if let Inst::Global(..) | Inst::ThreadLocal(_) | Inst::Copy(_) = func[operand] {
                        note(operand, false);
                    }
                }),
            }
        }
        let mut is_callee = matches!(func[block].exit, Exit::TailCall(..));
        func.for_each_exit_operand(block, |it| note(it, std::mem::take(&mut is_callee)));
    }
    // A variable that is only described still holds its address at `-O0`.
    for event in func.debug.iter().flat_map(|it| &it.events) {
        if let ir::EventKind::Assign(_, value) = event.kind {
            note(value, false);
        }
    }
    found
}

impl Finished {
    /// Returns the lists of results that the function returns or receives.
    pub fn result_lists(&self) -> impl Iterator<Item = &ResultList> {
        self.types.iter().filter_map(OwnType::result_list)
    }

    /// Returns the function's definition, as number `index` of a module in which its sites start at
    /// `base`.
    pub fn definition(
        &self,
        linkage: Linkage<'static>,
        index: usize,
        base: usize,
    ) -> FunctionDef<'static> {
        let func = &self.func;
        let span = Span::NOWHERE.after(base);
        let mention = |&(symbol, mut mention): &(Symbol, Mention)| {
            let global = &self.globals[symbol];
            mention.is_extern = global.is_extern;
            (Name::owned(&global.name, global.span.after(base)), mention)
        };
        FunctionDef {
            linkage,
            name: Name::owned(&self.globals[func.symbol].name, span),
            signature: self.signatures[func.signature].map(|&id| self.types[id].name_at(span)),
            mentions: self.mentions.iter().map(mention).collect(),
            body: index..index + 1,
            size: func.values.len(),
            has_strings: false,
        }
    }

    /// Copies the IR into `func` with the program's ids, and runs the checks that need the whole
    /// program.
    pub fn relocate_into(&self, func: &mut ir::Function, to: &Relocation, log: &mut Log) {
        let mut symbols = IdVec::filled(self.globals.len(), None);
        for (&(own, _), &(_, symbol)) in self.mentions.iter().zip(&to.head.globals) {
            symbols[own] = Some(symbol);
        }
        func.copy_from(&self.func, 0);
        let tables = Tables {
            symbols: &symbols,
            types: &self.types,
            signatures: &self.signatures,
            debug_sites: &self.debug_sites,
        };
        to.apply(func, &mut self.notes.clone(), tables, log);
    }

    /// Returns the function as IL, without its linkage.
    pub fn print(&self) -> String {
        let signatures = Signatures::default();
        for signature in self.signatures.iter() {
            signatures.push(signature.clone());
        }
        let context = print::Context {
            symbol: &|it| (self.globals[it].name.as_bytes(), self.globals[it].is_extern),
            signatures: &signatures,
            aggregate: &|it| self.types[it].name(),
            is_il: true,
        };
        print::function(&self.func, context)
    }
}
