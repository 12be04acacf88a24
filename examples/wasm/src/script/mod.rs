//! Runs `.wast` scripts, which is the format of the specification's tests.
//!
//! Every directive either passes or is reported as a failure, even one that is not supported.

mod spectest;
mod values;

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail, ensure};
use wasmparser::ValType;
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{QuoteWat, Wast, WastDirective, WastExecute, WastInvoke, Wat};

use crate::compile::{Compiler, Strategy};
use crate::layout::Slot;
use crate::module::{Import, Module};
use crate::runtime::{Exception, Exports, External, Store, Unlinkable, instantiate};
use crate::trap::Trap;

#[derive(Default)]
pub struct Counts {
    /// The assertions that ran code, and held.
    ran: usize,
    /// The modules that were rightly refused as malformed, invalid or unlinkable.
    refused: usize,
    /// The directives of any kind that failed.
    pub failed: usize,
}

impl Display for Counts {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (passed, ran, failed) = (self.ran + self.refused, self.ran, self.failed);
        write!(
            out,
            "{passed} assertions passed ({ran} ran code), {failed} failed"
        )
    }
}

/// Converts a module from text to binary.
pub fn assemble(text: &str) -> Result<Vec<u8>> {
    Ok(parser::parse::<Wat>(&ParseBuffer::new(text)?)?.encode()?)
}

/// Runs each script in a store of its own, and reports each failure.
pub fn run_all(compiler: Compiler, stack_limit: usize, paths: &[PathBuf]) -> Counts {
    let mut counts = Counts::default();
    for path in paths {
        if let Err(error) = run(compiler, Store::new(stack_limit), path, &mut counts) {
            eprintln!("{}: {error:#}", path.display());
            counts.failed += 1;
        }
    }
    counts
}

fn run(compiler: Compiler, mut store: Store, path: &Path, counts: &mut Counts) -> Result<()> {
    let text = std::fs::read_to_string(path)?;
    let mut lexer = Lexer::new(&text);
    // The tests of names use every odd character on purpose.
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer)?;
    let mut script = Script {
        compiler,
        registered: HashMap::from([("spectest", Rc::new(spectest::exports(&mut store)?))]),
        store,
        modules: HashMap::new(),
        instances: HashMap::new(),
        counts,
    };
    for directive in parser::parse::<Wast>(&buffer)?.directives {
        let span = directive.span();
        if let Err(error) = script.run(directive) {
            let (line, _) = span.linecol_in(&text);
            eprintln!("{}:{}: {error:#}", path.display(), line + 1);
            script.counts.failed += 1;
        }
    }
    Ok(())
}

/// Things by their names in the script. `None` stands for the latest.
type Named<'a, T> = HashMap<Option<&'a str>, T>;

struct Script<'a> {
    compiler: Compiler,
    store: Store,
    modules: Named<'a, Arc<Module>>,
    instances: Named<'a, Rc<Exports>>,
    /// The instances that can be imported from.
    registered: HashMap<&'a str, Rc<Exports>>,
    counts: &'a mut Counts,
}

impl<'a> Script<'a> {
    fn run(&mut self, directive: WastDirective<'a>) -> Result<()> {
        match directive {
            WastDirective::Module(mut text) => {
                // If this fails, later assertions must not run against the previous instance.
                self.instances.remove(&None);
                let module = self.define(&mut text)?;
                let exports = self.instantiate(&module)?;
                remember(&mut self.instances, text.name(), exports);
            }
            WastDirective::ModuleDefinition(mut text) => {
                self.define(&mut text)?.validate_bodies()?
            }
            WastDirective::ModuleInstance {
                instance, module, ..
            } => {
                let exports = self.instantiate(&recall(&self.modules, module)?)?;
                remember(&mut self.instances, instance, exports);
            }
            WastDirective::Register { name, module, .. } => {
                self.registered
                    .insert(name, recall(&self.instances, module)?);
            }
            WastDirective::Invoke(call) => _ = self.invoke(call)?,
            assertion => self.assert(assertion)?,
        }
        Ok(())
    }

