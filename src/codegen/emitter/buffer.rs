//! Collects one function's code, as bytes or as assembly text.
//!
//! Branches and alignment have no size until the end, so they are kept aside as *gaps* between the
//! bytes. Every branch starts short and grows until all of them reach (branch relaxation). Text can
//! have gaps too, if the target knows the size of each instruction that it prints. The buffer also
//! gathers the function's *literals*: the constants and jump tables that go in read-only memory.

use std::io::Write;

use super::Emitter;
use crate::base::{HashMap, Id, IdVec, id};
use crate::codegen::{Settings, Target};
use crate::image::{
    Base, Body, Cfi, Code, Format, Literals, Names, Reloc, RelocKind, RelocTarget, Row,
    SourcePosition, StackMaps, Step, Symbol, Width,
};
use crate::ir::{Function, Loc};

id! {
    /// A place in the code.
    Label
}

/// On this iteration of relaxation, each branch makes room for its distance to grow [`MOST_GROWTH`]
/// times over, so that relaxation ends soon after.
const MOST_ITERATIONS: usize = 16;
const MOST_GROWTH: i64 = 8;

/// A place in the code whose final offset is not yet known.
#[derive(Clone, Copy, Default)]
struct Position {
    /// The number of bytes before it, not counting gaps.
    bytes: u32,
    /// The number of gaps before it.
    gaps: u32,
}

/// What a gap will hold.
#[derive(Clone, Copy)]
enum Filling<B> {
    Branch(B, Label),
    /// Padding to a multiple of `to`, or nothing if that would take more than `most` bytes.
    Align {
        to: u32,
        most: u32,
    },
}

/// A branch or a padding, whose size is not yet known.
#[derive(Clone, Copy)]
struct Gap<B> {
    /// The number of bytes of code before the gap, not counting other gaps.
    at: u32,
    /// The gap's index in the body. In text this counts characters, and so differs from `at`.
    cut: usize,
    filling: Filling<B>,
    size: u32,
}

/// An entry of the function's read-only data.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Literal {
    Bits(u64),
    Address(Symbol),
    /// The distance from the start of a jump table, at this offset, to a case.
    Case(u32, Label),
}

/// The stack maps so far.
struct MapNotes {
    /// The finished maps, but for their calls.
    maps: StackMaps,
    /// The position after each call, and the start of its list of roots.
    calls: Vec<(Position, u32)>,
    /// The start of each list of roots, so that none is stored twice.
    starts: HashMap<Vec<i32>, u32>,
}

/// The code of one function so far. `B` is the target's type for a branch.
pub(crate) struct CodeBuffer<B> {
    body: Body,
    /// The size of the code that the text stands for.
    printed_size: u32,
    /// The function that the code is for.
    symbol: Symbol,
    format: Format,
    labels: IdVec<Label, Position>,
    gaps: Vec<Gap<B>>,
    /// For each `n`, the total size of the first `n` gaps.
    growth: Vec<u32>,
    relocs: Vec<(Position, Reloc)>,
    unwind: Vec<(Position, Cfi)>,
    prologue: Vec<(Position, Step)>,
    lines: Vec<(Position, Row)>,
    traps: Vec<(Position, u16)>,
    handover: Option<Position>,
    maps: Option<MapNotes>,
    /// The source position of the latest code.
    row: Option<Row>,
    literals: Vec<Literal>,
    /// The offset of each constant among the literals, so that none is stored twice.
    literal_offsets: HashMap<Literal, u32>,
    /// The offset of each constant vector among the literals, where it takes two entries.
    vectors: HashMap<u128, u32>,
    /// The offset of each jump table among the literals, by its cases.
    tables: HashMap<Box<[Label]>, u32>,
    literal_size: u32,
}

impl<B> Default for CodeBuffer<B> {
    fn default() -> Self {
        CodeBuffer {
            body: Body::Bytes(Vec::new()),
            printed_size: 0,
            symbol: Symbol::new(0),
            format: Format::Elf,
            labels: IdVec::default(),
            gaps: Vec::new(),
            growth: Vec::new(),
            relocs: Vec::new(),
            unwind: Vec::new(),
            prologue: Vec::new(),
            lines: Vec::new(),
            traps: Vec::new(),
            handover: None,
            maps: None,
            row: None,
            literals: Vec::new(),
            literal_offsets: HashMap::default(),
            vectors: HashMap::default(),
            tables: HashMap::default(),
            literal_size: 0,
        }
    }
}

