//! Generated signatures must pass every byte between IL and C, in both directions.
//!
//! Each signature has a caller and a callee in each language. A caller takes its arguments from
//! the rows of `sent`, and a callee writes its parameters to the rows of `seen`. The result, in
//! row 0, goes the other way. The driver then compares the bytes that are more than padding.
//!
//! A third caller sends the same rows along a chain of `tailcc` tail calls.

use std::fmt::Write;

use fastrand::Rng;
use qbers::Target;

use crate::settings::{Output, SETTINGS};
use crate::shapes::{SCALARS, Scalar, Shape, VECTOR, shapes};
use crate::support::{Run, Scratch, Toolchain, available, seeds};

const BATCH: usize = 100;
const ROW: usize = 1024;

const DRIVER: &str = r#"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef int vector __attribute__((vector_size(16)));
_Alignas(64) unsigned char sent[32][ROW], seen[32][ROW];
void *room;
#define GET(type, row) (*(type *)sent[row])
#define PUT(value, row) memcpy(seen[row], &value, sizeof value)
#define PUT_INT(value, row) (*(int *)seen[row] = value)
#ifndef __clang__
#define __clang__ 0
#endif
/* In a row's pattern, x is a byte to compare, g one to compare except under clang, a dot is
   padding, and s or u an extension. */
static void check(const char *name, void (*caller)(void), const char *patterns[]) {
    printf("%s", name);
    fflush(stdout);
    for (int row = 0; patterns[row]; row++)
        for (int at = 0; patterns[row][at]; at++)
            /* Without bit 4, no float is a NaN, which a move might change. */
            seen[row][at] = ~(sent[row][at] = rand() & ~0x10);
    caller();
    for (int row = 0; patterns[row]; row++)
        for (int at = 0, last = 0; patterns[row][at]; at++) {
            char kind = patterns[row][at];
            if (kind == 'g') kind = __clang__ ? '.' : 'x';
            last = kind == 'x' ? sent[row][at] : kind == 's' && last > 127 ? 255 : 0;
            if (kind != '.' && seen[row][at] != last) {
                printf(": byte %d of row %d is wrong", at, row);
                exit(1);
            }
        }
    puts("");
}
"#;

/// Where a union starts an eightbyte with a `float`, clang may drop the rest of that eightbyte.
fn byte_pattern(shape: &Shape, offset: usize) -> char {
    let at_start = shape.leaves.iter().filter(|leaf| leaf.0 == offset / 8 * 8);
    let letters: Vec<_> = at_start.map(|leaf| leaf.1.letter).collect();
    match shape.holds(offset) {
        true if offset % 8 >= 4 && letters.len() > 1 && letters.contains(&'s') => 'g',
        true => 'x',
        false => '.',
    }
}

#[derive(Clone)]
struct Type {
    il: String,
    c: String,
    /// For the driver's `check`.
    pattern: String,
    /// An aggregate's place among the signature's shapes.
    shape: Option<usize>,
}

impl Type {
    fn new(il: &str, c: &str, pattern: &str) -> Type {
        Type {
            il: il.into(),
            c: c.into(),
            pattern: pattern.into(),
            shape: None,
        }
    }

    fn of(scalar: Scalar) -> Type {
        let pattern = "x".repeat(scalar.size);
        Type::new(&scalar.letter.to_string(), scalar.c, &pattern)
    }