    fn assert(&mut self, assertion: WastDirective<'a>) -> Result<()> {
        let mut ran_code = true;
        match assertion {
            WastDirective::AssertReturn { exec, results, .. } => {
                values::compare(&self.execute(exec)?, &results)?;
            }
            WastDirective::AssertTrap { exec, message, .. } => {
                expect_trap(self.execute(exec), message)?;
            }
            WastDirective::AssertExhaustion { call, message, .. } => {
                expect_trap(self.invoke(call), message)?;
            }
            WastDirective::AssertException { exec, .. } => {
                failure(self.execute(exec))?.downcast::<Exception>()?;
            }
            WastDirective::AssertUnlinkable {
                module, message, ..
            } => {
                let error = failure(self.execute(WastExecute::Wat(module)))?;
                let error = error.downcast::<Unlinkable>()?.to_string();
                ensure!(
                    error.starts_with(message),
                    "expected {message}, got {error}"
                );
                ran_code = false;
            }
            WastDirective::AssertInvalid { mut module, .. } => {
                let bytes = module.encode()?;
                failure(self.check(bytes))?.downcast::<wasmparser::Error>()?;
                ran_code = false;
            }
            WastDirective::AssertMalformed { mut module, .. } => {
                if let Ok(bytes) = module.encode() {
                    failure(self.check(bytes))?.downcast::<wasmparser::Error>()?;
                }
                ran_code = false;
            }
            _ => bail!("this directive is not supported"),
        }
        if ran_code {
            self.counts.ran += 1;
        } else {
            self.counts.refused += 1;
        }
        Ok(())
    }

    fn define(&mut self, text: &mut QuoteWat<'a>) -> Result<Arc<Module>> {
        let module = Arc::new(Module::decode(text.encode()?)?);
        remember(&mut self.modules, text.name(), module.clone());
        Ok(module)
    }

    fn compile(&self, module: &Arc<Module>) -> Result<qbers::jit::Module> {
        // A script expects an invalid body to be refused even if it is never called.
        if self.compiler.strategy == Strategy::Lazy {
            module.validate_bodies()?;
        }
        self.compiler.compile(module)
    }

    /// Decodes and compiles a module, only to see whether that fails.
    fn check(&self, bytes: Vec<u8>) -> Result<()> {
        self.compile(&Arc::new(Module::decode(bytes)?))?;
        Ok(())
    }

    fn instantiate(&mut self, module: &Arc<Module>) -> Result<Rc<Exports>> {
        let code = self.compile(module)?;
        let resolve = |it: &Import| self.registered.get(&*it.module)?.get(&it.name).cloned();
        // SAFETY: the code is the module's, and all that is registered is of this store.
        Ok(unsafe { instantiate(&mut self.store, module, code, resolve) }?.into())
    }

    fn export(&self, instance: Option<Id<'a>>, name: &str) -> Result<External> {
        let export = recall(&self.instances, instance)?.get(name).cloned();
        export.with_context(|| format!("there is no export {name:?}"))
    }

    fn execute(&mut self, action: WastExecute<'a>) -> Result<Vec<(ValType, Slot)>> {
        match action {
            WastExecute::Invoke(call) => self.invoke(call),
            WastExecute::Wat(mut text) => {
                self.instantiate(&Arc::new(Module::decode(text.encode()?)?))?;
                Ok(Vec::new())
            }
            WastExecute::Get { module, global, .. } => match self.export(module, global)? {
                // SAFETY: the store keeps every global alive.
                External::Global(ty, slot) => Ok(vec![(ty.content_type, unsafe { *slot })]),
                _ => bail!("{global:?} is not a global"),
            },
        }
    }

    fn invoke(&mut self, call: WastInvoke<'a>) -> Result<Vec<(ValType, Slot)>> {
        let function = self.export(call.module, call.name)?;
        let External::Function(signature, _) = &function else {
            bail!("{:?} is not a function", call.name);
        };
        let arguments = values::arguments(&call.args, signature.ty.params())?;
        // SAFETY: the function is of this store, and the arguments' types have been checked.
        let results = unsafe { self.store.call(&function, &arguments) }?;
        Ok(signature
            .ty
            .results()
            .iter()
            .copied()
            .zip(results)
            .collect())
    }
}

fn remember<'a, T: Clone>(named: &mut Named<'a, T>, name: Option<Id<'a>>, thing: T) {
    named.insert(name.map(|it| it.name()), thing.clone());
    named.insert(None, thing);
}

fn recall<'a, T: Clone>(named: &Named<'a, T>, name: Option<Id<'a>>) -> Result<T> {
    let thing = named.get(&name.map(|it| it.name()));
    thing.cloned().context("there is no such module")
}

/// Returns the error of something that should have failed.
fn failure<T>(outcome: Result<T>) -> Result<Error> {
    outcome.err().context("this should have failed")
}

fn expect_trap<T>(outcome: Result<T>, expected: &str) -> Result<()> {
    let trap = failure(outcome)?.downcast::<Trap>()?.to_string();
    // A script may add a detail to the message, such as an index.
    ensure!(
        expected.starts_with(&trap),
        "expected {expected}, got {trap}"
    );
    Ok(())
}
