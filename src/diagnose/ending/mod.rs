//! Decides whether and when a deploy is ended. That happens only if the deploy itself is wrong, and Plimsoll can
//! show why.
//!
//! `evidence` compares a failing revision with the last good one, and `timer` tracks how long the problem has
//! lasted. `decide` combines both with the policy, for the watcher and for `plimsoll wait`. The watcher then sets
//! the status `conditions` that make deploy tools fail. `window` says for how long they are set, which depends on
//! the deploy's other `rollouts`. A Job has no such conditions, and `hooks` says which may be failed instead.

pub mod conditions;
mod decide;
pub(super) mod evidence;
pub mod hooks;
pub mod rollouts;
#[cfg(test)]
mod tests;
mod timer;
mod window;

pub use self::decide::{Terms, Waiter, advance};
pub use self::timer::Timer;
pub use self::window::SignalPeriod;
