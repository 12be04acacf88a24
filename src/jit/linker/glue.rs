//! Glue: the small functions that stand between Rust and compiled code.
//!
//! Each is made with the IL builder and compiled like any other function, so that this file needs
//! to know no calling convention. Where the types of a call are known only at run time, Rust sees
//! its values in a *buffer*. The result comes first there, and then the parameters, each in a
//! *cell* of a multiple of 16 bytes.

use crate::base::{Error, Options};
use crate::compile::{Destination, compile, rules};
use crate::front::Program;
use crate::front::build::{self, Binary, Convention, Function, Linkage, Type};
use crate::jit::link::{Unit, link};
use crate::jit::tools::Tools;
use crate::jit::types::{CallTypes, Shape};

const NAME: &str = "glue";
/// The most bytes that the values of one call may take.
const LARGEST_BUFFER: usize = 1 << 24;

/// Returns the size of the cell for a value of this type.
fn cell_size(ty: &Shape) -> usize {
    ty.size().max(1).next_multiple_of(16)
}

/// Returns the size of the buffer for a call.
pub(super) fn buffer_size(types: &CallTypes) -> usize {
    let values = types.params.iter().chain(&types.result);
    values.map(cell_size).sum()
}

/// Returns each parameter's type, and the offset of its cell in the buffer.
pub(super) fn cells(types: &CallTypes) -> impl Iterator<Item = (&Shape, usize)> {
    let first = types.result.as_ref().map_or(0, cell_size);
    types.params.iter().scan(first, |end, ty| {
        Some((ty, std::mem::replace(end, *end + cell_size(ty))))
    })
}

/// One glue function in memory.
pub(super) struct Glue {
    pub address: usize,
    _unit: Unit,
}

impl Glue {
    /// Compiles the function that `build` makes from the builder's types for the parameters and
    /// the result.
    fn compile(
        types: &CallTypes,
        mut tools: Tools,
        build: impl FnOnce(&[Type], Option<Type>) -> Function,
    ) -> Result<Glue, Error> {
        if buffer_size(types) > LARGEST_BUFFER {
            let message = "the values of a call are over the limit of 16 MiB";
            return Err(Error::new(message));
        }
        let mut module = build::Module::new(NAME);
        let mut adopt = |ty: &Shape| match ty {
            Shape::Scalar(ty) => *ty,
            Shape::Aggregate(layout) => module.adopt(&layout.0),
        };
        let params: Vec<_> = types.params.iter().map(&mut adopt).collect();
        let result = types.result.as_ref().map(adopt);
        module.function(Linkage::exported(), &build(&params, result));
        let options = &Options::new();
        let rules = rules(options, Destination::Memory);
        let program = Program::declare(&[module.source()], options, rules, &())?;
        let (image, _) = compile(program, &(), options, Destination::Memory)?;
        let function = image.functions[0].symbol;
        tools.is_glue = true;
        let unit = link(image, tools, false, &mut |_, _| Ok(None))?;
        Ok(Glue {
            address: unit.spans[function].start,
            _unit: unit,
        })
    }

    /// Makes a function of these types that passes its own arguments on to `callee`.
    pub fn forwarding(types: &CallTypes, tools: Tools, callee: Callee) -> Result<Glue, Error> {
        Glue::compile(types, tools, |params, result| {
            let mut f = Function::new(NAME, result);
            let mut arguments = vec![(callee.state as i64).into()];
            arguments.extend(params.iter().map(|&ty| f.parameter(ty)));
            let value = call(&mut f, (callee.adapter, Convention::C), result, &arguments);
            f.ret(value);
            f
        })
    }

    /// Makes a function of these types that puts its arguments in a buffer, passes that to
    /// `callee`, and returns the result that it then finds there.
    pub fn gathering(types: &CallTypes, tools: Tools, callee: Callee) -> Result<Glue, Error> {
        Glue::compile(types, tools, |params, result| {
            let mut f = Function::new(NAME, result);
            let buffer = f.slot(buffer_size(types) as u32);
            // Rust must not read bytes that nothing has written.
            for offset in (0..buffer_size(types)).step_by(8) {
                let word = f.binary(Binary::Add, buffer, offset as i64);
                f.store(0i64, word);
            }
            for (&param, (ty, offset)) in params.iter().zip(cells(types)) {
                let value = f.parameter(param);
                let cell = f.binary(Binary::Add, buffer, offset as i64);
                store(&mut f, ty, value, cell);
            }
            let state = (callee.state as i64).into();
            call(
                &mut f,
                (callee.adapter, Convention::C),
                None,
                &[state, buffer],
            );
            let value = result.map(|ty| load(&mut f, ty, buffer));
            f.ret(value);
            f
        })
    }

    /// Makes a C function of these types that calls one of another convention.
    pub fn adapting(types: &CallTypes, tools: Tools, callee: Code) -> Result<Glue, Error> {
        Glue::compile(types, tools, |params, result| {
            let mut f = Function::new(NAME, result);
            let arguments = Vec::from_iter(params.iter().map(|&ty| f.parameter(ty)));
            let value = call(&mut f, callee, result, &arguments);
            f.ret(value);
            f
        })
    }

    /// Makes a function that takes a buffer, calls the function of these types at `callee` with the
    /// arguments in that buffer, and leaves the result there.
    pub fn spreading(types: &CallTypes, tools: Tools, callee: Code) -> Result<Glue, Error> {
        Glue::compile(types, tools, |params, result| {
            let mut f = Function::new(NAME, None);
            let buffer = f.parameter(Type::Long);
            let mut arguments = Vec::new();
            for (&param, (_, offset)) in params.iter().zip(cells(types)) {
                let cell = f.binary(Binary::Add, buffer, offset as i64);
                arguments.push(load(&mut f, param, cell));
            }
            let value = call(&mut f, callee, result, &arguments);
            if let Some((value, ty)) = value.zip(types.result.as_ref()) {
                store(&mut f, ty, value, buffer);
            }
            f.ret(None);
            f
        })
    }
}

/// The address and the convention of a function.
pub(super) type Code = (usize, Convention);

/// A Rust closure, as glue calls it.
#[derive(Clone, Copy)]
pub(super) struct Callee {
    /// The address of a C function that takes `state` first, and runs the closure.
    pub adapter: usize,
    /// The address of the closure.
    pub state: usize,
}

/// Emits a call of the function at an address, and returns its result if it has one.
fn call(
    f: &mut Function,
    (address, convention): Code,
    result: Option<Type>,
    arguments: &[build::Value],
) -> Option<build::Value> {
    let callee = (address as i64).into();
    f.call_with(convention, result.as_slice(), callee, arguments)
        .pop()
}

/// Emits a store to a cell. A byte or a half is stored as a whole word.
fn store(f: &mut Function, ty: &Shape, value: build::Value, cell: build::Value) {
    match ty {
        Shape::Aggregate(_) => f.blit(value, cell, ty.size() as u32),
        _ if ty.size() < 4 => f.store(value.with_type(Type::Word), cell),
        _ => f.store(value, cell),
    }
}

/// Emits a load from a cell. An aggregate is passed as its address, so it needs no load.
fn load(f: &mut Function, ty: Type, cell: build::Value) -> build::Value {
    match ty {
        Type::Aggregate(_) => cell.with_type(ty),
        _ => f.load(ty, cell),
    }
}
