//! Calls and returns. A result that is a plain structure goes as a list of results.

use qbers::build::{Binary, Convention, Type, Value};

use super::{Line, Translator, Types, Word, scalar};

pub fn convention(is_tailcc: bool) -> Convention {
    if is_tailcc {
        Convention::Tail
    } else {
        Convention::C
    }
}

/// The fields of a type, if a list of results has the same layout.
pub fn as_list(align: u32, variants: &[Vec<(Type, u32)>]) -> Option<Vec<Type>> {
    let ([fields], 1) = (variants, align) else {
        return None;
    };
    let is_scalar = |&(ty, count): &(Type, u32)| count > 0 && !matches!(ty, Type::Aggregate(_));
    let elements = fields
        .iter()
        .flat_map(|&(ty, count)| vec![ty; count as usize]);
    Some(Vec::from_iter(elements)).filter(|it| it.len() > 1 && fields.iter().all(is_scalar))
}

pub fn results(name: Option<&str>, types: &Types) -> Vec<Type> {
    match name.map(|name| scalar(name).map_or_else(|| types[name].clone(), |ty| (ty, None))) {
        Some((_, Some(list))) => list,
        plain => Vec::from_iter(plain.map(|it| it.0)),
    }
}

fn size(ty: Type) -> u32 {
    match ty {
        Type::UnsignedByte => 1,
        Type::UnsignedHalf => 2,
        Type::Word | Type::Single => 4,
        Type::Vector => 16,
        _ => 8,
    }
}

impl Translator<'_> {
    pub fn call_operands(&mut self, words: &[Word]) -> (Value, Vec<Value>) {
        let (callee, mut arguments, mut rest) =
            (self.operand(words[0], Type::Long), Vec::new(), &words[1..]);
        loop {
            let argument;
            (argument, rest) = match rest {
                [Word::Other("..."), rest @ ..] => (Value::ELLIPSIS, rest),
                [Word::Other(ty), word, rest @ ..] => (self.operand(*word, self.ty(ty)), rest),
                _ => return (callee, arguments),
            };
            arguments.push(argument);
        }
    }

    /// The address of each field of a structure.
    fn fields(&mut self, structure: Value, types: &[Type]) -> Vec<Value> {
        let mut end = 0_u32;
        Vec::from_iter(types.iter().map(|&ty| {
            let offset = end.next_multiple_of(size(ty));
            end = offset + size(ty);
            self.f.binary(
                Binary::Add,
                structure.with_type(Type::Long),
                i64::from(offset),
            )
        }))
    }

    pub fn call(&mut self, line: &Line, result: Option<&str>) -> Option<Value> {
        let (callee, arguments) = self.call_operands(&line.words);
        let types = results(result, self.types);
        let values = match (line.is_tailcc, &types[..]) {
            (false, []) => {
                self.f.call_void(callee, &arguments);
                return None;
            }
            (false, &[ty]) => return Some(self.f.call(ty, callee, &arguments)),
            _ => self
                .f
                .call_with(convention(line.is_tailcc), &types, callee, &arguments),
        };
        if values.len() <= 1 {
            return values.first().copied();
        }
        let structure = self.f.slot(16 * types.len() as u32);
        for (value, address) in values.into_iter().zip(self.fields(structure, &types)) {
            self.f.store(value, address);
        }
        Some(structure)
    }

    pub fn ret(&mut self, value: Option<Value>, result: Option<&str>) {
        let types = results(result, self.types);
        let (Some(structure), 2..) = (value, types.len()) else {
            return self.f.ret(value);
        };
        let fields = self.fields(structure, &types).into_iter().zip(types);
        let values = Vec::from_iter(fields.map(|(address, ty)| self.f.load(ty, address)));
        self.f.ret_all(&values);
    }
}
