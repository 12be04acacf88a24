//! Builds functions and modules by calling methods, with no IL text in between.
//!
//! The builder picks each instruction from the types of its operands. It checks as the reader of IL
//! does, but more strictly: it never truncates or widens a value in silence.
//!
//! No method returns an error or panics on a mistake. Mistakes are reported when the module's
//! [`source`](Module::source) is compiled. Each error names its function, and points at the Rust
//! line that made the mistake, or at the [`position`](Function::position) that was last given.
//!
//! ```
//! use qbers::build::{Binary, Function, Linkage, Module, Type};
//!
//! let mut function = Function::new("twice", Some(Type::Long));
//! let x = function.parameter(Type::Long);
//! let doubled = function.binary(Binary::Mul, x, 2);
//! function.ret(Some(doubled));
//!
//! let mut module = Module::new("example");
//! module.function(Linkage::exported(), &function);
//! assert!(module.to_string().contains("%t1 =l mul %t0, 2"));
//!
//! let compiled = qbers::jit::compile_with(&[module.source()], &qbers::Options::new());
//! // SAFETY: the function only multiplies.
//! let twice = unsafe { compiled.call::<fn(i64) -> i64>() }?;
//! assert_eq!(twice(21), 42);
//! # Ok::<(), qbers::Error>(())
//! ```
//!
//! # Vectors
//!
//! A [`Type::Vector`] is loaded, stored, passed and kept in a variable as a scalar is. An operation
//! on its elements takes a [`Lane`], and an array such as `[1, 2, 3, 4]` is a constant.
//!
//! ```
//! use qbers::build::{Function, Lane, Type, VectorBinary};
//!
//! let mut function = Function::new("scale", Some(Type::Vector));
//! let x = function.parameter(Type::Word);
//! let all = function.splat(Lane::Word, x);
//! let scaled = function.vector_binary(VectorBinary::Mul, Lane::Word, all, [1, 2, 3, 4]);
//! function.ret(Some(scaled));
//! assert!(function.to_string().contains("%t2 =v mul.w %t1, "));
//! ```

mod debug;
mod declaration;
mod function;
mod lanes;
mod linkage;
mod module;
mod operators;
mod print;
mod results;
mod rows;
mod sites;
mod value;

pub use crate::ir::Convention;
pub use debug::DebugType;
pub use declaration::Declaration;
pub(super) use function::Buffers;
pub use function::{Block, Function, Variable};
pub use lanes::{Lane, Lanes};
pub use linkage::Linkage;
pub use module::Module;
pub use operators::{Binary, Comparison, Overflow, Unary, Update, VectorBinary, VectorUnary};
pub use value::{Aggregate, Item, Type, Value};
