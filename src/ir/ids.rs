//! The typed indices by which the parts of a function refer to each other.

use crate::base::id;

id! {
    /// An instruction, and so its result.
    Value
}

id! {
    /// A basic block. The first is the entry, and no edge leads to it.
    Block
}

id! {
    /// Stack memory of a fixed size.
    Slot
}

id! {
    /// A variable, which `Get` reads and `Set` assigns any number of times.
    Var
}

id! {
    /// The jump table of a switch.
    Table
}
