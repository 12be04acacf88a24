//! Stack maps in objects and assembly, as linkers and the walker of `runtime` meet them.

use crate::support::{Run, Scratch, Toolchain, apple};
use crate::{ROUTES, run};

const WALKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/walk.c");

/// Returns a function that holds its argument in a root while it calls `callee`.
fn holder(linkage: &str, name: &str, callee: &str) -> String {
    format!(
        "{linkage} noinline function l ${name}(l %x) {{\n@start\nroot %x
        %y =l call ${callee}(l 0)\n%sum =l add %x, %y\nret %sum\n}}\n"
    )
}

/// Its collector adds 10 to each root. `used` must give its argument plus 10 for each frame.
const MAIN: &str = r#"#include <stdio.h>
#include <stdbool.h>
bool qbers_walk_roots(void (*)(void *, void **), void *);
static void move(void *data, void **root) { *root = (char *)*root + 10; }
long long collect(long long x) { return qbers_walk_roots(move, 0) ? 0 : -1000; }
long long used(long long);
int main(void) { printf("%d %d\n", (int)used(1), (int)used(2)); }
"#;

#[test]
fn maps_survive_the_removal_of_unused_code_and_do_not_hinder_it() {
    let first = holder("export", "unused", "collect")
        + &holder("export", "used", "placed")
        + &holder("export", "unused_too", "collect");
    for toolchain in Toolchain::all() {
        let section = match toolchain.is_apple() {
            true => r#"section "__TEXT" "__placed""#,
            false => r#"section ".placed""#,
        };
        let second = holder(&format!("export {section}"), "placed", "inner")
            + &holder("", "inner", "collect");
        let linkers: &[_] = match toolchain.cc {
            _ if toolchain.is_apple() => &["-Wl,-dead_strip"],
            "cc" => &[
                "-Wl,-z,start-stop-gc",
                "-fuse-ld=bfd",
                "-fuse-ld=gold",
                "-fuse-ld=lld",
                "-fuse-ld=mold",
                "-static",
            ],
            _ => &["-O2"],
        };
        for route in ROUTES {
            let scratch = Scratch::default();
            scratch.write("main.c", MAIN);
            route.add(&scratch, toolchain, "first", &first, "--function-sections");
            route.add(&scratch, toolchain, "second", &second, "-O0");
            let mut cc = toolchain.c_compiler(&scratch);
            cc.args(["-O2", "-funwind-tables", "-Wall", "-c", "main.c", WALKER]);
            cc.succeeds();
            for linker in linkers {
                let tool = linker
                    .strip_prefix("-fuse-ld=")
                    .map(|it| format!("ld.{it}"));
                if tool.is_some_and(|it| !crate::support::available(&it)) {
                    continue;
                }
                println!("{:?} {route:?} {linker}", toolchain.target);
                let mut arguments = vec![*linker, "main.o", "walk.o", "first.o", "second.o"];
                if !toolchain.is_apple() {
                    arguments.push("-Wl,--gc-sections");
                }
                assert_eq!(toolchain.link(&scratch, &arguments).succeeds(), "31 32\n");
                // By default, GNU's linkers keep all of a section whose bounds a program asks for.
                let symbols = match toolchain.is_linux() {
                    true if ["gc", "lld"].iter().any(|it| linker.ends_with(it)) => {
                        run(&scratch, "nm program")
                    }
                    false if toolchain.is_apple() && apple::has_ld64() => {
                        run(&scratch, "llvm-nm linked")
                    }
                    _ => continue,
                };
                assert!(!symbols.contains("unused\n"), "{symbols}");
            }
        }
    }
}

