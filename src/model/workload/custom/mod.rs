//! Describes the custom resources that create pods, such as RayClusters and JobSets. A `CustomKind` gives the paths of
//! a kind's pod templates, replica counts and status. The built-in descriptions are in `src/input/custom_kinds.yaml`,
//! and the chart value `customKinds` adds more.

mod kind;
pub mod layout;
pub mod path;
pub mod reports;
#[cfg(test)]
mod tests;

pub use self::kind::CustomKind;
