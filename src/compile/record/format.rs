//! Version 1 of the record. Users store it, so any change here makes a new version, and this one
//! must still be read.
//!
//! It is a [`Header`] and a [`Record`], in [Borsh](https://borsh.io)'s encoding. A kind is stored as
//! its place in one of the tables here, and whatever else is named, by its place in the record.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::image::{Binding, Contents, Field, Reach, RelocKind, SymbolKind, Width};
use crate::ir::{AbiType, Ty, UnaryOp};

pub(super) const VERSION: u32 = 1;

pub(super) const KINDS: [SymbolKind; 3] =
    [SymbolKind::Import, SymbolKind::Function, SymbolKind::Data];
pub(super) const BINDINGS: [Binding; 4] = [
    Binding::Local,
    Binding::Global,
    Binding::Weak,
    Binding::Common,
];
pub(super) const CONTENTS: [Contents; 6] = [
    Contents::Bytes,
    Contents::Zeros,
    Contents::Note,
    Contents::PreinitArray,
    Contents::InitArray,
    Contents::FiniArray,
];
pub(super) const RELOCATIONS: [RelocKind; 15] = [
    RelocKind::DISTANCE,
    RelocKind(Reach::Call, Field::Distance),
    RelocKind(Reach::Got, Field::Distance),
    RelocKind(Reach::ThreadDescriptor, Field::Distance),
    // The rest are AArch64's.
    RelocKind(Reach::Direct, Field::High),
    RelocKind(Reach::Direct, Field::AddLow),
    RelocKind(Reach::Direct, Field::LoadLow),
    RelocKind(Reach::Call, Field::Branch),
    RelocKind(Reach::Jump, Field::Branch),
    RelocKind(Reach::Got, Field::High),
    RelocKind(Reach::Got, Field::LoadLow),
    RelocKind(Reach::ThreadDescriptor, Field::High),
    RelocKind(Reach::ThreadDescriptor, Field::LoadLow),
    RelocKind(Reach::ThreadDescriptor, Field::AddLow),
    RelocKind(Reach::ThreadDescriptor, Field::Marker),
];
pub(super) const SCALARS: [AbiType<()>; 9] = [
    AbiType::Base(Ty::Word),
    AbiType::Base(Ty::Long),
    AbiType::Base(Ty::Single),
    AbiType::Base(Ty::Double),
    AbiType::SubWord(UnaryOp::SignExtend8),
    AbiType::SubWord(UnaryOp::ZeroExtend8),
    AbiType::SubWord(UnaryOp::SignExtend16),
    AbiType::SubWord(UnaryOp::ZeroExtend16),
    AbiType::Env,
];
pub(super) const WIDTHS: [Width; 4] = Width::ALL;

macro_rules! stored {
    ($($item:item)*) => { $(#[derive(BorshSerialize, BorshDeserialize)] $item)* };
}

stored! {
    pub(super) struct Header {
        pub version: u32,
        /// The CRC-32 of the record, and then of the bytes that it names, in order.
        pub checksum: u32,
    }

    /// For a target that has no JIT, only the first two are filled in.
    #[derive(Default)]
    pub(super) struct Record {
        pub target: String,
        pub cpu: String,
        /// The names of the object's sections that hold bytes.
        pub homes: Vec<Vec<u8>>,
        pub sections: Vec<Section>,
        pub symbols: Vec<Symbol>,
        /// Each comes after those of its members.
        pub types: Vec<Type>,
        pub files: Vec<Vec<u8>>,
        pub functions: Vec<Function>,
        pub data: Vec<Data>,
    }

    pub(super) struct Section {
        pub name: Vec<u8>,
        pub contents: u8,
        /// The assembler's letters.
        pub flags: Vec<u8>,
    }

    pub(super) struct Symbol {
        pub name: Vec<u8>,
        pub kind: u8,
        pub binding: u8,
        pub is_thread_local: bool,
        pub is_far: bool,
        pub section: Option<u32>,
    }

    pub(super) struct Type {
        pub name: String,
        pub size: u32,
        pub align: u32,
        pub is_opaque: bool,
        pub has_union: bool,
        /// The offset, the count and the type of each.
        pub members: Vec<(u32, u32, Passed)>,
    }

    #[derive(Clone, Copy)]
    pub(super) enum Passed {
        Scalar(u8),
        Aggregate(u32),
    }

    #[derive(Clone, Copy)]
    pub(super) struct Bytes {
        pub home: u32,
        pub offset: u32,
        pub size: u32,
    }

    pub(super) struct Function {
        pub symbol: u32,
        pub params: Vec<Passed>,
        pub is_variadic: bool,
        pub result: Option<Passed>,
        pub code: (Bytes, Vec<Relocation>),
        pub literals: Option<(Bytes, Vec<Relocation>)>,
        /// Each of these starts with an offset in the code.
        pub unwind: Vec<(u32, Rule)>,
        pub traps: Vec<(u32, u16)>,
        /// Then come the file, the line and the column.
        pub lines: Vec<[u32; 4]>,
    }

    pub(super) struct Relocation {
        pub offset: u32,
        pub kind: u8,
        pub target: Target,
        pub addend: i32,
    }

    pub(super) enum Target {
        Symbol(u32),
        Code,
        Literals,
        ThreadHelper,
    }

    /// With a DWARF register, and an offset.
    pub(super) enum Rule {
        Frame(u8, i32),
        Saved(u8, i32),
        Restored(u8),
    }

    pub(super) struct Data {
        pub symbol: u32,
        pub align: u32,
        pub items: Vec<Item>,
    }

    pub(super) enum Item {
        Bytes(Bytes),
        Zeros(u64),
        /// The symbol, the offset and the width.
        Address(u32, i64, u8),
    }
}
