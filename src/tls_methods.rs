//! The methods that the `tls` feature gives to types outside its module, which an outside crate
//! could not add.

use crate::runtime::Loop;
use crate::stream::Stream;
use crate::tls::Session;

impl Stream {
    /// What its TLS handshake agreed, while it is open. It needs the `tls` feature.
    pub fn tls_session(self, lp: &Loop) -> Option<Session<'_>> {
        Session::of(lp, self)
    }
}
