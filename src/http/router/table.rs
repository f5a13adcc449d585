//! Finding the route for a request.

use std::cmp::Reverse;
use std::fmt;

use http::header::ALLOW;
use http::{HeaderValue, Method, Request, StatusCode};
use matchit::InsertError;

use super::chain::{Middleware, Next};
use super::paths::{Params, normalize};
use crate::http::{Responder, Site};
use crate::{Error, ErrorKind, Loop};

/// The parameter that takes whatever is under a prefix.
pub(super) const REST: &str = "rest of the path";

/// The requests that a route takes.
#[derive(Clone, PartialEq)]
pub(super) enum Claim {
    Method(Method),
    AnyMethod,
    /// `GET`, on its path and all under it.
    #[cfg(feature = "static-files")]
    Folder,
    /// Those under its path that no route takes.
    Fallback,
    /// The same, if there is no fallback.
    NotFound,
}

impl Claim {
    /// Its place among the claims that take `method` on one path, if it takes that.
    fn rank(&self, method: &Method) -> Option<u8> {
        match self {
            Self::Method(own) if own == method => Some(0),
            Self::Method(Method::GET) if method == Method::HEAD => Some(1),
            Self::AnyMethod => Some(2),
            #[cfg(feature = "static-files")]
            Self::Folder if matches!(*method, Method::GET | Method::HEAD) => Some(3),
            _ => None,
        }
    }

    fn methods(&self) -> Vec<&str> {
        match self {
            Self::Method(Method::GET) => vec!["GET", "HEAD"],
            #[cfg(feature = "static-files")]
            Self::Folder => vec!["GET", "HEAD"],
            Self::Method(method) => vec![method.as_str()],
            _ => Vec::new(),
        }
    }
}

pub(super) struct Route<B> {
    pub(super) claim: Claim,
    pub(super) pattern: String,
    /// The line that added it.
    pub(super) site: Site,
    /// These two are inside its middleware.
    pub(super) handler: Next<B>,
    pub(super) refusal: Next<B>,
}

impl<B: 'static> Route<B> {
    pub(super) fn new(claim: Claim, pattern: &str, handler: Next<B>) -> Self {
        let (pattern, site) = (pattern.to_owned(), handler.site());
        Self { claim, pattern, site, handler, refusal: Next::new(refuse) }
    }

    pub(super) fn wrap(&mut self, middleware: &Middleware<B>) {
        self.handler = middleware.around(self.handler.clone());
        self.refusal = middleware.around(self.refusal.clone());
    }

    pub(super) fn convert<C>(self, convert: impl Fn(Next<B>) -> Next<C>) -> Route<C> {
        let Self { claim, pattern, site, handler, refusal } = self;
        Route { claim, pattern, site, handler: convert(handler), refusal: convert(refusal) }
    }

    /// As matchit takes them.
    fn patterns(&self) -> Result<Vec<String>, Error> {
        let pattern = normalize(&self.pattern).ok_or_else(|| self.fault("it is not UTF-8"))?;
        if !pattern.starts_with('/') {
            return Err(self.fault("a path begins with a slash"));
        } else if self.pattern.contains("/:") || self.pattern.contains("/*") {
            return Err(self.fault("a parameter is written {name}, or {*name} for the rest"));
        } else if matches!(self.claim, Claim::Method(_) | Claim::AnyMethod) {
            return Ok(vec![pattern.into_owned()]);
        }
        let prefix = pattern.trim_end_matches('/');
        let all = [prefix.to_owned(), format!("{prefix}/"), format!("{prefix}/{{*{REST}}}")];
        Ok(all.into_iter().filter(|pattern| !pattern.is_empty()).collect())
    }

    fn fault(&self, why: impl fmt::Display) -> Error {
        let error = Error::new(ErrorKind::InvalidInput, "route", &self.pattern);
        error.detail(format_args!("{why}, at {}", self.site))
    }
}

/// The methods that a path has, for its 405.
#[derive(Clone)]
struct Allowed(HeaderValue);

/// A route's index, and its parameters.
type Match<'a> = matchit::Match<'a, 'a, &'a usize>;

/// The last route is the outermost router's 404.
pub(super) struct Table<B> {
    routes: Vec<Route<B>>,
    /// Mostly one for each claim. A pattern that matchit cannot keep beside another, as `/{*rest}` beside
    /// `/{id}`, goes in a further one.
    trees: Vec<(Claim, matchit::Router<usize>)>,
}

