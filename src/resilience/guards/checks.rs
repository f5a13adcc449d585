//! Checking settings.

/// The rule that a setting breaks, beginning with the setting's name.
pub(crate) type Flaw = &'static str;

pub(crate) fn require(holds: bool, rule: Flaw) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(rule) }
}
