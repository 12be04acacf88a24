//! Variables and inlined calls, as gdb and other readers of DWARF meet them.

use qbers::Target;

use crate::support::{Run, Scratch, Toolchain, available};
use crate::{Route, assert_in_order, run};

const SHOP: &str = include_str!("files/variables.ssa");

/// Runs `il` under gdb, both linked and in the JIT, and returns the two sessions.
fn sessions(il: &str, flags: &str, commands: &[&str]) -> Vec<String> {
    if !available("gdb") {
        return Vec::new();
    }
    let flags = Vec::from_iter(flags.split_whitespace());
    let linked_flags = Vec::from_iter(flags.iter().copied().filter(|&it| it != "--lazy"));
    let scratch = Route::Object.compile(il, &[&linked_flags[..], &["--debug-inlining"]].concat());
    Toolchain::HOST.link(&scratch, &["il.o"]);
    let jit = [
        &[env!("CARGO_BIN_EXE_qbers"), "il.ssa", "--run", "--gdb"],
        &flags[..],
    ]
    .concat();
    let session = |program: &[&str]| {
        let mut gdb = scratch.command("gdb");
        gdb.args(["-nx", "-batch"]);
        gdb.args(["-ex", "set breakpoint pending on"]);
        gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
        gdb.arg("--args")
            .args(program)
            .env_remove("DEBUGINFOD_URLS");
        let output = gdb.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    vec![session(&["./program"]), session(&jit)]
}

#[test]
fn gdb_prints_scalars_structures_arrays_and_inlined_variables() {
    let commands = [
        "break shop.src:11",
        "break shop.src:25",
        "run",
        "backtrace",
        "print product",
        "info frame",
        "up",
        "print *item",
        "print item->next->price",
        "print table",
        "print kept",
        "print (int) small",
        "print first.count",
        "continue",
        "print bonus",
        "whatis bonus",
    ];
    for flags in ["-O0", "-O1", "-O2"] {
        for session in sessions(SHOP, flags, &commands) {
            let shown = [
                "scale.by (amount=3, factor=",
                "at shop.src:11",
                "total (item=0x",
                "bonus=7, rate=1.5) at shop.src:23",
                "main () at shop.src:40",
                "$1 = 21",
                "$2 = {count = 3, price = 2.5, name = 0x",
                "\"pear\", next = 0x",
                "$3 = 0.5",
                "$4 = {1, 2, 7}",
                "$5 = 7",
                "$6 = -2",
                "$7 = 3",
                "$8 = 22",
                "type = u32",
            ];
            assert_in_order(&session, &shown);
            assert_eq!(
                session.contains("inlined into frame"),
                flags == "-O2",
                "{session}"
            );
        }
    }
}

#[test]
fn memory_that_the_graph_does_not_show_is_never_misreported() {
    let il = "dbgfile \"a.src\"
        function $set(l %p) {\n@start\ndbgloc 1\nstorew 1, %p\ndbgloc 2\n%x =w loadw $other
            dbgloc 3\nstorew %x, %p\nret\n}
        data $other = { w 5 }\ndata $buffer = align 16 { z 512 }
        export noinline function $lend() {\n@start\ndbgloc 10\n%m =l alloc4 4\ndbgvar \"m\", sw, at %m
            storew 50, %m\ncall $rand_r(l %m)\ncall $set(l %m)\ncall $rand_r(l %m)\nret\n}
        export function w $main() {\n@start\ndbgloc 20\n%k =l alloc4 4\ndbgvar \"k\", sw, at %k
            storew 1, %k\n%again =w call $_setjmp(l $buffer)\njnz %again, @caught, @try
        @try\nstorew 2, %k\ncall $_longjmp(l $buffer, w 1)\nhlt
        @caught\ndbgloc 21\ncall $lend()\n%r =w loadw %k\nret %r\n}\n";
    let commands = [
        "break a.src:21",
        "break a.src:3",
        "run",
        "print k",
        "continue",
        "up",
        "print m",
    ];
    for session in sessions(il, "-O2", &commands) {
        assert_in_order(&session, &["$1 = 2", "$2 = <optimized out>"]);
    }
}

#[test]
fn variables_that_leave_memory_around_setjmp_are_shown_and_never_stale() {
    let il = "dbgfile \"a.src\"\ndata $buffer = align 16 { z 512 }
        export function w $main(w %n) {\n@start\ndbgloc 1\n%same =l alloc4 4\n%dead =l alloc4 4
            dbgvar \"same\", sw, at %same\ndbgvar \"dead\", sw, at %dead
            %m =w add %n, 41\nstorew %m, %same\nstorew 1, %dead
            %again =w call $_setjmp(l $buffer)\njnz %again, @caught, @try
        @try\nstorew 2, %dead\ndbgloc 2\ncall $getpid()\ndbgloc 3\ncall $_longjmp(l $buffer, w 1)\nhlt
        @caught\ndbgloc 4\ncall $getpid()\n%r =w loadw %same\nret %r\n}\n";
    let commands = [
        "break a.src:2",
        "break a.src:4",
        "run",
        "print dead",
        "continue",
        "print same",
        "print dead",
    ];
    for session in sessions(il, "-O2", &commands) {
        assert_in_order(&session, &["$1 = 2", "$2 = 42", "$3 = <optimized out>"]);
    }
}

#[test]
fn lazy_code_has_its_variables() {
    let commands = [
        "break show",
        "run",
        "up",
        "print product",
        "print first.count",
    ];
    for session in sessions(SHOP, "-O0 --lazy", &commands) {
        assert_in_order(
            &session,
            &["show", "scale.by (amount=3, factor=7)", "$1 = 21", "$2 = 3"],
        );
    }
}

#[test]
fn gdb_sets_variables_at_the_baseline() {
    let commands = [
        "break scale.by",
        "break shop.src:26",
        "run",
        "set var factor = 100",
        "continue",
        "set var kept = 1000",
        "set var rate = 20000",
        "continue",
    ];
    for session in sessions(SHOP, "-O0", &commands) {
        for shown in ["shown 300\n", "shown 301\n", "shown 21301\n"] {
            assert!(session.contains(shown), "{session}");
        }
    }
}

#[test]
fn gdb_shows_the_temporaries_of_the_il_itself() {
    let lines = SHOP
        .lines()
        .map(|it| if it.contains("dbg") { "" } else { it });
    let il = Vec::from_iter(lines).join("\n");
    let commands = [
        "break il.ssa:17",
        "run",
        "print product",
        "up",
        "print rate",
        "print small",
    ];
    for flags in ["-g -O0", "-g -O2"] {
        for session in sessions(&il, flags, &commands) {
            let shown = ["(amount=3, factor=", "$1 = 21", "$2 = 1.5", "$3 = -2"];
            assert_in_order(&session, &shown);
        }
    }
}

#[test]
fn the_dwarf_of_every_target_is_valid() {
    if !available("llvm-dwarfdump") {
        return;
    }
    for target in Target::ALL {
        for flags in [
            "-O0",
            "-O1",
            "-O2",
            "--debug-inlining",
            "--function-sections",
        ] {
            let scratch = Route::Object.compile(SHOP, &["-t", target.name(), flags]);
            let report = scratch
                .command("llvm-dwarfdump")
                .args(["--verify", "il.o"])
                .exits(0);
            assert!(String::from_utf8_lossy(&report.stdout).contains("No errors"));
            let dump = run(&scratch, "llvm-dwarfdump il.o");
            assert_in_order(
                &dump,
                &["(\"total\")", "DW_TAG_formal_parameter", "DW_AT_location"],
            );
            assert_eq!(dump.contains("DW_TAG_inlined"), flags == "--debug-inlining");
        }
    }
}

/// The leaf `twice` cannot fault, and the leaf `first` can.
const LEAVES: &str = "dbgfile \"a.src\"
    function l $twice(l %x) {\n@start\ndbgloc 2\n%y =l mul %x, %x\nret %y\n}
    function l $first(l %p) {\n@start\ndbgloc 5\n%v =l loadl %p\nret %v\n}
    export function l $f(l %x) {\n@start\ndbgloc 8\n%p =l call $twice(l %x)
        dbgloc 9\n%v =l call $first(l %p)\ndbgloc 10\nret %v\n}\n";

#[test]
fn a_file_inlines_only_what_cannot_fault_unless_it_is_asked() {
    let assembly = |flags: &[&str]| {
        Scratch::default()
            .qbers()
            .args(flags)
            .input(LEAVES)
            .succeeds()
    };
    let usual = assembly(&[]);
    assert!(
        usual.contains("first") && !usual.contains("twice"),
        "{usual}"
    );
    assert!(!assembly(&["--debug-inlining"]).contains("first"));
}

#[test]
fn addr2line_shows_each_inlined_frame() {
    let scratch = Route::Object.compile(LEAVES, &["--debug-inlining"]);
    let addresses = Vec::from_iter((0..16).map(|it| format!("{it:x}"))).join(" ");
    let frames = run(&scratch, &format!("addr2line -sfi -e il.o {addresses}"));
    assert_in_order(
        &frames,
        &[
            "twice\na.src:2\nf\na.src:8\n",
            "first\na.src:5\nf\na.src:9\n",
        ],
    );
}
