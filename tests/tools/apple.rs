//! What Apple's linker, loader and unwinder ask of Mach-O files.

use qbers::Target;

use crate::platforms::{CALLS_PICK, each_route, picker};
use crate::support::{Run, Scratch, Toolchain, apple};
use crate::{assert_in_order, run};

const FRAMES: &str = include_str!("files/frames.ssa");

/// A compact entry that the linker derived would take an epilogue's rules for the function's.
#[test]
fn compact_unwind_entries_defer_to_dwarf() {
    for toolchain in Toolchain::apple() {
        let mode = match toolchain.target {
            Target::Amd64Apple => "0x04",
            _ => "0x03",
        };
        each_route(toolchain, &[("il", FRAMES)], "", |scratch| {
            apple::link(toolchain, scratch, &["-e", "_leaf", "il.o"]);
            let table = run(scratch, "llvm-objdump --unwind-info linked");
            let entries = table
                .lines()
                .filter(|it| it.contains("function offset") && it.contains("encoding"));
            let encodings = Vec::from_iter(entries.map(|it| it.rsplit('=').next().unwrap()));
            assert!(!encodings.is_empty(), "{table}");
            assert!(encodings.iter().all(|it| it.starts_with(mode)), "{table}");
        });
    }
}

#[test]
fn linked_unwind_rules_are_exact_at_every_instruction() {
    let register = "extern char image_eh_frame[]; void __register_frame(void *);
        __attribute__((constructor)) static void start(void) { __register_frame(image_eh_frame); }";
    for toolchain in Toolchain::apple().filter(|_| apple::has_ld64()) {
        let stepper = match toolchain.target {
            Target::Amd64Apple => include_str!("files/stepper.c"),
            _ => include_str!("files/risc_stepper.c"),
        };
        for flags in ["-O0", "-O2", "--function-sections"] {
            each_route(toolchain, &[("il", FRAMES)], flags, |scratch| {
                apple::link(toolchain, scratch, &["-e", "_leaf", "il.o"]);
                scratch.write("stepper.c", stepper);
                scratch.write("register.c", register);
                let steps =
                    apple::wrap(toolchain, scratch, &["stepper.c", "register.c"]).succeeds();
                assert!(steps.parse::<u32>().unwrap() > 500, "{steps}");
            });
        }
    }
}

#[test]
fn linked_unwind_rules_cover_each_function() {
    for toolchain in Toolchain::apple().filter(|_| apple::has_ld64()) {
        each_route(toolchain, &[("il", FRAMES)], "", |scratch| {
            apple::link(toolchain, scratch, &["-e", "_leaf", "il.o"]);
            let rules = run(scratch, "llvm-dwarfdump --eh-frame linked");
            let symbols = run(scratch, "llvm-nm -g --defined-only linked");
            for line in symbols.lines().filter(|it| !it.ends_with("_header")) {
                assert_in_order(&rules, &[&format!("pc={}", &line[7..16])]);
            }
        });
    }
}

#[test]
fn the_linker_may_drop_and_move_functions() {
    let unused = picker("")
        .replace("pick", "unused")
        .replace("same", "other");
    let il = unused.replace("way", "path") + "\n" + &picker("weak");
    for toolchain in Toolchain::apple() {
        each_route(
            toolchain,
            &[("il", &il)],
            "--function-sections",
            |scratch| {
                scratch.write("main.c", CALLS_PICK);
                let arguments = ["-Wl,-dead_strip", "il.o", "main.c"];
                toolchain.link(scratch, &arguments).succeeds();
                let symbols = run(scratch, "llvm-nm linked");
                assert!(symbols.contains("_pick") && !symbols.contains("_unused"));
            },
        );
    }
}

#[test]
fn quoted_names_have_no_prefix_and_sections_have_bounds() {
    let il = r#"export data $"_same" = { w 30 } export data $"bare" = { w 1 }
        section "__DATA" "__set" data $a = { l 5 } section "__DATA,__set" data $b = { w 7 }
        export function w $main() {
        @start
        %size =l sub $"section$end$__DATA$__set", $"section$start$__DATA$__set"
        %r =w loadw $same
        %r =w add %r, %size
        ret %r
        }"#;
    for toolchain in Toolchain::apple() {
        each_route(toolchain, &[("il", il)], "", |scratch| {
            toolchain.link(scratch, &["il.o"]).exits(42);
            assert_in_order(&run(scratch, "llvm-nm il.o"), &[" _same\n", " bare\n"]);
        });
    }
}

#[test]
fn floats_outlast_a_call_for_thread_data() {
    let il = "thread data $t = { d d_2 }
        export function d $f(d %x, l %n) {\n@start\n%y =d mul %x, %x\n%t =d loadd thread $t
        %y =d add %y, %t\n%z =d sltof %n\n%y =d add %y, %z\n%y =d add %y, %x\nret %y\n}";
    for toolchain in Toolchain::apple() {
        each_route(toolchain, &[("il", il)], "", |scratch| {
            let main = "double f(double, long); int main(void) { return f(5, 10); }";
            scratch.write("main.c", main);
            toolchain.link(scratch, &["il.o", "main.c"]).exits(42);
        });
    }
}

#[test]
fn the_platforms_register_is_left_alone() {
    let lines = |line: fn(u32) -> String| String::from_iter((0..40).map(line));
    let il = format!(
        "export function $f(l %p) {{\n@start\n{}{}ret\n}}",
        lines(|n| format!("%v{n} =l volatile loadl %p\n")),
        lines(|n| format!("volatile storel %v{n}, %p\n"))
    );
    let scratch = Scratch::default();
    let text = scratch
        .qbers()
        .args(["-t", "arm64_apple"])
        .input(il)
        .succeeds();
    assert!(text.contains("x28") && !text.contains("x18"), "{text}");
}

#[test]
fn a_constructor_registers_the_destructors() {
    let printer = |name: &str| {
        format!(
            "data $say_{name} = {{ b \"{name}\", b 0 }}
            function ${name}() {{\n@start\ncall $puts(l $say_{name})\nret\n}}\n"
        )
    };
    // One function has the name that the compiler gives its constructor.
    let il = ["a", "b", "c", "register_destructors"]
        .map(printer)
        .concat()
        + r#"section ".fini_array" data $first = { l $a, l $b }
        section "__DATA" "__mod_term_func,mod_term_funcs" data $second = { l $c }
        section "__DATA_CONST,__mod_term_func" data $third = { l $register_destructors }
        section "__DATA,__own,mod_term_funcs" data $fourth = { l $a }
        export function w $main() {
        @start
        ret 0
        }"#;
    for toolchain in Toolchain::apple() {
        each_route(toolchain, &[("il", &il)], "", |scratch| {
            let printed = toolchain.link(scratch, &["il.o"]).succeeds();
            assert_eq!(printed, "a\nregister_destructors\nc\nb\na\n");
            let headers = run(scratch, "llvm-objdump --macho --private-headers il.o");
            assert!(!headers.to_lowercase().contains("mod_term"), "{headers}");
        });
    }
}
