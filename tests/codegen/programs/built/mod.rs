//! Generated programs, put through the builder: they give the code that they print as, and the
//! state that the oracle predicts.

mod calls;
mod demand;
mod vectors;

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use qbers::build::{
    Binary, Block, Comparison, Convention, Function, Item, Linkage, Module, Overflow, Type, Unary,
    Update, Value, Variable,
};

use super::oracle::syntax::{self, Line, Word, tokens};
use super::{cases_for, fault};
use crate::settings::SETTINGS;
use crate::support::{Toolchain, seeds};

/// Each aggregate type, with its fields if a list of results can stand for it.
type Types<'a> = HashMap<&'a str, (Type, Option<Vec<Type>>)>;

fn find<T: Copy>(names: &str, items: &[T], name: &str) -> Option<T> {
    Some(items[names.split(' ').position(|it| it == name)?])
}

fn scalar(name: &str) -> Option<Type> {
    use Type::*;
    let types = [
        Word,
        Long,
        Single,
        Double,
        SignedByte,
        UnsignedByte,
        SignedHalf,
        UnsignedHalf,
        UnsignedByte,
        UnsignedHalf,
        Environment,
        Word,
        Word,
        Vector,
    ];
    find("w l s d sb ub sh uh b h env sw uw v", &types, name)
}

fn held(name: &str) -> Type {
    match name {
        "l" | "s" | "d" | "w" | "v" => scalar(name).unwrap(),
        "sb" | "ub" | "sh" | "uh" | "b" | "h" => Type::Word,
        _ => Type::Long,
    }
}

fn linkage(name: &str) -> Linkage {
    if name.starts_with("$x_") {
        Linkage::exported()
    } else {
        Linkage::local()
    }
}

/// Returns a module with a program's types and data, and those types.
fn without_functions(il: &str) -> (Module, Types<'_>) {
    let (mut module, mut types, parsed) = (Module::new("built"), Types::new(), syntax::parse(il));
    for line in il.lines().filter(|it| it.starts_with("type")) {
        let (head, body) = line.split_once('{').unwrap();
        let field = |text: &str| {
            let words: Vec<_> = tokens(text).collect();
            Some((
                scalar(words.first()?).unwrap_or_else(|| types[words[0]].0),
                words.get(1).map_or(1, |it| it.parse().unwrap()),
            ))
        };
        let variants: Vec<Vec<_>> = body
            .split("} {")
            .map(|it| it.split(',').filter_map(field).collect())
            .collect();
        let align = tokens(head).nth(3).map_or(1, |it| it.parse().unwrap());
        let ty = match &variants[..] {
            [fields] => module.structure(align, fields),
            _ => module.union(align, &Vec::from_iter(variants.iter().map(Vec::as_slice))),
        };
        types.insert(
            tokens(head).nth(1).unwrap(),
            (ty, calls::as_list(align, &variants)),
        );
    }
    for (name, words) in &parsed.data {
        let items = Vec::from_iter(words.iter().map(|word| match *word {
            Word::Global(name) => Item::Address(&name[1..], 0),
            Word::Bits(bits) => Item::Constant((bits as i64).into()),
            _ => unreachable!("data is made of longs"),
        }));
        module.data(
            if *name == "$own" {
                linkage(name).thread_local()
            } else {
                linkage(name)
            },
            &name[1..],
            8,
            &items,
        );
    }
    (module, types)
}

fn module(il: &str) -> Module {
    let ((mut module, types), parsed) = (without_functions(il), syntax::parse(il));
    let functions =
        std::thread::scope(|scope| {
            let types = &types;
            let threads =
                Vec::from_iter(parsed.functions.iter().map(|(&name, source)| {
                    (name, scope.spawn(move || function(name, source, types)))
                }));
            Vec::from_iter(
                threads
                    .into_iter()
                    .map(|(name, thread)| (name, thread.join().unwrap())),
            )
        });
    functions
        .iter()
        .for_each(|(name, function)| module.function(linkage(name), function));
    module
}

struct Translator<'a> {
    f: &'a mut Function,
    types: &'a Types<'a>,
    /// For each temporary, what it holds, and what its phi will give it.
    variables: HashMap<usize, [Variable; 2]>,
    blocks: HashMap<usize, Block>,
}

/// A function's signature, in the builder's terms.
struct Header {
    convention: Convention,
    parameters: Vec<Type>,
    is_variadic: bool,
    results: Vec<Type>,
}

