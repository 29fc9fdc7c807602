//! The ConfigMap that cluster-autoscaler keeps in its own namespace while it runs.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};

pub struct AutoscalerStatus;

#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    pub is_scaling_up: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatusObject {
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    status: String,
}

impl Watched for AutoscalerStatus {
    const RESOURCE: Resource = Resource::new("v1", "ConfigMap", "configmaps", Scope::AllNamespaces)
        .named("cluster-autoscaler-status")
        .optional();
    type Object = StatusObject;
    type Row = Activity;

    fn trim(object: StatusObject) -> Option<Activity> {
        // The status is YAML from 1.30 and free text before. In both, only a scale-up has this word.
        let mut words = object.data.status.split_whitespace();
        Some(Activity {
            is_scaling_up: words.any(|word| word == "InProgress"),
        })
    }

    fn affects_index(_old: &Activity, _new: &Activity) -> bool {
        false
    }
}
