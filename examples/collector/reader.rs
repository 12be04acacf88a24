//! Reads S-expressions.

use std::iter::Peekable;

#[derive(Debug)]
pub enum Expression {
    Number(i64),
    Name(String),
    List(Vec<Expression>),
}

/// Returns the expressions of a program. A `;` starts a comment.
pub fn read(text: &str) -> Result<Vec<Expression>, String> {
    let code = Vec::from_iter(text.lines().filter_map(|line| line.split(';').next()));
    let spaced = code.join(" ").replace('(', " ( ").replace(')', " ) ");
    let mut tokens = spaced.split_whitespace().peekable();
    let mut expressions = Vec::new();
    while tokens.peek().is_some() {
        expressions.push(expression(&mut tokens)?);
    }
    Ok(expressions)
}

fn expression<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<Expression, String> {
    match tokens.next().ok_or("a `(` is never closed")? {
        ")" => Err("a `)` closes nothing".into()),
        "(" => {
            let mut items = Vec::new();
            while tokens.next_if_eq(&")").is_none() {
                items.push(expression(tokens)?);
            }
            Ok(Expression::List(items))
        }
        word => Ok(word
            .parse()
            .map_or_else(|_| Expression::Name(word.into()), Expression::Number)),
    }
}

impl Expression {
    /// Returns whether a name appears anywhere in the expression.
    pub fn mentions(&self, name: &str) -> bool {
        match self {
            Expression::Number(_) => false,
            Expression::Name(own) => own == name,
            Expression::List(items) => items.iter().any(|it| it.mentions(name)),
        }
    }
}
