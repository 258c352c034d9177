//! A stateful node's key.

use std::sync::Arc;

use flow_core::engine::KeySpelling;
use flow_core::{Computation, Schema, Setup, Type};
use flow_expr::engine::{Expr, Formula};

/// SQL that a step's state depends on.
#[derive(Clone)]
pub struct Setting {
    pub value: String,
    /// The same without what variables have put in, which may be a secret.
    pub shown: String,
}

impl Setting {
    pub(crate) fn declare<C: Computation>(&self, name: &str, setup: &mut Setup<C>) {
        setup.secret_setting(name, &self.value, &self.shown);
    }
}

/// What a step declares about its key, beside the columns.
pub struct KeySettings {
    pub(crate) computed: Option<Setting>,
    pub(crate) spelling: Option<Arc<dyn KeySpelling>>,
}

impl KeySettings {
    pub(crate) fn declare<C: Computation>(&self, setup: &mut Setup<C>) {
        self.computed.iter().for_each(|computed| computed.declare("key expressions", setup));
        self.spelling.iter().for_each(|spelling| setup.spell_keys(spelling.clone()));
    }
}

#[derive(Clone)]
pub struct Keying {
    pub schema: Schema,
    /// One for each column.
    pub formulas: Vec<Formula>,
    /// Its expressions, unless all are columns of their own name.
    pub computed: Option<Setting>,
}

impl Keying {
    pub(crate) fn types(&self) -> Vec<Type> {
        self.schema.columns().iter().map(|column| column.kind().clone()).collect()
    }

    /// Puts `replacement` of a column's index for each part of `expr` that is that column of the key. `expr` reads the input
    /// as its row `row`.
    pub fn find_in(&self, expr: &Expr, row: usize, replacement: impl Fn(usize) -> Expr) -> Expr {
        let moved = |formula: &Formula| formula.expr.with_slots(|_, index| Expr::Slot { row, index });
        let keys: Vec<Expr> = self.formulas.iter().map(moved).collect();
        expr.replaced(&mut |part| keys.iter().position(|key| key == part).map(&replacement))
    }
}
