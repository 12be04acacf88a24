//! A small Lisp with closures, proper tail calls and a copying collector.
//!
//! `cargo run --example collector` runs the programs beside this file, in the JIT and ahead of
//! time, with a collection at every allocation. `cargo run --example collector -- FILE N` calls
//! `main` of your own program with a number.
//!
//! `reader.rs` reads the text, `compiler.rs` makes IL with roots, and `heap.ssa` is the collector.

mod compiler;
mod reader;

use std::error::Error;
use std::process::Command;
use std::{env, fs};

use qbers::jit::{self, Linker};
use qbers::{Options, Source};

type Outcome<T> = Result<T, Box<dyn Error>>;

const PROGRAMS: [(&str, &str); 3] = [
    ("trees", include_str!("programs/trees.lisp")),
    ("sort", include_str!("programs/sort.lisp")),
    ("closures", include_str!("programs/closures.lisp")),
];

/// Does in the JIT what `runtime/walk.c` does in a linked program.
fn walk_roots(visit: usize, data: usize) -> u32 {
    // SAFETY: the collector passes a function of this type.
    let visit = unsafe { std::mem::transmute::<usize, extern "C" fn(usize, *mut usize)>(visit) };
    let walked = jit::walk(|frame| frame.roots().for_each(|root| visit(data, root)));
    walked.is_ok().into()
}

fn run_in_the_jit(sources: &[Source], n: i64, is_stressed: bool) -> Outcome<i64> {
    let linker = Linker::new().function("qbers_walk_roots", walk_roots);
    let module = linker.compile(sources, &Options::new()).module()?;
    // SAFETY: the program is trusted, since the Lisp checks no types.
    unsafe {
        *module.address("is_stressed")?.cast() = u32::from(is_stressed);
        let run = module.get::<fn(i64) -> i64>("run")?;
        Ok(jit::guard(|| run(n))?)
    }
}

fn run_ahead_of_time(sources: &[Source], n: i64) -> Outcome<i64> {
    let folder = tempfile::tempdir()?;
    let main = format!(
        "#include <stdio.h>
        extern int is_stressed;
        long long run(long long);
        int main(void) {{ is_stressed = 1; printf(\"%lld\", run({n})); }}"
    );
    fs::write(folder.path().join("main.c"), main)?;
    let object = qbers::object(sources, &Options::new())?;
    fs::write(folder.path().join("lisp.o"), object.bytes())?;
    let walker = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/walk.c");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "main.c", "lisp.o", walker, "-o", "lisp"]);
    cc.current_dir(&folder).status()?;
    let output = Command::new(folder.path().join("lisp")).output()?;
    Ok(String::from_utf8(output.stdout)?.parse()?)
}

fn main() -> Outcome<()> {
    let heap = || Source::new("heap.ssa", include_str!("heap.ssa"));
    if let [_, path, n] = &Vec::from_iter(env::args())[..] {
        let module = compiler::compile(&reader::read(&fs::read_to_string(path)?)?)?;
        println!(
            "{}",
            run_in_the_jit(&[module.source(), heap()], n.parse()?, false)?
        );
        return Ok(());
    }
    for (name, text) in PROGRAMS {
        let module = compiler::compile(&reader::read(text)?)?;
        let sources = &[module.source(), heap()];
        let expected = run_in_the_jit(sources, 10, false)?;
        let stressed = [
            run_in_the_jit(sources, 10, true)?,
            run_ahead_of_time(sources, 10)?,
        ];
        if stressed != [expected; 2] {
            return Err(format!("{name} gives {stressed:?} under stress, not {expected}").into());
        }
        println!("{name}: {expected}");
    }
    Ok(())
}