    fn random(rng: &mut Rng, shapes: &[Shape], is_variadic: bool, float_share: u8) -> Type {
        let scalar = match (rng.u8(..8) < float_share, is_variadic) {
            (true, true) => SCALARS[5],
            (true, false) => SCALARS[rng.usize(4..6)],
            (false, _) => SCALARS[rng.usize(2..4)],
        };
        let (index, shape) = rng.choice(shapes.iter().enumerate()).unwrap();
        match rng.u8(..24) {
            // C compilers disagree with their own `va_arg` about an empty type with an alignment.
            0..9 if (usize::from(is_variadic)..=ROW).contains(&shape.size) => {
                let pattern: String = (0..shape.size).map(|at| byte_pattern(shape, at)).collect();
                Type {
                    shape: Some(index),
                    ..Type::new(&format!(":t{index}"), &format!("t{index}"), &pattern)
                }
            }
            9 if !is_variadic => Type::new("sb", "signed char", "xsss"),
            10 if !is_variadic => Type::new("ub", "unsigned char", "xuuu"),
            11 if !is_variadic => Type::new("sh", "short", "xxss"),
            12 if !is_variadic => Type::new("uh", "unsigned short", "xxuu"),
            _ => Type::of(scalar),
        }
    }

    fn is_aggregate(&self) -> bool {
        self.shape.is_some()
    }

    fn is_sub_word(&self) -> bool {
        !self.is_aggregate() && self.il.len() == 2
    }

    /// Sets `%vROW` from `sent`. A sub-word has stray upper bits, which the compiler must clear.
    fn il_get(&self, row: usize) -> String {
        let address = format!("\t%p{row} =l add $sent, {}\n\t%v{row}", row * ROW);
        match self.is_aggregate() {
            true => format!("{address} =l copy %p{row}\n"),
            false if self.is_sub_word() => format!("{address} =w loadw %p{row}\n"),
            false => format!("{address} ={0} load{0} %p{row}\n", self.il),
        }
    }

    /// Writes `%vROW` to `seen`.
    fn il_put(&self, row: usize) -> String {
        let address = format!("\t%p{row} =l add $seen, {}\n\t", row * ROW);
        let il = &self.il;
        match self.is_aggregate() {
            true => format!("{address}blit %v{row}, %p{row}, {}\n", self.pattern.len()),
            false if self.is_sub_word() => {
                format!("{address}%x{row} =w ext{il} %v{row}\n\tstorew %x{row}, %p{row}\n")
            }
            false => format!("{address}store{il} %v{row}, %p{row}\n"),
        }
    }

    fn c_put(&self, row: usize) -> String {
        format!(
            "PUT{}(v{row}, {row}); ",
            if self.is_sub_word() { "_INT" } else { "" }
        )
    }
}

#[derive(Clone)]
struct Signature {
    seed: u64,
    shapes: Vec<Shape>,
    /// The result, then the parameters.
    rows: Vec<Type>,
    /// The first row after the `...`.
    variadic: Option<usize>,
}

impl Signature {
    fn random(seed: u64) -> Signature {
        let mut rng = Rng::with_seed(seed);
        let has_vectors = seed % 2 == 1;
        let shapes = shapes(&mut rng, 4, 64, has_vectors);
        let count = 1 + rng.usize(..=[3, 8, 20][seed as usize % 3]);
        let variadic = (count > 1 && rng.u8(..4) == 0).then(|| rng.usize(2..=count));
        let float_share = rng.u8(1..8);
        let is_variadic = |row| variadic.is_some_and(|first| row + 1 >= first);
        let vector_share = if has_vectors { rng.u8(1..6) } else { 0 };
        let rows = (0..count).map(|row| {
            // A vector may be the last named parameter, but is never a variable argument.
            let is_named = variadic.is_none_or(|first| row < first);
            if has_vectors && is_named && rng.u8(..8) < vector_share {
                return Type::of(VECTOR);
            }
            Type::random(&mut rng, &shapes, is_variadic(row), float_share)
        });
        Signature {
            seed,
            rows: rows.collect(),
            shapes,
            variadic,
        }
    }

    fn named(&self) -> std::ops::Range<usize> {
        1..self.variadic.unwrap_or(self.rows.len())
    }

    fn unnamed(&self) -> std::ops::Range<usize> {
        self.named().end..self.rows.len()
    }

    /// `vaarg` cannot read an aggregate.
    fn has_il_callee(&self) -> bool {
        !self.rows[self.unnamed()].iter().any(Type::is_aggregate)
    }

