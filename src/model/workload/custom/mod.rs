//! What is known of custom resources that make pods: a table of kinds, and what the chart value `customKinds` adds.

mod kind;
pub mod layout;
pub mod path;
pub mod reports;
#[cfg(test)]
mod tests;

pub use self::kind::CustomKind;