impl<B: Copy> CodeBuffer<B> {
    /// Starts the code of the function `symbol`, with this many labels, none of them bound.
    pub(in crate::codegen) fn reset(&mut self, symbol: Symbol, labels: usize, settings: &Settings) {
        self.format = settings.platform.format;
        self.symbol = symbol;
        self.row = None;
        self.literal_size = 0;
        let mut content = std::mem::take(self.content());
        content.clear();
        self.body = Body::new(content, settings.is_text);
        self.labels.reset(labels, Position::default());
        self.printed_size = 0;
        self.gaps.clear();
        self.relocs.clear();
        self.unwind.clear();
        self.prologue.clear();
        self.lines.clear();
        self.traps.clear();
        self.handover = None;
        self.maps = None;
        self.literals.clear();
        self.literal_offsets.clear();
        self.vectors.clear();
        self.tables.clear();
    }

    #[inline]
    pub fn is_text(&self) -> bool {
        matches!(self.body, Body::Text(_))
    }

    /// Returns the machine code so far, to append to.
    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        debug_assert!(!self.is_text());
        self.content()
    }

    /// Returns the assembly text so far, to append to.
    pub fn text(&mut self) -> &mut Vec<u8> {
        debug_assert!(self.is_text());
        self.content()
    }

    #[inline]
    fn content(&mut self) -> &mut Vec<u8> {
        let (Body::Bytes(content) | Body::Text(content)) = &mut self.body;
        content
    }

    /// Returns the position of the end of the code so far.
    fn position(&self) -> Position {
        let bytes = match &self.body {
            Body::Bytes(bytes) => bytes.len() as u32,
            Body::Text(_) => self.printed_size,
        };
        let gaps = self.gaps.len() as u32;
        Position { bytes, gaps }
    }

    /// Adds to the assembly text.
    pub fn print(&mut self, text: std::fmt::Arguments) {
        _ = self.text().write_fmt(text);
    }

    /// Adds an instruction, as `code` or as `text`.
    #[inline]
    pub fn put(&mut self, code: &[u8], text: std::fmt::Arguments) {
        if self.is_text() {
            self.printed_size += code.len() as u32;
            self.print(format_args!("\t{text}\n"));
        } else {
            self.bytes().extend_from_slice(code);
        }
    }

    /// Adds to the assembly text the name of what a relocation refers to.
    pub fn print_target(&mut self, names: Names, target: RelocTarget) {
        match target {
            RelocTarget::Symbol(symbol) => names.write_reference(self.text(), symbol),
            RelocTarget::Runtime(it) => self.text().extend_from_slice(it.name().as_bytes()),
            RelocTarget::Literals | RelocTarget::Code => {
                self.print(format_args!("{}", names.annex(self.symbol)))
            }
            RelocTarget::Previous => self.text().extend_from_slice(b"1b"),
        }
    }

    /// Returns a label's name in assembly text.
    pub fn name(&self, label: Label) -> impl std::fmt::Display + use<B> {
        let prefix = self.format.own_prefix();
        let function = self.symbol.index();
        std::fmt::from_fn(move |out| write!(out, "{prefix}{function}_{}", label.index() + 1))
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(Position::default())
    }

    /// Makes `label` stand for the end of the code so far.
    pub fn bind(&mut self, label: Label) {
        self.labels[label] = self.position();
        if self.is_text() {
            self.print(format_args!("{}:\n", self.name(label)));
        }
    }

    fn leave_gap(&mut self, filling: Filling<B>) {
        self.gaps.push(Gap {
            at: self.position().bytes,
            cut: self.body.len(),
            filling,
            size: 0,
        });
    }

    /// Leaves a gap for a branch.
    pub fn branch(&mut self, branch: B, to: Label) {
        self.leave_gap(Filling::Branch(branch, to));
    }

    /// Pads to a multiple of `to`, if that takes no more than `most` bytes.
    pub(in crate::codegen) fn align(&mut self, to: u32, most: u32) {
        if self.is_text() {
            self.print(format_args!("\t.p2align {},,{most}\n", to.ilog2()));
        }
        self.leave_gap(Filling::Align { to, most });
    }

    /// Relocates the field that starts `back` bytes before the end of the code.
    pub fn relocate(&mut self, back: u32, kind: RelocKind, target: RelocTarget, addend: i64) {
        let mut position = self.position();
        position.bytes = self.body.len() as u32 - back;
        let reloc = Reloc {
            offset: 0,
            kind,
            target,
            addend,
        };
        self.relocs.push((position, reloc));
    }

    /// Records an unwind rule that holds from here on.
    pub fn unwind(&mut self, rule: Cfi) {
        match rule {
            _ if !self.is_text() => self.unwind.push((self.position(), rule)),
            Cfi::Cfa(reg, offset) => {
                self.print(format_args!("\t.cfi_def_cfa {}, {offset}\n", reg.0))
            }
            Cfi::Saved(reg, offset) => {
                self.print(format_args!("\t.cfi_offset {}, {offset}\n", reg.0))
            }
            Cfi::Restored(reg) => self.print(format_args!("\t.cfi_restore {}\n", reg.0)),
        }
    }

    /// Records what the last instruction of a Win64 prologue has done. For text, the caller must
    /// print the directive too.
    pub fn note_step(&mut self, step: Step) {
        self.prologue.push((self.position(), step));
    }

    /// Records the source position of the code that follows, if it is known and has changed.
    #[inline]
    pub(in crate::codegen) fn locate(&mut self, loc: Option<Loc>, func: &Function) {
        if let Some(place) = func.place(loc)
            && self.row != Some(place.row)
        {
            self.add_row(place.row);
        }
    }

    /// Records a source position even if it has not changed. With none, the next is so recorded.
    pub(in crate::codegen) fn locate_afresh(&mut self, row: Option<Row>) {
        self.row = None;
        row.into_iter().for_each(|it| self.add_row(it));
    }

    /// Adds a row to the line table, for the code that follows.
    #[inline(never)]
    fn add_row(&mut self, row: Row) {
        self.row = Some(row);
        if !self.is_text() {
            return self.lines.push((self.position(), row));
        }
        let SourcePosition { file, line, column } = row.position;
        let file = file.index() + 1;
        // A repeated row is encoded as `DW_LNS_copy`, the one kind that Hare's backtraces see.
        for _ in 0..2 {
            self.print(format_args!("\t.loc {file} {line} {column}\n"));
        }
    }

    /// Records the code of the trap that follows. Zero means that it has none.
    pub(in crate::codegen) fn note_trap(&mut self, code: u16) {
        if code != 0 {
            self.traps.push((self.position(), code));
        }
    }

    /// Records that the call just emitted is the [handover](Code::handover).
    pub(in crate::codegen) fn note_handover(&mut self) {
        self.handover = Some(self.position());
    }

    /// Records the offsets from `base` of the roots that are live across the call just emitted.
    pub(in crate::codegen) fn note_roots(&mut self, base: Base, mut roots: Vec<i32>, names: Names) {
        if roots.is_empty() {
            return;
        }
        let notes = self.maps.get_or_insert_with(|| MapNotes {
            maps: StackMaps::new(base),
            calls: Vec::new(),
            starts: HashMap::default(),
        });
        roots.sort_unstable();
        let start = notes.starts.entry(roots);
        let start = *start.or_insert_with_key(|roots| notes.maps.add_list(roots));
        self.note_call(start, names);
    }

    /// Gives the call just emitted the roots of the last that had any. Returns false if none had.
    pub(in crate::codegen) fn repeat_roots(&mut self, names: Names) -> bool {
        let last = self.maps.as_ref().and_then(|it| it.calls.last().copied());
        last.map(|(_, start)| self.note_call(start, names))
            .is_some()
    }

    fn note_call(&mut self, list: u32, names: Names) {
        let position = self.position();
        let calls = &mut self.maps.as_mut().expect("it has the list").calls;
        let label = names.return_label(self.symbol, calls.len());
        calls.push((position, list));
        if self.is_text() {
            self.print(format_args!("{label}:\n"));
        }
    }

    /// Adds these eight bytes to the literals, unless they are there, and returns their offset.
    pub fn literal(&mut self, bits: u64) -> u32 {
        self.intern(Literal::Bits(bits))
    }

    /// Adds these 16 bytes to the literals, unless they are there, and returns their offset. They
    /// are aligned to 16, as SSE's memory operands must be.
    pub fn vector_literal(&mut self, bits: u128) -> u32 {
        *self.vectors.entry(bits).or_insert_with(|| {
            let start = self.literal_size.next_multiple_of(16);
            if start != self.literal_size {
                self.literals.push(Literal::Bits(0));
            }
            let halves = [bits as u64, (bits >> 64) as u64];
            self.literals.extend(halves.map(Literal::Bits));
            self.literal_size = start + 16;
            start
        })
    }

    /// Adds a symbol's address to the literals, unless it is there, and returns its offset.
    pub fn pointer_to(&mut self, symbol: Symbol) -> u32 {
        self.intern(Literal::Address(symbol))
    }

    fn intern(&mut self, literal: Literal) -> u32 {
        *self.literal_offsets.entry(literal).or_insert_with(|| {
            self.literals.push(literal);
            self.literal_size += 8;
            self.literal_size - 8
        })
    }

    /// Adds to the literals a table of the 32-bit distances from its start to `cases`, unless it is
    /// there, and returns its offset.
    pub fn jump_table(&mut self, cases: &[Label]) -> u32 {
        if let Some(&start) = self.tables.get(cases) {
            return start;
        }
        let start = self.literal_size;
        self.tables.insert(cases.into(), start);
        // Repeating a case keeps the next literal aligned.
        let padded = cases.iter().chain(&cases[..cases.len() % 2]);
        self.literals
            .extend(padded.map(|&case| Literal::Case(start, case)));
        self.literal_size += 4 * cases.len().next_multiple_of(2) as u32;
        start
    }

    /// Returns the offset of a position, given the gaps' current sizes.
    fn offset(&self, position: Position) -> u32 {
        position.bytes + self.growth[position.gaps as usize]
    }

    /// Returns the offset of a label in the [finished](finish) code.
    pub(in crate::codegen) fn offset_of(&self, label: Label) -> u32 {
        self.offset(self.labels[label])
    }

    /// Returns `notes` with each position turned into its offset.
    fn placed<T: Copy>(&self, notes: &[(Position, T)]) -> impl Iterator<Item = (u32, T)> {
        notes.iter().map(|&(at, note)| (self.offset(at), note))
    }

    /// Returns the distance from the start of the gap with this index to a label.
    fn distance(&self, gap: usize, to: Label) -> i64 {
        i64::from(self.offset(self.labels[to])) - i64::from(self.gaps[gap].at + self.growth[gap])
    }

    /// Relaxes the branches: grows each until it reaches its label. No branch shrinks, so this
    /// ends.
    fn size_gaps(&mut self, branch_size: impl Fn(B, i64) -> u32) {
        for iteration in 0.. {
            self.growth.clear();
            let mut total = 0;
            for gap in &mut self.gaps {
                self.growth.push(total);
                gap.size = match gap.filling {
                    Filling::Align { to, most } => {
                        let padding = (gap.at + total).wrapping_neg() % to;
                        if padding <= most { padding } else { 0 }
                    }
                    Filling::Branch(branch, _) if iteration == 0 => branch_size(branch, 0),
                    Filling::Branch(..) => gap.size,
                };
                total += gap.size;
            }
            self.growth.push(total);
            let mut all_reach = true;
            let is_slow = iteration == MOST_ITERATIONS;
            let margin = if is_slow { MOST_GROWTH } else { 1 };
            for at in 0..self.gaps.len() {
                if let Filling::Branch(branch, to) = self.gaps[at].filling {
                    let size = branch_size(branch, margin * self.distance(at, to));
                    all_reach &= size <= self.gaps[at].size;
                    self.gaps[at].size = size.max(self.gaps[at].size);
                }
            }
            if all_reach {
                break;
            }
        }
    }

    /// Returns the literals as bytes or as text. The gaps must have their final sizes.
    fn finish_literals(&self, names: Names) -> Literals {
        let mut body = Vec::new();
        let mut relocs = Vec::new();
        let start = names.annex(self.symbol);
        if self.is_text() && !self.literals.is_empty() {
            _ = writeln!(body, "{start}:");
        }
        for literal in &self.literals {
            match *literal {
                Literal::Bits(bits) if self.is_text() => _ = writeln!(body, "\t.quad {bits:#x}"),
                Literal::Bits(bits) => body.extend(bits.to_le_bytes()),
                Literal::Address(symbol) if self.is_text() => {
                    body.extend(b"\t.quad ");
                    names.write_reference(&mut body, symbol);
                    body.push(b'\n');
                }
                Literal::Address(symbol) => {
                    relocs.push(Reloc {
                        offset: body.len() as u32,
                        kind: RelocKind::address(Width::Long),
                        target: RelocTarget::Symbol(symbol),
                        addend: 0,
                    });
                    body.extend([0; 8]);
                }
                Literal::Case(table, case) if self.is_text() => {
                    _ = writeln!(body, "\t.long {}-{start}-{table}", self.name(case))
                }
                Literal::Case(table, case) => {
                    let offset = body.len() as u32;
                    let addend = i64::from(self.offset(self.labels[case]) + offset - table);
                    relocs.push(Reloc {
                        offset,
                        kind: RelocKind::DISTANCE,
                        target: RelocTarget::Code,
                        addend,
                    });
                    body.extend([0; 4]);
                }
            }
        }
        Literals {
            align: if self.vectors.is_empty() { 8 } else { 16 },
            body: Body::new(body, self.is_text()),
            relocs,
        }
    }
}