    /// Whether the integer registers may have run out by this row, on a machine that has eight.
    fn may_be_stacked(&self, row: usize) -> bool {
        // A pair that is aligned may skip one.
        let most = |ty: &Type| {
            if ty.is_aggregate() || ty.il == "v" {
                3
            } else {
                1
            }
        };
        let result = usize::from(self.rows[0].is_aggregate());
        result + self.rows[1..=row].iter().map(most).sum::<usize>() > 8
    }

    /// In a variadic call for `arm64_apple`, clang 14 gives each named sub-word four bytes of
    /// stack. Its own callees pack them.
    fn has_c_caller(&self, target: Target) -> bool {
        let is_packed = |&row: &usize| self.rows[row].is_sub_word() && self.may_be_stacked(row);
        let is_misplaced = target == Target::Arm64Apple
            && self.variadic.is_some()
            && self.named().filter(is_packed).count() > 1;
        self.has_il_callee() && !is_misplaced
    }

    /// On RISC-V, unlike clang, gcc 12 does not flatten a struct that holds an array of an empty
    /// type, and it aligns the stack for an empty type.
    fn is_disputed_on_rv64(&self) -> bool {
        self.rows.iter().enumerate().any(|(row, ty)| {
            ty.shape.map(|it| &self.shapes[it]).is_some_and(|shape| {
                shape.has_empty_array
                    || shape.size == 0 && shape.align > 8 && self.may_be_stacked(row)
            })
        })
    }

    /// The named parameters, and any `...`.
    fn list(&self, item: impl Fn(&Type, usize) -> String) -> Vec<String> {
        let named = self.named().map(|row| item(&self.rows[row], row));
        named.chain(self.variadic.map(|_| "...".into())).collect()
    }

