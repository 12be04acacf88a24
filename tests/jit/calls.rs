//! Structs by value, and signatures that are known only at run time.

use qbers::build::Type;
use qbers::jit::{Linker, Shape, Value};

use crate::{assert_error, link, module};

qbers::structure! {
    #[derive(Debug, PartialEq)]
    struct Small { x: f32, tag: u8, count: i64 }
}
qbers::structure! {
    #[derive(Debug, PartialEq)]
    struct Large { small: Small, values: [f64; 3] }
}

const STRUCTS: &str = "type :small = { s, b, l }; type :large = { :small, d 3 }
    export function :large $grow(l %n, :small %s) {;@s;%r =:large call $host(:small %s, l %n);ret %r;}
    export function :small $shrink(:large %l) {;@s;ret %l;}";

#[test]
fn structs_pass_by_value_in_both_directions() {
    let host = |small: Small, n: i64| Large {
        small,
        values: [n as f64; 3],
    };
    let module = link(&Linker::new().function("host", host), STRUCTS);
    let small = Small {
        x: 1.5,
        tag: 200,
        count: -3,
    };
    let large = unsafe { module.get::<fn(i64, Small) -> Large>("grow") }.unwrap()(7, small);
    assert_eq!(large, host(small, 7));
    assert_eq!(
        unsafe { module.get::<fn(Large) -> Small>("shrink") }.unwrap()(large),
        small
    );

    qbers::structure! { struct SameSize { x: i32, tag: u8, count: i64 } }
    assert_error(
        unsafe { module.get::<fn(Large) -> SameSize>("shrink") },
        "$shrink",
    );
}

#[test]
fn a_list_of_values_calls_any_function() {
    let module = module(
        "type :pair = { l, l }
        function :pair $f(sb %b, d %d, :pair %p) {;@s;%w =l extsb %b;%n =l dtosi %d;%w =l add %w, %n;storel %w, %p;ret %p;}",
    );
    let f = unsafe { module.dynamic("f") }.unwrap();
    drop(module);
    let pair = |a: i64, b: i64| Value::Aggregate([a.to_le_bytes(), b.to_le_bytes()].concat());
    assert_eq!(
        f.call(&[Value::Word(-2), Value::Double(9.5), pair(0, 4)])
            .unwrap(),
        Some(pair(7, 4))
    );
    assert_error(
        f.call(&[Value::Word(-2), Value::Double(9.5)]),
        "cannot be called",
    );
    assert_error(
        f.call(&[Value::Word(-2), Value::Single(9.5), pair(0, 4)]),
        "cannot be called",
    );
    assert_error(
        f.call(&[
            Value::Word(-2),
            Value::Double(9.5),
            Value::Aggregate(vec![0]),
        ]),
        "cannot be called",
    );
}

#[test]
fn a_host_function_takes_a_list_of_values() {
    let params = [Type::Word, Type::Single].map(Shape::Scalar);
    let linker = Linker::new().dynamic_function(
        "host",
        &params,
        Some(Shape::Scalar(Type::Double)),
        |values| match values {
            &[Value::Word(n), Value::Single(x)] => Some(Value::Double(f64::from(n) * f64::from(x))),
            _ => None,
        },
    );
    let module = link(
        &linker,
        "function d $f() {;@s;%r =d call $host(w -3, s s_0.5);ret %r;}",
    );
    assert_eq!(unsafe { module.get::<fn() -> f64>("f") }.unwrap()(), -1.5);
}

#[test]
fn one_of_the_builders_aggregates_is_an_address() {
    let ty = qbers::build::Module::new("types").opaque(8, 40);
    let (params, result) = ([Shape::Scalar(ty)], Some(Shape::Scalar(ty)));
    let linker = Linker::new().dynamic_function("host", &params, result, |it| it.first().cloned());
    let module = link(
        &linker,
        "function l $f(l %p) {;@s;%r =l call $host(l %p);ret %r;}",
    );
    let f = unsafe { module.get::<fn(i64) -> i64>("f") }.unwrap();
    assert_eq!(f(1 << 40), 1 << 40);
}

#[test]
fn a_closure_can_panic_though_a_linker_that_does_not_unwind_shares_it() {
    let il = "function $f() {;@s;call $host();ret;}";
    let linker = Linker::new().dynamic_function("host", &[], None, |_| panic!("as asked"));
    link(&linker.clone().unwinding(false), il);
    let f = unsafe { link(&linker, il).get::<fn()>("f") }.unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(f)).is_err());
}
