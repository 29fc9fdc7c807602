//! The rights that the chart grants only on request, and whether a policy needs them.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, ApiError};
use crate::policy::Policy;

/// What the policy asks for and the watcher may not do, as sentences.
///
/// `user` is the watcher's name; `None` asks about the caller.
pub async fn missing(
    api: &Api,
    policy: &Policy,
    user: Option<&str>,
) -> Result<Vec<String>, ApiError> {
    let retire = (
        policy.nodes.retire.enabled,
        "nodes.retire.enabled",
        "retireNodes",
    );
    let needs = [
        (retire, "patch", "nodes", ""),
        (retire, "create", "pods", "eviction"),
        (
            (
                policy.nodes.delete_never_joined,
                "nodes.deleteNeverJoined",
                "deleteNodes",
            ),
            "delete",
            "nodes",
            "",
        ),
    ];
    let mut missing = Vec::new();
    for ((_, key, value), verb, resource, subresource) in
        needs.into_iter().filter(|((needed, ..), ..)| *needed)
    {
        let mut spec = json!({"resourceAttributes": {"verb": verb, "resource": resource, "subresource": subresource}});
        let reviews = user.map_or("selfsubjectaccessreviews", |user| {
            spec["user"] = user.into();
            spec["groups"] = json!(["system:serviceaccounts", "system:authenticated"]);
            "subjectaccessreviews"
        });
        let answer = api
            .send(
                Method::POST,
                &format!("/apis/authorization.k8s.io/v1/{reviews}"),
                &json!({"spec": spec}),
            )
            .await?;
        if serde_json::from_slice::<Value>(&answer)?["status"]["allowed"] != true {
            let what = format!("{resource}/{subresource}");
            let what = what.trim_end_matches('/');
            missing.push(format!(
                "{key} needs the right to {verb} {what}; set the chart value watcher.rights.{value}=true"
            ));
        }
    }
    Ok(missing)
}
