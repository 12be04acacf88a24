//! Times the ways in which a language's run time can check its stack, make tail calls and throw
//! exceptions.

use std::time::Instant;

use qbers::jit::{self, Linker};
use qbers::{Options, Source};

const RUNS: u32 = 200_000;
const TURNS: usize = 20;

/// What the cases call. `$nest` calls its first argument from ten frames down, and `$nest_checked`
/// also tests a flag after each call.
const CALLEES: &str = "
    export data $limit = { l 0 }
    export data $flag = { w 0 }
    data $buffer = align 16 { z 512 }
    noinline function w $plain(w %x) {;@start;ret %x;}
    noinline function w $limited(w %x) {;@start;%sp =l stacksave;%limit =l loadl $limit
        %is_low =w cultl %sp, %limit;jnz %is_low, @overflow, @fine;@overflow;hlt;@fine;ret %x;}
    noinline tailcc function w $last(w %x) {;@start;ret %x;}
    noinline tailcc function w $passing(w %x) {;@start;tail call $last(w %x);}
    noinline function w $trying(w %x) {;@start;%is_caught =w call $_setjmp(l $buffer)
        %y =w call $plain(w %x);ret %y;}
    noinline function w $nest(l %act, w %depth) {;@start;jnz %depth, @deeper, @bottom
        @deeper;%less =w sub %depth, 1;%y =w call $nest(l %act, w %less);%y =w xor %y, %depth;ret %y
        @bottom;call %act();ret 0;}
    noinline function w $nest_checked(w %depth) {;@start;jnz %depth, @deeper, @bottom
        @deeper;%less =w sub %depth, 1;%y =w call $nest_checked(w %less)
            %flag =w loadw $flag;jnz %flag, @leave, @go_on;@go_on;%y =w xor %y, %depth;@leave;ret %y
        @bottom;storew 1, $flag;ret 0;}
    function $jump() {;@start;call $_longjmp(l $buffer, w 1);hlt;}
    noinline function $catch_jump() {;@start;%is_caught =w call $_setjmp(l $buffer)
        jnz %is_caught, @done, @try;@try;%y =w call $nest(l $jump, w 10);@done;ret;}
    export function $raising() {;@start;%y =w call $nest(l $raise, w 10);ret;}
";

const CASES: [(&str, &str); 8] = [
    ("A call", "%y =w call $plain(w %n)"),
    (
        "A call that checks the stack's limit",
        "%y =w call $limited(w %n)",
    ),
    (
        "A call that ends in a tail call",
        "%y =w tailcc call $passing(w %n)",
    ),
    (
        "A call, and a test of a flag",
        "%y =w call $plain(w %n);%flag =w loadw $flag;jnz %flag, @done, @on;@on",
    ),
    ("A call under `_setjmp`", "%y =w call $trying(w %n)"),
    (
        "A throw through ten frames, by flag",
        "%y =w call $nest_checked(w 10);storew 0, $flag",
    ),
    ("The same, by `_longjmp`", "call $catch_jump()"),
    ("The same, by `jit::raise`", "call $guarded(l $raising)"),
];

fn main() {
    let guarded = |callee: usize| {
        // SAFETY: the IL passes a function of this type.
        let callee = unsafe { std::mem::transmute::<usize, extern "C-unwind" fn()>(callee) };
        assert!(jit::guard(|| callee()).is_err());
    };
    let linker = Linker::new()
        .function("raise", || -> () { jit::raise(1) })
        .function("guarded", guarded);
    for (name, body) in CASES {
        let runs = if body.contains("guarded") {
            RUNS / 100
        } else {
            RUNS
        };
        let il = format!(
            "{CALLEES}export function $run(w %n) {{;@start;@again;{body}
            %n =w sub %n, 1;jnz %n, @again, @done;@done;ret;}}"
        );
        let source = Source::new("runtimes.ssa", il.replace(';', "\n"));
        let module = linker.compile(&[source], &Options::new()).module().unwrap();
        // SAFETY: the IL above is sound.
        let run = unsafe { module.get::<fn(u32)>("run") }.unwrap();
        let time = |_| {
            let start = Instant::now();
            run(runs);
            start.elapsed()
        };
        let best = (0..TURNS).map(time).min().unwrap_or_default();
        println!(
            "| {name} | {:.1} |",
            best.as_secs_f64() * 1e9 / f64::from(runs)
        );
    }
}