#[test]
fn the_walker_passes_c_frames_signals_and_libraries() {
    let library = r#"#include <signal.h>
        #include <stdbool.h>
        extern const char __start_qbers_maps[], __stop_qbers_maps[];
        bool qbers_add_maps(const void *, const void *);
        __attribute__((constructor)) static void add(void) {
            qbers_add_maps(__start_qbers_maps, __stop_qbers_maps);
        }
        long long inner(long long);
        static volatile long long result;
        static void handle(int signal) { result = inner(0); }
        long long interrupt(long long x) {
            signal(SIGUSR1, handle);
            raise(SIGUSR1);
            return result;
        }"#;
    let library = library.replace("extern", "__attribute__((visibility(\"hidden\"))) extern");
    for toolchain in Toolchain::linux() {
        let scratch = Scratch::default();
        scratch.write("main.c", MAIN);
        scratch.write("library.c", &library);
        let route = ROUTES[0];
        route.add(
            &scratch,
            toolchain,
            "used",
            &holder("export", "used", "interrupt"),
            "",
        );
        route.add(
            &scratch,
            toolchain,
            "inner",
            &holder("export", "inner", "collect"),
            "--pic",
        );
        let cc = format!("{} -O2 -funwind-tables", toolchain.cc);
        run(
            &scratch,
            &format!("{cc} -fPIC -shared library.c inner.o -o library.so"),
        );
        let arguments = [
            "-funwind-tables",
            "main.c",
            WALKER,
            "used.o",
            "./library.so",
        ];
        assert_eq!(toolchain.link(&scratch, &arguments).succeeds(), "21 22\n");
    }
}

#[test]
fn the_walker_stops_at_the_start_of_a_coroutine() {
    let coroutine = "#include <ucontext.h>
        long long inner(long long);
        static long long result;
        static void body(void) { result = inner(1); }
        long long used(long long x) {
            static char stack[1 << 18];
            static ucontext_t main, own;
            getcontext(&own);
            own.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
            own.uc_link = &main;
            makecontext(&own, body, 0);
            swapcontext(&main, &own);
            return x + result;
        }";
    for toolchain in Toolchain::linux() {
        let scratch = Scratch::default();
        scratch.write("main.c", MAIN);
        scratch.write("used.c", coroutine);
        let il = holder("export", "inner", "collect");
        ROUTES[0].add(&scratch, toolchain, "inner", &il, "");
        let arguments = ["-funwind-tables", "main.c", "used.c", WALKER, "inner.o"];
        assert_eq!(toolchain.link(&scratch, &arguments).succeeds(), "12 13\n");
    }
}

#[test]
fn a_weak_functions_maps_describe_only_its_own_code() {
    for toolchain in Toolchain::all().filter(|it| !it.is_apple()) {
        for route in ROUTES {
            let scratch = Scratch::default();
            scratch.write("main.c", MAIN);
            let strong = holder("export", "used", "inner") + &holder("", "inner", "collect");
            route.add(
                &scratch,
                toolchain,
                "weak",
                &holder("weak", "used", "collect"),
                "-O0",
            );
            route.add(&scratch, toolchain, "strong", &strong, "");
            let arguments = ["-funwind-tables", "main.c", WALKER, "weak.o", "strong.o"];
            assert_eq!(toolchain.link(&scratch, &arguments).succeeds(), "21 22\n");
        }
    }
}

/// Run times read this format, so a change to it needs a new version.
#[test]
fn the_record_is_as_the_manual_says() {
    let il = "export function l $f(l %x, l %y) {\n@start\nroot %x, %y\ncall $g()\ncall $g()
        storel %y, %x\ncall $g()\nret %x\n}";
    for route in ROUTES {
        let scratch = route.compile(il, &["-t", "amd64_sysv"]);
        run(&scratch, "ld -e f --defsym g=f il.o");
        run(&scratch, "objcopy -O binary -j qbers_maps a.out maps");
        let bytes = scratch.read("maps");
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it)));
        let [1, 60, _, 3, 0, 40, second, 40, third, 52, 2, 0, 8, 1, 0 | 8] = words[..] else {
            panic!("{words:?}");
        };
        assert!(second >= 5 && third >= second + 5);
    }
}
