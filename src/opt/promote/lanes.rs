//! Reads and writes any bytes of a vector as scalars, for the cells that hold vectors.
//!
//! All lanes here are integers. `simplify` makes them floats where they are cast.

use crate::ir::{Lane, Ty, Value, VectorOp, Width, Writer};

/// Returns the offsets and widths of lanes that exactly cover `size` bytes of a vector, from
/// `start` on. Each is as wide as its alignment allows.
fn tiling(start: u32, size: u32) -> impl Iterator<Item = (u32, Width)> {
    let end = start + size;
    let tile = move |at: u32| {
        let alignment = 1 << at.trailing_zeros().min(3);
        (at < end).then(|| (at, Width::within(alignment.min(end - at))))
    };
    std::iter::successors(tile(start), move |&(at, width)| tile(at + width.bytes()))
}

/// Returns an integer whose low bytes are the `size` bytes of `vector` at offset `at`. They are at
/// most eight, and need not be a lane.
#[cold]
pub(super) fn extract(out: &mut Writer, mut vector: Value, mut at: u32, size: u32) -> Value {
    let width = Width::within(size.next_power_of_two());
    if !at.is_multiple_of(width.bytes()) {
        let indices = Lane::Byte.join((at..).map(|it| u64::from(it % 16)));
        let indices = out.func.lanes(indices, Ty::V128);
        vector = out.vector(VectorOp::Shuffle, Lane::BITS, &[vector, vector, indices]);
        at = 0;
    }
    let index = (at / width.bytes()) as u8;
    out.vector(VectorOp::Extract(index), Lane::int(width), &[vector])
}

/// Returns `vector` with the `size` bytes from offset `start` on replaced. `content` gives each
/// lane, for its distance from `start`, its size and its type.
#[cold]
pub(super) fn insert(
    out: &mut Writer,
    mut vector: Value,
    (start, size): (u32, u32),
    mut content: impl FnMut(&mut Writer, u32, u32, Ty) -> Value,
) -> Value {
    for (at, width) in tiling(start, size) {
        let scalar = content(out, at - start, width.bytes(), Ty::int(width));
        let index = (at / width.bytes()) as u8;
        vector = out.vector(VectorOp::Insert(index), Lane::int(width), &[vector, scalar]);
    }
    vector
}
