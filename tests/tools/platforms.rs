//! What each machine's linkers, loaders and protections ask of the code.

use crate::support::{Run, Scratch, Toolchain};
use crate::{ROUTES, assert_in_order, run};
use qbers::Target;

/// `$pick(n)` is `n * n`, through a jump table, a constant and a call that is a jump.
pub fn picker(linkage: &str) -> String {
    let mut il =
        format!("data $.Lway = {{ l $same }}\n{linkage} export function w $pick(w %n) {{\n");
    for case in 0..10 {
        il += &format!(
            "@test{case}\n%is =w ceqw %n, {case}\njnz %is, @case{case}, @test{}
            @case{case}\n%x =d swtof %n\n%x =d mul %x, d_{case}.001\n%r =w dtosi %x
            %f =l loadl $.Lway\n%r =w call %f(w %r)\nret %r\n",
            case + 1
        );
    }
    il + "@test10\nret -1\n}\nfunction w $same(w %x) {\n@start\nret %x\n}"
}

pub const CALLS_PICK: &str = "int pick(int), abs(int);
    int main(void) { int sum = 0; for (int i = 0; i < 10; i++) sum += pick(abs(i)); return sum - 285; }";

/// Makes `NAME.o` through an object and through assembly, and calls `then` after each.
pub fn each_route(
    toolchain: Toolchain,
    files: &[(&str, &str)],
    flags: &str,
    then: impl Fn(&Scratch),
) {
    for route in ROUTES {
        println!("{:?}, {route:?}, {flags}", toolchain.target);
        let scratch = Scratch::default();
        for (name, il) in files {
            route.add(&scratch, toolchain, name, il, flags);
        }
        then(&scratch);
    }
}

