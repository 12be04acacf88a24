//! Calls IL that `build.rs` has compiled.

unsafe extern "C" {
    safe fn triple(x: i64) -> i64;
}

fn main() {
    assert_eq!(triple(14), 42);
}
