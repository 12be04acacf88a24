//! Every linker, and every kind of program.

use crate::support::{Run, Scratch, Toolchain, available};
use crate::{ROUTES, Route, run};

const LIBRARY: &str = include_str!("files/library.ssa");
const LIBRARY_PRINTS: &str = "8 2 3 4 5 6 7 8 4.5\n22102 102 1\n";

/// For each linker that is installed, the flags that choose it and make it strict.
fn linkers() -> Vec<String> {
    let linkers = ["bfd", "gold", "lld", "mold"].into_iter();
    let installed = linkers.filter(|linker| available(&format!("ld.{linker}")));
    installed
        .map(|linker| format!("-fuse-ld={linker} -Wl,--fatal-warnings,-z,text"))
        .collect()
}

#[track_caller]
fn link_and_run(scratch: &Scratch, arguments: &str) -> String {
    let arguments: Vec<_> = arguments.split_whitespace().collect();
    Toolchain::HOST.link(scratch, &arguments).succeeds()
}

#[test]
fn executables_of_each_kind() {
    for (route, flags) in ROUTES
        .into_iter()
        .flat_map(|it| [(it, "-g"), (it, "--pic")])
    {
        let scratch = route.compile(LIBRARY, &[flags]);
        scratch.write("main.c", include_str!("files/library.c"));
        run(&scratch, "cc -c -fPIE main.c");
        for linker in linkers() {
            for kind in ["-pie", "-no-pie", "-static"] {
                let printed = link_and_run(&scratch, &format!("{linker} {kind} main.o il.o"));
                assert_eq!(printed, LIBRARY_PRINTS, "{route:?} {flags} {linker} {kind}");
                let segments = run(&scratch, "readelf -lW program");
                assert!(!segments.contains("RWE"), "{segments}");
            }
        }
    }
}

#[test]
fn shared_libraries_linked_and_loaded_from_two_threads() {
    for route in ROUTES {
        let scratch = route.compile(LIBRARY, &["--pic"]);
        scratch.write("main.c", include_str!("files/library.c"));
        scratch.write("dlopen.c", include_str!("files/dlopen.c"));
        // Code that is not position-independent takes over the library's data and addresses.
        run(&scratch, "cc -c -fno-pic main.c");
        run(&scratch, "cc -rdynamic -pthread dlopen.c -ldl -o loader");
        for linker in linkers() {
            run(&scratch, &format!("cc {linker} -shared il.o -o library.so"));
            let printed = link_and_run(&scratch, "-no-pie main.o ./library.so");
            assert_eq!(printed, LIBRARY_PRINTS, "{route:?} {linker}");
            let printed = scratch.command(scratch.path("loader")).succeeds();
            assert_eq!(printed, "13103 23103 1\n", "{route:?} {linker}");
        }
    }
}

#[test]
fn the_linker_drops_what_nothing_uses() {
    // `$unused` has constants and a jump table. Were it kept, `$undefined` would fail the link.
    let mut il = String::from("export function d $unused(w %n) {\n");
    for case in 0..12 {
        il += &format!(
            "@test{case}\n%is =w ceqw %n, {case}\njnz %is, @case{case}, @test{next}
            @case{case}\n%r =d call $undefined(d d_{case}.25)\n%r =d add %r, d_{case}.75\nret %r\n",
            next = case + 1
        );
    }
    il += "@test12\nret d_0\n}
        export data $unused_data = { l $undefined }
        export data $rel.ro = { w 1 }
        export function w $main() {\n@start\nstorew 0, $rel.ro\nret 0\n}";
    for route in ROUTES {
        let scratch = route.compile(&il, &["--function-sections", "-g"]);
        for linker in linkers() {
            link_and_run(&scratch, &format!("{linker} -Wl,--gc-sections il.o"));
            let symbols = run(&scratch, "nm program");
            assert!(
                symbols.contains("main") && !symbols.contains("unused"),
                "{symbols}"
            );
        }
    }
}

/// Hare lays programs out in this way.
#[test]
fn imported_data_may_lie_above_two_gigabytes() {
    let il = "export function w $main() {\n@start\n%v =w loadw $far\nret %v\n}";
    for route in ROUTES {
        let scratch = route.compile(il, &[]);
        scratch.write("far.c", "int far = 1;");
        run(&scratch, "cc -c far.c");
        run(
            &scratch,
            "ld -e main -Ttext=0x8000000 -Tdata=0x80000000 il.o far.o",
        );
    }
}

#[test]
fn a_named_section_keeps_its_flags_when_a_functions_constants_join_it() {
    let il = r#"section ".rodata.main" "aw" data $d = { d d_0 }
        export function w $main() {
        @start
        volatile stored d_20, $d
        %x =d volatile loadd $d
        %x =d mul %x, d_2.11
        %r =w dtosi %x
        ret %r
        }"#;
    // GNU as warns of any writable `.rodata`.
    let scratch = Route::Object.compile(il, &["--function-sections"]);
    Toolchain::HOST.link(&scratch, &["il.o"]).exits(42);
}
