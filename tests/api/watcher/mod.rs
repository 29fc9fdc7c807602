//! The watcher: Diagnoses, the signals that end a deploy, node retirement, the Report and the metrics.
//! No container runs in this tier, so the problems are pods that cannot be created or scheduled.

mod autoscalers;
mod diagnoses;
mod metrics;
mod nodes;
mod report;
mod signals;
