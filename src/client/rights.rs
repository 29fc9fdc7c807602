//! The rights that the chart grants only on request, and whether a policy needs them.

use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::object::{api, resource};
use crate::policy::Policy;

/// A policy key, the chart value that grants what it needs, and that verb and resource.
type Right = (&'static str, &'static str, &'static str, &'static str);

const TO_RETIRE: [Right; 2] = [
    ("nodes.retire.enabled", "retireNodes", "patch", "nodes"),
    (
        "nodes.retire.enabled",
        "retireNodes",
        "create",
        "pods/eviction",
    ),
];
const TO_DELETE: Right = ("nodes.deleteNeverJoined", "deleteNodes", "delete", "nodes");

/// What the policy asks for and the watcher may not do, as sentences.
///
/// `user` is the watcher's name; `None` asks about the caller.
pub async fn missing(
    client: &Client,
    policy: &Policy,
    user: Option<&str>,
) -> kube::Result<Vec<String>> {
    let needed = TO_RETIRE
        .into_iter()
        .filter(|_| policy.nodes.retire.enabled);
    let mut missing = Vec::new();
    for (key, value, verb, what) in
        needed.chain(policy.nodes.delete_never_joined.then_some(TO_DELETE))
    {
        if !is_allowed(client, user, verb, what).await? {
            missing.push(format!("{key} needs the right to {verb} {what}; set the chart value watcher.rights.{value}=true"));
        }
    }
    Ok(missing)
}

/// Whether a verb is allowed on a resource of the core group, in every namespace.
pub async fn is_allowed(
    client: &Client,
    user: Option<&str>,
    verb: &str,
    what: &str,
) -> kube::Result<bool> {
    let (plural, subresource) = what.split_once('/').unwrap_or((what, ""));
    let mut spec = json!({"resourceAttributes": {"verb": verb, "resource": plural, "subresource": subresource}});
    let mut kind = "SelfSubjectAccessReview";
    if let Some(user) = user {
        spec["user"] = user.into();
        spec["groups"] = json!(["system:serviceaccounts", "system:authenticated"]);
        kind = "SubjectAccessReview";
    }
    let reviews = resource(
        "authorization.k8s.io/v1",
        kind,
        &format!("{}s", kind.to_lowercase()),
    );
    let review = DynamicObject::new("", &reviews).data(json!({"spec": spec}));
    let answer = api(client, &reviews, "")
        .create(&PostParams::default(), &review)
        .await?;
    Ok(answer.data["status"]["allowed"] == true)
}
