//! Random aggregate types, spelt in IL and in C, with the layout that C gives them.

use std::fmt::Write;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// Its letter in a type definition and in `store`.
    pub letter: char,
    pub size: usize,
    pub c: &'static str,
}

pub const SCALARS: [Scalar; 6] = [
    Scalar::new('b', 1, "char"),
    Scalar::new('h', 2, "short"),
    Scalar::new('w', 4, "int"),
    Scalar::new('l', 8, "long long"),
    Scalar::new('s', 4, "float"),
    Scalar::new('d', 8, "double"),
];

/// A vector, for which the C program must define the type `vector`.
pub const VECTOR: Scalar = Scalar::new('v', 16, "vector");

/// What the types of one program may be like.
#[derive(Clone, Copy)]
struct Limits {
    largest_align: usize,
    has_vectors: bool,
}

impl Scalar {
    const fn new(letter: char, size: usize, c: &'static str) -> Scalar {
        Scalar { letter, size, c }
    }
}

/// The type `:tN` in IL and `tN` in C, where N is its index.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub il: String,
    pub c: String,
    pub size: usize,
    pub align: usize,
    /// Every scalar inside, with its offset.
    pub leaves: Vec<(usize, Scalar)>,
    /// Whether a member, at any depth, is an array of an empty type.
    pub has_empty_array: bool,
}

impl Shape {
    /// Whether the byte at `offset` is more than padding, so that a call must preserve it.
    pub fn holds(&self, offset: usize) -> bool {
        let covers =
            |&(start, leaf): &(usize, Scalar)| (start..start + leaf.size).contains(&offset);
        self.leaves.iter().any(covers)
    }

    /// Lays out one more run of members from offset 0, and returns them in IL and in C.
    fn add_variant(
        &mut self,
        rng: &mut Rng,
        earlier: &[Shape],
        limits: Limits,
    ) -> (String, String) {
        let (mut il, mut c, mut end) = (String::new(), String::new(), 0_usize);
        let scalars = &SCALARS[if rng.u8(..4) == 0 { 4 } else { 0 }..];
        let mut fields = [0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5][rng.usize(..14)];
        // In quarters. Conventions treat one vector, or nothing but vectors, in ways of their own.
        let mut vector_share = 0;
        if limits.has_vectors {
            (fields, vector_share) = match rng.u8(..6) {
                0 | 1 => (1, 4),
                2 => (fields, 4),
                3 => (fields, 1),
                _ => (fields.min(2), 0),
            };
        }
        for field in 0..fields {
            let member = match rng.choice(earlier.iter().enumerate()) {
                Some((index, shape)) if shape.size <= 32 && rng.u8(..4) == 0 => Shape {
                    il: format!(":t{index}"),
                    c: format!("t{index}"),
                    ..shape.clone()
                },
                _ if vector_share > 0 && rng.u8(..4) < vector_share => Shape::of(VECTOR),
                _ => Shape::of(scalars[rng.usize(..scalars.len())]),
            };
            let count = if rng.u8(..5) == 0 { rng.usize(2..5) } else { 1 };
            self.has_empty_array |= member.has_empty_array || count > 1 && member.size == 0;
            end = end.next_multiple_of(member.align);
            for _ in 0..count {
                let moved = member.leaves.iter().map(|&(at, leaf)| (end + at, leaf));
                self.leaves.extend(moved);
                end += member.size;
            }
            self.align = self.align.max(member.align);
            match count {
                1 => write!(il, "{}, ", member.il).and(write!(c, "{} f{field}; ", member.c)),
                _ => write!(il, "{} {count}, ", member.il).and(write!(
                    c,
                    "{} f{field}[{count}]; ",
                    member.c
                )),
            }
            .unwrap();
        }
        self.size = self.size.max(end);
        (il, c)
    }

    fn of(scalar: Scalar) -> Shape {
        Shape {
            il: scalar.letter.into(),
            c: scalar.c.into(),
            size: scalar.size,
            align: scalar.size,
            leaves: vec![(0, scalar)],
            has_empty_array: false,
        }
    }

    fn random(rng: &mut Rng, earlier: &[Shape], limits: Limits) -> Shape {
        let raised = (rng.u8(..8) == 0).then(|| 1 << rng.u32(2..=limits.largest_align.ilog2()));
        let mut shape = Shape {
            align: raised.unwrap_or(1),
            ..Shape::default()
        };
        let (mut il, mut c) = shape.add_variant(rng, earlier, limits);
        let mut keyword = "struct";
        if rng.u8(..5) <= u8::from(limits.has_vectors) {
            let (other_il, other_c) = shape.add_variant(rng, earlier, limits);
            il = format!("{{ {il}}} {{ {other_il}}} ");
            c = format!("struct {{ {c}}} a; struct {{ {other_c}}} b; ");
            keyword = "union";
        }
        let il_align = raised.map_or(String::new(), |align| format!("align {align} "));
        // AArch64 passes a struct by its members' alignment, so the first of them is raised.
        let attribute = raised.map_or(String::new(), |it| {
            format!(" __attribute__((aligned({it})))")
        });
        let first = c.rfind("} a;").map(|at| at + 3).or(c.find(';'));
        c.insert_str(first.unwrap_or(0), first.map_or("", |_| &attribute));
        let index = earlier.len();
        shape.size = shape.size.next_multiple_of(shape.align);
        shape.il = format!("type :t{index} = {il_align}{{ {il}}}\n");
        shape.c = format!("typedef {keyword}{attribute} {{ {c}}} t{index};\n");
        shape
    }
}

/// Structs and unions, of which the later may contain the earlier.
pub fn shapes(rng: &mut Rng, count: usize, largest_align: usize, has_vectors: bool) -> Vec<Shape> {
    let limits = Limits {
        largest_align,
        has_vectors,
    };
    let mut shapes = Vec::new();
    for _ in 0..count {
        shapes.push(Shape::random(rng, &shapes, limits));
    }
    shapes
}
