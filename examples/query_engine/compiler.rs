//! Compiles `sum EXPRESSION where EXPRESSION`. Words are set apart by spaces, and operators apply
//! from left to right.
//!
//! The scan has no branch, and checks only what may overflow, so most queries run as vectors.

use qbers::build::{Binary, Comparison, Function, Linkage, Module, Overflow, Type, Value};

pub const OVERFLOW: u16 = 1;

/// Each holds words. The table's statistics say how many bits those need, and how many its length does.
const COLUMNS: [(&str, u32); 2] = [("price", 24), ("count", 8)];
const ROW_BITS: u32 = 24;

/// A value, and the most bits that its magnitude has.
type Number = (Value, u32);

pub struct Compiler<'a> {
    f: Function,
    query: &'a str,
    columns: Value,
    /// Whether the row has passed the filter. Another row cannot overflow.
    is_wanted: Value,
}

impl Compiler<'_> {
    pub fn compile(query: &str) -> Result<Module, &'static str> {
        let parts = query
            .strip_prefix("sum ")
            .and_then(|it| it.split_once(" where "));
        let (term, filter) = parts.ok_or("expected `sum .. where ..`")?;
        let mut f = Function::new("scan", Some(Type::Long));
        let (columns, rows) = (f.parameter(Type::Long), f.parameter(Type::Long));
        let mut compiler = Compiler {
            f,
            query,
            columns,
            is_wanted: 1.into(),
        };
        compiler.scan(rows, term, filter);
        let mut module = Module::new("query");
        module.debug_file("query");
        module.function(Linkage::exported(), &compiler.f);
        Ok(module)
    }

    fn scan(&mut self, rows: Value, term: &str, filter: &str) {
        let [head, body, done] = [(); 3].map(|()| self.f.block());
        let (next, total) = (self.f.variable(0i64), self.f.variable(0i64));
        self.f.enter(head);
        let (row, sum) = (self.f.get(next), self.f.get(total));
        let more = self.f.compare(Comparison::ULt, row, rows);
        self.f.branch(more, body, done);

        self.f.enter(body);
        self.is_wanted = self.expression(filter, row).0;
        let (value, bits) = self.expression(term, row);
        let value = self.f.select(self.is_wanted, value, 0i64);
        self.point_at(self.query);
        let larger = self
            .checked(Binary::Add, Overflow::Add, [sum, value], bits + ROW_BITS)
            .0;
        self.f.set(total, larger);
        let after = self.f.binary(Binary::Add, row, 1i64);
        self.f.set(next, after);
        self.f.jump(head);

        self.f.enter(done);
        self.f.ret(Some(sum));
    }

    /// Errors and traps from here on are at this part of the query.
    fn point_at(&mut self, part: &str) {
        let column = (part.as_ptr().addr() - self.query.as_ptr().addr()) as u32 + 1;
        self.f.position("query", 1, column);
        self.f.debug_location(1, column);
    }

    fn expression(&mut self, text: &str, row: Value) -> Number {
        let Some((rest, last)) = text.rsplit_once(' ') else {
            return self.operand(text, row);
        };
        let (rest, operator) = rest.rsplit_once(' ').unwrap_or((&rest[..0], rest));
        let ((a, a_bits), (b, b_bits)) = (self.expression(rest, row), self.operand(last, row));
        self.point_at(operator);
        match operator {
            "+" => self.checked(Binary::Add, Overflow::Add, [a, b], a_bits.max(b_bits) + 1),
            "*" => self.checked(Binary::Mul, Overflow::Mul, [a, b], a_bits + b_bits),
            "<" => (self.f.compare(Comparison::Lt, a, b), 1),
            ">" => (self.f.compare(Comparison::Gt, a, b), 1),
            _ => {
                self.f.refuse("expected an operator");
                (a, a_bits)
            }
        }
    }

    fn operand(&mut self, word: &str, row: Value) -> Number {
        self.point_at(word);
        let Some(index) = COLUMNS.iter().position(|it| it.0 == word) else {
            let number = word
                .parse()
                .inspect_err(|_| self.f.refuse(format!("there is no column `{word}`")));
            let number: i64 = number.unwrap_or(0);
            return (number.into(), 64 - number.unsigned_abs().leading_zeros());
        };
        let column = self.element(Type::Long, 8, self.columns, (index as i64).into());
        let cell = self.element(Type::Word, 4, column, row);
        (self.f.convert(cell, Type::Long), COLUMNS[index].1)
    }

    fn element(&mut self, ty: Type, size: i64, array: Value, index: Value) -> Value {
        let offset = self.f.binary(Binary::Mul, index, size);
        let address = self.f.binary(Binary::Add, array, offset);
        self.f.invariant_load(ty, address)
    }

    fn checked(
        &mut self,
        operator: Binary,
        test: Overflow,
        [a, b]: [Value; 2],
        bits: u32,
    ) -> Number {
        if bits > 63 {
            let overflows = self.f.overflows(test, a, b);
            let matters = self.f.binary(Binary::And, overflows, self.is_wanted);
            self.f.halt_if(matters, OVERFLOW);
        }
        (self.f.binary(operator, a, b), bits.min(64))
    }
}
