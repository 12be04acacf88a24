//! Keywords. Each is compared as one integer.

use crate::front::syntax::{OPERATIONS, Operation};

/// A word's bytes, first byte lowest. A word of over eight bytes has a hash instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub u64);

impl Key {
    const NONE: Key = Key(0);
    /// Marks a hash. No ASCII word has this bit.
    const HASHED: u64 = 1 << 63;
    const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

    /// The key of a word that goes on with these bytes.
    #[inline]
    pub const fn followed_by(self, bytes: u64) -> Key {
        const fn mix(bits: u64) -> u64 {
            let product = bits as u128 * Key::MIXER as u128;
            product as u64 ^ (product >> 64) as u64
        }
        Key(mix(mix(self.0) ^ bytes) | Key::HASHED)
    }

    /// Whether two words with this key are sure to be the same.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.0 & Key::HASHED == 0
    }

    /// Of at most sixteen bytes.
    const fn of(word: &str) -> Key {
        let mut bytes = [0; 16];
        let (used, _) = bytes.split_at_mut(word.len());
        used.copy_from_slice(word.as_bytes());
        Key::of_bits(u128::from_le_bytes(bytes))
    }

    const fn of_bits(bits: u128) -> Key {
        match (Key(bits as u64), (bits >> 64) as u64) {
            (key, 0) => key,
            (key, rest) => key.followed_by(rest),
        }
    }

    /// The top `bits` bits of a hash.
    #[inline]
    pub const fn hash(self, bits: u32) -> usize {
        (self.0.wrapping_mul(Key::MIXER) >> (64 - bits)) as usize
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

const SLOT_BITS: u32 = 9;
const SLOTS: usize = 1 << SLOT_BITS;

/// An open hash table, built at compile time, from keys to indices of [`OPERATIONS`].
static TABLE: ([Key; SLOTS], [u8; SLOTS]) = {
    let (mut keys, mut indices) = ([Key::NONE; SLOTS], [0; SLOTS]);
    let mut index = 0;
    while index < OPERATIONS.len() {
        let key = Key::of(OPERATIONS[index].name);
        let mut slot = key.hash(SLOT_BITS);
        while keys[slot].0 != 0 {
            slot = (slot + 1) % SLOTS;
        }
        (keys[slot], indices[slot]) = (key, index as u8);
        index += 1;
    }
    (keys, indices)
};

#[inline]
pub(super) fn operation(key: Key) -> Option<&'static Operation> {
    let (keys, indices) = &TABLE;
    let mut slot = key.hash(SLOT_BITS);
    while keys[slot] != Key::NONE {
        if keys[slot] == key {
            return Some(&OPERATIONS[usize::from(indices[slot])]);
        }
        slot = (slot + 1) % SLOTS;
    }
    None
}

/// The operation whose name is these parts, one after another.
#[inline]
pub(crate) fn operation_named(parts: &[&str]) -> Option<&'static Operation> {
    let bytes = parts.iter().flat_map(|part| part.bytes()).rev();
    operation(Key::of_bits(
        bytes.fold(0, |bits, byte| bits << 8 | u128::from(byte)),
    ))
}
