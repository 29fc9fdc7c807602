//! What `wait` knows of Helm.
//!
//! Helm stores one record for each revision of a release (`records`). A `HelmRelease` follows one of them,
//! or for a user who may not read them, goes by the `marks` on its objects. An interrupt is unsafe
//! during one of the `rollbacks`, and during one of the `hooks` it skips Helm's tidying up.

mod hooks;
mod marks;
mod records;
mod release;
mod rollbacks;

pub use self::marks::{HOOK, is_deploy_hook};
pub use self::release::{HelmRelease, Standing};
pub use self::rollbacks::Rollbacks;
