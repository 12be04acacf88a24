//! What can go wrong.

/// Why a compilation failed.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    /// An error that has no place in the input.
    pub(crate) fn new(message: impl Into<String>) -> Error {
        Error(message.into())
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
