//! The arithmetic that QBE lacks, at the edges of every width: folded and run, on every CPU level.

use std::fmt::Write;

use qbers::{Cpu, Options, Source, jit};

use super::oracle::KnownBits;
use super::{ENTRY, STATE_SIZE, fault, linked, oracle};
use crate::settings::{Age, Output, SETTINGS, Setting};
use crate::support::{Run, Scratch, Toolchain, available};

fn edges(class: char) -> Vec<u64> {
    let floats = [
        0.0,
        0.3,
        0.5,
        1.5,
        2.5,
        8388607.5,
        2147483648.0,
        4294967296.0,
        4503599627370495.5,
        2f64.powi(63),
        2f64.powi(64),
        f64::INFINITY,
    ];
    let floats = floats
        .into_iter()
        .flat_map(|it| [it, -it])
        .chain([f64::NAN, 1.0]);
    let size = if matches!(class, 'w' | 's') { 32 } else { 64 };
    let least = 1u64 << (size - 1);
    match class {
        's' => floats
            .map(|it| (it as f32).to_bits().into())
            .chain([1, 0x7f7f_ffff, 0x7fa0_0000, 0xffc0_1234])
            .collect(),
        'd' => floats
            .map(f64::to_bits)
            .chain([1, f64::MAX.to_bits(), 0x7ff0 << 48 | 1, 0xfffc << 48])
            .collect(),
        _ => vec![
            0,
            1,
            2,
            33,
            u64::MAX,
            least,
            least - 1,
            least + 1,
            1 << (size / 2),
            0x1234_5678_9abc_def0,
        ],
    }
}

/// Each instruction, with the classes of its result and its operands.
fn instructions() -> Vec<(String, char, Vec<char>)> {
    let mut all = Vec::new();
    for (int, float) in [('w', 's'), ('l', 'd')] {
        let mut add = |names: &str, result, operands: &[char]| {
            all.extend(
                names
                    .split(' ')
                    .map(|it| (it.replace('?', &int.to_string()), result, operands.to_vec())),
            )
        };
        add("clz ctz popcnt bswap abs", int, &[int]);
        add("rotl rotr", int, &[int, 'w']);
        add(
            "mulh umulh min max umin umax saddo? uaddo? ssubo? usubo? smulo? umulo?",
            int,
            &[int, int],
        );
        add("neg abs sqrt floor ceil trunc nearest", float, &[float]);
        add("min max copysign", float, &[float, float]);
        add(
            if float == 's' { "truncd" } else { "exts" },
            float,
            &[if float == 's' { 'd' } else { 's' }],
        );
        add("stosisat stouisat", int, &['s']);
        add("dtosisat dtouisat", int, &['d']);
    }
    all
}

/// An instruction, the class of its result, and its operands with theirs.
type Case = (String, char, Vec<(char, u64)>);

/// Each leaves one result in each cell of its state.
fn programs(is_hidden: bool) -> Vec<String> {
    let mut cases = Vec::new();
    for (name, result, classes) in instructions() {
        let extended = |lists: Vec<Vec<_>>, &class: &char| {
            Vec::from_iter(lists.iter().flat_map(|list| {
                edges(class)
                    .into_iter()
                    .map(move |bits| [&list[..], &[(class, bits)]].concat())
            }))
        };
        cases.extend(
            classes
                .iter()
                .fold(vec![Vec::new()], extended)
                .into_iter()
                .map(|it| (name.clone(), result, it)),
        );
    }
    let program = |cases: &[Case]| {
        let (mut il, mut inputs) = (format!("export function l {ENTRY}() {{\n@start\n"), vec![0]);
        for (cell, (name, result, operands)) in cases.iter().enumerate() {
            for (at, &(class, bits)) in operands.iter().enumerate() {
                let source = if is_hidden {
                    format!("load %p{cell}")
                } else {
                    format!("copy {}", bits as i64)
                };
                _ = writeln!(
                    il,
                    "%p{cell} =l add $x_inputs, {}\n%o{cell}.{at} ={class} {source}",
                    8 * inputs.len()
                );
                inputs.push(bits as i64);
            }
            let operands =
                Vec::from_iter((0..operands.len()).map(|at| format!("%o{cell}.{at}"))).join(", ");
            _ = writeln!(il, "%r{cell} ={result} {name} {operands}");
            _ = writeln!(
                il,
                "%p =l add $x_state, {}\nstore{result} %r{cell}, %p",
                8 * cell
            );
        }
        let inputs = Vec::from_iter(inputs.iter().map(i64::to_string)).join(" ");
        il + &format!(
            "ret $x_state\n}}\nexport data $x_inputs = {{ l {inputs} }}\nexport data $x_state = {{ l{} }}\n",
            " 0".repeat(STATE_SIZE / 8)
        )
    };
    cases.chunks(STATE_SIZE / 8).map(program).collect()
}

