//! Small functions that connect Rust with WebAssembly functions of any type. On Rust's side, the
//! arguments and the results are an array of slots.

use qbers::build::{Binary, Comparison, Convention, Function, Linkage, Module, Type, Value};
use qbers::jit::{self, Linker};
use qbers::{Error, Level, Options};

use crate::layout::{SLOT_SIZE, Shape, Slot};
use crate::trap::Trap;

/// Calls the code at an address, with its arguments and results in slots.
pub type Entry = Box<dyn Fn(*const u8, *mut Slot) + Send + Sync>;

/// The name of the one function in each module of glue.
const NAME: &str = "glue";

fn slot(f: &mut Function, slots: Value, index: usize) -> Value {
    f.binary(Binary::Add, slots, (index * SLOT_SIZE) as i64)
}

pub fn load_slots(f: &mut Function, slots: Value, types: &[Type]) -> Vec<Value> {
    let load = |(index, &ty)| {
        let address = slot(f, slots, index);
        f.load(ty, address)
    };
    types.iter().enumerate().map(load).collect()
}

pub fn store_slots(f: &mut Function, slots: Value, values: &[Value]) {
    for (index, &value) in values.iter().enumerate() {
        let address = slot(f, slots, index);
        f.store(value, address);
    }
}

/// Traps if the stack has grown past `limit`.
pub fn check_stack(f: &mut Function, limit: Value) {
    let pointer = f.stack_save();
    let is_past = f.compare(Comparison::ULt, pointer, limit);
    f.halt_if(is_past, Trap::StackExhausted.code());
}

fn compile(f: &Function) -> jit::Compiled {
    let mut module = Module::new(NAME);
    module.function(Linkage::exported(), f);
    Linker::new().compile(&[module.source()], &Options::new().level(Level::O0))
}

/// Compiles the way in to functions of this shape.
///
/// # Safety
/// The result may be given only the code of such a function, and [`Shape::slots`] slots.
pub unsafe fn entry(shape: &Shape) -> Result<Entry, Error> {
    let mut f = Function::new(NAME, None);
    let code = f.parameter(Type::Long);
    let slots = f.parameter(Type::Long);
    let arguments = load_slots(&mut f, slots, &shape.parameters);
    let results = f.call_with(Convention::Tail, &shape.results, code, &arguments);
    store_slots(&mut f, slots, &results);
    f.ret(None);
    // SAFETY: passed on to the caller.
    unsafe { compile(&f).call::<fn(*const u8, *mut Slot)>() }
}

/// A Rust closure, dressed as a WebAssembly function.
pub struct HostFunction {
    /// The function's address, which is valid as long as the other two fields live.
    pub code: *const u8,
    _module: jit::Module,
    _closure: Box<Closure>,
}

type Closure = Box<dyn Fn(&mut [Slot])>;

impl HostFunction {
    /// The closure finds the arguments in its slots, and leaves the results there.
    pub fn new(shape: &Shape, stack_limit: usize, closure: Closure) -> Result<HostFunction, Error> {
        let closure = Box::new(closure);
        let mut f = Function::with_results(NAME, Convention::Tail, &shape.results);
        let arguments = Vec::from_iter(shape.parameters.iter().map(|&ty| f.parameter(ty)));
        check_stack(&mut f, Value::from(stack_limit as i64));

        // Rust may read all the bytes of a slot, so none is left undefined.
        let slots = f.slot((shape.slots() * SLOT_SIZE) as u32);
        store_slots(&mut f, slots, &vec![[0; 4].into(); shape.slots()]);
        store_slots(&mut f, slots, &arguments);
        let callee = Value::from(call_closure as *const () as i64);
        let count = Value::from(shape.slots() as i64);
        f.call_void(callee, &[(&raw const *closure as i64).into(), slots, count]);
        let results = load_slots(&mut f, slots, &shape.results);
        f.ret_all(&results);

        let module = compile(&f).module()?;
        Ok(HostFunction {
            // SAFETY: the module has no constructors.
            code: unsafe { module.address(NAME) }?,
            _module: module,
            _closure: closure,
        })
    }
}

/// # Safety
/// `slots` must point to `count` slots that nothing else is using.
unsafe extern "C-unwind" fn call_closure(closure: &Closure, slots: *mut Slot, count: usize) {
    // SAFETY: passed on to the caller.
    closure(unsafe { std::slice::from_raw_parts_mut(slots, count) });
}
