//! Giving each statement and each `await` a line.
//!
//! Boa knows the line of a call, and of little else. So when steps are recorded, these expressions
//! are wrapped in a call to a function that notes the line and returns their value: `await x`
//! becomes `$at$(FILE, LINE, IS_THROW, (await x))`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use boa_engine::ast::declaration::Variable;
use boa_engine::ast::expression::Await;
use boa_engine::ast::scope::Scope;
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::ast::{Expression, Position, Script, Span, Spanned, Statement};
use boa_engine::interner::Interner;
use boa_engine::parser::{Error, Parser, Source};

pub(crate) const FUNCTION: &str = "$at$";
/// What is inserted stands between these, so that it can be taken out again.
const FENCES: (&str, &str) = (" /*⟦*/", "/*⟧*/");

struct Marker {
    file: usize,
    /// A closing sorts before an opening at the same place.
    insertions: Vec<(Position, Option<String>)>,
}

impl Marker {
    fn wrap(&mut self, span: Span, is_throw: bool) {
        let opening =
            format!("{FUNCTION}({},{},{is_throw},(", self.file, span.start().line_number());
        self.insertions.extend([(span.start(), Some(opening)), (span.end(), None)]);
    }

    /// In a call, a function would lose its name, and `"use strict"` its meaning.
    fn wrap_unless_special(&mut self, expression: Option<&Expression>) {
        use Expression::*;
        match expression {
            None | Some(Literal(_)) => {}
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
            Some(it) => self.wrap(it.span(), false),
        }
    }
}

impl<'ast> Visitor<'ast> for Marker {
    type BreakTy = Infallible;

    fn visit_statement(&mut self, node: &'ast Statement) -> ControlFlow<Infallible> {
        match node {
            Statement::Expression(it) => self.wrap_unless_special(Some(it)),
            Statement::Return(it) => self.wrap_unless_special(it.target()),
            Statement::If(it) => self.wrap_unless_special(Some(it.cond())),
            Statement::Switch(it) => self.wrap_unless_special(Some(it.val())),
            Statement::ForOfLoop(it) => self.wrap_unless_special(Some(it.iterable())),
            Statement::ForLoop(it) => {
                it.condition().into_iter().for_each(|it| self.wrap(it.span(), false))
            }
            Statement::WhileLoop(it) => self.wrap(it.condition().span(), false),
            Statement::DoWhileLoop(it) => self.wrap(it.cond().span(), false),
            Statement::Throw(it) => self.wrap(it.target().span(), true),
            _ => {}
        }
        node.visit_with(self)
    }

    fn visit_variable(&mut self, node: &'ast Variable) -> ControlFlow<Infallible> {
        self.wrap_unless_special(node.init());
        node.visit_with(self)
    }

    fn visit_await(&mut self, node: &'ast Await) -> ControlFlow<Infallible> {
        self.wrap(node.span(), false);
        node.visit_with(self)
    }
}

pub(crate) fn parse(code: &str, interner: &mut Interner) -> Result<Script, Error> {
    Parser::new(Source::from_bytes(code)).parse_script(&Scope::new_global(), interner)
}

/// `None` if Boa's places were off, and the result is no program.
pub(crate) fn mark(code: &str, script: &Script, file: usize) -> Option<String> {
    let mut marker = Marker { file, insertions: Vec::new() };
    _ = marker.visit_script(script);
    // It is stable, so of two that open together the outer stays first.
    marker.insertions.sort_by_key(|(position, opening)| (*position, opening.is_some()));
    let mut insertions = marker.insertions.into_iter().peekable();
    let (mut marked, mut line, mut column) = (String::new(), 1, 1);
    for character in code.chars() {
        while let Some((_, text)) = insertions.next_if(|it| it.0 <= Position::new(line, column)) {
            marked.extend([FENCES.0, text.as_deref().unwrap_or("))"), FENCES.1]);
        }
        marked.push(character);
        let ends_line = matches!(character, '\n' | '\u{2028}' | '\u{2029}');
        (line, column) = if ends_line { (line + 1, 1) } else { (line, column + 1) };
    }
    parse(&marked, &mut Interner::new()).is_ok().then_some(marked)
}

pub(crate) fn unmark(code: &str) -> String {
    code.split(FENCES.0).map(|part| part.split_once(FENCES.1).map_or(part, |it| it.1)).collect()
}
