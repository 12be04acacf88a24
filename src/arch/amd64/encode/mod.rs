//! Turns a real instruction into bytes. iced-x86 makes every encoding, and two caches spare most
//! calls to it.
//!
//! A [`Pattern`] serves one form with any registers and any address, and covers nearly all integer
//! and SSE code. A template serves one form with one choice of registers, and covers the rest.

mod pattern;
mod template;

use iced_x86::Code;

use super::arg::{Arg, Via};
use super::inst::Cc;
use crate::codegen::CodeBuffer;
use crate::image::{Field, Reach, RelocKind};
use crate::ir::Width;
use pattern::Pattern;

type Buffer = CodeBuffer<Option<Cc>>;

/// Appends an instruction, and its relocation if it has one. This is inlined, since most callers
/// know the kinds of their operands and so need only one case of [`Pattern::fill`].
#[inline(always)]
pub(super) fn encode(buffer: &mut Buffer, code: Code, args: &[Arg]) {
    if !Pattern::known(code).is_some_and(|it| it.fill(buffer.bytes(), args)) {
        encode_rarely(buffer, code, args);
    }
}

/// Encodes an instruction that has a relocation, or whose pattern is not yet known, or that no
/// pattern covers.
#[inline(never)]
fn encode_rarely(buffer: &mut Buffer, code: Code, args: &[Arg]) {
    let out = buffer.bytes();
    let pattern = Pattern::learn(code, args);
    let link = match pattern.and_then(|it| it.fill_linked(out, args)) {
        Some(link) => Some(link),
        None if pattern.is_some_and(|it| it.fill(out, args)) => None,
        None => template::encode(out, code, args),
    };
    if let Some(link) = link {
        // The processor counts from the end of the instruction, and the linker from the field.
        let is_relative = link.via != Via::ThreadOffset;
        let bias = if is_relative { link.back } else { 0 };
        let addend = i64::from(link.offset) - i64::from(bias);
        buffer.relocate(link.back.into(), reloc_kind(link.via), link.target, addend);
    }
}

fn reloc_kind(via: Via) -> RelocKind {
    let reach = match via {
        Via::Distance => Reach::Direct,
        Via::Plt => Reach::Call,
        Via::Got | Via::GotEntry => Reach::Got,
        Via::ThreadOffset => return RelocKind(Reach::ThreadOffset, Field::Whole(Width::Word)),
        Via::ThreadOffsetInGot => Reach::ThreadOffsetInGot,
        Via::TlsDescriptor => Reach::ThreadDescriptor,
    };
    RelocKind(reach, Field::Distance)
}

/// Returns the recommended no-op instruction of `size` bytes, which is at most ten.
pub(super) fn nop(size: usize) -> &'static [u8] {
    const LONGEST: [u8; 10] = [0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];
    match size {
        0..=2 => &[0x66, 0x90][2 - size..],
        3 => &[0x0f, 0x1f, 0],
        4 => &[0x0f, 0x1f, 0x40, 0],
        5 | 6 => &[0x66, 0x0f, 0x1f, 0x44, 0, 0][6 - size..],
        7 => &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
        8 => &LONGEST[2..],
        9 => &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        _ => &LONGEST,
    }
}
