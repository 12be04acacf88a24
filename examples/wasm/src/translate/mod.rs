//! Translates the body of a function into IL, validating it in the same pass.
//!
//! | File | Job |
//! | --- | --- |
//! | `visitor` | Takes each operator from the decoder, by way of the validator |
//! | `operators`, `vector_operators` | Say which method translates each operator |
//! | `stack` | The operand stack |
//! | `state` | Locals, globals, and the rest of the instance's state |
//! | `control`, `calls`, `exceptions` | Control flow |
//! | `numeric`, `vector` | Arithmetic |
//! | `memory`, `atomic`, `table` | Memories and tables |

mod atomic;
mod calls;
mod control;
mod exceptions;
mod memory;
mod numeric;
mod operators;
mod stack;
mod state;
mod table;
mod vector;
mod vector_operators;
mod visitor;

use std::cell::Cell;

use qbers::build::{Comparison, Function, Value, Variable};
use wasmparser::{FuncValidatorAllocations, Operator};

use crate::layout::{Area, Layout, STATE, Shape, il_type};
use crate::module::Module;
use crate::trap::Trap;

/// What the translations of all of a module's functions share.
pub struct Context {
    pub module: std::sync::Arc<Module>,
    pub layout: Layout,
    /// The IL's view of each type.
    pub shapes: Vec<Shape>,
    /// The name of each function in the IL.
    pub names: Vec<String>,
    /// Whether any call may lead into the host, as one does that finds its callee not yet compiled.
    pub calls_may_compile: bool,
}

/// The state of one function's translation.
struct Translator<'a> {
    f: &'a mut Function,
    context: &'a Context,
    module: &'a Module,
    /// The address of the instance's state.
    state: Value,
    memory_bases: Vec<Value>,
    locals: Vec<Variable>,
    stack: Vec<stack::Operand>,
    /// Room for the operands of a call or a branch.
    list: Vec<Value>,
    frames: Vec<control::Frame>,
    /// The handler of the innermost `try_table`.
    handler: Option<exceptions::Handler>,
    is_reachable: bool,
    /// How many frames have been opened in unreachable code, and are still open.
    skipped_frames: usize,
}

thread_local! {
    /// The buffers of the last validator, which serve the next.
    static ALLOCATIONS: Cell<FuncValidatorAllocations> = Cell::default();
}

/// Builds the body of function number `index` in `f`, which already has its parameters.
pub fn translate(
    context: &Context,
    index: u32,
    f: &mut Function,
    parameters: &[Value],
) -> wasmparser::Result<()> {
    let (mut reader, mut validator) = context.module.body(index, ALLOCATIONS.take());
    validator.read_locals(&mut reader)?;
    let mut translator = Translator::new(context, f, validator.len_locals() as usize);
    for local in 0..validator.len_locals() {
        let initial = parameters.get(local as usize).copied().unwrap_or_else(|| {
            let ty = validator.get_local_type(local).expect("the local exists");
            Value::from(0i64).with_type(il_type(ty))
        });
        translator.locals.push(translator.f.variable(initial));
    }
    translator.begin_body(context.module.function_type(index).results().len());

    let mut visitor = visitor::Visitor {
        validator,
        translator,
        offset: 0,
    };
    while !reader.eof() {
        visitor.offset = reader.original_position();
        reader.visit_operator(&mut visitor)??;
    }
    reader.finish_expression(&visitor)?;
    ALLOCATIONS.set(visitor.validator.into_allocations());
    Ok(())
}

impl<'a> Translator<'a> {
    fn new(context: &'a Context, f: &'a mut Function, locals: usize) -> Translator<'a> {
        let mut translator = Translator {
            state: f.global(STATE),
            f,
            context,
            module: &context.module,
            memory_bases: Vec::new(),
            locals: Vec::with_capacity(locals),
            stack: Vec::with_capacity(16),
            list: Vec::with_capacity(8),
            frames: Vec::with_capacity(8),
            handler: None,
            is_reachable: true,
            skipped_frames: 0,
        };
        // A memory never moves, so its base is loaded once. An unused load is dropped.
        for memory in 0..context.module.memories.len() as u32 {
            let base = translator.pointer(Area::MemoryBase, memory);
            translator.memory_bases.push(base);
        }
        if context.calls_may_compile {
            translator.check_stack();
        }
        translator
    }

    fn trap(&mut self, trap: Trap) {
        self.f.halt_with(trap.code());
        self.is_reachable = false;
    }

    /// Traps if `a` has this relation to `b`.
    fn trap_if(&mut self, relation: Comparison, a: Value, b: impl Into<Value>, trap: Trap) {
        let holds = self.f.compare(relation, a, b);
        self.f.halt_if(holds, trap.code());
    }

    /// Makes the compilation fail because of an operator, and skips the code that depends on it.
    #[cold]
    fn refuse(&mut self, operator: &Operator) {
        self.f.refuse(format!("{operator:?} is not supported"));
        self.trap(Trap::Unreachable);
    }
}
