//! The watcher's optional features, and whether it has the RBAC rights that each needs.

use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::object::{api, resource};
use crate::model::names;
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    EndDeploys,
    ReadLogs,
    FailJobs,
    Budgets,
    RetireNodes,
    DeleteNodes,
}

/// A verb, an API group and a resource.
type Right = (&'static str, &'static str, &'static str);

struct FeatureInfo {
    activity: &'static str,
    policy_key: &'static str,
    chart_value: &'static str,
    rights: &'static [Right],
}

impl Feature {
    const ALL: [Self; 6] = [
        Self::EndDeploys,
        Self::ReadLogs,
        Self::FailJobs,
        Self::Budgets,
        Self::RetireNodes,
        Self::DeleteNodes,
    ];

    fn describe(self) -> FeatureInfo {
        let (activity, policy_key, chart_value, rights): (_, _, _, &[Right]) = match self {
            Self::EndDeploys => (
                "ending deploys",
                "diagnose.stall",
                "endDeploys",
                &[("patch", "apps", "deployments/status")],
            ),
            Self::ReadLogs => (
                "reading logs",
                "diagnose.logLines",
                "readLogs",
                &[("get", "", "pods/log")],
            ),
            Self::FailJobs => (
                "failing Jobs",
                "diagnose.failJobs",
                "failJobs",
                &[("patch", "batch", "jobs/status")],
            ),
            Self::Budgets => (
                "blocking drains",
                "protect.blockDrain",
                "budgets",
                &[("patch", "policy", "poddisruptionbudgets")],
            ),
            Self::RetireNodes => (
                "retiring nodes",
                "nodes.retire.enabled",
                "retireNodes",
                &[("patch", "", "nodes"), ("create", "", "pods/eviction")],
            ),
            Self::DeleteNodes => (
                "deleting nodes",
                "nodes.deleteNeverJoined",
                "deleteNodes",
                &[("delete", "", "nodes")],
            ),
        };
        FeatureInfo {
            activity,
            policy_key,
            chart_value,
            rights,
        }
    }

    /// The features that the policy switches on. Ending deploys is on by default, so withholding that right is no
    /// mistake.
    pub fn asked_for(policy: &Policy) -> Vec<Self> {
        let switches = [
            (Self::ReadLogs, policy.keeps_logs_anywhere()),
            (Self::FailJobs, policy.fails_jobs_anywhere()),
            (Self::Budgets, policy.blocks_drains_anywhere()),
            (Self::RetireNodes, policy.nodes.retire.enabled),
            (Self::DeleteNodes, policy.nodes.delete_never_joined),
        ];
        switches
            .into_iter()
            .filter_map(|(feature, is_on)| is_on.then_some(feature))
            .collect()
    }
}

/// The rights that the watcher lacks.
#[derive(Default, PartialEq)]
pub struct MissingRights(Vec<(Feature, Right)>);

impl MissingRights {
    /// Asks the API server which rights `user` lacks. `None` asks about the caller.
    pub async fn read(client: &Client, user: Option<&str>) -> kube::Result<Self> {
        let mut withheld = Vec::new();
        for feature in Feature::ALL {
            for right in feature.describe().rights {
                if !is_allowed(client, user, *right).await? {
                    withheld.push((feature, *right));
                }
            }
        }
        Ok(Self(withheld))
    }

    pub fn includes(&self, feature: Feature) -> bool {
        self.0.iter().any(|(own, _)| *own == feature)
    }

    /// One sentence for each right that the policy needs and the watcher lacks.
    pub fn missing(&self, policy: &Policy) -> Vec<String> {
        let asked_for = Feature::asked_for(policy);
        let missing = self
            .0
            .iter()
            .filter(|(feature, _)| asked_for.contains(feature));
        let sentence = |(feature, (verb, _, what)): &(Feature, Right)| {
            let feature = feature.describe();
            format!(
                "{} needs the right to {verb} {what}; set the chart value watcher.rights.{}=true",
                feature.policy_key, feature.chart_value
            )
        };
        missing.map(sentence).collect()
    }

    /// The missing rights, such as `patch jobs/status`.
    pub fn rights(&self) -> Vec<String> {
        self.0
            .iter()
            .map(|(_, (verb, _, what))| format!("{verb} {what}"))
            .collect()
    }

    /// The features that are off, each with the chart value that grants its rights.
    pub fn features(&self) -> Vec<String> {
        let off = Feature::ALL
            .into_iter()
            .filter(|feature| self.includes(*feature));
        off.map(Feature::describe)
            .map(|off| format!("{} (watcher.rights.{})", off.activity, off.chart_value))
            .collect()
    }
}

/// Whether `user` has a right in every namespace. `None` asks about the caller.
pub async fn is_allowed(
    client: &Client,
    user: Option<&str>,
    (verb, group, what): Right,
) -> kube::Result<bool> {
    let (plural, subresource) = what.split_once('/').unwrap_or((what, ""));
    let mut spec = json!({"resourceAttributes": {"verb": verb, "resource": plural, "subresource": subresource, "group": group}});
    if plural == "poddisruptionbudgets" {
        spec["resourceAttributes"]["name"] = names::DRAIN_BUDGET.into();
    }
    let mut kind = "SelfSubjectAccessReview";
    if let Some(user) = user {
        spec["user"] = user.into();
        spec["groups"] = json!(["system:serviceaccounts", "system:authenticated"]);
        kind = "SubjectAccessReview";
    }
    let plural = format!("{}s", kind.to_lowercase());
    let reviews = resource("authorization.k8s.io/v1", kind, &plural);
    let review = DynamicObject::new("", &reviews).data(json!({"spec": spec}));
    let answer = api(client, &reviews, "")
        .create(&PostParams::default(), &review)
        .await?;
    Ok(answer.data["status"]["allowed"] == true)
}
