//! Finds the instruction for a shuffle, or splits the shuffle into simpler ones.
//!
//! Each instruction is described by the byte that it takes for each byte of its result. Its
//! immediate is guessed from the shuffle, and the description is then checked against all 16 bytes.

use super::packed::*;
use crate::codegen::lower::vector::Vector;
use crate::ir::{Function, Lane, Side, Value, VectorOp};
use crate::machine::Features;

/// The index of a byte that an instruction clears. Lesser ones count through its two sources.
const CLEARED: u8 = 32;

/// How an instruction takes its sources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sources {
    One,
    /// There is one source, which the SSE form overwrites.
    InPlace,
    Two,
}

/// An instruction that does a shuffle.
pub(super) struct Found {
    pub form: &'static Packed,
    pub imm: Option<u8>,
    pub sources: Sources,
    pub operands: [Value; 2],
}

/// Returns the one instruction that does a shuffle with these operands, if there is one.
pub(super) fn find(func: &Function, operands: [Value; 3], features: Features) -> Option<Found> {
    let [a, b, indices] = operands.map(|it| func.resolve(it));
    let indices = func.as_lanes(indices)?.to_le_bytes();
    // This says where a byte comes from. All zeros are alike.
    let origin = |operands: [Value; 2], index: u8| {
        let operand = *operands.get(usize::from(index / 16))?;
        (func.as_lanes(operand) != Some(0)).then_some((operand, index % 16))
    };
    let wanted = indices.map(|index| origin([a, b], index));
    let attempt = |form: &'static Packed, imm, sources, takes: &dyn Fn(u8) -> u8| {
        if !form.exists(features) {
            return None;
        }
        let fits = |operands: &[Value; 2]| {
            (0..16).all(|at| origin(*operands, takes(at)) == wanted[usize::from(at)])
        };
        let operands = [[a, b], [b, a], [a, a], [b, b]].into_iter().find(fits)?;
        Some(Found {
            form,
            imm,
            sources,
            operands,
        })
    };
    // This gives the lane of its source that lane `at` of the result starts from.
    let lane = |size: u8, at: u8| indices[usize::from(size * at)] % 16 / size;
    let order = |size, first| {
        (0..4)
            .map(|at| (lane(size, first + at) % 4) << (2 * at))
            .sum()
    };
    let word = |at: u8| 4 * lane(4, at / 4) + at % 4;

    let permute_halves = |form, side: u8| {
        let takes = |at: u8| {
            if at / 8 == side {
                8 * side + 2 * (lane(2, at / 2) % 4) + at % 2
            } else {
                at
            }
        };
        attempt(form, Some(order(2, 4 * side)), Sources::One, &takes)
    };
    let interleave = |(side, lane): (Side, Lane)| {
        let size = lane.width().bytes() as u8;
        let takes =
            |at: u8| 16 * (at / size % 2) + 8 * side as u8 + at / size / 2 * size + at % size;
        attempt(
            INTERLEAVES[side as usize][lane as usize],
            None,
            Sources::Two,
            &takes,
        )
    };
    let blend = |form, size: u8| {
        let is_second = |at: u8| indices[usize::from(at / size * size)] / 16;
        let mask = (0..16 / size).map(|at| is_second(at * size) << at).sum();
        attempt(form, Some(mask), Sources::Two, &|at| {
            at + 16 * is_second(at)
        })
    };
    let insert = |to: u8| {
        let takes = |at: u8| if at / 4 == to { 16 + word(at) } else { at };
        attempt(
            &INSERTPS,
            Some(lane(4, to) << 6 | to << 4),
            Sources::Two,
            &takes,
        )
    };
    let down = lane(1, 0);
    let up = 15 - lane(1, 15);
    let integers = Lane::ALL[..4].iter();
    let mut interleavings = integers.flat_map(|&it| [(Side::Low, it), (Side::High, it)]);

    attempt(&COPY, None, Sources::One, &|at| at)
        .or_else(|| attempt(&PSHUFD, Some(order(4, 0)), Sources::One, &word))
        .or_else(|| permute_halves(&PSHUFLW, 0))
        .or_else(|| permute_halves(&PSHUFHW, 1))
        .or_else(|| {
            attempt(&PSRLDQ, Some(down), Sources::InPlace, &|at| {
                if at + down < 16 { at + down } else { CLEARED }
            })
        })
        .or_else(|| {
            attempt(&PSLLDQ, Some(up), Sources::InPlace, &|at| {
                at.checked_sub(up).unwrap_or(CLEARED)
            })
        })
        .or_else(|| blend(&BLENDPS, 4))
        .or_else(|| interleavings.find_map(interleave))
        .or_else(|| blend(&PBLENDW, 2))
        .or_else(|| {
            attempt(&SHUFPS, Some(order(4, 0)), Sources::Two, &|at| {
                word(at) + 16 * (at / 8)
            })
        })
        .or_else(|| (0..4).find_map(insert))
        .or_else(|| {
            attempt(&MOVSS, None, Sources::Two, &|at| {
                if at < 4 { at + 16 } else { at }
            })
        })
        // The second source is the lower half of what `palignr` shifts.
        .or_else(|| attempt(&PALIGNR, Some(down), Sources::Two, &|at| (at + down) ^ 16))
        .or_else(|| attempt(&PBROADCASTB, None, Sources::One, &|_| 0))
        .or_else(|| attempt(&PBROADCASTW, None, Sources::One, &|at| at % 2))
}