/// Fills the gaps of the emitter's buffer, and returns the finished function.
pub(in crate::codegen) fn finish<'a, T: Target>(
    out: &mut impl Emitter<'a, T>,
    names: Names,
) -> Code {
    out.out_of_line();
    out.buffer().size_gaps(T::Emitter::branch_size);
    let buffer = out.buffer();
    let size = buffer.body.len() + buffer.growth[buffer.gaps.len()] as usize;
    let pieces = std::mem::replace(buffer.content(), Vec::with_capacity(size + 32));
    let mut copied = 0;
    for at in 0..buffer.gaps.len() {
        let buffer = out.buffer();
        let gap = buffer.gaps[at];
        buffer.content().extend_from_slice(&pieces[copied..gap.cut]);
        copied = gap.cut;
        match gap.filling {
            Filling::Align { .. } if buffer.is_text() => {}
            Filling::Align { .. } => out.write_nops(gap.size),
            Filling::Branch(branch, to) => {
                let distance = buffer.distance(at, to);
                out.write_branch(branch, to, distance, gap.size);
            }
        }
    }
    let buffer = out.buffer();
    buffer.content().extend_from_slice(&pieces[copied..]);
    let body = std::mem::replace(buffer.content(), pieces);
    let maps = buffer.maps.take().map(|mut it| {
        it.maps.calls = buffer.placed(&it.calls).collect();
        Box::new(it.maps)
    });
    let relocs = buffer.placed(&buffer.relocs);
    Code {
        symbol: buffer.symbol,
        align: buffer.gaps.iter().fold(16, |most, gap| match gap.filling {
            Filling::Align { to, .. } => most.max(to),
            Filling::Branch(..) => most,
        }),
        body: Body::new(body, buffer.is_text()),
        relocs: relocs.map(|(offset, it)| Reloc { offset, ..it }).collect(),
        unwind: buffer.placed(&buffer.unwind).collect(),
        prologue: buffer.placed(&buffer.prologue).collect(),
        lines: buffer.placed(&buffer.lines).collect(),
        scopes: None,
        traps: buffer.placed(&buffer.traps).collect(),
        handover: buffer.handover.map(|it| buffer.offset(it)),
        literals: buffer.finish_literals(names),
        maps,
    }
}
