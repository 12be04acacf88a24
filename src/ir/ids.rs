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

id! {
    /// A temporary of the IL, or a variable of the builder. Unlike a value, it can be reassigned.
    Temp
}

id! {
    /// A point of the source program, as an index into the function's debug information.
    Loc
}

id! {
    /// A variable of the source program, which is described for debuggers.
    Variable
}