/// Implements [`Target::split_shuffle`](crate::codegen::Target::split_shuffle).
pub(super) fn split<'a, 'f>(
    [a, b]: [Vector<'a, 'f>; 2],
    indices: [u8; 16],
) -> Option<Vector<'a, 'f>> {
    if a.term.value == b.term.value || indices.iter().all(|&it| it < 16) {
        return permute(a, indices.map(|it| it % 16));
    } else if indices.iter().all(|&it| it >= 16) {
        return permute(b, indices.map(|it| it % 16));
    }
    let exchanged = indices.map(|it| it ^ 16);
    if b.constant() == Some(0) {
        return with_zeros(a, indices);
    } else if a.constant() == Some(0) {
        return with_zeros(b, exchanged);
    }
    let words = std::array::from_fn(|at| indices[4 * at] / 4);
    if takes_lanes(indices, Lane::Word, |at| words[usize::from(at)]) {
        return Some(shuffle_words([a, b].map(|it| it.cut(Lane::Word)), words));
    }
    // Narrowing gathers the even or the odd lanes of two vectors.
    for lane in [Lane::Byte, Lane::Half] {
        let [a, b] = [a, b].map(|it| it.cut(lane.doubled()));
        let size = a.size() / 2;
        if takes_lanes(indices, lane, |at| 2 * at) {
            return Some(a.with(VectorOp::Truncate, b));
        } else if takes_lanes(indices, lane, |at| 2 * at + 1) {
            return Some(a.sar(size).with(VectorOp::Narrow, b.sar(size)));
        }
    }
    let is_rotation = (0..16).all(|at| indices[at] % 16 == (indices[0] + at as u8) % 16);
    if !a.has(VectorOp::Lookup) && !is_rotation && halves(indices).is_none() {
        return None;
    }
    let zero = a.like(0);
    Some(
        a.shuffle(zero, |at| indices[usize::from(at)])
            | b.shuffle(zero, |at| exchanged[usize::from(at)]),
    )
}

/// Shuffles words from both of two vectors in two steps, each of which `shufps` can do. That takes
/// its low two words from one source, and its high two from the other.
fn shuffle_words<'a, 'f>([a, b]: [Vector<'a, 'f>; 2], words: [u8; 4]) -> Vector<'a, 'f> {
    let (of_a, of_b): (Vec<u8>, Vec<u8>) = (0..4).partition(|&at| words[usize::from(at)] < 4);
    let word = |at: u8| words[usize::from(at)];
    match (&of_a[..], &of_b[..]) {
        (&[first, second], &[third, fourth]) => {
            let places = [first, second, third, fourth];
            let gathered = a.shuffle(b, |at| word(places[usize::from(at)]));
            gathered.permute(|at| places.iter().take_while(|&&it| it != at).count() as u8)
        }
        // The one word of `b` is first paired with its neighbour in the result.
        (_, &[lone]) => {
            let pair = a.shuffle(b, |at| word(if at < 2 { lone ^ 1 } else { lone }));
            a.shuffle(pair, |at| match at ^ lone {
                0 => 6,
                1 => 4,
                _ => word(at),
            })
        }
        _ => shuffle_words([b, a], words.map(|it| it ^ 4)),
    }
}

/// Returns whether a shuffle takes whole lanes, and for each the one that `source` gives.
fn takes_lanes(indices: [u8; 16], lane: Lane, source: impl Fn(u8) -> u8) -> bool {
    let size = lane.width().bytes() as u8;
    (0..16).all(|at| indices[usize::from(at)] == source(at / size) * size + at % size)
}

