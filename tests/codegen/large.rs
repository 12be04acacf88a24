//! Functions so large that passes run out of their budgets, and take their cheaper ways.

use qbers::{Level, Options, Source, Target, jit};

use crate::support::{Run, Scratch, emulator};

const LEVELS: [Level; 3] = [Level::O0, Level::O1, Level::O2];

fn lines(count: u64, line: impl Fn(u64) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

fn function(body: &str) -> String {
    format!("export function l $f(l %x) {{\n@start\n%r =l copy 0\n{body}ret %r\n}}")
        .replace(';', "\n")
}

fn check(body: &str, inputs: &[u64], expected: impl Fn(u64) -> u64) {
    let il = function(body);
    for level in LEVELS {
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
    for level in LEVELS {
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

/// The size of the object at each level, as a multiple of the input's.
fn expansions(il: &str) -> [usize; 3] {
    LEVELS.map(|level| {
        let options = Options::new().level(level).verify(false);
        let object = qbers::object(&[Source::new("large.ssa", il)], &options).unwrap();
        object.bytes().len() / il.len()
    })
}

#[test]
fn a_sparse_switch_whose_edges_pass_many_values() {
    const COUNT: u64 = 600;
    let firsts = lines(COUNT, |i| format!("%u{i} =l xor %x, {i}"));
    let cases = lines(COUNT, |i| format!(", {} @join", i * 1000)).replace('\n', "");
    let phis = lines(COUNT, |i| format!("%v{i} =l phi @pick %u{i}, @other {i}"));
    let body = format!(
        "{firsts}@pick; switchl %x, @other{cases}; @other; @join\n{phis}{}",
        digest_lines(COUNT)
    );
    check(&body, &[0, 1, 1000, 599_000, 600_000], |x| {
        let is_case = x % 1000 == 0 && x < 1000 * COUNT;
        digest((0..COUNT).map(|i| if is_case { x ^ i } else { i }))
    });
    assert!(expansions(&function(&body)).iter().all(|&it| it < 10));
}

#[test]
fn a_generator_that_resumes_at_any_step_with_all_its_variables() {
    const COUNT: u64 = 400;
    let firsts = lines(COUNT, |i| format!("%v{i} =l xor %x, {i}"));
    let cases = lines(COUNT, |i| format!(", {i} @c{i}")).replace('\n', "");
    let steps = lines(COUNT, |i| {
        let earlier = i / 2;
        format!(
            "@c{i}; %v{i} =l add %v{i}, %v{earlier}; %c =w call $abs(w 0); jnz %c, @c{earlier}, @n{i}; @n{i}"
        )
    });
    let body = format!(
        "{firsts}switchl %x, @end{cases}\n{steps}@end\n{}",
        digest_lines(COUNT)
    );
    check(&body, &[0, 1, 200, 399, 400], |x| {
        let mut values = Vec::from_iter((0..COUNT).map(|i| x ^ i));
        for i in x as usize..COUNT as usize {
            values[i] += values[i / 2];
        }
        digest(values.into_iter())
    });
    assert!(expansions(&function(&body)).iter().all(|&it| it < 15));
}

#[test]
fn a_long_chain_of_forwarders_is_not_copied_into_each() {
    let chain = lines(100, |i| {
        let next = i + 1;
        format!("export function l $f{i}(l %x) {{; @start; %r =l call $f{next}(l %x); ret %r; }}")
    });
    let source = Source::new("chain.ssa", chain.replace(';', "\n"));
    let object = qbers::object(&[source], &Options::new().dump_pass("inline")).unwrap();
    // A function has had as many others copied into it as its one call now skips.
    let number = |text: &str| text.split('(').next().unwrap().parse::<u32>().unwrap();
    let copied = |dump: &qbers::Dump| {
        let (_, callee) = dump.text().split_once("call $f").unwrap();
        number(callee) - number(&dump.function()[1..]) - 1
    };
    let most = object.dumps().iter().map(copied).max();
    assert!(matches!(most, Some(5..25)), "{most:?} copies");
}

#[test]
fn long_chains_in_a_loop_compile_on_a_small_stack() {
    let compile = |chain: String, options: Options| {
        let body = format!(
            "%i =l copy 0; %k =w copy %x; @loop; %p =l add %x, %i; %v =w loadub %p
            {chain}%v =w xor %v, %k; storeb %v, %p; %i =l add %i, 1
            %c =w csltl %i, 4096; jnz %c, @loop, @end; @end\n"
        );
        let options = options.target(Target::Amd64Sysv).threads(1);
        let work = move || qbers::assembly(&[Source::new("long.ssa", function(&body))], &options);
        let thread = std::thread::Builder::new().stack_size(256 << 10);
        let assembly = thread.spawn(work).unwrap().join().unwrap().unwrap();
        String::from_utf8_lossy(assembly.bytes()).contains("pxor")
    };
    let varying = |count| lines(count, |i| format!("%v =w add %v, 3; %v =w xor %v, {i}"));
    let fixed = lines(240, |i| format!("%u =w xor %x, {i}; %w =w mul %w, %u"));
    let conditions = lines(160, |i| {
        format!("%t =w cnew %v, {i}; %flag =w and %flag, %t")
    });
    for options in [Options::new(), Options::new().strict(true)] {
        assert!(compile(varying(80), options.clone()));
        compile(varying(240), options.clone());
        compile(
            format!("%w =w copy %x\n{fixed}%v =w add %v, %w\n"),
            options.clone(),
        );
        compile(
            format!("%flag =w copy 1\n{conditions}%v =w select %flag, %v, 7\n"),
            options,
        );
    }
}

#[test]
fn a_loop_after_many_loops_or_returns_is_still_optimised() {
    let short_loop = |k| {
        format!(
            "%i =l copy 0; @l{k}; volatile storeb 0, %x; %i =l add %i, 1; %c =w csltl %i, 64; jnz %c, @l{k}, @e{k}; @e{k}"
        )
    };
    let early_return =
        |k| format!("%c =w volatile loadw %x; jnz %c, @r{k}, @e{k}; @r{k}; ret {k}; @e{k}");
    for before in [lines(30, short_loop), lines(60, early_return)] {
        let body = format!(
            "{before}%n =l call $small(l %x); %i =l copy 0
            @loop; %p =l add %x, %i; %v =w loadub %p; %v =w add %v, 7; storeb %v, %p
            %i =l add %i, 1; %c =w csltl %i, %n; jnz %c, @loop, @end; @end\n"
        );
        let steps = lines(4, |_| "%x =l mul %x, %x; %x =l xor %x, 5".into());
        let small = format!("\nexport function l $small(l %x) {{; @start; {steps}ret %x; }}");
        let il = function(&body) + &small.replace(';', "\n");
        let options = Options::new().target(Target::Amd64Sysv);
        let assembly = qbers::assembly(&[Source::new("late.ssa", il)], &options).unwrap();
        let text = String::from_utf8_lossy(assembly.bytes());
        assert!(text.contains("paddb") && !text.contains("call"), "{text}");
    }
}
