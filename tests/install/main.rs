//! Tests of the chart and the image on a real kubelet, under the faults that make webhooks break clusters.
//!
//! `scripts/test` runs the two modules below side by side, each on a separate cluster.

/// Tests that put an installed Plimsoll through faults.
mod running {
    mod certificates;
    mod faults;
    mod tenants;
}
/// Tests that install, upgrade and uninstall Plimsoll, or do without it.
mod setup {
    mod earlier_install;
    mod lifecycle;
    mod nothing_installed;
    mod upgrade;
}
mod site;
