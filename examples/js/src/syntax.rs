//! Syntax errors, each with its line.

use std::collections::HashSet;
use std::ops::ControlFlow;

use boa_engine::ast::expression::Identifier;
use boa_engine::ast::function::FunctionBody;
use boa_engine::ast::operations::{bound_names, var_declared_names};
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::ast::{Declaration, Script, Spanned, StatementListItem};
use boa_engine::interner::{Interner, Sym};
use boa_engine::parser::Error;

use crate::marks::parse;
use crate::sources::wrap;

pub(crate) struct SyntaxError {
    pub(crate) message: String,
    pub(crate) line: usize,
}

/// Parses the text of a module.
pub(crate) fn check(text: &str) -> Result<Script, SyntaxError> {
    let mut interner = Interner::new();
    let script = parse(&wrap(text), &mut interner).map_err(|error| {
        // A stray bracket closes our function, and is an error in its right place only without it.
        let bare = parse(text, &mut Interner::new()).err();
        explain(
            text,
            &bare.filter(|it| it.to_string().starts_with("unexpected token '}'")).unwrap_or(error),
        )
    })?;
    match Redeclarations.visit_script(&script) {
        ControlFlow::Continue(()) => Ok(script),
        ControlFlow::Break(name) => Err(SyntaxError {
            message: format!(
                "Identifier '{}' has already been declared",
                interner.resolve_expect(name.sym())
            ),
            line: name.span().start().line_number() as usize,
        }),
    }
}

/// Boa's messages end in `at line L, col C`, if they have a place.
fn explain(text: &str, error: &Error) -> SyntaxError {
    let (whole, lines) = (error.to_string(), Vec::from_iter(text.trim_end().lines()));
    let (message, place) = whole.rsplit_once(" at line ").unwrap_or((&whole, ""));
    let fails_by = |count: &usize| {
        let start = parse(&wrap(&lines[..*count].join("\n")), &mut Interner::new());
        start.is_err_and(|error| error.to_string() == whole)
    };
    let line = match place.split(',').next().and_then(|line| line.parse().ok()) {
        _ if matches!(error, Error::AbruptEnd) => None,
        Some(line) => Some(line),
        None => Some(Vec::from_iter(0..=lines.len()).partition_point(|count| !fails_by(count))),
    };
    // Past the last line is the bracket that we added.
    let Some(line) = line.filter(|line| (1..=lines.len()).contains(line)) else {
        let message = "unexpected end of input; a bracket may be unclosed".into();
        return SyntaxError { message, line: lines.len() };
    };
    let words = Vec::from_iter(lines[line - 1].trim_start().split([' ', '(', '{']));
    let hint = match words[0] {
        "import" | "export" => "\nOnly CommonJS runs here, so use require and module.exports.",
        _ if words.contains(&"await") => {
            "\nIn CommonJS, await is allowed only inside an async function."
        }
        _ => "",
    };
    SyntaxError { message: format!("{message}{hint}"), line }
}

/// Boa lets a function's body declare a name twice, as two pasted snippets often do.
struct Redeclarations;

impl<'ast> Visitor<'ast> for Redeclarations {
    type BreakTy = Identifier;

    fn visit_function_body(&mut self, body: &'ast FunctionBody) -> ControlFlow<Identifier> {
        let mut seen = HashSet::<Sym>::from_iter(var_declared_names(body));
        for item in body.statements() {
            let StatementListItem::Declaration(declaration) = item else { continue };
            if matches!(**declaration, Declaration::Lexical(_) | Declaration::ClassDeclaration(_))
                && let Some(name) =
                    bound_names(&**declaration).into_iter().find(|&it| !seen.insert(it))
            {
                FirstUse(name).visit_declaration(declaration)?;
            }
        }
        body.visit_with(self)
    }
}

struct FirstUse(Sym);

impl<'ast> Visitor<'ast> for FirstUse {
    type BreakTy = Identifier;

    fn visit_identifier(&mut self, node: &'ast Identifier) -> ControlFlow<Identifier> {
        if node.sym() == self.0 { ControlFlow::Break(*node) } else { ControlFlow::Continue(()) }
    }
}
