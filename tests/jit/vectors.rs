//! Vectors cross every kind of call between Rust and compiled code, with all their bytes.

use qbers::build::Type;
use qbers::jit::{Engine, Linker, Module, Shape, Value, Vector};
use qbers::{Level, Options};

use crate::{assert_error, link, module, source};

qbers::structure! {
    #[derive(Debug, PartialEq)]
    struct One { only: Vector }
}
qbers::structure! {
    #[derive(Debug, PartialEq)]
    struct Four { all: [Vector; 4] }
}
qbers::structure! {
    #[derive(Debug, PartialEq)]
    struct Tagged { tag: u8, value: Vector }
}

/// Returns a vector that has no byte in common with that of another small `seed`.
fn pattern(seed: u8) -> Vector {
    std::array::from_fn::<u8, 16, _>(|at| 16 * seed + at as u8).into()
}

/// The last two vectors of `$many` are on the stack.
const PROGRAM: &str = "type :one = { v }; type :four = { v 4 }; type :tagged = { b, v }
    export function v $many(v %a, w %n, v %b, v %c, d %x, v %d, v %e, v %f, v %g, v %h, v %i) {;@s
        %r =v sub.b %i, %h;%r =v add.b %r, %g;%r =v xor %r, %a
        %r =v insert.b %r, 15, %n;%t =w dtosi %x;%r =v insert.b %r, 0, %t;ret %r;}
    export function :tagged $tag(:one %one, :four %four) {;@s
        %r =l alloc16 32;storeb 9, %r;%a =v loadv %one;%p =l add %four, 48;%b =v loadv %p
        %c =v xor %a, %b;%p =l add %r, 16;storev %c, %p;ret %r;}
    export function :one $untag(:tagged %t) {;@s;%p =l add %t, 16;ret %p;}
    export function :four $same(:four %f) {;@s;ret %f;}";

type V = Vector;
type Many = fn(V, i32, V, V, f64, V, V, V, V, V, V) -> V;

fn assert_works(module: &Module) {
    let [a, b, c, d, e, f, g, h, i] = std::array::from_fn(|at| pattern(at as u8));
    let mut expected: [u8; 16] = std::array::from_fn(|at| (0x70 + at as u8) ^ at as u8);
    (expected[0], expected[15]) = (3, 200);
    let many = unsafe { module.get::<Many>("many") }.unwrap();
    assert_eq!(many(a, 200, b, c, 3.5, d, e, f, g, h, i), expected.into());

    let (one, four) = (One { only: b }, Four { all: [c, d, f, e] });
    let tagged = unsafe { module.get::<fn(One, Four) -> Tagged>("tag") }.unwrap()(one, four);
    assert_eq!((tagged.tag, tagged.value), (9, [0x50u8; 16].into()));
    let untag = unsafe { module.get::<fn(Tagged) -> One>("untag") }.unwrap();
    assert_eq!(untag(Tagged { tag: 1, value: h }), One { only: h });
    assert_eq!(
        unsafe { module.get::<fn(Four) -> Four>("same") }.unwrap()(four),
        four
    );
}

#[test]
fn typed_calls_pass_vectors_and_structs_of_them() {
    for options in [
        Options::new(),
        Options::new().level(Level::O0),
        Options::new().lazy(true),
        Options::new().tiered(true),
    ] {
        assert_works(
            &Linker::new()
                .compile(&source(PROGRAM), &options)
                .module()
                .unwrap(),
        );
    }
}

#[test]
fn a_loaded_object_keeps_its_vectors() {
    let constant = "export function v $constant() {;@s;%r =v lanes.w 1, 2, 3, 4;ret %r;}";
    let options = Options::new().loadable(true);
    let object = qbers::object(&source(&format!("{PROGRAM};{constant}")), &options).unwrap();
    let module = Linker::new().load(object.bytes()).module().unwrap();
    assert_works(&module);
    let constant = unsafe { module.get::<fn() -> V>("constant") }.unwrap();
    assert_eq!(constant(), [1, 2, 3, 4].into());
    assert_error(
        unsafe { module.get::<fn() -> f64>("constant") },
        "`function v $constant()`",
    );
}

