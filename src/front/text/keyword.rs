//! The keywords, and the lookup of operations by name. A word is held as a [`Key`] of two integers,
//! so comparing words takes no loop.

use crate::base::spread;
use crate::front::syntax::{OPERATIONS, Operation};
use crate::ir::VectorOp;

/// A word's bytes as little-endian integers, padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    /// The first eight bytes.
    pub head: u64,
    /// The next eight bytes, or a hash of all the rest if the word has more than sixteen.
    pub tail: u64,
}

impl Key {
    /// This bit of `tail` marks a hash. No ASCII word has it.
    const HASHED: u64 = 1 << 63;

    /// Returns the key of a word of at most eight bytes.
    #[inline(always)]
    pub const fn short(head: u64) -> Key {
        Key { head, tail: 0 }
    }

    /// Returns the tail of a key whose word goes on with up to eight more bytes.
    #[inline]
    pub fn extend_tail(tail: u64, bytes: u64) -> u64 {
        let mix = |bits| spread(bits) ^ spread(bits) >> 32;
        mix(mix(tail) ^ bytes) | Key::HASHED
    }

    /// Returns whether two words with this key are sure to be the same.
    #[inline(always)]
    pub fn is_exact(self) -> bool {
        self.tail & Key::HASHED == 0
    }

    /// Returns the key of a word of at most sixteen bytes. A longer one fails to compile.
    const fn of(word: &str) -> Key {
        let mut bytes = [0; 16];
        let (used, _) = bytes.split_at_mut(word.len());
        used.copy_from_slice(word.as_bytes());
        let bits = u128::from_le_bytes(bytes);
        Key {
            head: bits as u64,
            tail: (bits >> 64) as u64,
        }
    }

    #[inline(always)]
    pub const fn hash(self) -> u64 {
        spread(self.head ^ spread(self.tail).swap_bytes())
    }
}

macro_rules! keywords {
    ($($name:ident $spelling:literal)*) => {
        $(pub(super) const $name: Key = Key::of($spelling);)*
    };
}

keywords! {
    FUNCTION "function" DATA "data" TYPE "type" DBGFILE "dbgfile" ALIGN "align"
    EXPORT "export" THREAD "thread" COMMON "common" WEAK "weak" HIDDEN "hidden" SECTION "section"
    CALL "call" PHI "phi" DBGLOC "dbgloc" JMP "jmp" JNZ "jnz" RET "ret" HLT "hlt"
    INLINE "inline" NOINLINE "noinline" COLD "cold" TAIL "tail" TAILCC "tailcc" SYSCALL "syscall"
    SWITCHW "switchw" SWITCHL "switchl" FENCE "fence" ATOMIC "atomic" INVARIANT "invariant"
    VOLATILE "volatile" TRAPPING "trapping" EXTERN "extern" ENV "env" ELLIPSIS "..."
    ROOT "root" LEAF "leaf" DBGTYPE "dbgtype" DBGGLOBAL "dbgglobal" DBGVAR "dbgvar"
    DBGPARAM "dbgparam" DBGBEGIN "dbgbegin" DBGEND "dbgend" AT "at"
    W "w" L "l" S "s" D "d" V "v" B "b" H "h" Z "z" SB "sb" UB "ub" SH "sh" UH "uh"
}

/// The words that can begin a definition.
pub(crate) const OPENERS: [&str; 15] = [
    "function",
    "data",
    "type",
    "dbgfile",
    "export",
    "thread",
    "common",
    "weak",
    "hidden",
    "section",
    "inline",
    "noinline",
    "tailcc",
    "dbgtype",
    "dbgglobal",
];

/// The name of the instruction that makes a vector from a scalar for each lane.
pub(super) const LANES: &str = "lanes";

/// Returns the words that can begin an instruction, without any suffix. One may come twice.
pub(crate) fn instruction_names() -> impl Iterator<Item = &'static str> {
    let special = [
        "call", "phi", "dbgloc", "jmp", "jnz", "ret", "hlt", "switchw", "switchl", "syscall",
        "dbgvar", "dbgparam", "dbgbegin", "dbgend",
    ];
    let names = OPERATIONS.iter().map(|operation| operation.name);
    special
        .into_iter()
        .chain(names)
        .chain([
            "volatile",
            "trapping",
            "invariant",
            "atomic",
            "tail",
            "tailcc",
            "root",
            "leaf",
            LANES,
        ])
        .chain(VectorOp::names())
}

/// The size of [`TABLE`], which keeps at least two thirds of it empty so that every search ends.
const SLOTS: usize = (3 * OPERATIONS.len()).next_power_of_two();

/// Returns the slot of [`TABLE`] at which the search for a key starts.
const fn first_slot(key: Key) -> usize {
    (key.hash() >> (u64::BITS - SLOTS.ilog2())) as usize
}

/// A hash table of the operations with linear probing, built at compile time. It holds references
/// and not indices, so it has no limit on the number of rows.
static TABLE: [Option<(Key, &Operation)>; SLOTS] = {
    let mut table = [None; SLOTS];
    let mut index = 0;
    while index < OPERATIONS.len() {
        let key = Key::of(OPERATIONS[index].name);
        let mut slot = first_slot(key);
        while table[slot].is_some() {
            slot = (slot + 1) % SLOTS;
        }
        table[slot] = Some((key, &OPERATIONS[index]));
        index += 1;
    }
    table
};

/// Returns the row of the operation that a word names.
#[inline(always)]
pub(super) fn operation(key: Key) -> Option<&'static Operation> {
    let mut slot = first_slot(key);
    loop {
        let (held, operation) = TABLE[slot]?;
        if held == key {
            return Some(operation);
        }
        slot = (slot + 1) % SLOTS;
    }
}
