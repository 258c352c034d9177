//! An expression as it was written.

use flow_options::engine::Place;

use super::cursor::Parser;
use super::types::TypeName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ident {
    pub value: String,
    pub quote: Option<char>,
}

/// One node, whose operands are in the order of their text unless its syntax says otherwise.
#[derive(Debug, Clone)]
pub struct Ast {
    pub at: Place,
    pub syntax: Syntax,
    pub operands: Vec<Ast>,
    /// How many levels of operands it has. The parser bounds this, so that any walk may recurse.
    pub(super) height: usize,
}

#[derive(Debug, Clone)]
pub enum Syntax {
    /// A column, with any table before it and fields after it.
    Name(Vec<Ident>),
    /// `*`, after any table or struct.
    Star(Vec<Ident>),
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Hex(String),
    /// The text, and units such as `DAY` and `MINUTE`: one, or the first and the last.
    Interval(String, Vec<&'static str>),
    Brackets,
    /// `-`, `+` or `NOT`.
    Prefix(&'static str),
    /// `AND`, `OR` and `||` have any number of operands, and the others two.
    Infix(&'static str),
    /// A test such as `NULL` or `JSON OBJECT`. `DISTINCT FROM` has a second operand.
    Is {
        test: &'static str,
        negated: bool,
    },
    Between {
        negated: bool,
    },
    /// The value, and then the list or one [`Syntax::Query`].
    In {
        negated: bool,
    },
    /// A comparison with `ANY` or `ALL`: the value, and then a [`Syntax::Query`].
    Quantified {
        operator: &'static str,
        is_all: bool,
    },
    /// `LIKE` or `SIMILAR TO`: the value, the pattern and any escape.
    Like {
        verb: &'static str,
        negated: bool,
    },
    /// Any value to compare, then each `WHEN` with its `THEN`, then any `ELSE`.
    Case {
        has_value: bool,
        has_else: bool,
    },
    Cast(CastStyle, TypeName),
    Field(Ident),
    Subscript,
    Call(CallSyntax),
    /// A form with words of its own, as it was written. Its operand is the plain call that it stands for.
    Form(String),
    /// A query in brackets, for a script's front end to read.
    Query(Parser),
    /// Its operand is a [`Syntax::Query`].
    Exists,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CastStyle {
    Cast,
    TryCast,
    /// `x::type`.
    Colons,
}

#[derive(Debug, Clone)]
pub struct CallSyntax {
    pub name: Ident,
    pub is_distinct: bool,
    /// Whether the last operand is the condition of a `FILTER`.
    pub has_filter: bool,
    pub ignores_nulls: bool,
    /// What follows `OVER`: a window's name, or what is in its brackets.
    pub over: Option<Parser>,
}

/// An expression or a `*`, with its `AS`.
#[derive(Debug, Clone)]
pub struct SelectItem {
    pub value: Ast,
    pub alias: Option<String>,
}

impl Ast {
    pub fn new(at: Place, syntax: Syntax, operands: Vec<Self>) -> Self {
        let height = operands.iter().map(|operand| operand.height + 1).max().unwrap_or(0);
        Self { at, syntax, operands, height }
    }

    /// A plain call.
    pub fn call(at: Place, name: &str, arguments: Vec<Self>) -> Self {
        let name = Ident { value: name.to_owned(), quote: None };
        let call =
            CallSyntax { name, is_distinct: false, has_filter: false, ignores_nulls: false, over: None };
        Self::new(at, Syntax::Call(call), arguments)
    }

    /// What is inside any brackets and special form.
    pub fn bare(&self) -> &Self {
        match self.syntax {
            Syntax::Brackets | Syntax::Form(_) => self.operands[0].bare(),
            _ => self,
        }
    }

    /// The function that it calls, in lower case.
    pub fn called(&self) -> Option<String> {
        if let Syntax::Call(call) = &self.bare().syntax { Some(call.name.value.to_lowercase()) } else { None }
    }

    /// The operands of a chain of `operator`, in order and without their brackets.
    pub fn chain(&self, operator: &str) -> Vec<&Self> {
        match self.syntax {
            Syntax::Brackets => self.operands[0].chain(operator),
            Syntax::Infix(own) if own == operator => {
                self.operands.iter().flat_map(|operand| operand.chain(operator)).collect()
            }
            _ => vec![self],
        }
    }

    /// Whether it, or any node below it, meets `condition`.
    pub fn has(&self, condition: &impl Fn(&Self) -> bool) -> bool {
        condition(self) || self.operands.iter().any(|operand| operand.has(condition))
    }

    /// The last name of a column or a path.
    pub fn last_name(&self) -> Option<&str> {
        match &self.syntax {
            Syntax::Name(parts) => parts.last().map(|part| part.value.as_str()),
            Syntax::Field(field) => Some(&field.value),
            _ => None,
        }
    }
}
