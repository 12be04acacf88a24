//! Keywords. Each is compared as two integers.

use crate::base::spread;
use crate::front::syntax::{OPERATIONS, Operation};

/// A word's bytes, first byte lowest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    /// The first eight bytes.
    pub head: u64,
    /// The next eight, or a hash of all the rest if there are more.
    pub tail: u64,
}

impl Key {
    /// Marks a hash. No ASCII word has this bit.
    const HASHED: u64 = 1 << 63;

    /// The key of a word of at most eight bytes.
    #[inline(always)]
    pub const fn short(head: u64) -> Key {
        Key { head, tail: 0 }
    }

    /// The tail of a word that goes on with these bytes.
    #[inline]
    pub fn extend_tail(tail: u64, bytes: u64) -> u64 {
        let mix = |bits| spread(bits) ^ spread(bits) >> 32;
        mix(mix(tail) ^ bytes) | Key::HASHED
    }

    /// Whether two words with this key are sure to be the same.
    #[inline(always)]
    pub fn is_exact(self) -> bool {
        self.tail & Key::HASHED == 0
    }

    /// The key of a word of at most sixteen bytes.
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
    INLINE "inline" NOINLINE "noinline" COLD "cold" TAIL "tail" SYSCALL "syscall"
    SWITCHW "switchw" SWITCHL "switchl" ATOMIC "atomic" INVARIANT "invariant"
    VOLATILE "volatile" EXTERN "extern" ENV "env" ELLIPSIS "..."
    W "w" L "l" S "s" D "d" B "b" H "h" Z "z" SB "sb" UB "ub" SH "sh" UH "uh"
}

/// The words that can begin a definition.
pub(crate) const OPENERS: [&str; 12] = [
    "function", "data", "type", "dbgfile", "export", "thread", "common", "weak", "hidden",
    "section", "inline", "noinline",
];

/// The words that can name an instruction.
pub(crate) fn instruction_names() -> impl Iterator<Item = &'static str> {
    let special = [
        "call", "phi", "dbgloc", "jmp", "jnz", "ret", "hlt", "switchw", "switchl", "syscall",
    ];
    let names = OPERATIONS.iter().map(|operation| operation.name);
    special
        .into_iter()
        .chain(names)
        .chain(["volatile", "invariant", "atomic", "tail"])
}

const SLOTS: usize = (3 * OPERATIONS.len()).next_power_of_two();

const fn first_slot(key: Key) -> usize {
    (key.hash() >> (u64::BITS - SLOTS.ilog2())) as usize
}

/// An open hash table of the operations, built at compile time. Its size follows theirs.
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
