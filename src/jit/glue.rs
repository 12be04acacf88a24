//! Small functions that stand between Rust and compiled code, and calls whose types are known only
//! at run time.
//!
//! Such a call keeps its values in a buffer, each in its own 16-byte cells.

use std::sync::Arc;

use super::signature::sealed::Owner;
use super::tools::Tools;
use super::{Definition, Linker, Module, Shape};
use crate::base::{Error, Options};
use crate::front::build::{self, Binary, Function, Linkage, Type};

const NAME: &str = "glue";
/// The most bytes that the values of one call may take.
const LARGEST_BUFFER: usize = 1 << 24;

/// An argument or a result, of any type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A word, a half or a byte.
    Word(i32),
    /// A long, an address or an environment.
    Long(i64),
    /// A single.
    Single(f32),
    /// A double.
    Double(f64),
    /// All the bytes of an aggregate.
    Aggregate(Vec<u8>),
}

impl Value {
    /// `None` if it is not of this shape.
    fn write(&self, shape: &Shape, to: &mut [u8]) -> Option<()> {
        use Type::*;
        let size = shape.size();
        let bits = match (self, shape) {
            (Value::Aggregate(bytes), Shape::Aggregate(_)) => {
                return (bytes.len() == size).then(|| to[..size].copy_from_slice(bytes));
            }
            (
                &Value::Word(it),
                Shape::Scalar(Word | SignedByte | UnsignedByte | SignedHalf | UnsignedHalf),
            ) => it as u64,
            (&Value::Long(it), Shape::Scalar(Long | Environment)) => it as u64,
            (Value::Single(it), Shape::Scalar(Single)) => it.to_bits().into(),
            (Value::Double(it), Shape::Scalar(Double)) => it.to_bits(),
            _ => return None,
        };
        to[..8].copy_from_slice(&bits.to_le_bytes());
        Some(())
    }

    fn read(shape: &Shape, from: &[u8]) -> Value {
        let bits = from.first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
        match shape {
            Shape::Aggregate(_) => Value::Aggregate(from[..shape.size()].to_vec()),
            Shape::Scalar(Type::Long | Type::Environment) => Value::Long(bits as i64),
            Shape::Scalar(Type::Single) => Value::Single(f32::from_bits(bits as u32)),
            Shape::Scalar(Type::Double) => Value::Double(f64::from_bits(bits)),
            Shape::Scalar(_) => Value::Word(bits as i32),
        }
    }
}

/// A signature. The result has the buffer's first cells, and the parameters the rest.
#[derive(Clone)]
pub(super) struct Shapes {
    pub params: Vec<Shape>,
    pub result: Option<Shape>,
}

fn room(shape: &Shape) -> usize {
    shape.size().max(1).next_multiple_of(16)
}

impl Shapes {
    fn size(&self) -> usize {
        self.params.iter().chain(&self.result).map(room).sum()
    }

    fn placed(&self) -> impl Iterator<Item = (&Shape, usize)> {
        self.params
            .iter()
            .scan(self.result.as_ref().map_or(0, room), |end, shape| {
                Some((shape, std::mem::replace(end, *end + room(shape))))
            })
    }

    /// Compiles what `build` makes, given the builder's types for the parameters and the result.
    fn compile(
        &self,
        tools: Tools,
        build: impl FnOnce(&[Type], Option<Type>) -> Function,
    ) -> Result<Module, Error> {
        if self.size() > LARGEST_BUFFER {
            return Err(Error::new(
                "the values of a call are over the limit of 16 MiB",
            ));
        }
        let mut module = build::Module::new(NAME);
        let mut ty = |shape: &Shape| match shape {
            Shape::Scalar(ty) => *ty,
            Shape::Aggregate(layout) => module.adopt(&layout.0),
        };
        let (params, result): (Vec<_>, _) = (
            self.params.iter().map(&mut ty).collect(),
            self.result.as_ref().map(ty),
        );
        module.function(Linkage::exported(), &build(&params, result));
        Module::new(
            &Linker::new().with_tools(Tools {
                is_glue: true,
                ..tools
            }),
            &[module.source()],
            &Options::new(),
        )
    }

    /// A function of this signature that calls `adapter` with `state`, and then its arguments.
    pub fn forwarding(&self, tools: Tools, adapter: usize, state: usize) -> Result<Module, Error> {
        self.compile(tools, |params, result| {
            let (mut f, mut arguments) = (Function::new(NAME, result), vec![(state as i64).into()]);
            arguments.extend(params.iter().map(|&ty| f.parameter(ty)));
            let value = call(&mut f, result, (adapter as i64).into(), &arguments);
            f.ret(value);
            f
        })
    }

