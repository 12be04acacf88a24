//! Reads the IL as the generator spells it: one definition, label or instruction to a line.

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub enum Word<'a> {
    Temp(usize),
    Bits(u64),
    Global(&'a str),
    Label(usize),
    /// A type, `env` or `...`.
    Other(&'a str),
}

pub struct Line<'a> {
    /// Its number in the text, from 1.
    pub number: usize,
    /// The temporary that is assigned, and its type.
    pub result: Option<(usize, &'a str)>,
    /// For a label, `@`, with the label as the only word.
    pub op: &'a str,
    /// The order, if it is atomic.
    pub order: Option<&'a str>,
    /// `volatile`, `invariant` or `trapping`.
    pub mark: Option<&'a str>,
    pub words: Vec<Word<'a>>,
    /// Whether it is a `tailcc call`.
    pub is_tailcc: bool,
}

#[derive(Default)]
pub struct Function<'a> {
    pub result: Option<&'a str>,
    pub is_tailcc: bool,
    /// Types and temporaries by turns, and perhaps `...`.
    pub params: Vec<Word<'a>>,
    pub lines: Vec<Line<'a>>,
    /// The line of each label.
    pub labels: HashMap<usize, usize>,
    /// The numbers of temporaries and labels.
    pub names: HashMap<&'a str, usize>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub functions: HashMap<&'a str, Function<'a>>,
    /// The longs in each data definition.
    pub data: Vec<(&'a str, Vec<Word<'a>>)>,
}

pub fn tokens(line: &str) -> impl Iterator<Item = &str> + Clone {
    let pieces = line.split(['\t', ' ', ',', '(', ')', '{', '}', '=']);
    pieces.filter(|token| {
        !matches!(
            *token,
            "" | "export" | "thread" | "extern" | "inline" | "noinline"
        )
    })
}

impl<'a> Function<'a> {
    fn number(&mut self, name: &'a str) -> usize {
        let next = self.names.len();
        *self.names.entry(name).or_insert(next)
    }

    fn word(&mut self, token: &'a str) -> Word<'a> {
        match token.as_bytes() {
            [b'%', ..] => Word::Temp(self.number(token)),
            [b'@', ..] => Word::Label(self.number(token)),
            [b'$', ..] => Word::Global(token),
            [b's', b'_', ..] => Word::Bits(token[2..].parse::<f32>().unwrap().to_bits().into()),
            [b'd', b'_', ..] => Word::Bits(token[2..].parse::<f64>().unwrap().to_bits()),
            [b'-' | b'0'..=b'9', ..] => Word::Bits(token.parse::<i64>().unwrap() as u64),
            _ => Word::Other(token),
        }
    }

    fn add_line(&mut self, number: usize, first: &'a str, mut rest: impl Iterator<Item = &'a str>) {
        let (mut result, mut op, mut words) = (None, first, Vec::new());
        match self.word(first) {
            Word::Label(label) => {
                self.labels.insert(label, self.lines.len());
                (op, words) = ("@", vec![Word::Label(label)]);
            }
            Word::Temp(temp) => {
                result = Some((temp, rest.next().unwrap()));
                op = rest.next().unwrap();
            }
            _ => {}
        }
        if op == "leaf" {
            op = rest.next().unwrap();
        }
        let is_tailcc = op == "tailcc";
        if is_tailcc {
            op = rest.next().unwrap();
        }
        let order = matches!(op, "atomic" | "fence").then(|| rest.next().unwrap());
        let mark = matches!(op, "volatile" | "invariant" | "trapping").then_some(op);
        if op == "atomic" || mark.is_some() {
            op = rest.next().unwrap();
        }
        words.extend(rest.map(|token| self.word(token)));
        self.lines.push(Line {
            number,
            result,
            op,
            order,
            mark,
            words,
            is_tailcc,
        });
    }
}

/// The input must be valid IL, and its data made of longs.
pub fn parse(il: &str) -> Module<'_> {
    let mut module = Module::default();
    let (mut name, mut function) = ("", Function::default());
    for (line, number) in il.lines().zip(1..) {
        let mut rest = tokens(line);
        match rest.next() {
            None if line == "}" => {
                drop(module.functions.insert(name, std::mem::take(&mut function)))
            }
            None | Some("type") => {}
            Some("data") => {
                let name = rest.next().unwrap();
                let items = rest.skip(1).map(|token| function.word(token));
                module.data.push((name, items.collect()));
            }
            Some(first @ ("function" | "tailcc")) if line.ends_with('{') => {
                function.is_tailcc = first == "tailcc";
                name = rest.nth(function.is_tailcc.into()).unwrap();
                if !name.starts_with('$') {
                    function.result = Some(name);
                    name = rest.next().unwrap();
                }
                function.params = rest.map(|token| function.word(token)).collect();
            }
            Some(first) => function.add_line(number, first, rest),
        }
    }
    module
}
