//! How the webhook and the watcher behave when the cluster misbehaves: an outage, throttling, lost rights,
//! unreadable objects, or a tenant who creates very large objects.

mod broken_cluster;
mod flow_control;
mod outage;
mod tenants;
