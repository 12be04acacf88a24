//! Names, strings and sections: an object must hold what an assembler would have made.

use std::fmt::Write;

use crate::support::{Run, Scratch, Toolchain, available};
use crate::{ROUTES, Route, assert_in_order, run};

/// As the IL spells them between quotes.
const ODD_NAMES: &[&str] = &[
    "rax",
    "%rax",
    "$1",
    "1f",
    "a b",
    "a@PLT",
    "a,b",
    "a;b#c/*",
    "(a",
    "a+1",
    "it's",
    "größe",
    "a\tb",
    r#"a\"b"#,
    r"a\\",
    "ns::get<T>",
];

/// Names that only a local symbol can have in assembly.
const UNSPELLABLE_NAMES: &[&str] = &[".", ".text", ".data", ".Lq0_0", ".Lqn1", "own", "a\n.error"];

/// Each name is in turn a function, data and thread-local data. `main` returns 0 if all work.
fn programs_with(names: &[&str], linkage: &str) -> [String; 3] {
    let program = |define: &dyn Fn(&str, usize) -> String, read: &dyn Fn(&str) -> String| {
        let mut definitions = String::from("section \"own\" \"aw\" data $filler = { w 1 }\n");
        let mut main = String::from("export function w $main() {\n@start\n%wrong =w copy 0\n");
        for (value, name) in names.iter().enumerate() {
            let name = format!("$\"{name}\"");
            writeln!(definitions, "{linkage} {}", define(&name, value)).unwrap();
            let check = format!("%v =w xor %v, {value}\n%wrong =w or %wrong, %v");
            writeln!(main, "{}\n{check}", read(&name)).unwrap();
        }
        format!("{definitions}{main}ret %wrong\n}}\n")
    };
    [
        program(
            &|name, value| format!("function w {name}() {{\n@start\nret {value}\n}}"),
            &|name| format!("%v =w call {name}()"),
        ),
        program(
            &|name, value| format!("data {name} = {{ w {value}, l {name} + 4 }}"),
            &|name| format!("%v =w loadw extern {name}"),
        ),
        program(
            &|name, value| format!("thread data {name} = {{ w {value} }}"),
            &|name| format!("%v =w loadw thread {name}"),
        ),
    ]
}

/// Runs the program as an object and through each assembler, and demands this output.
fn assert_prints(il: &str, flags: &[&str], expected: &[u8]) {
    for route in ROUTES {
        let scratch = route.compile(il, flags);
        let output = || Toolchain::HOST.link(&scratch, &["il.o"]).exits(0).stdout;
        assert_eq!(output(), expected);
        if route == Route::Assembly && available("clang") {
            run(&scratch, "clang -c il.s");
            assert_eq!(output(), expected);
        }
    }
}

#[test]
fn any_name_works() {
    for il in programs_with(&[ODD_NAMES, UNSPELLABLE_NAMES, &[".Lword"]].concat(), "") {
        assert_prints(&il, &["-O0", "--function-sections"], b"");
    }
    for il in programs_with(ODD_NAMES, "export") {
        assert_prints(&il, &["-O0", "--pic"], b"");
    }
}

#[test]
fn odd_imports_keep_their_names_and_stay_strong() {
    let names = ODD_NAMES.iter().map(|name| format!("call $\"{name}\"()\n"));
    let il = format!(
        "export function $f() {{\n@start\n{}ret\n}}",
        names.collect::<String>()
    );
    let [object, assembly] = ROUTES.map(|route| run(&route.compile(&il, &[]), "nm -u il.o"));
    let assembly = assembly
        .lines()
        .filter(|line| !line.contains("_GLOBAL_OFFSET_TABLE_"));
    assert!(assembly.eq(object.lines()));
    assert_eq!(object.matches(" U ").count(), ODD_NAMES.len());
}

#[test]
fn an_export_that_assembly_cannot_spell_is_refused() {
    let scratch = Scratch::default();
    for name in UNSPELLABLE_NAMES {
        let il = format!("export section \"own\" \"aw\" data $\"{name}\" = {{ w 1 }}");
        assert_in_order(
            &scratch.qbers().input(&il).fails(),
            &["assembly cannot spell"],
        );
        scratch.qbers().arg("--obj").input(&il).succeeds();
    }
}

#[test]
fn any_byte_survives_in_strings_and_is_inert_in_file_and_section_names() {
    let every_byte: String = (0..=255).map(|byte| format!("\\{byte:03o}")).collect();
    let il = format!(
        r#"dbgfile ""
        dbgfile "a\"\n.error\\"
        section "b\"\n.error" "a" data $bytes = {{ b "{every_byte}", b "\0007" }}
        export function w $main() {{
        @start
            dbgloc 1
            call $write(w 1, l $bytes, l 258)
            ret 0
        }}"#
    );
    let expected: Vec<u8> = (0..=255).chain(*b"\x007").collect();
    assert_prints(&il, &[], &expected);
}

/// The words of the line of `listing` that has `name` as a word.
fn row<'a>(listing: &'a str, name: &str) -> Vec<&'a str> {
    let mut rows = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let row = rows.find(|row| row.contains(&name));
    row.unwrap_or_else(|| panic!("no {name} in:\n{listing}"))
}

