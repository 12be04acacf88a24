//! Volatile accesses, as the hardware sees them.

use crate::Route;
use crate::support::{Run, Toolchain};

/// Each group of lines tempts a different optimisation.
const TOUCH: &str = "
function w $peek(l %at) {
@start
    %value =w volatile loadw %at
    ret %value
}

export function $touch(l %a, w %count) {
@start
    %b =l add %a, 4
    %c =l add %a, 8

    %unused =w volatile loadw %a
    %unused =w call $peek(l %a)

    volatile storew 1, %b
    volatile storew 2, %b
    %stored =w volatile loadw %b

    volatile storew 0, %a
    volatile storew 0, %b

    %first =w volatile loadw %a
    %second =w volatile loadw %b
    %early =w volatile loadw %c
    %sum =w sub %second, %first
    volatile storew %sum, %c

    %old =w volatile loadw %a
    %new =w add %old, 1
    volatile storew %new, %a
@loop
    %same =w volatile loadw %c
    volatile storew %same, %b
    %count =w sub %count, 1
    jnz %count, @loop, @test
@test
    jnz %same, @untaken, @done
@untaken
    %stored =w volatile loadw %a
    %stored =w add %stored, %early
@done
    volatile storew %stored, %c
    ret
}";

#[test]
fn each_access_happens_once_and_in_order() {
    for level in ["-O0", "-O2"] {
        let scratch = Route::Object.compile(TOUCH, &[level]);
        scratch.write("watcher.c", include_str!("files/watcher.c"));
        let accesses = Toolchain::HOST
            .link(&scratch, &["watcher.c", "il.o"])
            .succeeds();
        let expected = "r0 r0 w4 w4 r4 w0 w4 r0 r4 r8 w8 r0 w0 r8 w4 r8 w4 w8 ";
        assert_eq!(accesses, expected, "{level}");
    }
}
