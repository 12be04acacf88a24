//! The builder's calls for the instructions that only vectors have.

use qbers::build::{Comparison, Lane, Type, Value, VectorBinary, VectorUnary};

use super::{Line, Translator, Word, find, held};

fn unary(name: &str) -> Option<VectorUnary> {
    use VectorUnary::*;
    Some(match name {
        "neg" => Neg,
        "abs" => Abs,
        "popcnt" => CountOnes,
        "sqrt" => Sqrt,
        "floor" => Floor,
        "ceil" => Ceil,
        "trunc" => Trunc,
        "nearest" => Nearest,
        "widenlo" => WidenLow,
        "widenhi" => WidenHigh,
        "uwidenlo" => UWidenLow,
        "uwidenhi" => UWidenHigh,
        "addpairs" => AddPairs,
        "uaddpairs" => UAddPairs,
        "tofloat" => ToFloat,
        "utofloat" => UToFloat,
        "toint" => ToInt,
        "touint" => ToUInt,
        _ => return None,
    })
}

fn binary(name: &str) -> Option<VectorBinary> {
    use VectorBinary::*;
    Some(match name {
        "add" => Add,
        "sub" => Sub,
        "mul" => Mul,
        "div" => Div,
        "min" => Min,
        "max" => Max,
        "umin" => UMin,
        "umax" => UMax,
        "shl" => Shl,
        "shr" => Shr,
        "sar" => Sar,
        "addsat" => AddSat,
        "subsat" => SubSat,
        "uaddsat" => UAddSat,
        "usubsat" => USubSat,
        "uavg" => UAverage,
        "mulq15" => MulQ15,
        "narrow" => Narrow,
        "unarrow" => UNarrow,
        "dot" => Dot,
        _ => return None,
    })
}

fn comparison(name: &str) -> Option<Comparison> {
    use Comparison::*;
    let all = [Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge, ULt, ULe, UGt, UGe];
    find(
        "ceq cne cslt csle csgt csge clt cle cgt cge cult cule cugt cuge",
        &all,
        name,
    )
}

fn index(word: Word) -> u8 {
    match word {
        Word::Bits(index) => index as u8,
        _ => unreachable!("an index is a constant"),
    }
}

impl Translator<'_> {
    fn vector(&mut self, line: &Line, at: usize) -> Value {
        self.operand(line.words[at], Type::Vector)
    }

    /// Text truncates a constant to its lane, but the builder demands one that fits.
    fn lane_operand(&mut self, word: Word, suffix: &str) -> Value {
        let word = match (word, suffix) {
            (Word::Bits(bits), "b") => Word::Bits(bits as i8 as u64),
            (Word::Bits(bits), "h") => Word::Bits(bits as i16 as u64),
            _ => word,
        };
        self.operand(word, held(suffix))
    }

    /// Returns `None` for an instruction that scalars also have.
    pub(super) fn vector_value(&mut self, line: &Line) -> Option<Value> {
        let Some((name, suffix)) = line.op.split_once('.') else {
            return self.without_lanes(line);
        };
        let lane = {
            use Lane::*;
            find(
                "b h w l s d",
                &[Byte, Half, Word, Long, Single, Double],
                suffix,
            )?
        };
        if let "splat" | "lanes" = name {
            let scalars =
                Vec::from_iter(line.words.iter().map(|&it| self.lane_operand(it, suffix)));
            return Some(match scalars[..] {
                [scalar] => self.f.splat(lane, scalar),
                _ => self.f.lanes(lane, &scalars),
            });
        }
        let a = self.vector(line, 0);
        Some(match name {
            "signs" => self.f.signs(lane, a),
            "extract" => self.f.extract(lane, a, index(line.words[1])),
            "insert" => {
                let scalar = self.lane_operand(line.words[2], suffix);
                self.f.insert(lane, a, index(line.words[1]), scalar)
            }
            "fma" => {
                let (b, c) = (self.vector(line, 1), self.vector(line, 2));
                self.f.vector_fma(lane, a, b, c)
            }
            "shl" | "shr" | "sar" => {
                let count = self.operand(line.words[1], Type::Word);
                self.f.vector_binary(binary(name)?, lane, a, count)
            }
            _ if let Some(operator) = unary(name) => self.f.vector_unary(operator, lane, a),
            _ => {
                let b = self.vector(line, 1);
                match comparison(name) {
                    Some(relation) => self.f.vector_compare(relation, lane, a, b),
                    None => self.f.vector_binary(binary(name)?, lane, a, b),
                }
            }
        })
    }

    fn without_lanes(&mut self, line: &Line) -> Option<Value> {
        if !matches!(line.op, "bitselect" | "shuffle" | "swizzle") {
            return None;
        }
        let (a, b) = (self.vector(line, 0), self.vector(line, 1));
        Some(match line.op {
            "shuffle" => self
                .f
                .shuffle(a, b, std::array::from_fn(|at| index(line.words[2 + at]))),
            "swizzle" => self.f.swizzle(a, b),
            _ => {
                let c = self.vector(line, 2);
                self.f.bit_select(a, b, c)
            }
        })
    }
}
