//! Tests that need no cluster: `plimsoll check` on files, the command line itself, and the rendered chart.

mod chart;
mod check;
mod clusters;
mod formats;
mod layout;
mod references;
mod shipping;
mod wiring;
