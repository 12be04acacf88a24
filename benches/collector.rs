//! Times the Lisp of `examples/collector` with stack maps, beside the same language with a shadow
//! stack, and times the stack walker.
//!
//! The shadow stack is made by rewriting the Lisp's IL with exact liveness. Each call saves just the
//! roots that are live across it, and reloads them afterwards.

#[path = "../examples/collector/compiler.rs"]
mod compiler;
#[path = "../examples/collector/reader.rs"]
mod reader;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use qbers::jit::{self, Linker};
use qbers::{Options, Source};

const PROGRAMS: [(&str, &str, i64); 3] = [
    (
        "trees",
        include_str!("../examples/collector/programs/trees.lisp"),
        20_000,
    ),
    (
        "sort",
        include_str!("../examples/collector/programs/sort.lisp"),
        20_000,
    ),
    (
        "closures",
        include_str!("../examples/collector/programs/closures.lisp"),
        100_000,
    ),
];
const HEAP: &str = include_str!("../examples/collector/heap.ssa");
const TURNS: usize = 30;

/// Where the top of the shadow stack is kept.
#[derive(Clone, Copy, PartialEq)]
enum Top {
    /// It is in a global, as it must be if the host can call back into the language.
    InMemory,
    /// Every function takes it as a further argument.
    InArgument,
}

const SHADOW_DATA: &str = "data $shadow = align 8 { z 8000000 }
export data $top = { l $shadow }
export function w $qbers_walk_roots(l %visit, l %data) {
@start
	%at =l copy $shadow
	%top =l loadl $top
@test
	%has_more =w cultl %at, %top
	jnz %has_more, @visit, @done
@visit
	call %visit(l %data, l %at)
	%at =l add %at, 8
	jmp @test
@done
	ret 1
}
";

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', ',', '(', ')'])
        .filter(|it| !it.is_empty())
}

/// Returns the roots that are live after each line of a function.
fn liveness<'a>(lines: &[&'a str], roots: &[&str]) -> Vec<BTreeSet<&'a str>> {
    let mut after = vec![BTreeSet::new(); lines.len()];
    let mut entering = HashMap::<&str, BTreeSet<&str>>::new();
    loop {
        let earlier = entering.clone();
        let mut live = BTreeSet::new();
        for (line, after) in lines.iter().zip(&mut after).rev() {
            let mut words = Vec::from_iter(words(line));
            if line.starts_with('@') {
                entering.insert(words[0], std::mem::take(&mut live));
                continue;
            }
            live.extend(words.iter().filter_map(|it| entering.get(it)).flatten());
            after.clone_from(&live);
            if words.get(1).is_some_and(|it| it.starts_with('=')) {
                live.remove(words.remove(0));
            }
            live.extend(words.into_iter().filter(|it| roots.contains(it)));
        }
        if entering == earlier {
            return after;
        }
    }
}

/// Rewrites one function of printed IL to use a shadow stack.
fn rewrite(function: &str, top: Top, out: &mut String) -> std::fmt::Result {
    let (declarations, lines): (Vec<_>, Vec<_>) =
        function.lines().partition(|it| it.starts_with("\troot "));
    let roots = Vec::from_iter(declarations.iter().flat_map(|it| words(it).skip(1)));
    let is_passed = top == Top::InArgument && function.contains("tailcc function");
    for (line, live) in lines.iter().zip(liveness(&lines, &roots)) {
        let is_call = line.contains(" call ") && !line.contains("tail call");
        let is_lisp = line.contains("tailcc") || line.contains("tail call");
        let passes = is_lisp && top == Top::InArgument;
        if is_call && !is_passed {
            writeln!(out, "\t%top =l loadl $top")?;
        }
        let live = if is_call {
            Vec::from_iter(live)
        } else {
            Vec::new()
        };
        for (index, root) in live.iter().enumerate() {
            writeln!(
                out,
                "\t%cell =l add %top, {}\n\tstorel {root}, %cell",
                8 * index
            )?;
        }
        let stores_top = is_call && !passes && (is_passed || !live.is_empty());
        if is_call {
            writeln!(out, "\t%above =l add %top, {}", 8 * live.len())?;
        }
        if stores_top {
            writeln!(out, "\tstorel %above, $top")?;
        }
        match (passes, is_call) {
            (true, true) => writeln!(out, "{}", line.replacen('(', "(l %above, ", 1))?,
            (true, false) => writeln!(out, "{}", line.replacen('(', "(l %top, ", 1))?,
            (false, _) => writeln!(out, "{line}")?,
        }
        if stores_top && !is_passed {
            writeln!(out, "\tstorel %top, $top")?;
        }
        for (index, root) in live.iter().enumerate() {
            writeln!(
                out,
                "\t%cell =l add %top, {}\n\t{root} =l loadl %cell",
                8 * index
            )?;
        }
    }
    Ok(())
}