#[test]
fn tables_survive_a_partial_link_and_leave_with_their_function() {
    let il = picker(r#"section ".gnu.linkonce.t.pick""#);
    for toolchain in Toolchain::linux() {
        for (il, copies) in [(&picker(""), &["both.o"][..]), (&il, &["both.o", "il.o"])] {
            each_route(toolchain, &[("il", il)], "", |scratch| {
                scratch.write("main.c", CALLS_PICK);
                run(
                    scratch,
                    &format!("{} -fno-builtin -r main.c il.o -o both.o", toolchain.cc),
                );
                toolchain.link(scratch, copies).succeeds();
            });
        }
    }
}

#[test]
fn indirect_branches_land_on_pads() {
    let il = picker("");
    each_route(Toolchain::HOST, &[("il", &il)], "", |scratch| {
        assert_in_order(&run(scratch, "readelf -n il.o"), &["IBT, SHSTK"]);
        let listing = run(scratch, "objdump -d il.o");
        assert_in_order(
            &listing,
            &["<pick>:", "endbr64", "notrack jmp", "<same>:", "endbr64"],
        );
    });
    // The emulator enforces BTI on a program whose objects all claim it.
    let Some(toolchain) = Toolchain::of(Target::Arm64) else {
        return;
    };
    each_route(toolchain, &[("il", &il)], "", |scratch| {
        let start = r#"int (*volatile way)(void) = main;
            void _start(void) { asm("mov x0, %0; mov x8, 93; svc 0" :: "r"((long)way())); }"#;
        scratch.write("main.c", format!("{CALLS_PICK}\n{start}"));
        let flags = "-O1 -mbranch-protection=bti -nostdlib -static -Wl,-z,force-bti main.c il.o";
        toolchain
            .link(scratch, &flags.split(' ').collect::<Vec<_>>())
            .succeeds();
    });
}

#[test]
fn extern_and_env_work_in_a_shared_library_that_is_bound_lazily() {
    let caller = "export data $base = { w 1 } thread data $own = { w 2 }
        export function w $entry() {\n@start
        %a =w loadw extern $base\n%b =w loadw extern thread $own\n%e =w add %a, %b
        %r =w call $closure(env 30, w %e)\nret %r\n}";
    let callee = "export function w $closure(env %e, w %x) {\n@start\n%r =w add %e, %x\nret %r\n}";
    for toolchain in Toolchain::linux() {
        each_route(
            toolchain,
            &[("caller", caller), ("callee", callee)],
            "",
            |scratch| {
                run(
                    scratch,
                    &format!("{} -shared caller.o callee.o -o both.so", toolchain.cc),
                );
                scratch.write(
                    "main.c",
                    "int base = 10, entry(void); int main(void) { return entry(); }",
                );
                toolchain.link(scratch, &["main.c", "./both.so"]).exits(42);
            },
        );
    }
}

#[test]
fn risc_v_has_the_psabis_frame_record_and_thread_sequence() {
    let Some(toolchain) = Toolchain::of(Target::Rv64) else {
        return;
    };
    let il = "thread data $t = { w 0 }
        export function w $middle(w %x) {\n@start\n%r =w call $look()
        %r =w add %r, %x\nstorew %r, thread $t\nret %r\n}";
    let main = "int middle(int); void **top;
        int look(void) { void ***own = __builtin_frame_address(0), **up = own[-2]; puts(\"\");
            return up[-2] == top && (!HARE || up[0] == top); }
        int main(void) { top = __builtin_frame_address(0); return middle(41); }";
    let placed = format!("dbgfile \"a.ha\"\n{il}");
    for (il, flags, hare) in [
        (il, "--frame-pointers", "-DHARE=0"),
        (&placed, "", "-DHARE=1"),
    ] {
        each_route(toolchain, &[("il", il)], flags, |scratch| {
            scratch.write("main.c", format!("#include <stdio.h>\n{main}"));
            toolchain.link(scratch, &[hare, "main.c", "il.o"]).exits(42);
            let relocations = run(scratch, "readelf -rW il.o");
            assert_in_order(&relocations, &["TPREL_HI20", "TPREL_ADD", "TPREL_LO12_I"]);
        });
    }
}

#[test]
fn weak_hidden_and_common_symbols_join_across_objects() {
    let first = picker("weak")
        + "\nweak export data $chosen = { w 1 } common data $shared = align 64 { z 4 }
        hidden export data $inner = { w 30 }
        weak export function w $which() {\n@start\nret 1\n}
        export function w $ask() {\n@start\n%a =w call $which()\n%b =w loadw $chosen
        %s =w add %a, %b\nstorew %s, $shared\nret 0\n}";
    let second = picker("weak")
        + "\nexport data $chosen = { w 2 } common data $shared = align 64 { z 4 }
        export function w $which() {\n@start\nret 10\n}";
    let main = "int ask(void), pick(int); extern int shared, inner;
        int main(void) { ask(); return shared + inner + pick(9) - 81 + (__UINTPTR_TYPE__)&shared % 64; }";
    for toolchain in Toolchain::all() {
        let files = [("first", &*first), ("second", &second)];
        each_route(toolchain, &files, "", |scratch| {
            scratch.write("main.c", main);
            let arguments = ["main.c", "first.o", "second.o"];
            match toolchain.target {
                // GNU's linker finds no weak definition in another object.
                Target::Amd64Win => crate::windows::link_with_lld(scratch, &arguments),
                _ => toolchain.link(scratch, &arguments),
            }
            .exits(42);
        });
    }
}

#[test]
fn line_tables_survive_each_format() {
    let il = include_str!("files/lines.ssa");
    for toolchain in Toolchain::all().filter(|it| !it.is_linux()) {
        each_route(toolchain, &[("il", il)], "-O0", |scratch| {
            scratch.write("frames.c", "int frames(int n) { return n; }");
            toolchain.link(scratch, &["il.o", "frames.c"]).exits(2);
            let (program, tables) = match toolchain.is_apple() {
                true => ("linked", "linked.dSYM/Contents/Resources/DWARF/linked"),
                false => ("program.exe", "program.exe"),
            };
            if toolchain.is_apple() {
                run(scratch, "dsymutil linked");
            }
            let symbols = run(scratch, &format!("llvm-nm {program}"));
            for (name, position) in [("inner", "inner.src:1"), ("middle", "outer.src:20")] {
                let is_it = |line: &&str| line.rsplit([' ', '_']).next() == Some(name);
                let start = symbols
                    .lines()
                    .find(is_it)
                    .unwrap()
                    .split(' ')
                    .next()
                    .unwrap();
                let start = u64::from_str_radix(start, 16).unwrap();
                let addresses: String = (start..start + 16).map(|it| format!(" {it:#x}")).collect();
                let found = run(scratch, &format!("llvm-addr2line -fse {tables}{addresses}"));
                assert_in_order(&found, &[name, position]);
            }
        });
    }
}
