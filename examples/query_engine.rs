//! A small query engine: it compiles a filter and a checked sum over columns, keeps the code in a
//! cache, and reports an overflow at its place in the query.

use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use qbers::Options;
use qbers::build::{Binary, Comparison, Function, Linkage, Module, Overflow, Type, Value};
use qbers::jit::{self, Linker, TrapKind};

const COLUMNS: [&str; 2] = ["price", "count"];
const OVERFLOW: u16 = 1;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Takes the columns, and the number of rows.
type Scan = fn(*const *const i64, usize) -> i64;

/// Compiles `sum EXPRESSION where EXPRESSION`. Words are set apart by spaces, and operators apply
/// from left to right.
struct Compiler<'a> {
    f: Function,
    query: &'a str,
    columns: Value,
}

impl Compiler<'_> {
    fn compile(query: &str) -> Outcome<Module> {
        let parts = query
            .strip_prefix("sum ")
            .and_then(|it| it.split_once(" where "));
        let (term, filter) = parts.ok_or("expected `sum .. where ..`")?;
        let mut f = Function::new("scan", Some(Type::Long));
        let (columns, rows) = (f.parameter(Type::Long), f.parameter(Type::Long));
        let mut compiler = Compiler { f, query, columns };
        compiler.scan(rows, term, filter);
        let mut module = Module::new("query");
        module.debug_file("query");
        module.function(Linkage::exported(), &compiler.f);
        Ok(module)
    }

    fn scan(&mut self, rows: Value, term: &str, filter: &str) {
        let [head, test, add, done] = [(); 4].map(|()| self.f.block());
        let (next, total) = (self.f.variable(0i64), self.f.variable(0i64));
        self.f.enter(head);
        let (row, sum) = (self.f.get(next), self.f.get(total));
        let (more, after) = (
            self.f.compare(Comparison::ULt, row, rows),
            self.f.binary(Binary::Add, row, 1i64),
        );
        self.f.set(next, after);
        self.f.branch(more, test, done);

        self.f.enter(test);
        let wanted = self.expression(filter, row);
        self.f.branch(wanted, add, head);

        self.f.enter(add);
        let value = self.expression(term, row);
        self.point_at(self.query);
        let larger = self.checked(Binary::Add, Overflow::Add, sum, value);
        self.f.set(total, larger);
        self.f.jump(head);

        self.f.enter(done);
        self.f.ret(Some(sum));
    }

    /// Errors and traps from here on are at this part of the query.
    fn point_at(&mut self, part: &str) {
        let column = (part.as_ptr().addr() - self.query.as_ptr().addr()) as u32 + 1;
        self.f.position("query", 1, column);
        self.f.debug_location(1, column);
    }

    fn expression(&mut self, text: &str, row: Value) -> Value {
        let Some((rest, last)) = text.rsplit_once(' ') else {
            return self.operand(text, row);
        };
        let (rest, operator) = rest.rsplit_once(' ').unwrap_or((&rest[..0], rest));
        let (a, b) = (self.expression(rest, row), self.operand(last, row));
        self.point_at(operator);
        match operator {
            "+" => self.checked(Binary::Add, Overflow::Add, a, b),
            "*" => self.checked(Binary::Mul, Overflow::Mul, a, b),
            "<" => self.f.compare(Comparison::Lt, a, b),
            ">" => self.f.compare(Comparison::Gt, a, b),
            _ => {
                self.f.refuse("expected an operator");
                a
            }
        }
    }

    fn operand(&mut self, word: &str, row: Value) -> Value {
        self.point_at(word);
        let Some(index) = COLUMNS.iter().position(|&it| it == word) else {
            let number = word
                .parse()
                .inspect_err(|_| self.f.refuse(format!("there is no column `{word}`")));
            return number.unwrap_or(0i64).into();
        };
        let column = self.element(self.columns, (index as i64).into());
        self.element(column, row)
    }

    fn element(&mut self, array: Value, index: Value) -> Value {
        let offset = self.f.binary(Binary::Mul, index, 8i64);
        let address = self.f.binary(Binary::Add, array, offset);
        self.f.invariant_load(Type::Long, address)
    }

    fn checked(&mut self, operator: Binary, test: Overflow, a: Value, b: Value) -> Value {
        let (result, overflows) = (self.f.binary(operator, a, b), self.f.overflows(test, a, b));
        self.f.halt_if(overflows, OVERFLOW);
        result
    }
}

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

fn run(cache: &Path, query: &str, table: &[[i64; 4]; 2]) -> Outcome<i64> {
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
    let (cache, table) = (tempfile::tempdir()?, [[10, 25, 40, 1 << 62], [3, 1, 2, 4]]);
    for query in [
        "sum price * count where count < 4",
        "sum price * count where count < 4",
        "sum price + 1 * count where price > 20",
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
