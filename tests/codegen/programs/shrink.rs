//! Makes a failing program small, by edits to its lines that know nothing of their meaning.

use std::collections::{HashMap, HashSet};

use super::oracle::tokens;

/// `still_fails` must reject invalid programs.
pub fn shrink(il: &str, mut still_fails: impl FnMut(&str) -> bool) -> String {
    let mut best = il.to_owned();
    let mut attempt = |best: &mut String, edited: String| {
        let edited = tidy(&edited);
        let is_better = edited.len() < best.len() && still_fails(&edited);
        if is_better {
            *best = edited;
        }
        is_better
    };
    loop {
        let before = best.len();
        for reach in [64, 16, 4, 1] {
            let mut index = best.lines().count();
            while index > 0 {
                index = index.min(best.lines().count()).saturating_sub(reach);
                let mut candidates = vec![without_effects(&best, index..index + reach)];
                if reach == 1 {
                    candidates.extend(simplifications(&best, index));
                }
                candidates
                    .into_iter()
                    .any(|edited| attempt(&mut best, edited));
            }
        }
        if best.len() == before {
            return best;
        }
    }
}

fn join<T: AsRef<str>>(lines: impl Iterator<Item = T>) -> String {
    lines
        .flat_map(|line| [line.as_ref().to_owned(), "\n".into()])
        .collect()
}

fn is_jump(line: &str) -> bool {
    matches!(
        tokens(line).next(),
        Some("jmp" | "jnz" | "ret" | "hlt" | "switchw" | "switchl" | "tail")
    )
}

/// Without the lines in the range that assign nothing new: stores, calls, sums and definitions.
fn without_effects(il: &str, range: std::ops::Range<usize>) -> String {
    let stays = |line: &str| {
        let is_structure = line.starts_with(['@', '}']) || line.ends_with('{') || is_jump(line);
        let starts_sum = line.ends_with("copy 0") || line.ends_with("splat.l 0");
        is_structure || range.len() > 1 && (line.starts_with("\t%t") || starts_sum)
    };
    let kept = il
        .lines()
        .enumerate()
        .filter(|(index, line)| !range.contains(index) || stays(line));
    join(kept.map(|(_, line)| line))
}

fn simplifications(il: &str, index: usize) -> Vec<String> {
    let lines: Vec<_> = il.lines().collect();
    let replaced = |count: usize, text: &str| {
        join(
            [&lines[..index], &[text], &lines[index + count..]]
                .concat()
                .iter(),
        )
    };
    let words: Vec<_> = tokens(lines[index]).collect();
    match words[..] {
        ["jnz", _, yes, no] => [yes, no]
            .map(|label| replaced(1, &format!("\tjmp {label}")))
            .into(),
        ["jmp", _] => vec![replaced(1, "")],
        ["ret", ..] => vec![replaced(1, "\thlt"), replaced(1, "\tret 0")],
        ["function", ..] | ["tailcc", "function", ..] => {
            let length = lines[index..].iter().position(|&line| line == "}").unwrap() + 1;
            vec![replaced(length, "")]
        }
        [label] if label.starts_with('@') => {
            let above = lines[..index].iter().rfind(|line| line.starts_with('@'));
            above
                .map(|above| rename(&replaced(1, ""), label, above))
                .into_iter()
                .collect()
        }
        [temp, class, _, ref operands @ ..] if temp.starts_with('%') => {
            let operands = operands
                .iter()
                .filter(|it| it.len() > 1 && !it.starts_with('@') && !it.starts_with("load"));
            let renamed = |other: &&str| rename(&replaced(1, ""), temp, other);
            // A constant cannot stand for a vector.
            let constant = |number| match class {
                "v" => replaced(1, &format!("\t{temp} =v splat.b {number}")),
                _ => renamed(number),
            };
            let constants = ["0", "1"].iter().map(constant);
            constants.chain(operands.take(3).map(renamed)).collect()
        }
        _ => Vec::new(),
    }
}

fn rename(il: &str, name: &str, other: &str) -> String {
    let ends = [' ', ',', '(', ')', '\n'];
    let pieces = il
        .split_inclusive(ends)
        .map(|piece| match piece.trim_end_matches(ends) == name {
            true => piece.replace(name, other),
            false => piece.to_owned(),
        });
    pieces.collect()
}

/// Drops blocks that nothing reaches, the phi operands that name them, and unused instructions.
fn tidy(il: &str) -> String {
    let mut lines: Vec<_> = il
        .lines()
        .filter(|line| !line.is_empty())
        .map(str::to_owned)
        .collect();
    loop {
        let count = lines.len();
        lines = tidy_once(&lines);
        if lines.len() == count {
            return join(lines.iter());
        }
    }
}

fn tidy_once(lines: &[String]) -> Vec<String> {
    let mut edges = HashSet::new();
    let mut mentions = HashMap::<&str, usize>::new();
    let (mut block, mut previous) = ("", "");
    for line in lines {
        if line.starts_with('@') {
            let label = line.trim_end_matches(" cold");
            if !is_jump(previous) {
                edges.insert((block, label));
            }
            block = label;
        }
        for token in tokens(line) {
            *mentions.entry(token).or_default() += 1;
            if token.starts_with('@') && is_jump(line) {
                edges.insert((block, token));
            }
        }
        previous = line;
    }
    let targets: HashSet<_> = edges.iter().map(|edge| edge.1).collect();
    let mut kept = Vec::new();
    for line in lines {
        let words: Vec<_> = tokens(line).collect();
        if line.starts_with('@') {
            block = words[0];
        }
        match words[..] {
            _ if line.starts_with(['@', '\t']) && !targets.contains(block) => {}
            [temp, _, op, ..]
                if temp.starts_with('%')
                    && mentions[temp] == 1
                    && !matches!(op, "call" | "tailcc" | "atomic") => {}
            [temp, class, "phi", ref operands @ ..] => {
                let live = operands
                    .chunks(2)
                    .filter(|pair| edges.contains(&(pair[0], block)));
                let live: Vec<_> = live.map(|pair| pair.join(" ")).collect();
                kept.push(format!("\t{temp} ={class} phi {}", live.join(", ")));
            }
            _ => kept.push(line.clone()),
        }
    }
    kept
}
