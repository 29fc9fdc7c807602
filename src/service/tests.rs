//! Tests that the chart lets each server list and watch every kind that it caches.

use serde_json::{Value, json};
use testbed::{Run, repository, tool};

use crate::cache::Stores;
use crate::model::k8s::meta::group_of;
use crate::state::{ClusterCache, WorkloadCache};

fn rules(account: &str) -> Vec<Value> {
    let rendered = tool("kubernetes", "helm")
        .args(["template", "plimsoll", "--kube-version=1.30.0"])
        .arg(repository("charts/plimsoll"))
        .succeed();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let own = objects.iter().filter(|object| {
        [account, "plimsoll-reports"]
            .iter()
            .any(|name| object["metadata"]["name"] == *name)
    });
    own.filter_map(|role| role["rules"].as_array().cloned())
        .flatten()
        .collect()
}

fn assert_granted(account: &str, stores: &Stores) {
    let rules = rules(account);
    for (kind, _) in stores.healths() {
        let resource = kind.resource;
        let grants = |rule: &Value| {
            let has =
                |field: &str, item: &str| rule[field].as_array().unwrap().contains(&json!(item));
            has("apiGroups", group_of(resource.api_version))
                && has("resources", resource.plural)
                && has("verbs", "list")
                && has("verbs", "watch")
                && (rule["resourceNames"].is_null()
                    || resource.name.is_some_and(|name| has("resourceNames", name)))
        };
        assert!(
            rules.iter().any(grants),
            "{account} may not watch {resource}"
        );
    }
}

#[test]
fn the_chart_grants_every_kind_that_is_needed() {
    assert_granted("plimsoll-webhook", &ClusterCache::new("", []).stores);
    assert_granted(
        "plimsoll-watcher",
        WorkloadCache::new("", &[], Default::default()).stores(),
    );
}
