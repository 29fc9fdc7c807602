//! Follows a Helm release for `wait --release`.
//!
//! Helm stores each revision of a release in a Secret, which holds its status and manifests (`records`). A
//! `HelmRelease` follows one revision: it lists the workloads, and notices a failure, rollback or upgrade. If the user
//! may not read the records, the workloads are found by Helm's `annotations` instead. `holdups` says what else Helm
//! may be waiting for.
//!
//! The other two modules make it safe to interrupt Helm. `rollbacks` holds the interrupt back while Helm is rolling
//! back, and `hooks` does the cleanup that an interrupted Helm skips.

mod annotations;
mod holdups;
mod hooks;
mod records;
mod release;
mod rollbacks;

pub use self::holdups::Holdups;
pub use self::release::{HelmRelease, RevisionState};
pub use self::rollbacks::Rollbacks;
