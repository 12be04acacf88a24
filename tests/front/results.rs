//! The builder's lists of results, and its conventions.

use qbers::build::{Binary, Convention, Function, Linkage, Module, Type, Value};
use qbers::jit::{Engine, Linker};
use qbers::{Level, Options, Source, Target};

const CONVENTIONS: [Convention; 2] = [Convention::C, Convention::Tail];

fn module(functions: &[&Function]) -> Module {
    let mut module = Module::new("built");
    for function in functions {
        module.function(Linkage::exported().inline(false), function);
    }
    module
}

/// Returns its parameters, which have these types.
fn same(convention: Convention, types: &[Type]) -> Function {
    let mut f = Function::with_results("same", convention, types);
    let values = Vec::from_iter(types.iter().map(|&ty| f.parameter(ty)));
    f.ret_all(&values);
    f
}

/// Ends in a call of `$same`, through a pointer, with the parameters of `$same`.
fn jump(convention: Convention, types: &[Type]) -> Function {
    let mut f = Function::with_results("jump", convention, types);
    let values = Vec::from_iter(types.iter().map(|&ty| f.parameter(ty)));
    let (slot, callee) = (f.slot(8), f.global("same"));
    f.volatile_store(callee, slot);
    let callee = f.volatile_load(Type::Long, slot);
    f.tail_call(callee, &values);
    f
}

/// Loads a value from each 16 bytes of one array, and stores what `$jump` returns in another.
fn copy(convention: Convention, types: &[Type]) -> Function {
    let mut f = Function::new("copy", None);
    let [from, to] = [(); 2].map(|()| f.parameter(Type::Long));
    let mut arguments = Vec::new();
    for (&ty, offset) in types.iter().zip((0..).step_by(16)) {
        let address = f.binary(Binary::Add, from, offset);
        arguments.push(f.load(ty, address));
    }
    let callee = f.global("jump");
    let values = f.call_with(convention, types, callee, &arguments);
    assert_eq!(Vec::from_iter(values.iter().map(|it| it.ty())), types);
    for (value, offset) in values.into_iter().zip((0..).step_by(16)) {
        let address = f.binary(Binary::Add, to, offset);
        f.store(value, address);
    }
    f.ret_all(&[]);
    f
}

#[test]
fn any_list_passes_between_pieces_and_prints_as_the_same_code() {
    use Type::*;
    let all = [
        (Word, 4),
        (Long, 8),
        (Single, 4),
        (Double, 8),
        (Vector, 16),
        (SignedByte, 1),
        (UnsignedHalf, 2),
    ];
    let mut rng = fastrand::Rng::with_seed(0);
    for case in 0..120 {
        let count = [0, 1, 2, 2, 2, 3, 3, 4, 5, 20][case % 10];
        let (types, sizes): (Vec<_>, Vec<_>) = (0..count).map(|_| rng.choice(all).unwrap()).unzip();
        let convention = CONVENTIONS[rng.usize(..2)];
        let options = Options::new().level([Level::O0, Level::O1, Level::O2][case % 3]);
        let functions = [same, jump, copy].map(|make| make(convention, &types));

        let engine = Engine::new(Linker::new(), options.clone());
        for function in &functions {
            unsafe { engine.add(&[module(&[function]).source()]) }.unwrap();
        }
        let from: [[u8; 16]; 20] = [(); _].map(|()| [(); _].map(|()| rng.u8(1..)));
        let mut to = [[0; 16]; 20];
        let copy = unsafe { engine.get::<fn(*const [u8; 16], *mut [u8; 16])>("copy") }.unwrap();
        copy(from.as_ptr(), to.as_mut_ptr());
        for (index, size) in sizes.into_iter().enumerate() {
            assert_eq!(to[index][..size], from[index][..size], "{types:?}");
        }

        let whole = module(&functions.each_ref());
        let [built, printed] = [whole.source(), Source::new("built", whole.to_string())]
            .map(|it| qbers::object(&[it], &options).unwrap());
        assert!(built.bytes() == printed.bytes(), "{whole}");
    }
}

