//! Ends a function, and later moves it into the program that it is compiled with.

use super::{Doubt, Function, Global};
use crate::base::{HashMap, IdVec};
use crate::front::build::Aggregate;
use crate::front::build::sites::Sites;
use crate::front::build::value::type_name;
use crate::front::check::function::{Call, Checker, Fault, Notes, Temp};
use crate::front::check::{Declarations, Head, Strictness, Surroundings};
use crate::front::syntax::{
    FunctionDef, Linkage, Log, MOST_REPORTED, Mention, Name, Problem, Span,
};
use crate::image::SourcePosition;
use crate::ir::analysis::Cfg;
use crate::ir::{self, AggregateId, Exit, Inst, Loc, SigId, Signature, Signatures, Symbol, print};

/// Its spans count from its own first site.
pub(in crate::front::build) struct Finished {
    func: ir::Function,
    notes: Notes,
    pub problems: Vec<Problem>,
    pub sites: Sites,
    /// The last of each is the function's own.
    globals: IdVec<Symbol, Global>,
    signatures: IdVec<SigId, Signature>,
    /// In the order of [`Head::globals`].
    mentions: Vec<(Symbol, Mention)>,
    lines: IdVec<Loc, (u32, u32, Span)>,
    pub aggregates: Vec<(Aggregate, Span)>,
}

impl Function {
    pub(in crate::front::build) fn finish(&self) -> Finished {
        let (mut func, mut faults, open) = match self.checker.finished_copy() {
            Some(func) => (func, self.checker.faults.clone(), None),
            None => self.finish_in_doubt(),
        };
        if faults.is_empty() && (open.is_some() || !self.doubts.is_empty()) {
            let no_jump = open.map(|block| (block, Doubt::NoJump, self.sites.here()));
            let doubts = self.doubts.iter().copied().chain(no_jump);
            faults = judge(&func, &self.checker, doubts);
        }
        let (mut globals, mut signatures) = (
            self.globals.clone(),
            IdVec::filled(self.signatures.len(), Signature::default()),
        );
        self.signatures
            .iter()
            .for_each(|(signature, &id)| signatures[id] = signature.clone());
        let named = self
            .checker
            .is_variadic
            .then_some(self.signature.params.len());
        func.signature = signatures.push(Signature {
            named,
            ..self.signature.clone()
        });
        func.symbol = globals.push(Global {
            name: self.name.as_str().into(),
            is_extern: false,
            span: Span::NOWHERE,
        });
        let describe = |it: Fault| {
            it.describe(
                &format!("`{}`", print::global(self.name.as_bytes())),
                |span| self.sites.name(span),
            )
        };
        Finished {
            problems: faults.into_iter().map(describe).collect(),
            mentions: match self.globals.is_empty() {
                true => Vec::new(),
                false => mentions(&func),
            },
            func,
            notes: self.checker.notes.clone(),
            sites: self.sites.clone(),
            globals,
            signatures,
            lines: self.lines.clone(),
            aggregates: self.aggregates.clone(),
        }
    }

    /// The IR and the faults of a function that has a bad label, or a last block with no jump,
    /// which is then given too.
    #[cold]
    fn finish_in_doubt(&self) -> (ir::Function, Vec<Fault>, Option<ir::Block>) {
        let (mut checker, mut open) = (self.checker.clone(), None);
        if checker.is_in_block() {
            open = Some(checker.block());
            checker.halt(None);
        }
        checker.finish();
        (checker.func, checker.faults, open)
    }
}

/// The doubts that the finished graph shows to be faults.
fn judge(
    func: &ir::Function,
    checker: &Checker,
    doubts: impl Iterator<Item = (ir::Block, Doubt, Span)>,
) -> Vec<Fault> {
    let (cfg, dominators, mut faults) = (func.cfg(), func.dominators(), Vec::new());
    let dominates = |maker, block| cfg.is_reachable(maker) && dominators.dominates(maker, block);
    let is_settled = |&(block, doubt, _): &(ir::Block, Doubt, Span)| match doubt {
        _ if !cfg.is_reachable(block) => true,
        Doubt::Made(maker) => dominates(maker, block),
        Doubt::Assigned(_, first) => first != block && dominates(first, block),
        Doubt::NoResult | Doubt::NoJump => false,
    };
    let mut doubts = Vec::from_iter(doubts.filter(|it| !is_settled(it)));
    if doubts.is_empty() {
        return faults;
    }
    let mut setters = HashMap::<_, Vec<_>>::default();
    for (temp, block) in checker.assignments() {
        setters.entry(temp).or_default().push(block);
    }
    let mut searched = IdVec::filled(func.block_count(), None);
    // The searches for one variable come together, so that none repeats another's steps.
    doubts.sort_by_key(|it| match it.1 {
        Doubt::Assigned(temp, _) => Some(temp),
        _ => None,
    });
    for (block, doubt, span) in doubts {
        let fault = match doubt {
            Doubt::Made(_) => Fault::About(
                span,
                "is not made on every path to this use; keep it in a variable".into(),
            ),
            Doubt::Assigned(temp, _) => {
                if !is_bypassed(&cfg, block, (temp, &setters[&temp]), &mut searched) {
                    continue;
                }
                Fault::About(span, "is not assigned on every path to this use".into())
            }
            Doubt::NoResult => {
                Fault::Rule(span, "this returns nothing, but the function has a result")
            }
            Doubt::NoJump => Fault::NoJump(span),
        };
        faults.push(fault);
        if faults.len() == MOST_REPORTED {
            break;
        }
    }
    faults
}

