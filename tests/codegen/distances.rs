//! Branches, offsets and copies on each side of what one instruction can reach.

use crate::settings::{Output, SETTINGS, Setting};
use crate::support::{Run, Scratch, Toolchain};

/// `$main` must return zero.
fn run(il: &str, settings: &[Setting]) {
    let scratch = Scratch::default();
    for toolchain in Toolchain::all() {
        for setting in settings {
            for output in [Output::Object, Output::Assembly] {
                let bytes = output.compile(&[il], &setting.options(toolchain));
                scratch.write(output.file_name(), bytes.unwrap());
                toolchain.link(&scratch, &[output.file_name()]).succeeds();
            }
        }
    }
}

/// A `$main` that fails unless each of these calls returns zero.
fn main_calling(calls: impl Iterator<Item = String>) -> String {
    let calls: String = calls
        .map(|call| format!("%r =w call {call}\n%sum =w or %sum, %r\n"))
        .collect();
    format!(
        "export function w $main() {{\n@start\n%sum =w copy 0\n{calls}%failed =w cnew %sum, 0\nret %failed\n}}\n"
    )
}

/// A loop whose odd rounds skip the filler. The longest has over a megabyte on the RISC machines.
#[test]
fn branches_reach() {
    let lengths = [1, 3, 20, 40, 600, 17_000];
    let mut il = main_calling(
        lengths
            .iter()
            .map(|length| format!("$over{length}(l $memory)")),
    );
    il += "data $memory = { z 128 }\n";
    for length in lengths {
        let filler = "blit %p, %p, 128\n".repeat(length);
        il += &format!(
            "function w $over{length}(l %p) {{\n@start\n%round =w copy 0\n%left =w copy 12\n\
             @again\n%odd =w and %round, 1\njnz %odd, @next, @long\n\
             @long\n%left =w sub %left, %round\n{filler}\
             @next\n%round =w add %round, 1\n%more =w csltw %round, 7\njnz %more, @again, @end\n\
             @end\nret %left\n}}\n"
        );
    }
    run(&il, &SETTINGS[..1]);
}

/// Each access must land on the byte that a pointer from C's `memchr` names.
#[test]
fn offsets_reach() {
    let offsets = [
        255, 257, 2047, 2048, 4095, 4097, 32_760, 32_768, 70_001, 0x10_0800,
    ];
    let mut il = main_calling(
        offsets
            .iter()
            .map(|offset| format!("$at{offset}({}l 7)", "l 0, ".repeat(9))),
    );
    il += "data $global = { z 1100000 }\n";
    for offset in offsets {
        let size = offset + 8;
        let params: String = (0..9).map(|index| format!("l %unused{index}, ")).collect();
        il += &format!(
            "export function w $at{offset}({params}l %mark) {{\n@start\n\
             %slot =l alloc8 {size}\n%wrong =l copy 0\n"
        );
        for base in ["%slot", "$global"] {
            il += &format!(
                "call $memset(l {base}, w 0, l {size})\n%p =l add {base}, {offset}\nstorel %mark, %p\n\
                 %found =l call $memchr(l {base}, w 7, l {size})\n%d =l xor %found, %p\n%wrong =l or %wrong, %d\n\
                 %back =l sub %found, {offset}\n%zero =l loadub %back\n%wrong =l or %wrong, %zero\n\
                 %read =l loadl %p\n%d =l xor %read, 7\n%wrong =l or %wrong, %d\n"
            );
        }
        il += "%failed =w cnel %wrong, 0\nret %failed\n}\n";
    }
    run(&il, &SETTINGS);
}

/// A blit must leave what `memcpy` does, and nothing beyond.
#[test]
fn blits_copy_their_size() {
    let sizes = || (28..50).chain(120..212).chain([4099]);
    let mut il = main_calling(sizes().map(|size| format!("$copy{size}()")));
    let source: String = (0..4200).map(|at| format!("{} ", 1 + at % 251)).collect();
    il += &format!(
        "data $from = {{ b {source}}}\ndata $ours = {{ z 4200 }}\ndata $theirs = {{ z 4200 }}\n"
    );
    il += "data $memcpy_address = { l $memcpy }\n";
    for size in sizes() {
        il += &format!(
            "export function w $copy{size}() {{\n@start\ncall $memset(l $ours, w 0, l 4200)\n\
             blit $from, $ours, {size}\n%memcpy =l loadl $memcpy_address\n\
             call %memcpy(l $theirs, l $from, l {size})\n\
             %r =w call $memcmp(l $ours, l $theirs, l 4200)\nret %r\n}}\n"
        );
    }
    run(&il, &SETTINGS[1..]);
}
