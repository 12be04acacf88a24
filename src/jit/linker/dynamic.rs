//! Calls whose types are known only at run time, in both directions: from Rust to compiled code,
//! and from compiled code to a closure of the host's. [`Value`]s pass through a buffer that
//! [`glue`](super::glue) lays out.

use std::sync::Arc;

use super::glue::{Glue, buffer_size, cells};
use crate::base::Error;
use crate::front::build::Type;
use crate::jit::tools::Tools;
use crate::jit::types::signature::sealed::Owner;
use crate::jit::types::{CallTypes, Definition, Shape, Vector};

/// An argument or a result, of any type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A word, a half or a byte: `w`, `sh`, `uh`, `sb` or `ub`.
    Word(i32),
    /// A long, an address or an environment.
    Long(i64),
    /// A single-precision float.
    Single(f32),
    /// A double-precision float.
    Double(f64),
    /// All the bytes of an aggregate.
    Aggregate(Vec<u8>),
    /// A vector.
    Vector(Vector),
}

impl Value {
    /// Writes the value to the start of a cell. Returns false if it is not of type `ty`.
    fn write(&self, ty: &Shape, to: &mut [u8]) -> bool {
        use Type::*;
        let size = ty.size();
        let bits = match (self, ty) {
            (Value::Aggregate(bytes), Shape::Aggregate(_)) if bytes.len() == size => {
                to[..size].copy_from_slice(bytes);
                return true;
            }
            (Value::Vector(it), Shape::Scalar(Type::Vector)) => {
                to[..size].copy_from_slice(&it.lanes::<[u8; 16]>());
                return true;
            }
            (
                &Value::Word(it),
                Shape::Scalar(Word | SignedByte | UnsignedByte | SignedHalf | UnsignedHalf),
            ) => it as u64,
            (&Value::Long(it), Shape::Scalar(Long | Environment)) => it as u64,
            (Value::Single(it), Shape::Scalar(Single)) => it.to_bits().into(),
            (Value::Double(it), Shape::Scalar(Double)) => it.to_bits(),
            _ => return false,
        };
        to[..8].copy_from_slice(&bits.to_le_bytes());
        true
    }

    /// Reads a value of type `ty` from the start of a cell.
    fn read(ty: &Shape, from: &[u8]) -> Value {
        let bits = from.first_chunk().map_or(0, |&it| u64::from_le_bytes(it));
        match ty {
            Shape::Aggregate(_) => Value::Aggregate(from[..ty.size()].to_vec()),
            Shape::Scalar(Type::Long | Type::Environment) => Value::Long(bits as i64),
            Shape::Scalar(Type::Single) => Value::Single(f32::from_bits(bits as u32)),
            Shape::Scalar(Type::Double) => Value::Double(f64::from_bits(bits)),
            Shape::Scalar(Type::Vector) => Value::Vector(
                from.first_chunk::<16>()
                    .map_or_else(Vector::default, |&it| it.into()),
            ),
            Shape::Scalar(_) => Value::Word(bits as i32),
        }
    }
}

pub(super) type Handler = dyn Fn(&[Value]) -> Option<Value> + Send + Sync;

/// A host function whose signature is known only at run time.
pub(super) struct Dynamic(pub CallTypes, pub Box<Handler>);

/// Calls a host function with the arguments in a buffer, and leaves its result there.
///
/// # Safety
/// The buffer is one that [`Glue::gathering`] has filled for these types.
pub(super) unsafe extern "C-unwind" fn run(Dynamic(types, handler): &Dynamic, buffer: *mut u8) {
    // SAFETY: passed on to the caller.
    let buffer = unsafe { std::slice::from_raw_parts_mut(buffer, buffer_size(types)) };
    let arguments = cells(types).map(|(ty, offset)| Value::read(ty, &buffer[offset..]));
    match (handler(&Vec::from_iter(arguments)), &types.result) {
        (None, None) => {}
        (Some(value), Some(ty)) if value.write(ty, buffer) => {}
        (value, ty) => panic!("a host function returned {value:?}, but its result is {ty:?}"),
    }
}

/// A compiled function that is called with a list of [`Value`]s. It keeps its code alive.
#[derive(Clone)]
pub struct DynamicFunction {
    definition: Definition,
    types: CallTypes,
    glue: Arc<Glue>,
    _owner: Arc<Owner>,
}

impl DynamicFunction {
    /// # Safety
    /// The code at `address` has the definition's signature, and is sound to call while `owner`
    /// lives.
    pub(crate) unsafe fn new(
        definition: &Definition,
        address: usize,
        owner: Owner,
        tools: Tools,
    ) -> Result<DynamicFunction, Error> {
        definition.expect_function()?;
        let types = CallTypes {
            params: definition.parameters(),
            result: definition.result(),
        };
        Ok(DynamicFunction {
            definition: definition.clone(),
            glue: Glue::spreading(&types, tools, (address, definition.convention()))?.into(),
            types,
            _owner: owner.into(),
        })
    }

    /// Calls the function, and returns its result if it has one. It is an error if the arguments
    /// differ from the parameters in number or in type.
    pub fn call(&self, arguments: &[Value]) -> Result<Option<Value>, Error> {
        let types = &self.types;
        let mut buffer = vec![0; buffer_size(types)];
        let mut pairs = arguments.iter().zip(cells(types));
        if arguments.len() != types.params.len()
            || !pairs.all(|(value, (ty, offset))| value.write(ty, &mut buffer[offset..]))
        {
            let message = format!("`{}` cannot be called with {arguments:?}", self.definition);
            return Err(Error::new(message));
        }
        type Spreading = extern "C-unwind" fn(*mut u8);
        // SAFETY: the glue takes such a buffer, and the caller of `new` vouched for the function.
        let glue = unsafe { std::mem::transmute::<usize, Spreading>(self.glue.address) };
        glue(buffer.as_mut_ptr());
        Ok(types.result.as_ref().map(|ty| Value::read(ty, &buffer)))
    }
}

impl std::fmt::Debug for DynamicFunction {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.definition)
    }
}
