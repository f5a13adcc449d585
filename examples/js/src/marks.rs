//! Giving each statement and each `await` a line.
//!
//! Boa knows the line of a call, and of little else. So when steps are recorded, these expressions
//! are wrapped in a call to a function that notes the line and returns their value: `await x`
//! becomes `$at$(FILE, LINE, KIND, (await x))`.
//!
//! In every run, an empty counting loop is made to skip ahead too. Scripts use such a loop to
//! block for a while, and Boa would take minutes over it, so the clock is moved instead.

use std::convert::Infallible;
use std::ops::{ControlFlow, Range};

use boa_engine::ast::declaration::Variable;
use boa_engine::ast::expression::Await;
use boa_engine::ast::expression::access::PropertyAccessField;
use boa_engine::ast::expression::operator::binary::{BinaryOp, RelationalOp};
use boa_engine::ast::expression::operator::update::{UpdateOp, UpdateTarget};
use boa_engine::ast::scope::Scope;
use boa_engine::ast::statement::ForLoop;
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::ast::{Expression, Position, Script, Spanned, Statement};
use boa_engine::interner::{Interner, Sym};
use boa_engine::parser::{Error, Parser, Source};

pub(crate) const FUNCTION: &str = "$at$";
pub(crate) const SPIN: &str = "$spin$";
/// What is inserted stands between these, so that it can be taken out again.
const FENCES: (&str, &str) = (" /*⟦*/", "/*⟧*/");

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Plain,
    Throw,
    Return,
}

/// Turns Boa's lines and columns into offsets.
struct Code<'a> {
    text: &'a str,
    /// For each line, the offset of each character and of the line's end.
    offsets: Vec<Vec<usize>>,
}

impl<'a> Code<'a> {
    fn new(text: &'a str) -> Self {
        let mut offsets = vec![Vec::new()];
        for (offset, character) in text.char_indices().chain([(text.len(), ' ')]) {
            offsets.last_mut().expect("it is never empty").push(offset);
            if matches!(character, '\n' | '\u{2028}' | '\u{2029}') {
                offsets.push(Vec::new());
            }
        }
        Self { text, offsets }
    }

    fn offset(&self, position: Position) -> usize {
        let line = self.offsets.get(position.line_number() as usize - 1);
        *line
            .and_then(|it| it.get(position.column_number() as usize - 1))
            .unwrap_or(&self.text.len())
    }

    fn line_of(&self, offset: usize) -> usize {
        self.offsets.partition_point(|line| line[0] <= offset)
    }

    fn extent(&self, expression: &Expression) -> Range<usize> {
        let start = self.offset(expression.span().start());
        let mut extent = Extent { code: self, range: start..start };
        _ = extent.visit_expression(expression);
        extent.range
    }
}

/// Finds the whole of an expression. Boa's span of `f(x)` lacks the `f`, and that of `a[i]` the `]`.
struct Extent<'a> {
    code: &'a Code<'a>,
    range: Range<usize>,
}

impl<'ast> Visitor<'ast> for Extent<'_> {
    type BreakTy = Infallible;

    fn visit_expression(&mut self, node: &'ast Expression) -> ControlFlow<Infallible> {
        self.range.start = self.range.start.min(self.code.offset(node.span().start()));
        self.range.end = self.range.end.max(self.code.offset(node.span().end()));
        node.visit_with(self)
    }

    fn visit_property_access_field(
        &mut self,
        node: &'ast PropertyAccessField,
    ) -> ControlFlow<Infallible> {
        if let PropertyAccessField::Expr(index) = node {
            let end = self.code.extent(index).end;
            let bracket = self.code.text[end..].find(']').map_or(end, |at| end + at + 1);
            self.range.end = self.range.end.max(bracket);
        }
        ControlFlow::Continue(())
    }
}

struct Marker<'a> {
    code: Code<'a>,
    file: usize,
    marks_lines: bool,
    /// The offset of each opening, with its text, and of each closing.
    insertions: Vec<(usize, Option<String>)>,
}

impl Marker<'_> {
    fn wrap(&mut self, expression: &Expression, kind: Kind) {
        self.wrap_range(self.code.extent(expression), kind);
    }

    fn wrap_range(&mut self, Range { start, end }: Range<usize>, kind: Kind) {
        if self.marks_lines {
            let (file, line, kind) = (self.file, self.code.line_of(start), kind as u8);
            self.insertions
                .extend([(start, Some(format!("{FUNCTION}({file},{line},{kind},("))), (end, None)]);
        }
    }

    /// In a call, a function would lose its name, and `"use strict"` its meaning.
    fn wrap_unless_special(&mut self, expression: Option<&Expression>, kind: Kind) {
        use Expression::*;
        match expression {
            None => {}
            Some(Literal(it)) if it.as_string().is_some() => {}
            Some(it)
                if matches!(
                    it.flatten(),
                    FunctionExpression(_)
                        | ArrowFunction(_)
                        | AsyncArrowFunction(_)
                        | GeneratorExpression(_)
                        | AsyncFunctionExpression(_)
                        | AsyncGeneratorExpression(_)
                        | ClassExpression(_)
                ) => {}
            Some(it) => self.wrap(it, kind),
        }
    }
}

