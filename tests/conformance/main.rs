//! Replays traces recorded from other systems, through the public API.
//!
//! They are read from `tests/corpus`, or from the folder that `PHASELOOP_CORPUS` names.

#[cfg(feature = "web")]
mod browser;
mod corpus;
mod libuv;
mod node;
mod resilience;
mod script;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn libuv() {
    corpus::replay_all("libuv.jsonl", libuv::replay);
}

#[test]
fn node() {
    corpus::replay_all("node.jsonl", node::replay);
}

#[test]
fn node_intervals() {
    corpus::replay_all("node-intervals.jsonl", node::replay);
}

#[test]
#[cfg(feature = "web")]
fn browser() {
    corpus::replay_all("browser.jsonl", browser::replay);
}

#[test]
fn resilience_breaker() {
    corpus::replay_all("resilience-breaker.jsonl", resilience::replay_breaker);
}

#[test]
fn resilience_limiter() {
    corpus::replay_all("resilience-limiter.jsonl", resilience::replay_limiter);
}

#[test]
fn resilience_backoff() {
    corpus::replay_all("resilience-backoff.jsonl", resilience::replay_backoff);
}
