//! Kernels that are written with each back end's own vector instructions, one for one.
//!
//! Each takes two input arrays, an output array, and their size in bytes. Cranelift is told that
//! every access is aligned and cannot trap. qbers is told neither.

use super::{Mode, Outcome, cranelift, print_heading, print_mean, race};

/// The three arrays fit in a first-level cache together.
const SIZE: usize = 8192;

#[derive(Clone, PartialEq)]
#[repr(C, align(64))]
struct Array([u8; SIZE]);

struct Kernel {
    name: &'static str,
    il: &'static str,
    clif: &'static str,
    inputs: fn(&mut fastrand::Rng) -> [Array; 2],
}

const KERNELS: [Kernel; 4] = [
    Kernel {
        name: "byte search",
        il: include_str!("search.ssa"),
        clif: include_str!("search.clif"),
        inputs: haystack_and_needle,
    },
    Kernel {
        name: "dot product",
        il: include_str!("dot.ssa"),
        clif: include_str!("dot.clif"),
        inputs: bytes,
    },
    Kernel {
        name: "saturating blend",
        il: include_str!("blend.ssa"),
        clif: include_str!("blend.clif"),
        inputs: bytes,
    },
    Kernel {
        name: "matrix product",
        il: include_str!("matrix.ssa"),
        clif: include_str!("matrix.clif"),
        inputs: singles,
    },
];

fn bytes(random: &mut fastrand::Rng) -> [Array; 2] {
    [(); 2].map(|()| Array(std::array::from_fn(|_| random.u8(..))))
}

/// The byte that is sought is only in the last vector.
fn haystack_and_needle(random: &mut fastrand::Rng) -> [Array; 2] {
    let mut haystack = Array(std::array::from_fn(|_| random.u8(b'a'..=b'z')));
    haystack.0[SIZE - 5] = b'\n';
    [haystack, Array([b'\n'; SIZE])]
}

fn singles(random: &mut fastrand::Rng) -> [Array; 2] {
    let mut arrays = bytes(random);
    for array in &mut arrays {
        array
            .0
            .as_chunks_mut()
            .0
            .fill_with(|| (random.f32() - 0.5).to_le_bytes());
    }
    arrays
}

type Entry = extern "C" fn(*const u8, *const u8, *mut u8, usize) -> u64;

pub fn compare(mode: Mode) -> Outcome<()> {
    let (mut random, mut speed_ups) = (fastrand::Rng::with_seed(1), Vec::new());
    print_heading(mode, "ns for 16 bytes");
    for kernel in KERNELS {
        let module = qbers::jit::compile(kernel.il).module()?;
        // SAFETY: a kernel uses only its three arrays.
        let ours =
            unsafe { module.get::<fn(*const u8, *const u8, *mut u8, usize) -> u64>("kernel") }?;
        let (address, listing) = cranelift(kernel.clif)?;
        // SAFETY: each text's function has this signature.
        let theirs = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        let inputs = (kernel.inputs)(&mut random);
        let [a, b] = inputs.each_ref().map(|it| it.0.as_ptr());

        let [mut our_output, mut their_output] = [(); 2].map(|()| Array([0; SIZE]));
        ours(a, b, our_output.0.as_mut_ptr(), SIZE);
        theirs(a, b, their_output.0.as_mut_ptr(), SIZE);
        if our_output != their_output {
            return Err(format!("{}: the outputs differ", kernel.name).into());
        }
        // Both write to one array, so that they meet the same conflicts in the cache.
        let out = our_output.0.as_mut_ptr();
        let contenders: [&dyn Fn() -> u64; 2] =
            [&|| ours(a, b, out, SIZE), &|| theirs(a, b, out, SIZE)];
        let listings = [module.disassemble("kernel")?, listing];
        speed_ups.extend(race(mode, kernel.name, contenders, listings, SIZE / 16)?);
    }
    print_mean(&speed_ups);
    Ok(())
}