/// Returns the halves that a shuffle takes, if it splits none.
fn halves(indices: [u8; 16]) -> Option<[u8; 8]> {
    let sources = std::array::from_fn(|at| indices[2 * at] / 2);
    takes_lanes(indices, Lane::Half, |at| sources[usize::from(at)]).then_some(sources)
}

/// Shuffles `a`, where an index over 15 stands for zero.
fn with_zeros<'a, 'f>(a: Vector<'a, 'f>, indices: [u8; 16]) -> Option<Vector<'a, 'f>> {
    let filled: [u8; 16] = std::array::from_fn(|at| {
        if indices[at] < 16 {
            indices[at]
        } else {
            at as u8
        }
    });
    if a.has(VectorOp::Lookup) && !takes_lanes(filled, Lane::Byte, |at| at) {
        return Some(look_up(
            a,
            indices.map(|it| if it < 16 { it } else { 0x80 }),
        ));
    }
    let mask = indices.map(|it| if it < 16 { 0xff } else { 0 });
    Some(a.permute(|at| filled[usize::from(at)]) & a.literal(u128::from_le_bytes(mask)))
}

fn look_up<'a, 'f>(a: Vector<'a, 'f>, indices: [u8; 16]) -> Vector<'a, 'f> {
    a.with(VectorOp::Lookup, a.literal(u128::from_le_bytes(indices)))
}

/// Shuffles the bytes of one vector. Without `pshufb`, the usual ways of splitting halves are done
/// first, and the halves are then moved whole.
fn permute<'a, 'f>(a: Vector<'a, 'f>, indices: [u8; 16]) -> Option<Vector<'a, 'f>> {
    if a.has(VectorOp::Lookup) {
        return Some(look_up(a, indices));
    }
    let wide = a.cut(Lane::Half);
    let first = indices[0];
    if takes_lanes(indices, Lane::Byte, |at| (first + at) % 16) {
        let zero = a.like(0);
        return Some(a.shuffle(zero, |at| first + at) | zero.shuffle(a, |at| first + at));
    } else if let Some(sources) = halves(indices) {
        return Some(permute_halves(wide, sources));
    } else if let Some(sources) = halves(indices.map(|it| it ^ 1)) {
        return Some((wide << 8 | wide >> 8).permute(|at| sources[usize::from(at)]));
    }
    let is_doubled = |at: usize| indices[at] == indices[at ^ 1] && indices[at] / 8 == first / 8;
    (0..16).all(is_doubled).then(|| {
        let side = if first < 8 { Side::Low } else { Side::High };
        let doubled = a.with(VectorOp::Interleave(side), a).cut(Lane::Half);
        doubled.permute(|at| indices[2 * usize::from(at)] % 8)
    })
}

/// Shuffles the halves of one vector. If each side of the result draws on at most two words, then
/// `pshufd` brings those to that side, and `pshuflw` and `pshufhw` order their halves.
fn permute_halves<'a, 'f>(a: Vector<'a, 'f>, sources: [u8; 8]) -> Vector<'a, 'f> {
    let source = |at: u8| sources[usize::from(at)];
    if sources == [sources[0]; 8] {
        let side = source(0) / 4;
        let spread = a.permute(|at| if at / 4 == side { source(0) } else { at });
        return spread.cut(Lane::Word).permute(|_| 2 * side);
    }
    let words_of = |side: u8| {
        let used = (4 * side..4 * side + 4).map(|at| source(at) / 2);
        [used.clone().min(), used.max()].map(Option::unwrap_or_default)
    };
    let words = [words_of(0), words_of(1)];
    let place = |at: u8| {
        let word = words[usize::from(at / 4)]
            .iter()
            .position(|&it| it == source(at) / 2)?;
        Some(at / 4 * 4 + 2 * word as u8 + source(at) % 2)
    };
    if (0..8).any(|at| place(at).is_none()) {
        let moved = (0..8).filter(|&at| source(at) != at);
        return moved.fold(a, |result, at| result.insert(at, a.extract(source(at))));
    }
    let mut result = a
        .cut(Lane::Word)
        .permute(|at| words.as_flattened()[usize::from(at)])
        .cut(Lane::Half);
    for side in [0, 1] {
        result = result.permute(|at| {
            if at / 4 == side {
                place(at).unwrap_or(at)
            } else {
                at
            }
        });
    }
    result
}
