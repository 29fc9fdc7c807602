//! Whether and when a deploy is ended. A deploy is ended only when the deploy itself is wrong, and
//! Plimsoll can show why.
//!
//! `evidence` weighs a fault against the last good revision. `timer` follows a trouble through time.
//! `decide` puts the two together with the policy, and both the watcher and `plimsoll wait` call it
//! through `advance`. `conditions` are the signals by which the watcher tells the deploy tools.

pub mod conditions;
mod decide;
pub(super) mod evidence;
#[cfg(test)]
mod tests;
mod timer;

pub use self::decide::{Terms, advance};
pub use self::timer::Timer;
