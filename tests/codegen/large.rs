//! Functions so large that passes run out of their budgets, and take their cheaper ways.

use qbers::{Level, Options, Source, Target, jit};

use crate::support::{Run, Scratch, emulator};

fn lines(count: u64, line: impl Fn(u64) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

fn function(body: &str) -> String {
    format!("export function l $f(l %x) {{\n@start\n%r =l copy 0\n{body}ret %r\n}}")
        .replace(';', "\n")
}

fn check(body: &str, inputs: &[u64], expected: impl Fn(u64) -> u64) {
    let il = function(body);
    for level in [Level::O0, Level::O2] {
        let options = Options::new().level(level).verify(false);
        let compiled = jit::compile_with(&[Source::new("large.ssa", il.as_str())], &options);
        // SAFETY: it only does arithmetic.
        let f = unsafe { compiled.call::<fn(u64) -> u64>() }.unwrap();
        for &x in inputs {
            assert_eq!(f(x), expected(x), "of {x} at {level:?}");
        }
    }
}

fn digest_lines(count: u64) -> String {
    lines(count, |i| format!("%r =l mul %r, 3; %r =l add %r, %v{i}"))
}

fn digest(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, |sum, it| sum.wrapping_mul(3).wrapping_add(it))
}

#[test]
fn one_block_that_every_step_may_leave_to() {
    const COUNT: u64 = 700;
    let zeros = lines(COUNT, |i| format!("%v{i} =l copy 0"));
    let steps = lines(COUNT, |i| {
        format!("%v{i} =l xor %x, {i}; %c =w cnel %v{i}, 0; jnz %c, @n{i}, @fail; @n{i}")
    });
    let body = format!("{zeros}{steps}@fail\n{}", digest_lines(COUNT));
    check(&body, &[0, 1, 350, 699, 5000], |x| {
        digest((0..COUNT).map(|i| if i <= x { x ^ i } else { 0 }))
    });
}

#[test]
fn many_values_that_live_across_many_loops() {
    const COUNT: u64 = 1500;
    let firsts = lines(COUNT, |i| format!("%v{i} =l mul %x, {i}"));
    let loops = lines(COUNT, |i| {
        format!(
            "%i =l copy 0; @l{i}; %v{i} =l xor %v{i}, %i; %i =l add %i, 1; %c =w cultl %i, %x; jnz %c, @l{i}, @e{i}; @e{i}"
        )
    });
    let again = "%k =l sub %k, 1; %c =w cnel %k, 0; jnz %c, @again, @end; @end\n";
    let body = format!(
        "{firsts}%k =l copy 3; @again\n{loops}{again}{}",
        digest_lines(COUNT)
    );
    check(&body, &[1, 2, 7], |x| {
        digest((0..COUNT).map(|i| (0..x).fold(x * i, |v, it| v ^ it)))
    });
}

#[test]
fn a_chain_of_tests_whose_cases_fall_through() {
    const COUNT: u64 = 1800;
    let tests = lines(COUNT, |i| {
        format!("%c =w ceql %x, {i}; jnz %c, @r{i}, @n{i}; @n{i}")
    });
    let cases = lines(COUNT, |i| {
        format!("@r{i}; %r =l mul %r, 3; %r =l add %r, {i}")
    });
    let body = format!("{tests}jmp @end\n{cases}@end\n");
    check(&body, &[0, 900, 1799, 1800], |x| digest(x..COUNT));
}

#[test]
fn many_branches_to_an_empty_block_that_passes_many_values() {
    const COUNT: u64 = 600;
    let firsts = lines(COUNT, |i| format!("%u{i} =l xor %x, {i}"));
    let tests = lines(COUNT, |i| {
        format!("%c =w cnel %u{i}, 0; jnz %c, @n{i}, @empty; @n{i}")
    });
    let phis = lines(COUNT, |i| format!("%v{i} =l phi @empty {i}, @last %u{i}"));
    let body = format!(
        "{firsts}{tests}@last; jmp @join; @empty; @join\n{phis}{}",
        digest_lines(COUNT)
    );
    check(&body, &[0, 1, 300, 599, 600, 5000], |x| {
        digest((0..COUNT).map(|i| if x < COUNT { i } else { x ^ i }))
    });
    let il = function(&body);
    for level in [Level::O0, Level::O2] {
        let options = Options::new().level(level).verify(false);
        let source = Source::new("large.ssa", il.as_str());
        let object = qbers::object(&[source], &options.target(Target::Amd64Sysv)).unwrap();
        // A move for each value on each branch would take at least three bytes.
        let (size, quadratic) = (object.bytes().len() as u64, 3 * COUNT * COUNT);
        assert!(size < quadratic, "{size} bytes at {level:?}");
    }
}

#[test]
fn a_call_that_passes_a_vast_aggregate_takes_little_memory_to_compile() {
    // The limit would bind the emulator too.
    if emulator().is_some() {
        return;
    }
    // The inliner runs only where there are two functions.
    let il = "type :vast = { b 1000000000 }
        export function $other() {
        @start
            ret
        }
        export function $f(l %p) {
        @start
            call $g(:vast %p)
            ret
        }";
    let scratch = Scratch::default();
    let script = "ulimit -v 1000000; exec \"$0\" -j1 -t amd64_sysv --obj -o vast.o";
    let mut limited = scratch.command("sh");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_qbers")]);
    limited.input(il).succeeds();
    assert!(scratch.read("vast.o").len() < 4096);
}

#[test]
fn a_state_machine_with_many_arms_is_not_threaded() {
    let is_threaded = |count: u64| {
        let cases = lines(count, |i| format!(", {i} @s{i}")).replace('\n', "");
        let arms = lines(count, |i| match i {
            0..4 => format!("@s{i}; %s =l copy {}; %r =l call $g(l %r); jmp @top", i + 1),
            _ => format!("@s{i}; %r =l add %r, {i}; jmp @end"),
        });
        let body = format!("%s =l copy %x; @top; switchl %s, @end{cases}\n{arms}@end\n");
        let sources = [Source::new("large.ssa", function(&body))];
        let [with, without] = [Options::new(), Options::new().skip_pass("states")]
            .map(|it| qbers::object(&sources, &it).unwrap());
        with.bytes() != without.bytes()
    };
    assert!(is_threaded(20) && !is_threaded(500));
}
