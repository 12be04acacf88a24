//! After a `longjmp`, each slot has its latest value, though most slots are promoted. The evaluator
//! of generated programs knows no second return, so these programs are compared with their code at
//! `-O0`, which keeps every slot in memory.

use std::fmt::Write;

use fastrand::Rng;
use qbers::{Level, Options, Source, jit};

use crate::support::seeds;

const BLOCKS: u8 = 6;
const SLOTS: u8 = 5;

/// `$step` counts the blocks that run, and `$note` adds a value to the hash that is returned.
const HELPERS: &str = "
data $buffer = align 16 { z 1024 }
data $steps = { w 0 }
data $hash = { l 0 }
function w $step() { @start
    %n =w loadw $steps; %n =w add %n, 1; storew %n, $steps; ret %n; }
function $note(l %x) { @start
    %h =l loadl $hash; %h =l mul %h, 1000003; %h =l add %h, %x; storel %h, $hash; ret; }
function $set(l %p, l %x) { @start
    storel %x, %p; ret; }
function $throw() { @start
    call $_longjmp(l $buffer, w 1); hlt; }
";

fn statement(rng: &mut Rng) -> String {
    let [slot, other] = [(); 2].map(|()| rng.u8(..SLOTS));
    // The first two slots hold one long, and the rest are structures.
    let (width, offset) = match slot {
        0 | 1 => ('l', 0),
        _ => [('l', 0), ('l', 8), ('w', 4), ('w', 8)][rng.usize(..4)],
    };
    let address = format!("%p =l add %s{slot}, {offset};");
    let whole = if slot.min(other) < 2 { 8 } else { 16 };
    match rng.u8(..8) {
        0..3 => format!("{address} %x =l load{width} %p; call $note(l %x)"),
        3 | 4 => format!(
            "{address} %x =l loadl $hash; %x =l add %x, {}; store{width} %x, %p",
            rng.u8(..)
        ),
        5 => format!("call $set(l %s{slot}, l {})", rng.u8(..)),
        _ => format!("blit %s{other}, %s{slot}, {whole}"),
    }
}

fn program(rng: &mut Rng) -> String {
    let mut il = format!("{HELPERS} export function l $f() {{ @start;");
    for slot in 0..SLOTS {
        let size = if slot < 2 { 8 } else { 16 };
        write!(il, "%s{slot} =l alloc8 {size};").unwrap();
        for offset in (0..size).step_by(8) {
            write!(
                il,
                "%p =l add %s{slot}, {offset}; storel {}, %p;",
                rng.u32(..)
            )
            .unwrap();
        }
    }
    let callee = if rng.u8(..4) == 0 {
        "%save"
    } else {
        "$_setjmp"
    };
    if callee == "%save" {
        il += "%save =l copy $_setjmp;";
    }
    for block in 0..BLOCKS {
        let [then, otherwise] = [(); 2].map(|()| rng.u8(..BLOCKS));
        write!(il, "@b{block}; %n =w call $step(); %more =w csltw %n, 40; jnz %more, @on{block}, @end; @on{block};").unwrap();
        let count = rng.u8(..4);
        let statements =
            |rng: &mut Rng| String::from_iter((0..count).map(|_| statement(rng) + ";"));
        il += &statements(rng);
        match rng.u8(..6) {
            kind if block == 0 || kind == 0 => {
                write!(il, "%again =w call {callee}(l $buffer);").unwrap();
                if rng.bool() {
                    il += &statements(rng);
                }
                write!(il, "jnz %again, @b{then}, @b{otherwise};").unwrap();
            }
            1 | 2 => il += "call $throw(); hlt;",
            _ => write!(
                il,
                "%bit =w and %n, {}; jnz %bit, @b{then}, @b{otherwise};",
                rng.u8(1..4)
            )
            .unwrap(),
        }
    }
    il += "@end; %h =l loadl $hash; ret %h; }";
    il.replace("{ @", "{\n@").replace(';', "\n")
}

#[test]
#[cfg_attr(windows, ignore = "`_setjmp` takes a second argument there")]
fn slots_have_their_latest_values() {
    for seed in seeds("QBERS_JUMPING_PROGRAMS", 500) {
        let il = program(&mut Rng::with_seed(seed));
        let [expected, results @ ..] = [Level::O0, Level::O1, Level::O2].map(|level| {
            let options = Options::new().level(level).verify(true);
            let compiled = jit::compile_with(&[Source::new("jumps.ssa", &*il)], &options);
            // SAFETY: it touches only its own data, and jumps over no frame of ours.
            unsafe { compiled.call::<fn() -> u64>() }.unwrap()()
        });
        assert_eq!(results, [expected; 2], "QBERS_SEED={seed}\n{il}");
    }
}