#[test]
fn a_short_list_stays_in_registers() {
    use Type::*;
    let lists: [&[Type]; _] = [
        &[Long, Long],
        &[Word, Word],
        &[Word, Long],
        &[Word, Double],
        &[Single, Single],
        &[Double, Double],
        &[Word, Single, Word],
        &[SignedByte, UnsignedHalf, Word, Double],
    ];
    for (target, stack) in [(Target::Amd64Sysv, "(%rsp"), (Target::Arm64, "[sp")] {
        for (types, convention) in lists.into_iter().zip(CONVENTIONS.into_iter().cycle()) {
            let functions = [same, copy].map(|make| make(convention, types));
            let options = Options::new().target(target);
            let text = qbers::assembly(&[module(&functions.each_ref()).source()], &options);
            let text = String::from_utf8(text.unwrap().bytes().to_vec()).unwrap();
            // AArch64 saves its link register, and that which holds the second array, as a pair.
            let is_traffic = |line: &&str| line.contains(stack) && !line.contains("x30");
            assert_eq!(text.lines().find(is_traffic), None, "{text}");
        }
    }
}

#[test]
fn a_host_function_returns_a_list_as_a_structure() {
    qbers::structure! { struct Division { quotient: i32, remainder: i64, ratio: f64 } }
    extern "C" fn divide(a: i64, b: i64) -> Division {
        Division {
            quotient: (a / b) as i32,
            remainder: a % b,
            ratio: a as f64 / b as f64,
        }
    }
    let linker = Linker::new()
        .symbol("raw", divide as *const u8)
        .function("typed", |a: i64, b: i64| divide(a, b));
    let types = [Type::Word, Type::Long, Type::Double];
    for name in ["raw", "typed"] {
        let mut f = Function::with_results("f", Convention::Tail, &types);
        let (arguments, callee) = ([f.parameter(Type::Long), 4_i64.into()], f.global(name));
        let values = f.call_with(Convention::C, &types, callee, &arguments);
        f.ret_all(&values);
        let compiled = linker.compile(&[module(&[&f]).source()], &Options::new());
        let got = unsafe { compiled.call::<fn(i64) -> Division>() }.unwrap()(11);
        assert_eq!((got.quotient, got.remainder, got.ratio), (2, 3, 2.75));
    }
}

/// `make` gets a `tailcc` function that returns a word and a long, and a value of each. The error
/// must name a line of it, which follows the caller's.
#[track_caller]
fn refused(message: &str, make: impl FnOnce(&mut Function, Value, Value)) {
    let mut f = Function::with_results("f", Convention::Tail, &[Type::Word, Type::Long]);
    let (word, long) = (f.parameter(Type::Word), f.parameter(Type::Long));
    make(&mut f, word, long);
    f.ret_all(&[word, long]);
    let module = module(&[&same(Convention::Tail, &[Type::Long; 5]), &f]);
    let linker = Linker::new().function("host", |x: i64| x);
    let compiled = linker.compile(&[module.source()], &Options::new());
    let error = compiled.module().unwrap_err().diagnostics()[0].clone();
    assert!(!module.to_string().is_empty());
    let line = std::panic::Location::caller().line() as usize;
    let is_here =
        error.file() == Some(file!()) && (line..line + 6).contains(&error.line().unwrap());
    assert!(error.message().contains(message) && is_here, "{error}");
}

#[test]
fn mistakes_are_errors_at_their_line() {
    use Convention::{C, Tail};
    use Type::{Double, Environment, Long};
    refused("returns 1 value, but the function has 2", |f, word, _| {
        f.ret_all(&[word])
    });
    refused("must be `l`", |f, word, _| f.ret_all(&[word, word]));
    refused("must be `w`", |f, _, long| f.ret_all(&[long, long]));
    refused("use `ret_all`", |f, _, long| f.ret(Some(long)));
    refused("returns nothing", |f, _, _| f.ret(None));
    refused("takes no `...`", |f, _, _| f.variadic());
    refused("takes no `...`", |f, word, long| {
        f.tail_call(long, &[Value::ELLIPSIS, word])
    });
    refused("a scalar or a vector", |f, _, long| {
        f.call_with(C, &[Long, Environment], long, &[]);
    });
    refused(
        "expects `:results.lllld`, but the function returns `:results.lllll`",
        |f, _, long| {
            let callee = f.global("same");
            f.call_with(Tail, &[Long, Long, Long, Long, Double], callee, &[long; 5]);
        },
    );
    refused("expects `:results.wl`", |f, _, long| {
        let callee = f.global("same");
        f.tail_call(callee, &[long; 5]);
    });
    refused("is not `tailcc`, but the function is", |f, _, long| {
        let callee = f.global("same");
        f.call_with(C, &[Long; 5], callee, &[long; 5]);
    });
    refused("is `tailcc`, but the function is not", |f, _, long| {
        let callee = f.global("host");
        f.call_with(Tail, &[Long], callee, &[long]);
    });
}
