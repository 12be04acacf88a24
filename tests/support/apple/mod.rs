//! Links Mach-O programs, and runs them on Linux.
//!
//! The linked image goes into an ELF program as plain bytes. Each pointer that dyld would set
//! becomes an expression for the ELF linker, so imports come from glibc.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Write;
use std::process::Command;

use object::read::macho::MachOFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use qbers::Target;

use super::{Run, Scratch, Toolchain, available};

/// Where the linker puts the image.
const BASE: u64 = 1 << 32;

/// What `darwin.S` stands in for.
const REPLACED: [&str; 4] = ["__tlv_bootstrap", "_printf", "_vprintf", "dyld_stub_binder"];

const SYSTEM_LIBRARY: &str = "--- !tapi-tbd
tbd-version: 4
install-name: /usr/lib/libSystem.B.dylib
targets: [x86_64-macos, arm64-macos]
exports: [{targets: [x86_64-macos, arm64-macos], symbols: [__tlv_bootstrap, dyld_stub_binder]}]
...
";

fn processor(toolchain: Toolchain) -> &'static str {
    match toolchain.target {
        Target::Amd64Apple => "x86_64",
        _ => "arm64",
    }
}

/// For clang, which takes glibc's headers.
pub fn c_flags(toolchain: Toolchain) -> Vec<String> {
    let headers: &[_] = match toolchain.target {
        Target::Amd64Apple => &["/usr/include/x86_64-linux-gnu", "/usr/include"],
        _ => &["/usr/aarch64-linux-gnu/include"],
    };
    let flags = "-nostdlibinc -U__nonnull -D__NO_INLINE__ -fno-builtin -fno-stack-protector -Qunused-arguments";
    let target = format!("--target={}-apple-macos11", processor(toolchain));
    let headers = headers.iter().map(|it| format!("-idirafter{it}"));
    let flags = flags.split(' ').map(String::from);
    flags.chain([target]).chain(headers).collect()
}

/// Whether `QBERS_LD64` names Apple's linker. If not, lld links, which garbles `__eh_frame`.
pub fn has_ld64() -> bool {
    available(&env::var("QBERS_LD64").unwrap_or("QBERS_LD64".into()))
}

/// Makes the Mach-O program `linked`.
#[track_caller]
pub fn link(toolchain: Toolchain, scratch: &Scratch, arguments: &[&str]) {
    scratch.write("libSystem.tbd", SYSTEM_LIBRARY);
    let mut clang = toolchain.clang(scratch);
    match env::var("QBERS_LD64") {
        Ok(path) => clang.args([&format!("--ld-path={path}"), "-Wl,-Z"]),
        Err(_) => clang.arg("-fuse-ld=lld"),
    };
    clang
        .args(["-mlinker-version=609", "-nostdlib", "-o", "linked"])
        .args([
            "-Wl,-fatal_warnings,-undefined,dynamic_lookup",
            "libSystem.tbd",
        ])
        .args(arguments)
        .succeeds();
}

/// The expression for each pointer that depends on where things are loaded, by its offset.
fn fixups(scratch: &Scratch, image: &[u8]) -> BTreeMap<usize, String> {
    let mut fixups = BTreeMap::new();
    let mut objdump = scratch.command("llvm-objdump");
    objdump.args(["--macho", "--rebase", "--bind", "--lazy-bind", "linked"]);
    for line in objdump.succeeds().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let Some(address) = words.get(2).and_then(|it| it.strip_prefix("0x")) else {
            continue;
        };
        let at = (u64::from_str_radix(address, 16).unwrap() - BASE) as usize;
        let import = |name: &str| match REPLACED.contains(&name) {
            true => format!("darwin_{}", name.trim_start_matches('_')),
            false => name[1..].to_owned(),
        };
        let expression = match words[3..] {
            ["pointer"] => {
                let value = u64::from_le_bytes(*image[at..].first_chunk().unwrap());
                format!("image + {}", value.wrapping_sub(BASE) as i64)
            }
            ["pointer", addend, _, name] => format!("{} + {addend}", import(name)),
            [_, name] => import(name),
            _ => panic!("{line}"),
        };
        fixups.insert(at, expression);
    }
    fixups
}

/// Turns `linked` into a Linux program, and returns the command that runs it. Files for Linux among
/// the `arguments` see its exported names, and its unwind table as `image_eh_frame`.
#[track_caller]
pub fn wrap(toolchain: Toolchain, scratch: &Scratch, arguments: &[&str]) -> Command {
    let bytes = scratch.read("linked");
    let file = MachOFile64::<Endianness>::parse(&*bytes).unwrap();
    let mut image = Vec::new();
    for segment in file.segments() {
        if !matches!(segment.name(), Ok(Some("__PAGEZERO" | "__LINKEDIT"))) {
            image.extend(segment.data().unwrap());
            image.resize((segment.address() + segment.size() - BASE) as usize, 0);
        }
    }
    scratch.write("image", &image);
    let range = |name| {
        let section = file.section_by_name(name)?;
        Some(section.address() - BASE..section.address() + section.size() - BASE)
    };
    let copy = |from, to| match from < to {
        true => format!(".incbin \"image\", {from}, {}\n", to - from),
        false => String::new(),
    };

    let mut text = String::new();
    let mut export =
        |name: &str, at| writeln!(text, ".globl {name}\n{name} = image + {at}").unwrap();
    for symbol in file.symbols().filter(|it| it.is_global()) {
        if symbol.kind() == SymbolKind::Text && symbol.address() > BASE {
            export(&symbol.name().unwrap()[1..], symbol.address() - BASE);
        }
    }
    export(
        "image_eh_frame",
        range("__eh_frame").unwrap_or_default().start,
    );
    text += ".section .image, \"awx\"\n.balign 16384\nimage:\n";
    let (fixups, mut done) = (fixups(scratch, &image), 0);
    for (&at, expression) in &fixups {
        writeln!(text, "{}.quad {expression}", copy(done, at as u64)).unwrap();
        done = at as u64 + 8;
    }
    text += &copy(done, image.len() as u64);
    // This ends an unwind table that ends the image.
    text += ".quad 0\n";

    text += ".section .init_array, \"aw\"\n.balign 8\n";
    for at in range("__mod_init_func").unwrap_or_default().step_by(8) {
        writeln!(text, ".quad {}", fixups[&(at as usize)]).unwrap();
    }

    text += ".section .tdata, \"awT\"\n.balign 16\n.globl thread_block\nthread_block:\n";
    let parts = Vec::from_iter(
        ["__thread_data", "__thread_bss"]
            .into_iter()
            .flat_map(range),
    );
    if let (Some(first), Some(last)) = (parts.first(), parts.last()) {
        text += &copy(first.start, last.end);
    }
    text += ".byte 0\n.section .note.GNU-stack\n";
    scratch.write("image.s", text);
    scratch.write("darwin.S", include_str!("darwin.S"));
    let own = [
        "-no-pie",
        "-Wl,--no-warn-rwx-segments",
        "image.s",
        "darwin.S",
    ];
    toolchain.link_elf(scratch, &[&own, arguments].concat())
}
