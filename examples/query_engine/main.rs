//! A small query engine: it compiles a filter and a sum over columns, keeps the code in a cache, and
//! reports an overflow at its place in the query.

mod compiler;

use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use compiler::{Compiler, OVERFLOW};
use qbers::Options;
use qbers::jit::{self, Linker, TrapKind};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Takes the columns, and the number of rows.
type Scan = fn(*const *const i32, usize) -> i64;

/// Loads the query's code, and compiles it first if the cache has none that this machine can use.
fn prepare(cache: &Path, query: &str) -> Outcome<jit::Module> {
    let mut hasher = DefaultHasher::new();
    query.hash(&mut hasher);
    let path = cache.join(format!("{:x}.o", hasher.finish()));
    if let Ok(object) = fs::read(&path)
        && let Ok(module) = Linker::new().load(&object).module()
    {
        println!("  from the cache");
        return Ok(module);
    }
    let object = qbers::object(
        &[Compiler::compile(query)?.source()],
        &Options::new().loadable(true),
    )?;
    fs::write(path, object.bytes())?;
    Ok(Linker::new().load(object.bytes()).module()?)
}

fn run(cache: &Path, query: &str, table: &[[i32; 4]; 2]) -> Outcome<i64> {
    // SAFETY: a scan reads only the rows that it is given.
    let scan = unsafe { prepare(cache, query)?.get::<Scan>("scan") }?;
    let columns = table.each_ref().map(|it| it.as_ptr());
    jit::guard(|| scan(columns.as_ptr(), table[0].len())).map_err(|trap| {
        match (trap.kind, &trap.frames[0].position) {
            (TrapKind::Halt(OVERFLOW), &Some((_, _, column))) => {
                format!("{:>1$} overflow", "^", column as usize).into()
            }
            _ => trap.into(),
        }
    })
}

fn main() -> Outcome<()> {
    let (cache, table) = (tempfile::tempdir()?, [[10, 25, 40, 1 << 23], [3, 1, 2, 4]]);
    for query in [
        "sum price * count where count < 4",
        "sum price * count where count < 4",
        "sum price + 1 * price * price where count > 1",
        "sum cost where count > 1",
    ] {
        println!("{query}");
        match run(cache.path(), query, &table) {
            Ok(sum) => println!("  = {sum}"),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}
