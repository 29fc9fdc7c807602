//! The commands `check`, `wait`, `why` and `policy` against a live cluster, as an admin and as a tenant.

mod credentials;
mod helm;
mod live_cluster;
mod releases;
mod spellings;
mod tenant_commands;
mod waiting;