impl<B: 'static> Table<B> {
    pub(super) fn new(routes: Vec<Route<B>>) -> Result<Self, Error> {
        let mut trees = Vec::new();
        for (index, route) in routes.iter().enumerate() {
            for pattern in route.patterns()? {
                plant(&mut trees, &route.claim, &pattern, index).map_err(|why| route.fault(why))?;
            }
        }
        Ok(Self { routes, trees })
    }

    pub(super) fn dispatch(&self, lp: &mut Loop, mut request: Request<B>, responder: Responder) {
        let outermost = &self.routes[self.routes.len() - 1];
        let Some(path) = normalize(request.uri().path()) else {
            return outermost.refusal.run(lp, request, responder);
        };
        let (found, allowed) = match self.best(&path, |claim| claim.rank(request.method())) {
            Some(found) => (Some(found), None),
            None => self.miss(&path),
        };
        let Some(found) = found else { return outermost.handler.run(lp, request, responder) };
        let route = &self.routes[*found.value];
        let params: Vec<_> =
            found.params.iter().map(|(name, it)| (name.into(), it.into())).collect();
        if !params.is_empty() {
            request.extensions_mut().insert(Params(params));
        }
        match allowed {
            Some(allowed) => {
                request.extensions_mut().insert(allowed);
                route.refusal.run(lp, request, responder);
            }
            None => route.handler.run(lp, request, responder),
        }
    }

    /// Of the routes that `rank` takes, the one that spells out the most of the path.
    fn best<'a>(&'a self, path: &'a str, rank: impl Fn(&Claim) -> Option<u8>) -> Option<Match<'a>> {
        let key = |(rank, found): &(u8, Match)| {
            // Of two routers on one prefix the outer one answers, and its 404 comes later.
            (vagueness(found), *rank, self.is_open_ended(found), Reverse(*found.value))
        };
        (self.trees.iter())
            .filter_map(|(claim, tree)| Some((rank(claim)?, self.find(tree, path)?)))
            .reduce(|one, other| if key(&other) < key(&one) { other } else { one })
            .map(|it| it.1)
    }

    /// A route for all that is left does not reach under a longer prefix that has a fallback.
    fn find<'a>(&self, tree: &'a matchit::Router<usize>, path: &'a str) -> Option<Match<'a>> {
        let found = tree.at(path).ok()?;
        let is_shut_out = self.trees.iter().any(|(claim, tree)| {
            *claim == Claim::Fallback
                && self.is_open_ended(&found)
                && tree.at(path).is_ok_and(|fallback| vagueness(&fallback) < vagueness(&found))
        });
        (!is_shut_out).then_some(found)
    }

    fn is_open_ended(&self, found: &Match) -> bool {
        self.routes[*found.value].pattern.contains("{*") || found.params.get(REST).is_some()
    }

    #[cold]
    fn miss<'a>(&'a self, path: &'a str) -> (Option<Match<'a>>, Option<Allowed>) {
        let Some(found) = self.best(path, |claim| claim.methods().first().map(|_| 0)) else {
            let only = |wanted| self.best(path, |claim| (*claim == wanted).then_some(0));
            return (only(Claim::Fallback).or_else(|| only(Claim::NotFound)), None);
        };
        let others = self.trees.iter().filter(|(_, tree)| self.find(tree, path).is_some());
        let mut methods: Vec<_> = others.flat_map(|(claim, _)| claim.methods()).collect();
        methods.sort_unstable();
        methods.dedup();
        (Some(found), Some(Allowed(methods.join(", ").parse().expect("methods are tokens"))))
    }
}

/// How much of the path its parameters took.
fn vagueness(found: &Match) -> usize {
    found.params.iter().map(|(_, value)| value.len()).sum()
}

fn plant(
    trees: &mut Vec<(Claim, matchit::Router<usize>)>,
    claim: &Claim,
    pattern: &str,
    index: usize,
) -> Result<(), InsertError> {
    for (_, tree) in trees.iter_mut().filter(|(own, _)| own == claim) {
        match tree.insert(pattern, index) {
            Err(InsertError::Conflict { with })
                if *claim == Claim::NotFound || shape(&with) != shape(pattern) => {}
            other => return other,
        }
    }
    let mut tree = matchit::Router::new();
    tree.insert(pattern, index)?;
    trees.push((claim.clone(), tree));
    Ok(())
}

/// A pattern without the names of its parameters.
fn shape(pattern: &str) -> Vec<&str> {
    let mark = |(index, part): (usize, _)| match (index % 2, part) {
        (0, text) => text,
        (_, name) if str::starts_with(name, '*') => "*",
        _ => "",
    };
    pattern.split(['{', '}']).enumerate().map(mark).collect()
}

/// Without [`Allowed`], the path could not be decoded.
fn refuse<B>(lp: &mut Loop, request: Request<B>, mut responder: Responder) {
    let Some(Allowed(methods)) = request.extensions().get().cloned() else {
        return responder.text(lp, StatusCode::BAD_REQUEST, "the path is not UTF-8\n");
    };
    responder.on_response(lp, |_, response| _ = response.headers_mut().insert(ALLOW, methods));
    responder.text(lp, StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed\n");
}