    /// Likewise, but `adapter` gets a buffer, in which it leaves the result.
    pub fn gathering(&self, tools: Tools, adapter: usize, state: usize) -> Result<Module, Error> {
        self.compile(tools, |params, result| {
            let mut f = Function::new(NAME, result);
            let buffer = f.slot(self.size() as u32);
            // Rust may not read what nothing has written.
            for offset in (0..self.size()).step_by(8) {
                let cell = f.binary(Binary::Add, buffer, offset as i64);
                f.store(0i64, cell);
            }
            for (&ty, (shape, offset)) in params.iter().zip(self.placed()) {
                let (value, cell) = (
                    f.parameter(ty),
                    f.binary(Binary::Add, buffer, offset as i64),
                );
                put(&mut f, shape, value, cell);
            }
            f.call_void((adapter as i64).into(), &[(state as i64).into(), buffer]);
            let value = result.map(|ty| take(&mut f, ty, buffer));
            f.ret(value);
            f
        })
    }
}

fn call(
    f: &mut Function,
    result: Option<Type>,
    callee: build::Value,
    arguments: &[build::Value],
) -> Option<build::Value> {
    if result.is_none() {
        f.call_void(callee, arguments);
    }
    result.map(|ty| f.call(ty, callee, arguments))
}

fn put(f: &mut Function, shape: &Shape, value: build::Value, cell: build::Value) {
    match shape {
        Shape::Aggregate(_) => f.blit(value, cell, shape.size() as u32),
        _ if shape.size() < 4 => f.store(value.with_type(Type::Word), cell),
        _ => f.store(value, cell),
    }
}

fn take(f: &mut Function, ty: Type, cell: build::Value) -> build::Value {
    match ty {
        Type::Aggregate(_) => cell.with_type(ty),
        _ => f.load(ty, cell),
    }
}

pub(super) fn entry(glue: &Module) -> Result<usize, Error> {
    glue.locate(NAME)
}

pub(super) type Handler = dyn Fn(&[Value]) -> Option<Value> + Send + Sync;

/// A host function whose signature is known only at run time.
pub(super) struct Dynamic(pub Shapes, pub Box<Handler>);

/// # Safety
/// The buffer is one of [`Shapes::gathering`], for these shapes.
pub(super) unsafe extern "C-unwind" fn run_dynamic(
    Dynamic(shapes, handler): &Dynamic,
    buffer: *mut u8,
) {
    // SAFETY: passed on to the caller.
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer, shapes.size()) };
    let arguments: Vec<_> = shapes
        .placed()
        .map(|(shape, offset)| Value::read(shape, &buffer[offset..]))
        .collect();
    match (handler(&arguments), &shapes.result) {
        (None, None) => {}
        (Some(value), Some(shape)) if value.write(shape, buffer).is_some() => {}
        (value, shape) => panic!("a host function returned {value:?}, but its result is {shape:?}"),
    }
}

/// A compiled function that takes a list of values. It keeps its code alive.
#[derive(Clone)]
pub struct DynamicFunction {
    definition: Definition,
    shapes: Shapes,
    glue: Arc<dyn Fn(*mut u8) + Send + Sync>,
    _owner: Arc<Owner>,
}

impl DynamicFunction {
    /// # Safety
    /// The code at `address` is as defined, and sound to call while `owner` lives.
    pub(super) unsafe fn new(
        definition: &Definition,
        address: usize,
        owner: Owner,
        tools: Tools,
    ) -> Result<DynamicFunction, Error> {
        definition.expect_function()?;
        let shapes = Shapes {
            params: definition.parameters(),
            result: definition.result(),
        };
        let glue = shapes.compile(tools, |params, result| {
            let mut f = Function::new(NAME, None);
            let (buffer, mut arguments) = (f.parameter(Type::Long), Vec::new());
            for (&ty, (_, offset)) in params.iter().zip(shapes.placed()) {
                let cell = f.binary(Binary::Add, buffer, offset as i64);
                arguments.push(take(&mut f, ty, cell));
            }
            if let Some((value, shape)) = call(&mut f, result, (address as i64).into(), &arguments)
                .zip(shapes.result.as_ref())
            {
                put(&mut f, shape, value, buffer);
            }
            f.ret(None);
            f
        })?;
        // SAFETY: passed on to the caller; `call` gives it a whole buffer.
        let glue = unsafe { glue.get::<fn(*mut u8)>(NAME) }?;
        Ok(DynamicFunction {
            definition: definition.clone(),
            shapes,
            glue: glue.into(),
            _owner: owner.into(),
        })
    }

    /// Calls it. It is an error if the arguments are not just those of its parameters.
    pub fn call(&self, arguments: &[Value]) -> Result<Option<Value>, Error> {
        let mut buffer = vec![0; self.shapes.size()];
        let mut pairs = arguments.iter().zip(self.shapes.placed());
        if arguments.len() != self.shapes.params.len()
            || !pairs
                .all(|(value, (shape, offset))| value.write(shape, &mut buffer[offset..]).is_some())
        {
            return Err(Error::new(format!(
                "`{}` cannot be called with {arguments:?}",
                self.definition
            )));
        }
        (self.glue)(buffer.as_mut_ptr());
        Ok(self
            .shapes
            .result
            .as_ref()
            .map(|shape| Value::read(shape, &buffer)))
    }
}

impl std::fmt::Debug for DynamicFunction {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.definition)
    }
}
