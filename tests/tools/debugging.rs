//! Unwind tables, line tables and frame pointers.

use crate::platforms::each_route;
use crate::support::{Run, Scratch, Toolchain, available};
use crate::{ROUTES, Route, assert_in_order, run};

const FRAMES: &str = include_str!("files/frames.ssa");
const LINES: &str = include_str!("files/lines.ssa");
const LEVELS: [&str; 2] = ["-O0", "-O2"];

/// Links `il.o`, made from [`LINES`] or a variant of it, into `program`.
fn link_lines(scratch: &Scratch) -> std::process::Command {
    scratch.write("chain.c", include_str!("files/chain.c"));
    Toolchain::HOST.link(scratch, &["-no-pie", "chain.c", "il.o"])
}

fn without_positions(il: &str) -> String {
    let lines = il
        .lines()
        .map(|line| if line.contains("dbg") { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}

fn gdb(scratch: &Scratch, commands: &[&str]) -> String {
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch", "program"])
        .env_remove("DEBUGINFOD_URLS");
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    String::from_utf8(gdb.exits(0).stdout).unwrap()
}

#[test]
fn unwind_rules_are_exact_at_every_instruction() {
    for route in ROUTES {
        for flag in ["-O0", "-O2", "--frame-pointers"] {
            let scratch = route.compile(FRAMES, &[flag]);
            scratch.write("stepper.c", include_str!("files/stepper.c"));
            let steps = Toolchain::HOST
                .link(&scratch, &["stepper.c", "il.o"])
                .succeeds();
            assert!(steps.parse::<u32>().unwrap() > 500, "{steps}");
        }
    }
}

#[test]
fn unwind_rules_are_exact_on_the_other_processors() {
    for toolchain in Toolchain::linux().filter(|it| !it.emulator.is_empty()) {
        for flags in ["-O0", "-O2", "--frame-pointers --pic"] {
            each_route(toolchain, &[("il", FRAMES)], flags, |scratch| {
                scratch.write("stepper.c", include_str!("files/risc_stepper.c"));
                let arguments = ["-funwind-tables", "stepper.c", "il.o"];
                let steps = toolchain.link(scratch, &arguments).succeeds();
                assert!(steps.parse::<u32>().unwrap() > 500, "{steps}");
            });
        }
    }
}

#[test]
fn a_cpp_exception_passes_through() {
    if !available("g++") {
        return;
    }
    for route in ROUTES {
        let scratch = route.compile(FRAMES, &[]);
        scratch.write("throw.cc", include_str!("files/throw.cc"));
        run(&scratch, "g++ -O2 throw.cc il.o -o program");
        assert_eq!(scratch.command(scratch.path("program")).succeeds(), "56");
    }
}

#[test]
fn gdb_stops_at_a_source_line_with_a_full_backtrace() {
    if !available("gdb") {
        return;
    }
    for (route, level) in ROUTES
        .into_iter()
        .flat_map(|it| LEVELS.map(|level| (it, level)))
    {
        let scratch = route.compile(LINES, &[level]);
        link_lines(&scratch);
        let session = gdb(&scratch, &["break inner.src:11", "run", "backtrace"]);
        let frames = [
            "#0",
            "inner",
            "inner.src:11",
            "#1",
            "middle",
            "outer.src:20",
            "#2",
            "main",
            "outer.src:30",
        ];
        assert_in_order(&session, &frames);
    }
}

#[test]
fn gdb_steps_through_the_il_itself() {
    if !available("gdb") {
        return;
    }
    for route in ROUTES {
        let scratch = route.compile(without_positions(LINES), &["-g", "-O0"]);
        link_lines(&scratch);
        let session = gdb(&scratch, &["break il.ssa:11", "run", "next", "backtrace"]);
        let shown = [
            "call $puts(l $message)",
            "call $frames(w %twice)",
            "il.ssa:13",
            "il.ssa:22",
            "il.ssa:30",
        ];
        assert_in_order(&session, &shown);
    }
}

/// Hare's backtraces work in this way.
#[test]
fn frame_pointers_lead_to_each_call() {
    let callers = |scratch: Scratch| {
        let printed = link_lines(&scratch).succeeds();
        let addresses = printed.strip_prefix("deep\n").unwrap();
        run(&scratch, &format!("addr2line -sf -e program {addresses}"))
    };
    for route in ROUTES {
        let expected = "inner\ninner.src:12\nmiddle\nouter.src:20\nmain\nouter.src:30\n";
        assert_eq!(callers(route.compile(LINES, &[])), expected);
        let bare = route.compile(without_positions(LINES), &["--frame-pointers", "-O0"]);
        assert_in_order(&callers(bare), &["inner", "middle", "main"]);
    }
}

#[test]
fn checkers_find_nothing_wrong() {
    for (il, flags) in [(LINES, &[][..]), (FRAMES, &["-g", "--function-sections"])] {
        for route in ROUTES {
            let scratch = route.compile(il, flags);
            let listing = run(&scratch, "readelf --all --wide --debug-dump il.o");
            assert_in_order(&listing, &[".eh_frame", "FDE"]);
            assert_in_order(&listing, &["Line Number Statements"]);
            if available("llvm-dwarfdump") {
                run(&scratch, "cc -shared -Wl,-Bsymbolic il.o -o linked");
                for file in ["il.o", "linked"] {
                    let verdict = run(&scratch, &format!("llvm-dwarfdump --verify {file}"));
                    assert!(
                        !verdict.contains("warning") && verdict.contains("No errors"),
                        "{verdict}"
                    );
                }
            }
        }
    }
}

/// Hare's reader takes no newer version, needs the address ranges, skips the first file, and sees
/// only the rows that are copies.
#[test]
fn line_tables_suit_hare() {
    for route in ROUTES {
        let scratch = route.compile(format!("dbgfile \"<unknown>\"\n{LINES}"), &[]);
        if route == Route::Assembly {
            run(&scratch, "as il.s -o il.o");
        }
        let listing = run(&scratch, "readelf --debug-dump=rawline,aranges il.o");
        let listing = listing.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_in_order(&listing, &["Contents of the .debug_aranges"]);
        let files = "1 0 0 0 <unknown> 2 0 0 0 inner.src";
        assert_in_order(&listing, &["DWARF Version: 3", files]);
        for line in [11, 12] {
            let (_, rest) = listing.split_once(&format!(" to {line} [")).unwrap();
            assert_eq!(rest.split(' ').nth(1), Some("Copy"), "{listing}");
        }
    }
}

#[test]
fn a_breakpoint_on_a_function_comes_before_its_first_statement() {
    let il = "dbgfile \"b.c\"\nexport data $d = { }\ndbgfile \"a.c\"\nexport function w $main() {\n@start
        dbgloc 4\ndbgloc 5\ncall $exit(w 0)\ndbgloc 6\nret 1\n}";
    for route in ROUTES.into_iter().filter(|_| available("gdb")) {
        let scratch = route.compile(il, &[]);
        run(&scratch, "cc il.o -o program");
        assert_in_order(
            &gdb(&scratch, &["break main", "run"]),
            &["Breakpoint 1, ", "a.c:5"],
        );
        assert_eq!(run(&scratch, "addr2line -s -e il.o 0"), "a.c:4\n");
    }
}
