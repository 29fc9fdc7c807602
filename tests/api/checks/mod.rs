//! The checks that run at admission. Most tests ask both the webhook and `plimsoll check`, and pair
//! each doomed workload with a similar one that must be allowed.

mod changed_pods;
mod docs;
mod growth;
mod placement;
mod pod_spec;
mod quota;
mod rollbacks;
mod rollout;
mod size;
mod storage;
mod updates;
mod whole_applies;