#[test]
fn host_functions_take_and_return_vectors() {
    #[allow(improper_ctypes_definitions, reason = "the lint does not know vectors")]
    extern "C" fn reverse(vector: Vector) -> Vector {
        let mut bytes: [u8; 16] = vector.lanes();
        bytes.reverse();
        bytes.into()
    }
    let pick = |n: i32, a: V, one: One, tagged: Tagged| Four {
        all: [a, one.only, tagged.value, [n; 4].into()],
    };
    let shapes = [Type::Word, Type::Vector].map(Shape::Scalar);
    let linker = Linker::new()
        .symbol("reverse", reverse as *const ())
        .function("pick", pick)
        .dynamic_function(
            "scale",
            &shapes,
            Some(shapes[1].clone()),
            |values| match values {
                &[Value::Word(n), Value::Vector(it)] => Some(Value::Vector(
                    it.lanes::<[i32; 4]>().map(|it| it * n).into(),
                )),
                _ => None,
            },
        );
    let module = link(
        &linker,
        "type :one = { v }; type :four = { v 4 }; type :tagged = { b, v }
        function :four $f(v %v, :one %one, :tagged %t) {;@s
            %v =v call $scale(w 3, v %v);%v =v call $reverse(v %v)
            %r =:four call $pick(w -5, v %v, :one %one, :tagged %t);ret %r;}",
    );
    let f = unsafe { module.get::<fn(V, One, Tagged) -> Four>("f") }.unwrap();
    let (only, value) = (pattern(1), pattern(2));
    let found = f([1, 2, 3, 4].into(), One { only }, Tagged { tag: 0, value });
    let reversed = [12, 9, 6, 3].map(i32::swap_bytes).into();
    assert_eq!(found.all, [reversed, only, value, [-5; 4].into()]);
}

#[test]
fn a_list_of_values_has_vectors() {
    let module = module(&format!(
        "{PROGRAM};export function v $f(w %n, v %v) {{;@s;%r =v shl.l %v, %n;ret %r;}}"
    ));
    let f = unsafe { module.dynamic("f") }.unwrap();
    let found = f.call(&[Value::Word(4), Value::Vector([1i64, -1].into())]);
    assert_eq!(found.unwrap(), Some(Value::Vector([16i64, -16].into())));
    for wrong in [Value::Long(1), Value::Aggregate(vec![0; 16])] {
        assert_error(f.call(&[Value::Word(4), wrong]), "cannot be called");
    }
    let bytes = |seed| pattern(seed).lanes::<[u8; 16]>().to_vec();
    let tagged = Value::Aggregate([bytes(1), bytes(2)].concat());
    let found = unsafe { module.dynamic("untag") }.unwrap().call(&[tagged]);
    assert_eq!(found.unwrap(), Some(Value::Aggregate(bytes(2))));
}

#[test]
fn a_vector_is_like_no_other_type() {
    qbers::structure! { struct Doubles { both: [f64; 2] } }
    let module = module(&format!(
        "{PROGRAM};export function v $f(v %v) {{;@s;ret %v;}}"
    ));
    assert_error(
        unsafe { module.get::<fn(f64) -> V>("f") },
        "`qbers::jit::Vector`",
    );
    assert_error(
        unsafe { module.get::<fn(One) -> V>("f") },
        "cannot be called",
    );
    assert_error(
        unsafe { module.get::<fn(Tagged) -> V>("untag") },
        "cannot be called",
    );
    assert_error(
        unsafe { module.get::<fn(Tagged) -> Doubles>("untag") },
        "cannot be called",
    );

    let engine = Engine::new(Linker::new(), Options::new());
    unsafe { engine.add(&source("function $g(v %v) {;@s;ret;}")) }.unwrap();
    assert_error(
        unsafe { engine.add(&source("function $g(d %v) {;@s;ret;}")) },
        "$g",
    );
}

#[test]
fn a_field_is_aligned_to_sixteen() {
    let module = module(PROGRAM);
    let untag = module.definitions().iter().find(|it| it.name() == "untag");
    let Shape::Aggregate(layout) = &untag.unwrap().parameters()[0] else {
        panic!("not an aggregate");
    };
    let (offset, shape, _) = layout.fields().last().unwrap();
    assert!(offset == 16 && matches!(shape, Shape::Scalar(Type::Vector)));
}

#[test]
fn lanes_lie_in_memory_order() {
    let vector = Vector::from([1.0f64, -0.0]);
    assert_eq!(
        vector.lanes::<[u16; 8]>(),
        [0, 0, 0, 0x3ff0, 0, 0, 0, 0x8000]
    );
    assert_eq!(
        format!("{vector:?}"),
        "<0x00000000, 0x3ff00000, 0x00000000, 0x80000000>"
    );
    #[cfg(target_arch = "x86_64")]
    let native = unsafe { std::arch::x86_64::_mm_setr_epi32(1, 2, 3, 4) };
    #[cfg(target_arch = "aarch64")]
    let native = unsafe { std::arch::aarch64::vld1q_u8([1, 2, 3, 4i32].as_ptr().cast()) };
    assert_eq!(Vector::from(native), [1, 2, 3, 4].into());
}
