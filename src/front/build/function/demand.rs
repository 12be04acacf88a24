//! Builds a body on demand: calls the author's callback, and hands the IR to the compiler without
//! copying it.
//!
//! The program's symbols were fixed before the body existed, and the code of other functions may
//! already rest on what is known about them. So a body can only look names up, and adds no fact.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::relocation::{Relocation, Tables};
use super::{Buffers, Function, Global, OwnType};
use crate::base::{IdVec, panic_message};
use crate::front::build::results::ResultList;
use crate::front::build::sites::Sites;
use crate::front::build::{Aggregate, Declaration, Value};
use crate::front::syntax::{FunctionDef, Linkage, Log, Name, Problem, Span, quote};
use crate::image::SymbolKind;
use crate::ir::{self, Inst, Signature, Symbol, print};

type Callback = dyn Fn(&mut Function, &[Value]) + Send + Sync;

/// A function whose body is built whenever it is needed.
pub(in crate::front::build) struct OnDemand {
    pub declaration: Declaration,
    /// The one site is the call that declared the function.
    pub sites: Sites,
    /// A panic in it is caught, so a module stays unwind safe whatever it captures.
    pub callback: AssertUnwindSafe<Box<Callback>>,
}

impl Declaration {
    /// Returns a function with this signature and no instructions yet, and its parameters.
    fn begin(&self, buffers: Buffers) -> (Function, Vec<Value>) {
        let mut function =
            Function::with_results_in(self.name.clone(), self.convention, &self.results, buffers);
        let parameters = self.parameters.iter().map(|&ty| function.parameter(ty));
        let parameters = parameters.collect();
        if self.is_variadic {
            function.variadic();
        }
        (function, parameters)
    }
}

impl OnDemand {
    /// Returns a function that has the declared signature, and no instructions.
    pub fn header(&self) -> Header {
        Header(self.declaration.begin(Buffers::spare()).0)
    }

    /// Calls the callback. The error is the message for a callback that has panicked, or has
    /// changed the function's name or signature.
    pub fn build(&self, buffers: Buffers) -> Result<Function, String> {
        let (mut function, parameters) = self.declaration.begin(buffers);
        function.sites.attribute_to(&self.sites);
        let declared = function.typed_signature();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            (self.callback.0)(&mut function, &parameters)
        }));
        let name = || print::global(self.declaration.name.as_bytes());
        if let Err(cause) = outcome {
            // A diagnostic's message is one line.
            let cause = panic_message(&*cause).replace(['\n', '\r'], " ");
            Err(format!("building `{}` panicked: {cause}", name()))
        } else if function.name != self.declaration.name || function.typed_signature() != declared {
            Err(format!(
                "the body of `{}` does not have the name and signature that were declared",
                name()
            ))
        } else {
            Ok(function)
        }
    }
}

/// A function that has only been declared, from which its module learns the signature.
pub(in crate::front::build) struct Header(Function);

impl Header {
    /// Returns the function's list of results, if it has several.
    pub fn result_list(&self) -> Option<&ResultList> {
        self.0.types.keys().find_map(OwnType::result_list)
    }

    pub fn aggregates(&self) -> impl Iterator<Item = Aggregate> {
        self.0.aggregates.iter().map(|it| it.0)
    }

    /// Returns the mistakes in the signature, each at `span`.
    pub fn problems(&self, span: Span) -> impl Iterator<Item = Problem> {
        let problems = self.0.put_in_words(self.0.checker.faults.clone());
        problems.into_iter().map(move |it| it.moved(|_| span))
    }

    /// Returns the definition, as number `index` of a module in which its site is at `span`.
    pub fn definition(
        &self,
        linkage: Linkage<'static>,
        index: usize,
        span: Span,
        size: usize,
    ) -> FunctionDef<'static> {
        FunctionDef {
            linkage,
            name: Name::owned(&self.0.name, span),
            signature: self.0.typed_signature().map(|ty| ty.name_at(span)),
            mentions: Vec::new(),
            body: index..index + 1,
            has_strings: false,
            size,
        }
    }
}

impl Function {
    /// Returns the function's signature, in a form that can be compared with another function's.
    fn typed_signature(&self) -> Signature<OwnType> {
        let types = self.type_table();
        self.own_signature().map(|&id| types[id].clone())
    }

    /// Finishes the function in place, and gives its IR the program's ids. `is_own` accepts the
    /// aggregate types of its module.
    pub(in crate::front::build) fn finish_for(
        &mut self,
        to: &Relocation,
        is_own: impl Fn(Aggregate) -> bool,
        log: &mut Log,
    ) {
        let open = super::finish::close(&mut self.checker);
        let faults = std::mem::take(&mut self.checker.faults);
        let mut problems = self.mistakes(&self.checker.func, faults, open);
        for &(_, span) in self.aggregates.iter().filter(|it| !is_own(it.0)) {
            problems.push(Problem::new(span, Aggregate::FOREIGN));
        }
        let mut symbols = IdVec::with_capacity(self.globals.len());
        for (own, global) in self.globals.entries() {
            let symbol = self.look_up(own, global, to);
            symbols.push(symbol.map_err(|it| problems.push(it)).ok());
        }
        for problem in problems {
            let file = log.file;
            log.error(|| problem.moved(|span| span.after(to.base)).in_file(file));
        }
        if !log.has_errors() {
            let tables = Tables {
                symbols: &symbols,
                types: &self.type_table(),
                signatures: &self.signature_table(),
                debug_sites: &self.debug_sites,
            };
            to.apply(&mut self.checker.func, &mut self.checker.notes, tables, log);
        }
    }

    /// Returns the program's symbol for one of the function's globals, if the function's use of it
    /// agrees with what the module has declared.
    fn look_up(&self, own: Symbol, global: &Global, to: &Relocation) -> Result<Symbol, Problem> {
        let problem = |fault: &str| {
            let name = quote(print::global(global.name.as_bytes()).as_bytes());
            Problem::new(global.span, format!("{name} {fault}"))
        };
        let Some(symbol) = to.declared.admitted(to.head, global.name.as_bytes()) else {
            let help = "a body on demand can name only those; call `Module::import` for any other";
            return Err(problem("is not defined or imported by the module").help(help));
        };
        let info = &to.declared.module.symbols[symbol];
        // Code reaches any other import in the same way with or without `extern`.
        let heeds_extern = info.kind != SymbolKind::Import || info.thread_local;
        if global.is_thread_local && !info.thread_local {
            Err(problem("is not thread-local"))
        } else if info.thread_local && self.checker.func.has_constant(Inst::Global(own, 0)) {
            Err(problem("is thread-local").help("use `thread_local` for its address"))
        } else if global.is_extern && !info.is_extern && heeds_extern {
            Err(problem(
                "is defined here, so a body on demand cannot mark it `extern`",
            ))
        } else {
            Ok(symbol)
        }
    }

    pub(in crate::front::build) fn sites(&self) -> &Sites {
        &self.sites
    }

    /// Marks as `extern` the globals that `is_extern` accepts.
    pub(in crate::front::build) fn mark_externs(&mut self, is_extern: impl Fn(&str) -> bool) {
        for global in self.globals.iter_mut() {
            global.is_extern |= is_extern(&global.name);
        }
    }
}

impl Buffers {
    /// Returns the IR that was built last. Between two functions, it only holds buffers.
    pub(in crate::front::build) fn function(&mut self) -> &mut ir::Function {
        &mut self.checker.func
    }
}