fn header(source: &syntax::Function, types: &Types) -> Header {
    let ty = |name| scalar(name).unwrap_or_else(|| types[name].0);
    Header {
        convention: calls::convention(source.is_tailcc),
        parameters: parameters(source).map(|it| ty(it.0)).collect(),
        is_variadic: source.params.len() % 2 == 1,
        results: calls::results(source.result, types),
    }
}

/// Returns the type and the temporary of each parameter.
fn parameters<'a>(source: &syntax::Function<'a>) -> impl Iterator<Item = (&'a str, usize)> {
    source.params.chunks(2).filter_map(|pair| match *pair {
        [Word::Other(ty), Word::Temp(temp)] => Some((ty, temp)),
        _ => None,
    })
}

fn function(name: &str, source: &syntax::Function, types: &Types) -> Function {
    let header = header(source, types);
    let mut f = Function::with_results(&name[1..], header.convention, &header.results);
    let values = Vec::from_iter(header.parameters.iter().map(|&ty| f.parameter(ty)));
    if header.is_variadic {
        f.variadic();
    }
    body(&mut f, &values, source, types);
    f
}

/// Builds the body of a function whose parameters have these `values`.
fn body(f: &mut Function, values: &[Value], source: &syntax::Function, types: &Types) {
    let mut it = Translator {
        f,
        types,
        variables: HashMap::new(),
        blocks: HashMap::new(),
    };
    for ((ty, temp), value) in parameters(source).zip(values) {
        let variable = it.f.variable(value.with_type(held(ty)));
        it.variables.insert(temp, [variable; 2]);
    }
    for (temp, ty) in source.lines.iter().filter_map(|line| line.result) {
        let zero = match ty {
            "v" => Value::from([0_u8; 16]),
            _ => Value::from(0).with_type(held(ty)),
        };
        it.variables
            .entry(temp)
            .or_insert_with(|| [(); 2].map(|()| it.f.variable(zero)));
    }
    it.blocks = source
        .labels
        .keys()
        .map(|&label| (label, it.f.block()))
        .collect();
    let (mut block, mut is_open) = (usize::MAX, false);
    for line in &source.lines {
        if is_open && matches!(line.op, "@" | "jmp" | "jnz" | "switchw" | "switchl") {
            for phi in source.lines.iter().filter(|line| line.op == "phi") {
                let (temp, ty) = phi.result.unwrap();
                for arm in phi
                    .words
                    .chunks(2)
                    .filter(|arm| matches!(arm[0], Word::Label(from) if from == block))
                {
                    let value = it.operand(arm[1], held(ty));
                    it.f.set(it.variables[&temp][1], value);
                }
            }
        }
        is_open = !matches!(
            line.op,
            "jmp" | "jnz" | "switchw" | "switchl" | "ret" | "hlt" | "tail"
        );
        if let ("@", Word::Label(label)) = (line.op, *line.words.first().unwrap_or(&Word::Bits(0)))
        {
            // The first block's slots are fixed, and a copy of it would make them dynamic.
            if std::mem::replace(&mut block, label) != usize::MAX {
                it.f.enter(it.blocks[&label]);
            }
        }
        match line.result {
            Some((temp, ty)) => {
                let value = it.value(line, ty).with_type(held(ty));
                it.f.set(it.variables[&temp][0], value);
            }
            None => it.effect(line, source.result),
        }
    }
}

fn order(line: &Line) -> Option<Ordering> {
    use Ordering::*;
    find(
        "relaxed acquire release acqrel seqcst",
        &[Relaxed, Acquire, Release, AcqRel, SeqCst],
        line.order?,
    )
}

