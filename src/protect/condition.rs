//! The CEL expression by which the API server decides whether to send a new pod to the webhook. It holds for every pod
//! that the policy protects in any namespace, and for few others. No other pod waits for the webhook.

use serde_json::json;

use super::matching::{Mark, marks};
use crate::model::k8s::selector::Operator;
use crate::policy::{Policy, ProtectionRule};

/// The API server limits what an expression may cost. Under a policy that needs a longer one, every pod is sent.
const MOST_BYTES: usize = 16 << 10;

/// A JSON string is a CEL string too.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

fn has_owner(test: &str) -> String {
    format!("object.metadata.?ownerReferences.orValue([]).exists(owner, {test})")
}

fn has_key(map: &str, key: &str) -> String {
    format!("{} in object.metadata.?{map}.orValue({{}})", quoted(key))
}

fn has_label<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let values = json!(Vec::from_iter(values));
    format!(
        "object.metadata.?labels[?{}].orValue(' ') in {values}",
        quoted(key)
    )
}

fn of_mark(mark: &Mark) -> String {
    let of_group = |group: &str| format!("owner.apiVersion.startsWith('{group}/')");
    match *mark {
        Mark::Owner(group, kind) => {
            has_owner(&format!("owner.kind == '{kind}' && {}", of_group(group)))
        }
        Mark::JobOf(group) => has_owner(&format!(
            "owner.kind.endsWith('Job') && {}",
            of_group(group)
        )),
        Mark::Label(key) => has_key("labels", key),
        Mark::LabelIs(key, value) => has_label(key, [value]),
        Mark::Annotation(key) => has_key("annotations", key),
    }
}

/// What a selector rules out with `NotIn` or `DoesNotExist` is left to the webhook.
fn of_rule(rule: &ProtectionRule) -> String {
    let mut tests = vec!["true".to_owned()];
    tests.extend(
        rule.owner_kind
            .iter()
            .map(|kind| has_owner(&format!("owner.kind == {}", quoted(kind)))),
    );
    if let Some(selector) = &rule.pod_selector {
        let labels = selector.0.match_labels.iter();
        tests.extend(labels.map(|(key, value)| has_label(key, [value.as_str()])));
        tests.extend(
            selector
                .0
                .match_expressions
                .iter()
                .filter_map(|it| match it.operator {
                    Operator::In => {
                        Some(has_label(&it.key, it.values.iter().map(|it| it.as_str())))
                    }
                    Operator::Exists => Some(has_key("labels", &it.key)),
                    _ => None,
                }),
        );
    }
    format!("({})", tests.join(" && "))
}

pub fn of(policy: &Policy) -> String {
    let (presets, rules) = policy.protected_anywhere();
    let is_server =
        has_owner("owner.?controller.orValue(false) && owner.apiVersion.startsWith('apps/')");
    let of_presets = presets.into_iter().flat_map(marks).map(of_mark);
    let is_marked = Vec::from_iter(of_presets.chain(["false".into()])).join(" || ");
    let mut any = vec![format!("(!{is_server} && ({is_marked}))")];
    any.extend(rules.into_iter().map(of_rule));
    Some(any.join(" || "))
        .filter(|it| it.len() <= MOST_BYTES)
        .unwrap_or("true".into())
}
