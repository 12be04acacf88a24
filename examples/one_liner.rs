//! From IL to a Rust closure in one line: `cargo run --example one_liner`.

fn main() -> Result<(), qbers::Error> {
    let il = "
        function l $next(l %x) {
        @start
            %y =l add %x, 1
            ret %y
        }";

    // SAFETY: the function only adds.
    let f = unsafe { qbers::jit::compile(il).call::<fn(i64) -> i64>() }?;
    assert_eq!(f(41), 42);

    println!("{:?}", [1, 2, 3].map(&f));
    Ok(())
}
