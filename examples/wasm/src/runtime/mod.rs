//! The objects that compiled code works on.
//!
//! | File | Job |
//! | --- | --- |
//! | `memory`, `table` | Memories and tables |
//! | `types` | Types that compare across modules |
//! | `external` | What can be imported and exported, and the rules for that |
//! | `store` | Owns everything, and calls functions |
//! | `instance` | Instantiation |
//! | `helpers` | The host functions that compiled code calls |

mod external;
pub mod helpers;
mod instance;
mod memory;
mod store;
mod table;
mod types;

use std::cell::RefCell;
use std::ops::Range;

pub use external::{Callee, Exports, External, Unlinkable};
pub use instance::instantiate;
pub use memory::{Memory, PAGE_SIZE};
pub use store::{Exception, Exit, Store, with_stack};
pub use table::Table;

/// What is left of a passive segment: all of it, or nothing once it has been dropped.
type Segment<T> = RefCell<Vec<T>>;

/// Returns the range of `count` items from `start`, if it lies within `length`.
fn range(start: usize, count: usize, length: usize) -> Option<Range<usize>> {
    let end = start.checked_add(count)?;
    (end <= length).then_some(start..end)
}
