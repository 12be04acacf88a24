//! A loop on vectors, made with the builder: `cargo run --example vectors`.

use qbers::build::{Binary, Comparison, Function, Lane, Linkage, Module, Type, VectorBinary};
use qbers::jit::Vector;

/// Builds a function that adds a colour to each pixel from `start` to `end`, four at a time. Each
/// channel stops at 255, and the function returns the brightest value of each byte.
fn brighten() -> Function {
    let mut f = Function::new("brighten", Some(Type::Vector));
    let start = f.parameter(Type::Long);
    let end = f.parameter(Type::Long);
    let colour = f.parameter(Type::Word);
    let colours = f.splat(Lane::Word, colour);
    let next = f.variable(start);
    let brightest = f.variable([0u8; 16]);

    let [test, body, done] = [(); 3].map(|()| f.block());
    f.enter(test);
    let address = f.get(next);
    let has_more = f.compare(Comparison::ULt, address, end);
    f.branch(has_more, body, done);

    f.enter(body);
    let pixels = f.load(Type::Vector, address);
    let pixels = f.vector_binary(VectorBinary::UAddSat, Lane::Byte, pixels, colours);
    f.store(pixels, address);
    let so_far = f.get(brightest);
    let so_far = f.vector_binary(VectorBinary::UMax, Lane::Byte, so_far, pixels);
    f.set(brightest, so_far);
    let after = f.binary(Binary::Add, address, 16);
    f.set(next, after);
    f.jump(test);

    f.enter(done);
    let result = f.get(brightest);
    f.ret(Some(result));
    f
}

fn main() -> Result<(), qbers::Error> {
    let mut module = Module::new("vectors");
    module.function(Linkage::exported(), &brighten());
    print!("{module}");

    type Pixel = [u8; 4];
    let compiled = qbers::jit::compile_with(&[module.source()], &qbers::Options::new());
    // SAFETY: it is called only on a whole number of vectors, and touches nothing else.
    let brighten = unsafe { compiled.call::<fn(*mut Pixel, *mut Pixel, u32) -> Vector>() }?;

    let mut pixels: [Pixel; 8] = std::array::from_fn(|at| [30 * at as u8, 100, 200, 255]);
    let range = pixels.as_mut_ptr_range();
    let brightest = brighten(range.start, range.end, u32::from_le_bytes([60, 60, 60, 0]));
    assert_eq!(pixels[0], [60, 160, 255, 255]);
    assert_eq!(pixels[7], [255, 160, 255, 255]);

    println!("{:?}", brightest.lanes::<[u8; 16]>());
    Ok(())
}
