//! Makes the code in the manual run as doc tests.

#[doc = include_str!("../README.md")]
mod readme {}

// The blocks that are whole programs. `.ci/tutorial` builds and runs every step.
#[doc = include_str!("../docs/tutorial.md")]
mod tutorial {}

#[cfg(feature = "explorer")]
#[doc = include_str!("../docs/explorer.md")]
mod explorer {}

#[doc = include_str!("../docs/phases.md")]
mod phases {}

#[doc = include_str!("../docs/scopes.md")]
mod scopes {}

#[doc = include_str!("../docs/streams.md")]
mod streams {}

#[cfg(feature = "http")]
#[doc = include_str!("../docs/http.md")]
mod http {}

#[cfg(feature = "http-full")]
#[doc = include_str!("../docs/service.md")]
mod service {}

#[doc = include_str!("../docs/system.md")]
mod system {}

#[cfg(feature = "watch")]
#[doc = include_str!("../docs/watching.md")]
mod watching {}

#[doc = include_str!("../docs/debugging.md")]
mod debugging {}

#[cfg(feature = "sim")]
#[doc = include_str!("../docs/testing.md")]
mod testing {}

#[doc = include_str!("../docs/resilience.md")]
mod resilience {}

#[doc = include_str!("../docs/futures.md")]
mod futures {}

#[cfg(feature = "web")]
#[doc = include_str!("../docs/web.md")]
mod web {}

#[doc = include_str!("../docs/libraries.md")]
mod libraries {}

#[cfg(all(feature = "hyper", feature = "tracing"))]
#[doc = include_str!("../docs/ecosystem.md")]
mod ecosystem {}
