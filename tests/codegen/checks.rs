//! A bounds check that has left its loop still halts in the round where it fails. The evaluator of
//! generated programs refuses any that halts, so these are made here.

use qbers::{Options, Source, jit};

const ROUNDS: [usize; 4] = [1, 5, 16, 40];

fn il(class: char, relation: &str, step: i64) -> String {
    format!(
        "export function $f(l %p, l %first, l %bound, l %n) {{
        @start; %k =l copy 0; %i ={class} copy %first
        @loop; %passes =w c{relation}{class} %i, %bound; jnz %passes, @on, @halt
        @on; %q =l mul %k, 4; %q =l add %p, %q; storew 1, %q
        %i ={class} add %i, {step}; %k =l add %k, 1; %more =w csltl %k, %n; jnz %more, @loop, @end
        @halt; hlt
        @end; ret; }}"
    )
    .replace(';', "\n")
}

fn holds(class: char, relation: &str, operands: [i64; 2]) -> bool {
    let [a, b] = operands.map(|it| match (class, relation.starts_with('s')) {
        ('w', true) => i128::from(it as i32),
        ('w', false) => i128::from(it as u32),
        (_, true) => i128::from(it),
        (_, false) => i128::from(it as u64),
    });
    match &relation[1..] {
        "lt" => a < b,
        "le" => a <= b,
        "gt" => a > b,
        _ => a >= b,
    }
}

fn check(class: char, relation: &str, step: i64, options: &Options) {
    let compiled = jit::compile_with(
        &[Source::new("check.ssa", il(class, relation, step))],
        options,
    );
    // SAFETY: it writes no more words than it is told to.
    let f = unsafe { compiled.call::<fn(*mut u32, i64, i64, usize)>() }.unwrap();
    let edge = if class == 'w' {
        i32::MAX.into()
    } else {
        i64::MAX
    };
    let places =
        [0, edge].map(|it: i64| [-41, -16, -4, -1, 0, 1, 4, 15, 39].map(|by| it.wrapping_add(by)));
    let places = places.as_flattened();
    for (&first, &bound) in places
        .iter()
        .flat_map(|a| places.iter().map(move |b| (a, b)))
    {
        for rounds in ROUNDS {
            let index = |round: usize| first.wrapping_add(step * round as i64);
            let passed = (0..rounds)
                .take_while(|&it| holds(class, relation, [index(it), bound]))
                .count();
            let mut words = [0; 48];
            let start = words.as_mut_ptr();
            let is_ok = jit::guard(|| f(start, first, bound, rounds)).is_ok();
            let written = words.iter().sum::<u32>() as usize;
            assert_eq!(
                (is_ok, written),
                (passed == rounds, passed),
                "c{relation}{class} from {first} by {step} to {bound}, {rounds} rounds"
            );
        }
    }
}

#[test]
fn halt_where_they_would_have() {
    for options in [Options::new(), Options::new().skip_pass("vectorise")] {
        for class in ['w', 'l'] {
            for relation in ["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"] {
                [1, -1, 3]
                    .into_iter()
                    .for_each(|step| check(class, relation, step, &options));
            }
        }
    }
}