#[test]
fn agree_with_rust() {
    let programs = [programs(true), programs(false)].concat();
    let texts: Vec<_> = programs.iter().map(String::as_str).collect();
    let expected: Vec<_> = texts
        .iter()
        .map(|il| oracle::evaluate(il, &[]).unwrap())
        .collect();
    // Only a NaN leaves bits open, and its top byte is then 0x7f.
    let is_defined = |cell: &[KnownBits]| {
        let is_nan_top = |it: &KnownBits| (it.bits, it.mask) == (0x7f, 0x7f);
        cell.iter().all(|it| it.mask == 0xff) || is_nan_top(&cell[3]) || is_nan_top(&cell[7])
    };
    assert!(expected.iter().all(|state| state.chunks(8).all(is_defined)));
    let cramped_and_modern = Setting {
        is_cramped: true,
        age: Age::Modern,
        ..SETTINGS[0]
    };
    for toolchain in Toolchain::all() {
        for setting in SETTINGS.into_iter().chain([cramped_and_modern]) {
            for ((il, expected), run) in texts.iter().zip(&expected).zip(linked::run(
                &texts,
                setting,
                Output::Object,
                toolchain,
            )) {
                assert_eq!(
                    fault(expected, run),
                    None,
                    "{:?} with {setting:?}:\n{il}",
                    toolchain.target
                );
            }
        }
    }
}

/// Sums that cancel, fall between two floats, overflow or underflow.
#[test]
fn fma_without_the_instruction_rounds_once() {
    let il = "export function d $d(d %a, d %b, d %c) {\n@start\n%r =d fma %a, %b, %c\nret %r\n}
        export function s $s(s %a, s %b, s %c) {\n@start\n%r =s fma %a, %b, %c\nret %r\n}";
    let module = jit::compile_with(
        &[Source::new("fma.ssa", il)],
        &Options::new().cpu(Cpu::Baseline),
    )
    .module()
    .unwrap();
    assert!(!module.disassemble("d").unwrap().contains("fma"));
    let mut rng = fastrand::Rng::with_seed(1);
    macro_rules! check {
        ($name:literal, $float:ty, $bits:ty, $class:literal) => {
            // SAFETY: it only computes.
            let fma = unsafe { module.get::<fn($float, $float, $float) -> $float>($name) }.unwrap();
            let edges = edges($class);
            for _ in 0..1_000_000 {
                let [a, b, c] = [(); 3].map(|()| {
                    <$float>::from_bits(match rng.u8(..6) {
                        0 => edges[rng.usize(..edges.len())],
                        1 => rng.u64(..) >> rng.u32(..64),
                        2 => rng.u64(..) << rng.u32(..64) | rng.u64(..2),
                        3 => (rng.f64() as $float * 64.0).to_bits().into(),
                        _ => rng.u64(..),
                    } as $bits)
                });
                let near =
                    <$float>::from_bits((-a * b).to_bits().wrapping_add(rng.i64(-2..3) as $bits));
                let c = [c, near, a * b * (2 as $float).powi(rng.i32(-70..70))][rng.usize(..3)];
                let (found, wanted) = (fma(a, b, c), a.mul_add(b, c));
                assert!(
                    found.to_bits() == wanted.to_bits() || found.is_nan() && wanted.is_nan(),
                    "{a:e} * {b:e} + {c:e} gives {found:e}"
                );
            }
        };
    }
    check!("d", f64, u64, 'd');
    check!("s", f32, u32, 's');
}

#[test]
fn an_old_processor_runs_its_own_level_and_refuses_a_newer_one() {
    if !available("qemu-x86_64") {
        return;
    }
    let (scratch, programs) = (Scratch::default(), programs(true));
    let texts = linked::as_one_module(&Vec::from_iter(programs.iter().map(String::as_str)));
    let calls: String = (0..programs.len())
        .map(|index| format!("call $x{index}_run()\n"))
        .collect();
    scratch.write(
        "all.ssa",
        texts.concat() + &format!("\nexport function w $main() {{\n@start\n{calls}ret 0\n}}"),
    );
    let run = |cpu: &str, level: &str| {
        let mut qemu = scratch.command("qemu-x86_64");
        qemu.args([
            "-cpu",
            cpu,
            env!("CARGO_BIN_EXE_qbers"),
            "-O0",
            "--run",
            "all.ssa",
            "--cpu",
            level,
        ]);
        qemu
    };
    run("core2duo", "native").succeeds();
    run("Nehalem", "x86-64-v2").succeeds();
    let refusal = run("Nehalem", "x86-64-v3").output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("cannot run code for `x86-64-v3`"));
}