    /// A caller, and the `tailcc` functions that it leads to. Each row joins the arguments at one
    /// link and leaves them at a later one, and each link takes its rows in an order of its own.
    fn il_chain(&self) -> String {
        const LINKS: usize = 4;
        let Signature { seed, rows, .. } = self;
        let mut rng = Rng::with_seed(*seed);
        let lives = Vec::from_iter(rows.iter().map(|_| {
            let ends = [rng.usize(..LINKS), rng.usize(..LINKS)];
            ends[0].min(ends[1])..=ends[0].max(ends[1])
        }));
        let lists = Vec::from_iter((0..LINKS).map(|link| {
            let passed = (1..rows.len()).filter(|&row| lives[row].contains(&link));
            let mut list = Vec::from_iter(passed.map(|row| format!("{} %v{row}", rows[row].il)));
            rng.shuffle(&mut list);
            list.join(", ")
        }));
        let joining = |link| {
            (1..rows.len())
                .filter(|&row| *lives[row].start() == link)
                .map(|row| rows[row].il_get(row))
                .collect::<String>()
        };
        let result = &rows[0].il;
        let mut il = format!(
            "export function $il_chain{seed}() {{\n@start\n{}\t%before =l stacksave
            %v0 ={result} tailcc call $link{seed}_0({})\n{}\t%after =l stacksave
            %leak =w cnel %before, %after\n\tjnz %leak, @leak, @done\n@leak\n\thlt\n@done\n\tret\n}}\n",
            joining(0),
            lists[0],
            rows[0].il_put(0)
        );
        for link in 0..LINKS {
            let name = format!("$link{seed}_{link}");
            let linkage = ["", "noinline", "export"][rng.usize(..3)];
            il += &format!("data {name}.pointer = {{ l {name} }}\n");
            il += &format!(
                "{linkage} tailcc function {result} {name}({}) {{\n@start\n",
                lists[link]
            );
            il += [
                "",
                "",
                "\tcall $rand()\n",
                "\t%room =l alloc16 5000\n\tvolatile storeb 0, %room\n",
                "\t%size =w call $rand()\n\t%size =w and %size, 63\n\t%bytes =l extuw %size
                %room =l alloc16 %bytes\n\tvolatile storel %room, $room\n",
            ][rng.usize(..5)];
            let leaving = (1..rows.len()).filter(|&row| *lives[row].end() == link);
            il.extend(leaving.map(|row| rows[row].il_put(row)));
            let Some(list) = lists.get(link + 1) else {
                il += &format!("{}\tret %v0\n}}\n", rows[0].il_get(0));
                break;
            };
            let mut next = format!("$link{seed}_{}", link + 1);
            if rng.bool() {
                il += &format!("\t%next =l volatile loadl {next}.pointer\n");
                next = "%next".into();
            }
            il += &format!("{}\ttail call {next}({list})\n}}\n", joining(link + 1));
        }
        il
    }

    fn il(&self) -> String {
        let Signature { seed, rows, .. } = self;
        let operand = |ty: &Type, row| format!("{} %v{row}", ty.il);
        let (result, params) = (&rows[0].il, self.list(operand).join(", "));
        let unnamed: String = self
            .unnamed()
            .map(|row| format!(", {}", operand(&rows[row], row)))
            .collect();
        let mut il: String = self.shapes.iter().map(|shape| &*shape.il).collect();
        il += &format!("export function $il_caller{seed}() {{\n@start\n");
        il.extend((1..rows.len()).map(|row| rows[row].il_get(row)));
        il += &format!("\t%v0 ={result} call $c_callee{seed}({params}{unnamed})\n");
        il += &format!("{}\tret\n}}\n", rows[0].il_put(0));
        if self.has_il_callee() {
            il += &format!("export function {result} $il_callee{seed}({params}) {{\n@start\n");
            if self.variadic.is_some() {
                il += "\t%list =l alloc8 32\n\tvastart %list\n";
            }
            il.extend(
                self.unnamed()
                    .map(|row| format!("\t%v{row} ={} vaarg %list\n", rows[row].il)),
            );
            il.extend((1..rows.len()).map(|row| rows[row].il_put(row)));
            il += &format!("{}\tret %v0\n}}\n", rows[0].il_get(0));
        }
        il + &self.il_chain()
    }

    fn c(&self, target: Target) -> String {
        let Signature { seed, rows, .. } = self;
        let mut c = String::new();
        for (index, shape) in self.shapes.iter().enumerate() {
            write!(
                c,
                "#undef t{index}\n#define t{index} t{index}_{seed}\n{}",
                shape.c
            )
            .unwrap();
        }
        let (result, mut params) = (
            &rows[0].c,
            self.list(|ty, row| format!("{} v{row}", ty.c)).join(", "),
        );
        if params.is_empty() {
            params += "void";
        }
        c += &format!("{result} c_callee{seed}({params}) {{ ");
        if let Some(first) = self.variadic {
            c += &format!("va_list list; va_start(list, v{}); ", first - 1);
        }
        c.extend(
            self.unnamed()
                .map(|row| format!("{0} v{row} = va_arg(list, {0}); ", rows[row].c)),
        );
        c.extend((1..rows.len()).map(|row| rows[row].c_put(row)));
        c += &format!("return GET({result}, 0); }}\n");
        let arguments: Vec<_> = (1..rows.len())
            .map(|row| format!("GET({}, {row})", rows[row].c))
            .collect();
        let mut callers = vec!["il_caller", "il_chain"];
        c += &format!("void il_caller{seed}(void), il_chain{seed}(void);\n");
        if self.has_c_caller(target) {
            let call = format!(
                "{result} v0 = il_callee{seed}({}); {}",
                arguments.join(", "),
                rows[0].c_put(0)
            );
            c += &format!(
                "{result} il_callee{seed}({params});\nvoid c_caller{seed}(void) {{ {call}}}\n"
            );
            callers.push("c_caller");
        }
        let patterns: String = rows
            .iter()
            .map(|ty| format!("\"{}\", ", ty.pattern))
            .collect();
        c += &format!("void test{seed}(void) {{ const char *patterns[] = {{{patterns}0}}; ");
        c.extend(
            callers
                .iter()
                .map(|it| format!("check(\"{seed} {it}\", {it}{seed}, patterns); ")),
        );
        c + "}\n"
    }

    fn without(&self, row: usize) -> Option<Signature> {
        let mut smaller = self.clone();
        smaller.rows.remove(row);
        smaller.variadic = self.variadic.map(|first| first - usize::from(row < first));
        (smaller.variadic.is_none_or(|first| first > 1)).then_some(smaller)
    }
}

