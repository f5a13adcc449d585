//! Spans that follow their scopes.

use std::any::Any;

use rustc_hash::FxHashMap;
use tracing::Span;
use tracing::span::EnteredSpan;

use crate::runtime::{Ambient, Loop, Scope};

#[derive(Default)]
struct Spans {
    /// Each scope's span, and the scope that it was given to: that one, or an ancestor.
    by_scope: FxHashMap<Scope, (Span, Scope)>,
    /// Each with the depth of the code that it was entered for.
    entered: Vec<(u32, EnteredSpan)>,
}

impl Ambient for Spans {
    fn scope_made(&mut self, scope: Scope, parent: Scope) {
        let inherited = self.by_scope.get(&parent).cloned();
        self.by_scope.extend(inherited.map(|inherited| (scope, inherited)));
    }

    fn scope_gone(&mut self, scope: Scope) {
        self.by_scope.remove(&scope);
    }

    fn enter(&mut self, scope: Scope, depth: u32) {
        self.leave(depth);
        self.entered.extend(self.by_scope.get(&scope).map(|it| (depth, it.0.clone().entered())));
    }

    fn leave(&mut self, depth: u32) {
        while self.entered.pop_if(|(at, _)| *at >= depth).is_some() {}
    }
}

impl Scope {
    /// Runs every callback of this scope inside `span`. This includes descendant scopes, such as
    /// futures and attempts, unless they have a span of their own. Reports about these scopes are
    /// events in the span. It needs the `tracing` feature.
    ///
    /// A future from a [`Spawner`](crate::task::Spawner) descends from the scope that made the
    /// spawner. A job on another thread runs in no span.
    ///
    /// On the current scope, the span takes effect at once. The span is kept until the scope exits.
    ///
    /// ```
    /// use phaseloop::{Loop, Scope};
    /// use tracing::{Span, info_span};
    ///
    /// let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// let job = Scope::new(lp);
    /// job.instrument(lp, info_span!("job"));
    /// job.enter(lp, |lp| {
    ///     lp.set_immediate(|_| assert_eq!(Span::current().metadata().unwrap().name(), "job"))
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn instrument(self, lp: &mut Loop, span: Span) {
        let Some(top) = lp.registry.scopes.find(self).filter(|_| !span.is_none()) else { return };
        let earlier =
            lp.dispatch.swap_ambient(None).and_then(|it| (it as Box<dyn Any>).downcast().ok());
        let mut spans: Box<Spans> = earlier.unwrap_or_else(|| {
            // The running callback began unobserved, so it takes another to leave its span.
            lp.shared(|lp| lp.next_tick(|_| {}));
            Box::default()
        });
        let giver = |spans: &Spans, scope| spans.by_scope.get(&scope).map(|it| it.1);
        let replaced = giver(&spans, self);
        for key in lp.registry.scopes.subtree(top, |_| true) {
            let scope = lp.registry.scopes.handle(key);
            if giver(&spans, scope) == replaced {
                spans.by_scope.insert(scope, (span.clone(), self));
            }
        }
        let applies_now = giver(&spans, lp.scope()) == Some(self);
        lp.dispatch.swap_ambient(Some(spans));
        if applies_now {
            lp.tell_ambient(lp.current(), Ambient::enter);
        }
    }
}
