//! What compiled code and the runtime agree on: how values are held, and where an instance's state
//! lies.
//!
//! Each instance has its own copy of the code, and that copy has one array of slots as its data.
//! So the code reaches its state at a fixed address. No register is spent on a pointer to the
//! instance, and a call into another instance is like any other call. The code depends on nothing
//! but the module's bytes, so it can be cached as an object and loaded for each instance.

use qbers::build::Type;
use wasmparser::{FuncType, ValType};

use crate::module::Module;

/// Holds a value of any type in its low bytes. A reference is an address, and null is zero.
pub type Slot = u128;

pub const SLOT_SIZE: usize = size_of::<Slot>();

/// The name of the array of slots in the IL.
pub const STATE: &str = "state";

/// Returns the name of a function in the IL.
pub fn function_name(index: u32) -> String {
    format!("f{index}")
}

/// Returns the type that holds a WebAssembly value in the IL.
pub fn il_type(ty: ValType) -> Type {
    match ty {
        ValType::I32 => Type::Word,
        ValType::I64 | ValType::Ref(_) => Type::Long,
        ValType::F32 => Type::Single,
        ValType::F64 => Type::Double,
        ValType::V128 => Type::Vector,
    }
}

/// A function's type, in the types of the IL.
pub struct Shape {
    pub parameters: Vec<Type>,
    pub results: Vec<Type>,
}

impl Shape {
    pub fn of(ty: &FuncType) -> Shape {
        Shape {
            parameters: ty.params().iter().copied().map(il_type).collect(),
            results: ty.results().iter().copied().map(il_type).collect(),
        }
    }

    /// Returns the length of an array that holds first the arguments and then, in their place, the
    /// results.
    pub fn slots(&self) -> usize {
        self.parameters.len().max(self.results.len())
    }
}

/// A run of slots in the state. All but the first have one slot for each index of their kind.
#[derive(Clone, Copy)]
pub enum Area {
    /// The stack pointer below which the host may not be called.
    StackLimit,
    /// The address of a memory's first byte.
    MemoryBase,
    /// The address of a `Memory`.
    Memory,
    /// A global's value, or the address of that if the global is imported.
    Global,
    /// The address of a `Table`.
    Table,
    /// The address of a type's `Signature`.
    Signature,
    /// A `Callee`. A reference to the function is the address of this slot.
    Function,
    /// The address of a `Tag`.
    Tag,
    /// The address of a `Segment` of elements.
    Elements,
    /// The address of a `Segment` of data.
    Data,
}

/// The number of each area's first slot, and then the number of slots in all.
pub struct Layout([usize; 11]);

impl Layout {
    pub fn of(module: &Module) -> Layout {
        let lengths = [
            1,
            module.memories.len(),
            module.memories.len(),
            module.globals.len(),
            module.tables.len(),
            module.types.len(),
            module.functions.len(),
            module.tags.len(),
            module.elements.len(),
            module.data.len(),
        ];
        Layout(std::array::from_fn(|area| lengths[..area].iter().sum()))
    }

    /// Returns the offset of a slot in bytes.
    pub fn offset(&self, area: Area, index: u32) -> usize {
        (self.0[area as usize] + index as usize) * SLOT_SIZE
    }

    pub fn size(&self) -> usize {
        self.0[self.0.len() - 1] * SLOT_SIZE
    }
}
