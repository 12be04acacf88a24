//! What every layer uses: typed ids and their containers, errors and options.

mod error;
mod float_mode;
mod id;
mod options;
mod pool;
mod profile;
mod reused;
mod shelf;
mod table;

pub use error::{Diagnostic, Error, Severity};
pub(crate) use error::{Excerpt, panic_message};
pub(crate) use float_mode::in_default_float_mode;
pub(crate) use id::{ID_MARK, Id, IdVec, id};
pub(crate) use options::Builtins;
pub use options::{Cpu, Level, Options, Target};
pub(crate) use pool::{List, Pool};
pub use profile::Profile;
pub(crate) use profile::{Digest, Record, Vote};
pub(crate) use reused::{Reused, reused};
pub(crate) use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};
pub(crate) use shelf::Shelf;
pub(crate) use table::{HashTable, Hashed, Vacancy, spread};
