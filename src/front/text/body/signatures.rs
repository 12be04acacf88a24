//! One thread's cache of signature ids, so that reading a call seldom takes the module's lock.

use crate::base::{HashMap, HashTable, Hashed, spread};
use crate::front::check::Declarations;
use crate::front::syntax::Results;
use crate::ir::{AbiType, SigId, Signature, Ty};

/// A signature of base types, packed into one integer. A leading one bit is followed by three bits
/// for the result, and three for each argument or `...`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Packed {
    fields: u64,
    is_variadic: bool,
}

impl Packed {
    const FIELD_BITS: u32 = 3;
    /// No argument has this type, so it can stand for the `...`.
    const ELLIPSIS: Ty = Ty::Void;

    /// Returns a signature with no arguments. A `result` of `Void` means that there is none.
    #[inline(always)]
    pub fn new(result: Ty) -> Packed {
        Packed {
            fields: 1 << Packed::FIELD_BITS | result as u64,
            is_variadic: false,
        }
    }

    /// Appends an argument, or returns `None` if there is no room.
    #[inline(always)]
    pub fn with_argument(self, ty: Ty) -> Option<Packed> {
        let fields = self.fields.checked_mul(1 << Packed::FIELD_BITS)? | ty as u64;
        Some(Packed { fields, ..self })
    }

    /// Appends the `...`, or returns `None` if there is no room or there already is one.
    pub fn with_ellipsis(mut self) -> Option<Packed> {
        if std::mem::replace(&mut self.is_variadic, true) {
            return None;
        }
        self.with_argument(Packed::ELLIPSIS)
    }

    fn unpacked(self) -> Signature {
        let mut signature = Signature::default();
        let count = self.fields.ilog2() / Packed::FIELD_BITS;
        for index in 0..count {
            let shift = (count - 1 - index) * Packed::FIELD_BITS;
            let field = (self.fields >> shift) % (1 << Packed::FIELD_BITS);
            match (index, Results::TYPES[field as usize]) {
                (0, Ty::Void) => {}
                (0, ty) => signature.result = Some(AbiType::Base(ty)),
                (_, Packed::ELLIPSIS) => signature.named = Some(signature.params.len()),
                (_, ty) => signature.params.push(AbiType::Base(ty)),
            }
        }
        signature
    }
}

/// The id of a packed signature.
struct Known {
    fields: u64,
    id: SigId,
}

impl Hashed for Known {
    fn hash(&self) -> u64 {
        spread(self.fields)
    }
}

/// The ids of the signatures that this thread has met, from the fast path and the grammar.
#[derive(Default)]
pub(super) struct Signatures {
    packed: HashTable<Known>,
    general: HashMap<Signature, SigId>,
}

impl Signatures {
    pub fn clear(&mut self) {
        self.packed.reset(0);
        self.general.clear();
    }

    /// Returns the program's id for a packed signature.
    #[inline(always)]
    pub fn of_packed(&mut self, signature: Packed, declared: &Declarations) -> SigId {
        let fields = signature.fields;
        let is_same = move |known: &Known| known.fields == fields;
        match self.packed.find(spread(fields), is_same) {
            Ok((_, known)) => known.id,
            Err(vacancy) => {
                std::hint::cold_path();
                let id = declared.intern_signature(&signature.unpacked());
                self.packed.insert(vacancy, Known { fields, id });
                id
            }
        }
    }

    /// Returns the program's id for any signature.
    pub fn of(&mut self, signature: &Signature, declared: &Declarations) -> SigId {
        if let Some(&id) = self.general.get(signature) {
            return id;
        }
        let id = declared.intern_signature(signature);
        self.general.insert(signature.clone(), id);
        id
    }
}