impl<'ast> Visitor<'ast> for Marker<'_> {
    type BreakTy = Infallible;

    fn visit_statement(&mut self, node: &'ast Statement) -> ControlFlow<Infallible> {
        match node {
            Statement::Expression(it) => self.wrap_unless_special(Some(it), Kind::Plain),
            Statement::Return(it) => self.wrap_unless_special(it.target(), Kind::Return),
            Statement::If(it) => self.wrap_unless_special(Some(it.cond()), Kind::Plain),
            Statement::Switch(it) => self.wrap_unless_special(Some(it.val()), Kind::Plain),
            Statement::ForOfLoop(it) => self.wrap_unless_special(Some(it.iterable()), Kind::Plain),
            Statement::ForLoop(it) => {
                it.condition().into_iter().for_each(|it| self.wrap(it, Kind::Plain))
            }
            Statement::WhileLoop(it) => self.wrap(it.condition(), Kind::Plain),
            Statement::DoWhileLoop(it) => self.wrap(it.cond(), Kind::Plain),
            Statement::Throw(it) => self.wrap(it.target(), Kind::Throw),
            _ => {}
        }
        node.visit_with(self)
    }

    fn visit_for_loop(&mut self, node: &'ast ForLoop) -> ControlFlow<Infallible> {
        if let Some((counter, bound)) = empty_count(node) {
            let (counter, bound) =
                (self.code.extent(counter), &self.code.text[self.code.extent(bound)]);
            let name = &self.code.text[counter.clone()];
            if !bound.contains('\n') {
                self.insertions
                    .push((counter.start, Some(format!("{name}={SPIN}({name},{bound}),"))));
            }
        }
        node.visit_with(self)
    }

    fn visit_variable(&mut self, node: &'ast Variable) -> ControlFlow<Infallible> {
        self.wrap_unless_special(node.init(), Kind::Plain);
        node.visit_with(self)
    }

    fn visit_await(&mut self, node: &'ast Await) -> ControlFlow<Infallible> {
        self.wrap_range(
            self.code.offset(node.span().start())..self.code.extent(node.target()).end,
            Kind::Plain,
        );
        node.visit_with(self)
    }
}

/// The `i` and `N` of `for (…; i < N; i++) {}`, which does nothing but take time.
fn empty_count(node: &ForLoop) -> Option<(&Expression, &Expression)> {
    let is_empty = match node.body() {
        Statement::Block(block) => block.statement_list().statements().is_empty(),
        body => matches!(body, Statement::Empty),
    };
    let (Expression::Binary(test), Expression::Update(update)) =
        (node.condition()?, node.final_expr()?)
    else {
        return None;
    };
    let (Expression::Identifier(counter), UpdateTarget::Identifier(updated)) =
        (test.lhs(), update.target())
    else {
        return None;
    };
    let counts_up = counter.sym() == updated.sym()
        && matches!(update.op(), UpdateOp::IncrementPost | UpdateOp::IncrementPre)
        && matches!(
            test.op(),
            BinaryOp::Relational(RelationalOp::LessThan | RelationalOp::LessThanOrEqual)
        );
    (is_empty && counts_up && is_constant(test.rhs(), counter.sym()))
        .then(|| (test.lhs(), test.rhs()))
}

fn is_constant(expression: &Expression, counter: Sym) -> bool {
    match expression.flatten() {
        Expression::Literal(_) => true,
        Expression::Identifier(name) => name.sym() != counter,
        Expression::Binary(it) => is_constant(it.lhs(), counter) && is_constant(it.rhs(), counter),
        _ => false,
    }
}

pub(crate) fn parse(code: &str, interner: &mut Interner) -> Result<Script, Error> {
    Parser::new(Source::from_bytes(code)).parse_script(&Scope::new_global(), interner)
}

/// `None` if there is nothing to mark, or if Boa's places were off and the result is no program.
pub(crate) fn mark(code: &str, script: &Script, file: usize, marks_lines: bool) -> Option<String> {
    let mut marker = Marker { code: Code::new(code), file, marks_lines, insertions: Vec::new() };
    _ = marker.visit_script(script);
    if marker.insertions.is_empty() {
        return None;
    }
    // It is stable, so of two that open together the outer stays first.
    marker.insertions.sort_by_key(|(offset, opening)| (*offset, opening.is_some()));
    let (mut marked, mut copied) = (String::new(), 0);
    for (offset, opening) in marker.insertions {
        marked.extend([
            &code[copied..offset],
            FENCES.0,
            opening.as_deref().unwrap_or("))"),
            FENCES.1,
        ]);
        copied = offset;
    }
    marked += &code[copied..];
    parse(&marked, &mut Interner::new()).is_ok().then_some(marked)
}

pub(crate) fn unmark(code: &str) -> String {
    // The text of an arrow function may end inside a mark.
    let (first, rest) = code.split_once(FENCES.0).unwrap_or((code, ""));
    let rest = rest.split(FENCES.0).filter_map(|part| Some(part.split_once(FENCES.1)?.1));
    [first].into_iter().chain(rest).collect()
}