impl Translator<'_> {
    fn ty(&self, name: &str) -> Type {
        scalar(name).unwrap_or_else(|| self.types[name].0)
    }

    fn operand(&mut self, word: Word, ty: Type) -> Value {
        match word {
            Word::Temp(temp) => self.f.get(self.variables[&temp][0]),
            Word::Bits(bits) => (bits as i64).into(),
            Word::Global("$own") => self.f.thread_local("own"),
            Word::Global(name) => self.f.global(&name[1..]),
            _ => unreachable!("it is no operand"),
        }
        .with_type(ty)
    }

    fn effect(&mut self, line: &Line, result: Option<&str>) {
        let blocks = Vec::from_iter(line.words.iter().filter_map(|word| {
            if let Word::Label(it) = word {
                Some(self.blocks[it])
            } else {
                None
            }
        }));
        let first = match line.op {
            "jnz" => Some(Type::Word),
            "ret" => result.map(|it| self.ty(it)),
            "blit" | "vastart" | "stackrestore" => Some(Type::Long),
            op => op
                .strip_prefix("store")
                .or(op.strip_prefix("switch"))
                .and_then(scalar),
        };
        let first = first.map(|ty| self.operand(line.words[0], ty));
        let second = (line.op == "blit" || line.op.starts_with("store"))
            .then(|| self.operand(line.words[1], Type::Long));
        let mut numbers = line.words.iter().skip(1).filter_map(|word| {
            if let Word::Bits(it) = *word {
                Some(it as i64)
            } else {
                None
            }
        });
        match (line.op, first, second) {
            ("@", ..) if line.words.len() > 1 => self.f.mark_cold(),
            ("@", ..) => {}
            ("jmp", ..) => self.f.jump(blocks[0]),
            ("hlt", ..) => self.f.halt(),
            ("ret", ..) => self.ret(first, result),
            ("fence", ..) => self.f.fence(order(line).unwrap()),
            ("jnz", Some(condition), _) => self.f.branch(condition, blocks[0], blocks[1]),
            ("vastart", Some(list), _) => self.f.va_start(list),
            ("stackrestore", Some(mark), _) => self.f.stack_restore(mark),
            ("blit", Some(from), Some(to)) => {
                self.f.blit(from, to, numbers.next_back().unwrap() as u32)
            }
            (_, Some(value), Some(address)) => match order(line) {
                Some(order) => self.f.atomic_store(order, value, address),
                None if line.mark == Some("trapping") => self.f.trapping_store(value, address),
                None if line.mark.is_some() => self.f.volatile_store(value, address),
                None => self.f.store(value, address),
            },
            (op, Some(subject), _) => {
                let keys = numbers.map(|key| {
                    if op == "switchw" {
                        (key as i32).into()
                    } else {
                        key
                    }
                });
                self.f.switch(
                    subject,
                    blocks[0],
                    &Vec::from_iter(keys.zip(blocks[1..].iter().copied())),
                );
            }
            ("tail", ..) => {
                let (callee, arguments) = self.call_operands(&line.words[1..]);
                self.f.tail_call(callee, &arguments)
            }
            _ => _ = self.call(line, None),
        }
    }

    fn value(&mut self, line: &Line, result: &str) -> Value {
        if let Some(value) = self.vector_value(line) {
            return value;
        }
        let (op, ty, is_unsigned) = (
            line.op,
            held(result),
            line.op.trim_end_matches("isat").contains('u'),
        );
        let (stem, last) = op.split_at(op.len() - 1);
        let operands = |this: &mut Self, types: &[Type]| {
            Vec::from_iter(
                line.words
                    .iter()
                    .zip(types)
                    .map(|(&word, &ty)| this.operand(word, ty)),
            )
        };
        let convert = |this: &mut Self, value: Value| {
            if is_unsigned {
                this.f.convert_unsigned(value, ty)
            } else {
                this.f.convert(value, ty)
            }
        };
        if let Some(how) = op.strip_prefix("load") {
            let (address, loaded) = (
                self.operand(line.words[0], Type::Long),
                scalar(how).unwrap_or(ty),
            );
            let value = match order(line) {
                Some(order) => self.f.atomic_load(order, loaded, address),
                None if line.mark == Some("volatile") => self.f.volatile_load(loaded, address),
                None if line.mark == Some("trapping") => self.f.trapping_load(loaded, address),
                None if line.mark == Some("invariant") => self.f.invariant_load(loaded, address),
                None => self.f.load(loaded, address),
            };
            return if ty == Type::Vector {
                value
            } else {
                convert(self, value)
            };
        } else if let Some(order) = order(line) {
            use Update::*;
            let types = vec![scalar(last).unwrap(); line.words.len() - 1];
            let v = operands(self, &[&types[..], &[Type::Long]].concat());
            let old = match find(
                "add sub and or xor xchg",
                &[Add, Sub, And, Or, Xor, Exchange],
                stem,
            ) {
                Some(update) => self.f.atomic_update(order, update, v[0], v[1]),
                None => self.f.compare_and_swap(order, v[0], v[1], v[2]),
            };
            return self.f.convert_unsigned(old, ty);
        }
        let unary = {
            use Unary::*;
            find(
                "clz ctz popcnt bswap abs sqrt floor ceil trunc nearest",
                &[
                    LeadingZeros,
                    TrailingZeros,
                    CountOnes,
                    SwapBytes,
                    Abs,
                    Sqrt,
                    Floor,
                    Ceil,
                    Trunc,
                    Nearest,
                ],
                op,
            )
        };
        let binary = {
            use Binary::*;
            let all = [
                Add,
                Sub,
                Mul,
                Div,
                UDiv,
                Rem,
                URem,
                And,
                Or,
                Xor,
                Shl,
                Shr,
                Sar,
                RotateLeft,
                RotateRight,
                MulHigh,
                UMulHigh,
                Min,
                Max,
                UMin,
                UMax,
                CopySign,
            ];
            find(
                "add sub mul div udiv rem urem and or xor shl shr sar rotl rotr mulh umulh min max umin umax copysign",
                &all,
                op,
            )
        };
        let comparison = {
            use Comparison::*;
            let all = [
                Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge, ULt, ULe, UGt, UGe, Ordered, Unordered,
            ];
            find(
                "ceq cne cslt csle csgt csge clt cle cgt cge cult cule cugt cuge co cuo",
                &all,
                stem,
            )
        };
        let overflow = {
            use Overflow::*;
            find(
                "saddo uaddo ssubo usubo smulo umulo",
                &[Add, UAdd, Sub, USub, Mul, UMul],
                stem,
            )
        };
        let types = match op {
            "call" | "phi" => vec![],
            "shl" | "shr" | "sar" | "rotl" | "rotr" => vec![ty, Type::Word],
            "select" => vec![Type::Word, ty, ty],
            "cast" => vec![held(
                find("w l s d", &["s", "d", "w", "l"], result).unwrap(),
            )],
            "vaarg" | "alloc4" | "alloc8" | "alloc16" => vec![Type::Long],
            "exts" | "truncd" => vec![held(last)],
            _ if comparison.is_some() || overflow.is_some() => vec![held(last); 2],
            _ if op.starts_with("ext") => vec![scalar(&op[3..]).unwrap()],
            _ if op.ends_with("tof") => vec![held(&op[1..2])],
            _ if op[1..].starts_with("to") => vec![held(&op[..1])],
            _ => vec![ty; 3],
        };
        let mut v = operands(self, &types);
        if let ("shl" | "shr" | "sar", Some(&Word::Bits(count))) = (op, line.words.get(1)) {
            v[1] = (count as i32 & if ty == Type::Long { 63 } else { 31 }).into();
        }
        match op {
            "phi" => self.f.get(self.variables[&line.result.unwrap().0][1]),
            "call" => self.call(line, Some(result)).unwrap(),
            "copy" => v[0],
            "neg" => self.f.negate(v[0]),
            "cast" => self.f.cast(v[0]),
            "select" => self.f.select(v[0], v[1], v[2]),
            "fma" => self.f.fma(v[0], v[1], v[2]),
            "vaarg" => self.f.va_arg(ty, v[0]),
            "stacksave" => self.f.stack_save(),
            "alloc4" | "alloc8" | "alloc16" => self.f.allocate(v[0]),
            "stosisat" | "dtosisat" => self.f.saturate(v[0], ty),
            "stouisat" | "dtouisat" => self.f.saturate_unsigned(v[0], ty),
            _ if let Some(operator) = unary => self.f.unary(operator, v[0]),
            _ if let Some(operator) = binary => self.f.binary(operator, v[0], v[1]),
            _ => {
                let flag = comparison
                    .map(|it| self.f.compare(it, v[0], v[1]))
                    .or_else(|| overflow.map(|it| self.f.overflows(it, v[0], v[1])));
                convert(self, flag.unwrap_or(v[0]))
            }
        }
    }
}

