//! What a client does between an answer and its callback: it follows redirects, and decodes gzip.

use std::rc::Rc;

use super::dispatch::Dispatcher;
use super::fetch::{Answer, Fetch, Sequel};
use crate::Loop;
use crate::http::proto::request::Origin;

impl Dispatcher {
    /// Submits a request for the first time.
    pub(super) fn begin(self: &Rc<Self>, lp: &mut Loop, origin: &Origin, fetch: Fetch) {
        if let Some(record) = fetch.record(lp) {
            record.sequel = Some(Rc::clone(self) as _);
            #[cfg(feature = "gzip")]
            {
                record.accepts_gzip = self.settings.asks_for_gzip && super::decoding::suits(record);
            }
        }
        self.submit(lp, origin, fetch);
    }
}

impl Sequel for Dispatcher {
    #[cfg_attr(
        not(any(feature = "gzip", feature = "redirects")),
        expect(unused_variables, reason = "each step has its feature")
    )]
    fn review(self: Rc<Self>, lp: &mut Loop, fetch: Fetch, answer: Answer) -> Option<Answer> {
        #[cfg(feature = "redirects")]
        let answer = self.follow(lp, fetch, answer)?;
        #[cfg(feature = "gzip")]
        let answer = super::decoding::decode(lp, fetch, answer, self.settings.max_body)?;
        Some(answer)
    }
}
