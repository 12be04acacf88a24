//! Vectors as they are typed and printed.

use super::{transcript, transcript_in};
use crate::support::Scratch;

#[test]
fn a_result_prints_in_the_lanes_of_its_instruction() {
    transcript(
        "> %h =v lanes.h 1, -2, 3, -4, 5, 6, 7, 300
        %h = <1, -2, 3, -4, 5, 6, 7, 300>
        > %w =v widenlo.h %h
        %w = <1, -2, 3, -4>
        > %u =v uwidenlo.h %h
        %u = <1, 65534, 3, 65532>
        > %b =v unarrow.h %h, %h
        %b = <1, 0, 3, 0, 5, 6, 7, 255, 1, 0, 3, 0, 5, 6, 7, 255>
        > %b =v add.b %b, %b
        %b = <2, 0, 6, 0, 10, 12, 14, 254, 2, 0, 6, 0, 10, 12, 14, 254>
        > %r =v dot.h %h, %h
        %r = <5, 25, 61, 90049>
        > %s =v tofloat.w %w
        %s = <1.0, -2.0, 3.0, -4.0>
        > %d =v widenhi.s %s
        %d = <3.0, -4.0>
        > %r =v touint.d %d
        %r = <3, 0>
        > %r =v ceil.s <0.5, -1.5, inf, NaN>
        %r = <1.0, -1.0, inf, NaN>
        > %m =v clt.s %s, <0, 0, 0, 0>
        %m = <0, -1, 0, -1>
        > %r =v bitselect %m, %s, <9.0, 9, 9, 9>
        %r = <9.0, -2.0, 9.0, -4.0>
        > %r =v splat.h 40000
        %r = <40000, 40000, 40000, 40000, 40000, 40000, 40000, 40000>
        > %x =s extract.s %s, 3
        %x = -4.0
        > %r =v splat.s %x
        %r = <-4.0, -4.0, -4.0, -4.0>",
    );
}

#[test]
fn any_vector_can_be_seen_in_any_lanes() {
    transcript(
        "> data $x = { w 1 2 3 -1 }
        > %v =v loadv $x
        %v = <0x00000001, 0x00000002, 0x00000003, 0xffffffff>
        > %v.uw
        <1, 2, 3, 4294967295>
        > %v = %v.l
        %v = <8589934593, -4294967293>
        > storev <0x10, 0, 0, 0>, $x
        > %v
        <8589934593, -4294967293>
        > :mem %v 4
        …01 00 00 00                                      ....
        > %v.w =w copy 5
        %v.w = 5
        > :list
        data $x
        %v = <8589934593, -4294967293>
        %v.w = 5
        > %v.q
        error: %v.q has no value
        > %v.w.b
        error: %v.w.b has no value",
    );
}

#[test]
fn calls_take_and_give_vectors() {
    let scratch = Scratch::default();
    transcript_in(
        &scratch,
        &[],
        "> function v $half(w %n, v %v) {;@s;%r =v shr.h %v, %n;ret %r;}
        > function v $v(v %x) {;@s;ret %x;}
        > type :tagged = { w, v }
        > data $t = align 16 { w 7, z 12, l 1 2 }
        > function :tagged $same(:tagged %t) {;@s;ret %t;}
        > half(1, <-2, 8>)
        <32767, 32767, 32767, 32767, 4, 0, 0, 0>
        > %r = v(<1.5, 2>)
        %r = <1.5, 2.0>
        > call $v(v %r.xl)
        <0x3ff8000000000000, 0x4000000000000000>
        > same($t)
        { 7, <0x00000001, 0x00000000, 0x00000002, 0x00000000> }
        > :save saved.ssa",
    );
    transcript_in(
        &scratch,
        &["saved.ssa"],
        "> half(2, <4, 8, 12, 16, 20, 24, 28, 32>)
        <1, 2, 3, 4, 5, 6, 7, 8>",
    );
}

#[test]
fn mistakes_are_explained() {
    transcript(
        "> function v $f(v %x, w %n) {;@s;ret %x;}
        > <1, 2, 3>
        error: a vector has 2, 4, 8 or 16 lanes, not 3
        > <1, 2
        error: this vector lacks its `>`
        > <>
        error: a vector is a list of numbers…
        > <1, %x>
        error: a vector is a list of numbers…
        > <1, 2, 3, 4, 5, 6, 7, 65536>
        error: `65536` does not fit in a 16-bit integer
        > <1, 2, 3, 4, 5, 6, 7, 0.5>
        error: `0.5` does not fit in a 16-bit integer
        > <1, 2, 3, -2147483649>
        error: `-2147483649` does not fit in a 32-bit integer
        > <1e39, 0, 0, 0>
        error: `1e39` does not fit in a 32-bit float
        > f(1, 1)
        error: expected a vector such as `<1, 2, 3, 4>`, found `1`
        > %v = <1, 2>
        %v = <1, 2>
        > f(%v, %v)
        error: `%v` does not fit in `w`
        > %r =v add %v, %v
        error: `add` needs a suffix…
        …
        > :list
        function v $f(v, w)
        %v = <1, 2>",
    );
}