/// Runs a program in the JIT, and returns its final state.
fn run(module: &Module, options: &qbers::Options) -> super::Run {
    let compiled = super::worker::linker().compile(&[module.source()], options);
    super::worker::run_guarded(&compiled.module().unwrap())
}

#[test]
fn give_the_same_code_as_their_text() {
    for case in cases_for(seeds("QBERS_BUILT_PROGRAMS", 200), true) {
        let module = module(&case.program.il);
        let (printed, seed) = (module.to_string(), case.seed);
        for setting in &SETTINGS[..2] {
            let options = setting.options(Toolchain::HOST);
            let [built, read] =
                [module.source(), qbers::Source::new("printed", &printed)].map(|source| {
                    let assembly = qbers::assembly(&[source], &options)
                        .unwrap_or_else(|error| panic!("QBERS_SEED={seed}: {error}"));
                    String::from_utf8(assembly.bytes().to_vec()).unwrap()
                });
            assert_eq!(
                built.lines().zip(read.lines()).find(|it| it.0 != it.1),
                None,
                "QBERS_SEED={seed} with {setting:?}"
            );
            assert_eq!(built.len(), read.len());
            assert_eq!(
                fault(&case.expected, run(&module, &options)),
                None,
                "QBERS_SEED={seed} with {setting:?}"
            );
        }
    }
}