/// Whether a path leads to the start of `block` through none of a variable's setters. `searched`
/// has the last variable that was sought from each block.
fn is_bypassed(
    cfg: &Cfg,
    block: ir::Block,
    (temp, setters): (Temp, &[ir::Block]),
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

/// The uses of globals, in the order in which they print.
fn mentions(func: &ir::Function) -> Vec<(Symbol, Mention)> {
    let mut found = Vec::with_capacity(func.constant_count());
    let mut note = |value: ir::Value, is_callee: bool| {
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
                    if let Inst::Global(..) | Inst::ThreadLocal(_) = func[operand] {
                        note(operand, false);
                    }
                }),
            }
        }
        let mut is_callee = matches!(func[block].exit, Exit::TailCall(..));
        func.for_each_exit_operand(block, |it| note(it, std::mem::take(&mut is_callee)));
    }
    found
}

fn name(text: String, span: Span) -> Name<'static> {
    Name {
        bytes: text.into_bytes().into(),
        span,
        is_quoted: false,
    }
}

impl Finished {
    /// The function as the one at `index` of a module, whose sites so far are `base`.
    pub fn definition(
        &self,
        linkage: Linkage<'static>,
        index: usize,
        base: usize,
    ) -> FunctionDef<'static> {
        let (func, span) = (&self.func, Span::NOWHERE.after(base));
        let mention = |&(symbol, mention): &(Symbol, Mention)| {
            let Global {
                name: text,
                is_extern,
                span,
            } = &self.globals[symbol];
            (
                name(text.to_string(), span.after(base)),
                Mention {
                    is_extern: *is_extern,
                    ..mention
                },
            )
        };
        FunctionDef {
            linkage,
            name: name(self.globals[func.symbol].name.to_string(), span),
            signature: self.signatures[func.signature].map(|&id| name(type_name(id), span)),
            mentions: self.mentions.iter().map(mention).collect(),
            body: index..index + 1,
            size: func.values.len(),
        }
    }

    /// The IR, in terms of the program's tables and in the buffers of `func`.
    pub fn relocated(
        &self,
        mut func: ir::Function,
        base: usize,
        head: &Head,
        declared: &Declarations,
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) -> ir::Function {
        let mut symbols = IdVec::filled(self.globals.len(), None);
        for (&(own, _), &(_, symbol)) in self.mentions.iter().zip(&head.globals) {
            symbols[own] = Some(symbol);
        }
        let mut resolve = |&id: &AggregateId| {
            declared.type_in(head, &name(type_name(id), head.name), surroundings, log)
        };
        let signatures: IdVec<SigId, _> = (self.signatures.iter())
            .map(|it| declared.intern_signature(&it.map(&mut resolve)))
            .collect();
        let position = |&(line, column, span): &(u32, u32, Span)| {
            Ok(declared.module.debug.positions.push(SourcePosition {
                file: head.debug_file(span.after(base))?,
                line,
                column,
            }))
        };
        func.copy_from(&self.func, 0);
        match self.lines.iter().map(position).collect() {
            // It names nothing but itself and its own signature.
            Ok(_) if (symbols.len(), signatures.len(), self.lines.len()) == (1, 1, 0) => {}
            Ok(locs) => func.relocate(&symbols, &signatures, &locs),
            Err(problem) => log.error(|| problem),
        }
        let mut notes = self.notes.clone();
        for call in &mut notes.calls {
            (call.callee, call.signature) = (
                call.callee.and_then(|it| symbols[it]),
                signatures[call.signature],
            );
            call.spans = call.spans.map(|it| it.after(base));
        }
        (notes
            .used_params
            .iter_mut()
            .chain([&mut notes.returned])
            .flatten())
        .for_each(|it| *it = it.after(base));
        let uses_result = |call: &Call| declared.module.signatures[call.signature].result.is_some();
        declared.check_notes(
            head,
            &notes,
            (Strictness::Exact, uses_result),
            surroundings,
            log,
        );
        func
    }

    pub fn print(&self) -> String {
        let signatures = Signatures::default();
        self.signatures
            .iter()
            .for_each(|it| _ = signatures.push(it.clone()));
        let context = print::Context {
            symbol: &|it| (self.globals[it].name.as_bytes(), self.globals[it].is_extern),
            signatures: &signatures,
            aggregate: &type_name,
            position: Some(&|it| (self.lines[it].0, self.lines[it].1)),
        };
        print::function(&self.func, context)
    }
}