#[test]
fn sections_follow_the_assemblers_rules() {
    let sections = [
        (".text.hot", "", "PROGBITS", "AX"),
        (".rodata.x", "", "PROGBITS", "A"),
        (".data.rel.ro", "", "PROGBITS", "WA"),
        (".data.x", "a", "PROGBITS", "WA"),
        (".bss.x", "", "NOBITS", "WA"),
        (".tdata.x", "", "PROGBITS", "WAT"),
        (".tbss.x", "awT", "NOBITS", "WAT"),
        (".init_array.00200", "", "INIT_ARRAY", "WA"),
        (".fini_array", "", "FINI_ARRAY", "WA"),
        (".preinit_array", "", "PREINIT_ARRAY", "WA"),
        (".note.x", "a", "NOTE", "A"),
        (".database", "", "PROGBITS", "WA"),
        ("constant", "a", "PROGBITS", "A"),
        ("loaded", "w", "PROGBITS", "WA"),
        (".noinit", "", "NOBITS", "WA"),
        (".lbss.x", "", "NOBITS", "WA"),
        (".gnu.linkonce.b.x", "", "NOBITS", "WA"),
        (".debug_mine", "", "PROGBITS", ""),
        ("kept", "awR", "PROGBITS", "WAR"),
    ];
    let mut il = String::new();
    for (index, (name, letters, ..)) in sections.iter().enumerate() {
        writeln!(
            il,
            "section {name:?} {letters:?} data $d{index} = {{ l 0 }}"
        )
        .unwrap();
    }
    for route in ROUTES {
        let listing = run(&route.compile(&il, &[]), "readelf -SW il.o");
        for (name, _, kind, flags) in sections {
            let row = row(&listing, name);
            let from_name: Vec<_> = row.into_iter().skip_while(|&word| word != name).collect();
            assert_eq!(from_name[1], kind, "{name}");
            assert_eq!(from_name[6].trim_matches(['0', 'l']), flags, "{name}");
        }
    }
}

#[test]
fn what_a_section_cannot_hold_is_refused() {
    let scratch = Scratch::default();
    for (il, complaint) in [
        (r#"section ".bss" data $d = { w 1 }"#, "only zeros"),
        (r#"section ".bss" data $d = { l $d }"#, "only zeros"),
        (
            r#"thread section ".data" data $d = { w 1 }"#,
            "not thread-local",
        ),
        (r#"section ".symtab" data $d = { w 1 }"#, "own structure"),
        (r#"section ".qbers.record" data $d = {}"#, "own structure"),
        (
            r#"section "s" data $a = { w 1 } thread section "s" data $b = { w 1 }"#,
            "not thread-local in an earlier",
        ),
        (
            r#"section "s" "aq" data $d = { w 1 }"#,
            "unknown section flag `q`",
        ),
    ] {
        for flags in [&[][..], &["--obj"], &["--check"]] {
            assert_in_order(&scratch.qbers().args(flags).input(il).fails(), &[complaint]);
        }
    }
}

#[test]
fn symbols_have_types_sizes_and_linkage() {
    let il = "export function $code() {\n@start\nret\n}
        data $private = { b 1 2 3, l $.Lnameless, l $imported }
        data $.Lnameless = { b 1 }
        export thread data $each = { z 12 }
        weak data $default = { h 1 }
        export hidden data $inner = { w 1 }
        common data $merged = { z 40 }
        export data $huge = { z 4000000000 }";
    for route in ROUTES {
        let scratch = route.compile(il, &[]);
        let listing = run(&scratch, "readelf -sW il.o");
        for (name, expected) in [
            ("code", "5 FUNC GLOBAL DEFAULT"),
            ("private", "19 OBJECT LOCAL DEFAULT"),
            ("each", "12 TLS GLOBAL DEFAULT"),
            ("default", "2 OBJECT WEAK DEFAULT"),
            ("inner", "4 OBJECT GLOBAL HIDDEN"),
            ("merged", "40 OBJECT GLOBAL DEFAULT COM"),
            ("imported", "0 NOTYPE GLOBAL DEFAULT UND"),
            ("huge", "0xee6b2800 OBJECT GLOBAL DEFAULT"),
        ] {
            let found = row(&listing, name)[2..].join(" ");
            assert!(found.starts_with(expected), "{route:?}: {found}");
        }
        assert!(!listing.contains(".Lnameless"));
        assert!(scratch.read("il.o").len() < 4096);
    }
}

#[test]
fn more_sections_than_a_header_can_count() {
    const COUNT: u32 = 66_000;
    let mut il = String::new();
    for index in 0..COUNT {
        writeln!(il, "export data $d{index} = {{ w {index} }}").unwrap();
    }
    il += "export function w $last() {\n@start\n%v =w loadw $d65999\nret %v\n}";
    let scratch = Route::Object.compile(il, &["--function-sections"]);
    let main = "extern int d65400; int last(); int main() { return last() - d65400 != 599; }";
    scratch.write("main.c", main);
    Toolchain::HOST
        .link(&scratch, &["main.c", "il.o"])
        .succeeds();
}

#[test]
fn names_of_registers_are_names() {
    let names =
        "s1 d31 x0 w30 v1.8b z0 p1 a0 t6 fa0 ft11 ra sp fp lr xzr zero lsl sxtw eq rax X1 ip0";
    let mut il = String::from("export function $f() {\n@start\n");
    for name in names.split(' ') {
        writeln!(il, "call ${name}(l ${name})").unwrap();
    }
    il += "ret\n}";
    for toolchain in Toolchain::linux().filter(|_| available("clang")) {
        let scratch = Scratch::default();
        let target = toolchain.target.name();
        scratch
            .qbers()
            .args(["-t", target, "-o", "il.s"])
            .input(&il)
            .succeeds();
        let triple = run(&scratch, &format!("{} -dumpmachine", toolchain.cc));
        for assembler in [toolchain.cc, &format!("clang --target={}", triple.trim())] {
            run(&scratch, &format!("{assembler} -c il.s"));
            let symbols = run(&scratch, "readelf -sW il.o");
            names.split(' ').for_each(|name| _ = row(&symbols, name));
        }
    }
}
