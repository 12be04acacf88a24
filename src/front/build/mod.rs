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

mod function;
mod linkage;
mod module;
mod operators;
mod print;
mod rows;
mod sites;
mod value;

pub use function::{Block, Function, Variable};
pub use linkage::Linkage;
pub use module::Module;
pub use operators::{Binary, Comparison, Overflow, Unary, Update};
pub use value::{Aggregate, Item, Type, Value};
