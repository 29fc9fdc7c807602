//! Whether and when a deploy is ended. A deploy is ended only when the deploy itself is wrong, and
//! Plimsoll can show why.
//!
//! `evidence` weighs a fault against the last good revision. `timer` follows a trouble through time.
//! `decide` puts the two together with the policy, and both the watcher and `plimsoll wait` call it
//! through `advance`. `conditions` are the signals by which the watcher tells the deploy tools.
//! `window` says for how long they stand, which depends on the deploy's other `rollouts`.

pub mod conditions;
mod decide;
pub(super) mod evidence;
pub mod rollouts;
#[cfg(test)]
mod tests;
mod timer;
mod window;

pub use self::decide::{Terms, Waiter, advance};
pub use self::timer::Timer;
pub use self::window::SignalPeriod;