/// The seed of the first signature that fails, and how.
fn first_failure(
    signatures: &[Signature],
    cc: &str,
    toolchain: Toolchain,
) -> Option<(u64, String)> {
    let scratch = Scratch::default();
    let functions: String = signatures.iter().map(|it| it.c(toolchain.target)).collect();
    let tests: String = signatures
        .iter()
        .map(|it| format!("test{}(); ", it.seed))
        .collect();
    scratch.write(
        "c.c",
        format!("#define ROW {ROW}\n{DRIVER}{functions}int main(void) {{ {tests}}}\n"),
    );
    // Only optimised code from clang relies on the caller's extension of a sub-word.
    let level = if cc == "clang" { "-O1" } else { "-O0" };
    let flags = [
        level,
        "-w",
        "-Wno-psabi",
        "-fno-strict-aliasing",
        "-fPIE",
        "-c",
        "c.c",
    ];
    let mut compiler = match cc {
        "clang" => toolchain.clang(&scratch),
        _ => scratch.command(cc),
    };
    compiler.args(flags).succeeds();
    let texts: Vec<_> = signatures.iter().map(Signature::il).collect();
    SETTINGS.into_iter().find_map(|setting| {
        let object = Output::Object.compile(&texts, &setting.options(toolchain));
        scratch.write(
            "il.o",
            object.unwrap_or_else(|it| panic!("from seed {}: {it}", signatures[0].seed)),
        );
        let output = toolchain.link(&scratch, &["c.o", "il.o"]).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let (seed, how) = printed.lines().last().unwrap().split_once(' ').unwrap();
        let failure = format!("{how} ({}) with {setting:?}", output.status);
        (!output.status.success()).then(|| (seed.parse().unwrap(), failure))
    })
}

fn agree_with(cc: &str, toolchain: Toolchain) {
    let seeds = seeds("QBERS_SIGNATURES", 2 * BATCH as u64);
    let is_settled = |signature: &Signature| match toolchain.target {
        Target::Rv64 => !signature.is_disputed_on_rv64(),
        // gcc passes no pointer for an empty result. Clang and QBE do.
        Target::Amd64Win => cc == "clang" || !signature.rows[0].pattern.is_empty(),
        _ => true,
    };
    for first in seeds.clone().step_by(BATCH) {
        let batch: Vec<_> = (first..seeds.end)
            .take(BATCH)
            .map(Signature::random)
            .filter(is_settled)
            .collect();
        let Some((seed, mut failure)) = first_failure(&batch, cc, toolchain) else {
            continue;
        };
        let mut signature = Signature::random(seed);
        for row in (1..signature.rows.len()).rev() {
            if let Some(smaller) = signature.without(row)
                && let Some((_, how)) = first_failure(std::slice::from_ref(&smaller), cc, toolchain)
            {
                (signature, failure) = (smaller, how);
            }
        }
        panic!(
            "QBERS_SEED={seed} fails against {cc} on {}. Shrunk:\n{}{}{failure}",
            toolchain.target.name(),
            signature.il(),
            signature.c(toolchain.target)
        );
    }
}

#[test]
fn agree_with_gcc() {
    for toolchain in Toolchain::all().filter(|it| !it.is_apple()) {
        agree_with(toolchain.cc, toolchain);
    }
}

#[test]
fn agree_with_clang() {
    let has_clang = |it: &Toolchain| !it.is_linux() || it.emulator.is_empty() && available("clang");
    for toolchain in Toolchain::all().filter(has_clang) {
        agree_with("clang", toolchain);
    }
}
