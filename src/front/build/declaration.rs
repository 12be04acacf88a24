//! A function's name and signature, which are known before its body is.

use super::{Convention, Type};

/// The size that is assumed for a body whose declaration gives none.
const USUAL_SIZE: usize = 250;
/// An estimate counts as no more than this, so that sums of estimates cannot overflow.
const LARGEST_SIZE: usize = 1 << 24;

/// The name and the signature of a function whose body is
/// [built on demand](super::Module::function_on_demand).
#[derive(Clone, Debug)]
pub struct Declaration {
    pub(super) name: String,
    pub(super) parameters: Box<[Type]>,
    pub(super) results: Box<[Type]>,
    pub(super) convention: Convention,
    pub(super) is_variadic: bool,
    pub(super) size: usize,
}

impl Declaration {
    /// Returns the declaration of a function with this name, these parameters and this result.
    pub fn new(name: impl Into<String>, parameters: &[Type], result: Option<Type>) -> Declaration {
        Declaration::with_results(name, Convention::C, parameters, result.as_slice())
    }

    /// Works as [`new`](Self::new) does, with a convention and any number of results, as
    /// [`Function::with_results`](super::Function::with_results) takes them.
    pub fn with_results(
        name: impl Into<String>,
        convention: Convention,
        parameters: &[Type],
        results: &[Type],
    ) -> Declaration {
        Declaration {
            name: name.into(),
            parameters: parameters.into(),
            results: results.into(),
            convention,
            is_variadic: false,
            size: USUAL_SIZE,
        }
    }

    /// Makes the function variadic, so that callers may pass arguments after its parameters.
    #[must_use]
    pub fn variadic(mut self) -> Declaration {
        self.is_variadic = true;
        self
    }

    /// Gives a rough estimate of how many instructions the body will have. The default is 250.
    ///
    /// A large program keeps only its smallest bodies in memory for the inliner, and the estimates
    /// say which those are. They also decide how many threads are worth starting, and how soon
    /// tiered code is hot. A wrong estimate costs speed or memory, and nothing else.
    #[must_use]
    pub fn size(mut self, instructions: usize) -> Declaration {
        self.size = instructions.min(LARGEST_SIZE);
        self
    }
}
