//! Promises that need a real API server, controllers and scheduler, but no kubelet.

mod autoscalers;
mod broken_cluster;
mod case;
mod certificates;
mod changed_pods;
mod cli;
mod custom_kinds;
mod differential;
mod docs;
mod growth;
mod helm;
mod http;
mod metrics;
mod nodes;
mod outage;
mod policy;
mod protection;
mod quota;
mod signals;
mod size;
mod spellings;
mod tenant_commands;
mod updates;
mod waiting;
mod watcher;
mod whole_applies;