fn with_shadow_stack(il: &str, top: Top) -> String {
    let mut out = String::from(SHADOW_DATA);
    for function in il.split_inclusive("\n}\n") {
        rewrite(function, top, &mut out).unwrap();
    }
    out
}

fn walk_roots(visit: usize, data: usize) -> u32 {
    // SAFETY: the collector passes a function of this type.
    let visit = unsafe { std::mem::transmute::<usize, extern "C" fn(usize, *mut usize)>(visit) };
    let walked = jit::walk(|frame| frame.roots().for_each(|root| visit(data, root)));
    walked.is_ok().into()
}

fn compare_languages() {
    println!(
        "| Program | Stack maps, ms | Top in memory | Speed-up | Top in an argument | Speed-up |"
    );
    let linker = Linker::new().function("qbers_walk_roots", walk_roots);
    for (name, text, n) in PROGRAMS {
        let module = compiler::compile(&reader::read(text).unwrap()).unwrap();
        let il = module.to_string();
        let [in_memory, in_argument] =
            [Top::InMemory, Top::InArgument].map(|it| with_shadow_stack(&il, it));
        let runs = [il, in_memory, in_argument].map(|il| {
            let sources = [Source::new(name, il), Source::new("heap.ssa", HEAP)];
            let module = linker.compile(&sources, &Options::new()).module().unwrap();
            // SAFETY: the programs are sound.
            unsafe { module.get::<fn(i64) -> i64>("run") }.unwrap()
        });
        let expected = runs[0](n);
        let mut best = [f64::MAX; 3];
        for _ in 0..TURNS {
            for (run, best) in runs.iter().zip(&mut best) {
                let start = Instant::now();
                assert_eq!(run(n), expected);
                *best = best.min(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        let [maps, memory, argument] = best;
        let (first, second) = (memory / maps, argument / maps);
        println!("| {name} | {maps:.1} | {memory:.1} | {first:.2} | {argument:.1} | {second:.2} |");
    }
}

/// Times a walk of a thousand frames that have one root each, beside the system's unwinder.
fn time_the_walker() {
    const DEPTH: usize = 1000;
    static NANOSECONDS: [AtomicUsize; 2] = [const { AtomicUsize::new(usize::MAX) }; 2];
    let il = "export function l $descend(l %x, w %depth) {
        @start
            root %x
            jnz %depth, @deeper, @bottom
        @deeper
            %less =w sub %depth, 1
            %y =l call $descend(l %x, w %less)
            %sum =l xor %x, %y
            ret %sum
        @bottom
            call $measure()
            ret 0
        }";
    let measure = || {
        let walk = || jit::walk(|frame| frame.roots().for_each(|it| _ = black_box(it))).unwrap();
        let unwind = || _ = black_box(jit::frames());
        for (work, best) in [&walk as &dyn Fn(), &unwind].into_iter().zip(&NANOSECONDS) {
            for _ in 0..TURNS {
                let start = Instant::now();
                work();
                best.fetch_min(start.elapsed().as_nanos() as usize, Relaxed);
            }
        }
    };
    let linker = Linker::new().function("measure", measure);
    let compiled = linker.compile(&[Source::new("descend.ssa", il)], &Options::new());
    // SAFETY: the function only calls itself and `measure`.
    unsafe { compiled.call::<fn(usize, u32) -> usize>() }.unwrap()(8, DEPTH as u32);
    let [walk, frames] = NANOSECONDS
        .each_ref()
        .map(|it| it.load(Relaxed) as f64 / DEPTH as f64);
    println!("A frame takes {walk:.1} ns in `walk`, and {frames:.0} ns in `frames`.");
}

fn main() {
    compare_languages();
    time_the_walker();
}
