//! The names of a simulated network, which take the place of the system's resolver.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::locking::lock;
use crate::runtime::Loop;
use crate::work::Cancellation;

type Found = io::Result<Vec<IpAddr>>;

#[derive(Clone, Default)]
pub(crate) struct Directory(Arc<Mutex<BTreeMap<String, Vec<IpAddr>>>>);

impl Directory {
    pub(crate) fn serve(&self, lp: &mut Loop) {
        *lp.singleton() = Some(self.clone());
    }

    pub(crate) fn set(&self, name: &str, addresses: Vec<IpAddr>) {
        self.names().insert(name.to_ascii_lowercase(), addresses);
    }

    /// The pool job that looks `host` up: `system`, unless the loop has a directory.
    pub(super) fn in_place_of<F: FnOnce(&Cancellation) -> Found + Send>(
        lp: &mut Loop,
        host: &str,
        system: F,
    ) -> impl FnOnce(&Cancellation) -> Found + Send + use<F> {
        let simulated = lp.singleton::<Option<Self>>().clone().map(|own| (own, host.to_owned()));
        move |cancellation| match simulated {
            Some((own, host)) => Ok(own.names().get(&host).cloned().unwrap_or_default()),
            None => system(cancellation),
        }
    }

    fn names(&self) -> MutexGuard<'_, BTreeMap<String, Vec<IpAddr>>> {
        lock(&self.0)
    }
}
