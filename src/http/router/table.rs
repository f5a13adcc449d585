//! The routes as they are looked up: a tree for each method.

use std::borrow::Cow;
use std::fmt;

use http::header::ALLOW;
use http::{HeaderValue, Method, Request, StatusCode};

use super::chain::{Middleware, Next};
use super::paths::{Params, normalize};
use crate::http::{Responder, Site, StatusError};
use crate::{Error, ErrorKind, Failure, Loop};

/// The parameter that takes whatever is under a prefix.
pub(super) const REST: &str = "rest of the path";

/// The requests that a route takes, on its path.
#[derive(Clone, PartialEq)]
pub(super) enum Claim {
    Method(Method),
    AnyMethod,
    /// Those under it that no route takes.
    Fallback,
    /// The same, unless there is a fallback further out.
    NotFound,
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
        Self {
            claim,
            pattern: pattern.to_owned(),
            site: handler.site(),
            handler,
            refusal: Next::new(refuse),
        }
    }

    pub(super) fn wrap(&mut self, middleware: &Middleware<B>) {
        self.handler = middleware.around(self.handler.clone());
        self.refusal = middleware.around(self.refusal.clone());
    }

    pub(super) fn convert<C>(self, convert: impl Fn(Next<B>) -> Next<C>) -> Route<C> {
        let Self { claim, pattern, site, handler, refusal } = self;
        Route { claim, pattern, site, handler: convert(handler), refusal: convert(refusal) }
    }
}

/// The methods that a path has, for its 405.
#[derive(Clone)]
struct Allowed(HeaderValue);

/// It holds indices of routes.
type Tree = matchit::Router<usize>;

pub(super) struct Table<B> {
    routes: Vec<Route<B>>,
    by_method: Vec<(Method, Tree)>,
    other_methods: Tree,
    leftovers: Tree,
}

impl<B: 'static> Table<B> {
    pub(super) fn new(routes: Vec<Route<B>>) -> Result<Self, Error> {
        let mut methods = Vec::new();
        for route in &routes {
            match &route.claim {
                Claim::Method(Method::GET) => methods.extend([Method::GET, Method::HEAD]),
                Claim::Method(method) => methods.push(method.clone()),
                _ => {}
            }
        }
        methods.sort_by(|one, other| one.as_str().cmp(other.as_str()));
        methods.dedup();
        let by_method = methods.into_iter().map(|method| {
            let from_get = (method == Method::HEAD).then_some(Claim::Method(Method::GET));
            let claims = [Some(Claim::Method(method.clone())), from_get, Some(Claim::AnyMethod)];
            Ok((method, tree(&routes, claims.into_iter().flatten())?))
        });
        Ok(Self {
            by_method: by_method.collect::<Result<_, Error>>()?,
            other_methods: tree(&routes, [Claim::AnyMethod])?,
            leftovers: leftovers(&routes)?,
            routes,
        })
    }

    pub(super) fn dispatch(&self, lp: &mut Loop, mut request: Request<B>, responder: Responder) {
        let path = normalize(request.uri().path());
        let tree = self.by_method.iter().find(|(method, _)| method == request.method());
        let tree = tree.map_or(&self.other_methods, |(_, tree)| tree);
        let (found, allowed) = match path.as_deref().map(|path| (path, tree.at(path))) {
            Some((_, Ok(found))) => (Some(found), None),
            Some((path, Err(_))) => self.miss(path),
            None => (None, None),
        };
        let Some(found) = found else {
            // The outermost router's is the last route, and it answers for a path that is no text.
            return self.routes[self.routes.len() - 1].refusal.run(lp, request, responder);
        };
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

    #[cold]
    fn miss<'a>(
        &'a self,
        path: &'a str,
    ) -> (Option<matchit::Match<'a, 'a, &'a usize>>, Option<Allowed>) {
        let others = self
            .by_method
            .iter()
            .filter_map(|(method, it)| Some((method.as_str(), it.at(path).ok()?)));
        let (methods, found): (Vec<_>, Vec<_>) = others.unzip();
        // The route that says the most of the path speaks for it.
        let vagueness =
            |it: &matchit::Match<_>| it.params.iter().map(|it| it.1.len()).sum::<usize>();
        match found.into_iter().min_by_key(vagueness) {
            Some(found) => {
                let methods = methods.join(", ").parse().expect("methods are tokens");
                (Some(found), Some(Allowed(methods)))
            }
            None => (self.leftovers.at(path).ok(), None),
        }
    }
}

/// The routes of a later claim give way to those of an earlier one.
fn tree<B>(routes: &[Route<B>], claims: impl IntoIterator<Item = Claim>) -> Result<Tree, Error> {
    let mut tree = Tree::new();
    for claim in claims {
        let mut alone = Tree::new();
        for (index, route) in routes.iter().enumerate().filter(|(_, route)| route.claim == claim) {
            let pattern = checked(route)?;
            alone.insert(&*pattern, index).map_err(|why| fault(route, why))?;
            _ = tree.insert(pattern, index);
        }
    }
    Ok(tree)
}

fn leftovers<B>(routes: &[Route<B>]) -> Result<Tree, Error> {
    let (mut tree, mut chosen) = (Tree::new(), Tree::new());
    for (index, route) in routes.iter().enumerate().filter(|(_, it)| it.claim == Claim::Fallback) {
        for pattern in under(&checked(route)?) {
            chosen.insert(&pattern, index).map_err(|why| fault(route, why))?;
            _ = tree.insert(pattern, index);
        }
    }
    // Of two routers on one prefix, the outer one answers, and its routes come later.
    for (index, route) in routes.iter().enumerate().rev() {
        if route.claim == Claim::NotFound && chosen.at(&checked(route)?).is_err() {
            under(&checked(route)?).for_each(|pattern| _ = tree.insert(pattern, index));
        }
    }
    Ok(tree)
}

fn checked<B>(route: &Route<B>) -> Result<Cow<'_, str>, Error> {
    let pattern = normalize(&route.pattern).ok_or_else(|| fault(route, "it is not UTF-8"))?;
    if !pattern.starts_with('/') {
        Err(fault(route, "a path begins with a slash"))
    } else if route.pattern.contains("/:") || route.pattern.contains("/*") {
        Err(fault(route, "a parameter is written {name}, or {*name} for the rest"))
    } else {
        Ok(pattern)
    }
}

fn fault<B>(route: &Route<B>, why: impl fmt::Display) -> Error {
    let error = Error::new(ErrorKind::InvalidInput, "route", &route.pattern);
    error.detail(format_args!("{why}, at {}", route.site))
}

/// The patterns for `prefix` and all that is under it.
pub(super) fn under(prefix: &str) -> impl Iterator<Item = String> + use<> {
    let prefix = prefix.trim_end_matches('/');
    let all = [prefix.to_owned(), format!("{prefix}/"), format!("{prefix}/{{*{REST}}}")];
    all.into_iter().filter(|pattern| !pattern.is_empty())
}

fn refuse<B>(lp: &mut Loop, request: Request<B>, mut responder: Responder) -> Result<(), Failure> {
    let Some(Allowed(methods)) = request.extensions().get().cloned() else {
        return Err(match request.uri().path().starts_with('/') {
            true => StatusError::new(StatusCode::BAD_REQUEST, "the path is not UTF-8").into(),
            false => StatusError::from(StatusCode::NOT_FOUND).into(),
        });
    };
    responder.on_response(lp, |_, response| _ = response.headers_mut().insert(ALLOW, methods));
    responder.text(lp, StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed\n");
    Ok(())
}
