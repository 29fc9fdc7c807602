//! Finds the settings that are well-formed, and yet cannot do what their author meant. The webhook refuses an edit that
//! adds one. A stored policy that has one still loads, and `plimsoll status` reports it.

use serde_json::Value;

use super::{Action, Policy, ProtectionRule, Slip};
use crate::model::duration::Duration;
use crate::model::map::Resources;
use crate::model::quantity::Quantity;

fn slip(at: impl Into<String>, cause: impl Into<String>) -> Slip {
    Slip {
        at: at.into(),
        cause: cause.into(),
    }
}

/// The checks that prove nothing.
const ONLY_WARN: [&str; 4] = ["stranded", "wiring", "probes", "probe-port"];

/// A key of the ConfigMap, other than the two that are read, which looks as if it were meant to be.
pub fn of_other_key(key: &str, defaults: &Value) -> Option<Slip> {
    let names = |section: &Value, word: &str| {
        let mut keys = section.as_object().into_iter().flatten();
        keys.any(|(name, _)| name.eq_ignore_ascii_case(word))
    };
    let first = key.split('.').next()?;
    let mut sections = defaults.as_object()?.values().chain([defaults]);
    let is_meant = sections.any(|section| names(section, first))
        || [".yaml", ".yml", ".json"]
            .iter()
            .any(|end| key.ends_with(end));
    let cause = "Plimsoll does not read this key. Write the policy as YAML text under the key policy.yaml, \
                 as in policy.yaml: \"mode: warn\"";
    is_meant.then(|| slip(format!("the ConfigMap's key \"{key}\""), cause))
}

/// Whether hardly any pod would fit under this amount, as when `64m` is written for `64Gi`.
pub fn is_tiny(resource: &str, amount: Quantity) -> bool {
    let least = match resource {
        "cpu" => "250m",
        "memory" | "ephemeral-storage" => "256Mi",
        _ => return false,
    };
    amount.is_positive() && least.parse().is_ok_and(|least: Quantity| amount < least)
}

/// `written` is the policy without the defaults.
pub fn of_policy(policy: &Policy, written: &Value) -> Vec<Slip> {
    let mut slips = of_amounts(
        "capacity.ceiling",
        &policy.capacity.ceiling.0,
        "would deny nearly every pod",
    );
    for (index, shape) in written["capacity"]["nodeShapes"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let amounts = serde_json::from_value(shape["allocatable"].clone()).unwrap_or_default();
        let at = format!("capacity.nodeShapes[{index}].allocatable");
        slips.extend(of_amounts(&at, &amounts, "is less than any node has"));
    }
    slips.extend(of_exemptions(policy));
    slips.extend(of_nodes(policy, written));
    let (protect, diagnose) = (&policy.protect, &policy.diagnose);
    slips.extend(of_section(
        "",
        &policy.checks,
        &protect.rules,
        protect.max_duration,
        Some(diagnose.stall_for),
    ));
    for (index, entry) in policy.overrides.iter().enumerate() {
        let protect = entry.protect.clone().unwrap_or_default();
        slips.extend(of_section(
            &format!("overrides[{index}]."),
            &entry.checks,
            &protect.rules.unwrap_or_default(),
            protect.max_duration.flatten(),
            entry.diagnose.as_ref().and_then(|it| it.stall_for),
        ));
    }
    slips
}

fn of_amounts(at: &str, amounts: &Resources, effect: &str) -> Vec<Slip> {
    let tiny = amounts
        .iter()
        .filter(|(name, amount)| is_tiny(name, **amount));
    let found = tiny.map(|(name, amount)| {
        let example = if name == "cpu" { "64" } else { "64Gi" };
        slip(
            format!("{at}.{name}"),
            format!("{amount} {effect}; check its unit, and write it like {example}"),
        )
    });
    found.collect()
}

fn of_exemptions(Policy { exempt, .. }: &Policy) -> Vec<Slip> {
    let is_of_namespace = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*');
    let nothing =
        |at: &str, name: &str, hint: &str| slip(at, format!("\"{name}\" matches nothing; {hint}"));
    let mut slips = Vec::new();
    for name in exempt
        .namespaces
        .iter()
        .filter(|it| it.is_empty() || !it.chars().all(is_of_namespace))
    {
        let hint =
            "write each namespace as a list item of its own, in lower case, with * for any text";
        slips.push(nothing("exempt.namespaces", name, hint));
    }
    let is_no_account = |name: &&String| {
        let account = name.strip_prefix("system:serviceaccount:");
        name.starts_with("system:serviceaccounts")
            || account.is_some_and(|it| !it.contains([':', '*']))
    };
    for name in exempt.users.iter().filter(is_no_account) {
        slips.push(nothing(
            "exempt.users",
            name,
            "a service account is the user system:serviceaccount:NAMESPACE:NAME",
        ));
    }
    for name in exempt
        .groups
        .iter()
        .filter(|it| it.starts_with("system:serviceaccount:"))
    {
        let hint = "a namespace's service accounts are the group system:serviceaccounts:NAMESPACE, and one of them belongs under users";
        slips.push(nothing("exempt.groups", name, hint));
    }
    slips
}

fn is_zero(duration: Option<Duration>) -> bool {
    duration == Some(Duration::seconds(0))
}

fn of_nodes(Policy { nodes, .. }: &Policy, written: &Value) -> Vec<Slip> {
    let (retire, is_decided) = (
        &nodes.retire,
        written["nodes"]["retire"]["enabled"].is_boolean(),
    );
    let all = [
        (
            is_zero(retire.max_age),
            "nodes.retire.maxAge",
            "0 would retire every node; write null to have no limit",
        ),
        (
            retire.max_age.is_some() && !is_decided,
            "nodes.retire.maxAge",
            "it does nothing without nodes.retire.enabled; set that too",
        ),
        (
            retire.enabled && retire.max_concurrent == 0,
            "nodes.retire.maxConcurrent",
            "with 0, no node is retired; write 1 or more",
        ),
        (
            nodes.delete_never_joined && is_zero(Some(nodes.join_timeout)),
            "nodes.joinTimeout",
            "with 0, a new node is deleted before its kubelet can report; allow the time that a node takes to start",
        ),
    ];
    let found = all.into_iter().filter(|(holds, ..)| *holds);
    found.map(|(_, at, cause)| slip(at, cause)).collect()
}

/// The keys that both the whole policy and an override have.
fn of_section<'a>(
    prefix: &str,
    checks: impl IntoIterator<Item = (&'a String, &'a Action)>,
    rules: &[ProtectionRule],
    max_duration: Option<Duration>,
    stall_for: Option<Duration>,
) -> Vec<Slip> {
    let mut slips = Vec::new();
    let mut add = |at: &str, cause: &str| slips.push(slip(format!("{prefix}{at}"), cause));
    for (name, action) in checks {
        if ONLY_WARN.contains(&name.as_str()) && matches!(action, Action::Deny | Action::Strict) {
            add(
                &format!("checks.{name}"),
                "this check never denies; write warn or ignore",
            );
        }
    }
    for (index, rule) in rules.iter().enumerate() {
        if let Some(cause) = fault_of(rule) {
            add(&format!("protect.rules[{index}]"), cause);
        }
    }
    if is_zero(max_duration) {
        add(
            "protect.maxDuration",
            "0 would release every pod at once; write null to have no limit",
        );
    }
    if is_zero(stall_for) {
        add(
            "diagnose.stallFor",
            "no deploy tool would see a signal that expires at once; to end no deploy, write stall: false",
        );
    }
    slips
}

fn fault_of(rule: &ProtectionRule) -> Option<&'static str> {
    let is_kind = |text: &str| {
        text.starts_with(char::is_uppercase) && text.chars().all(char::is_alphanumeric)
    };
    match rule.owner_kind.as_deref() {
        Some("Deployment") => {
            Some("no pod's owner is a Deployment; write ownerKind: ReplicaSet, with a podSelector")
        }
        Some("CronJob") => {
            Some("no pod's owner is a CronJob; write ownerKind: Job, or use the preset job")
        }
        Some(kind) if !is_kind(kind) => Some(
            "ownerKind must be a kind as the pod's ownerReferences spell it, such as TaskRun, without its group",
        ),
        None if rule.pod_selector.as_ref()?.0.is_empty() => {
            Some("an empty podSelector would protect every pod")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::policy::{Policy, load};

    fn stored(key: &str, text: &str) -> Policy {
        load::from_config_map(
            &BTreeMap::from([(key.into(), text.into())]),
            &["wiring", "placement"],
        )
        .unwrap()
    }

    #[test]
    fn each_slip_still_loads_and_is_found_and_its_twin_is_not() {
        for (at, wrong, right) in [
            (
                "capacity.ceiling.memory",
                "capacity: {ceiling: {memory: 64m}}",
                "capacity: {ceiling: {memory: 64Gi}}",
            ),
            (
                "capacity.ceiling.memory",
                "capacity: {ceiling: {memory: 64}}",
                "capacity: {ceiling: {nvidia.com/gpu: 0}}",
            ),
            (
                "capacity.ceiling.cpu",
                "capacity: {ceiling: {cpu: 64m}}",
                "capacity: {ceiling: {cpu: 500m}}",
            ),
            (
                "capacity.nodeShapes[0].allocatable.memory",
                "capacity: {nodeShapes: [{name: a, allocatable: {memory: 64M}}]}",
                "capacity: {nodeShapes: [{name: a, allocatable: {memory: 64G}}]}",
            ),
            (
                "exempt.namespaces",
                "exempt: {namespaces: ['team-.*']}",
                "exempt: {namespaces: ['team-*']}",
            ),
            (
                "exempt.namespaces",
                "exempt: {namespaces: ['a, b']}",
                "exempt: {namespaces: [a, b]}",
            ),
            (
                "exempt.users",
                "exempt: {users: ['system:serviceaccount:ci']}",
                "exempt: {users: ['system:serviceaccount:ci:*']}",
            ),
            (
                "exempt.groups",
                "exempt: {groups: ['system:serviceaccount:ci']}",
                "exempt: {groups: ['system:serviceaccounts:ci']}",
            ),
            (
                "checks.wiring",
                "checks: {wiring: deny}",
                "checks: {placement: deny, wiring: ignore}",
            ),
            (
                "protect.rules[0]",
                "protect: {rules: [{ownerKind: Deployment}]}",
                "protect: {rules: [{ownerKind: ReplicaSet}]}",
            ),
            (
                "protect.rules[0]",
                "protect: {rules: [{ownerKind: batch/Job}]}",
                "protect: {rules: [{ownerKind: Job}]}",
            ),
            (
                "protect.rules[0]",
                "protect: {rules: [{podSelector: {}}]}",
                "protect: {rules: [{ownerKind: Job, podSelector: {}}]}",
            ),
            (
                "protect.maxDuration",
                "protect: {maxDuration: 0s}",
                "protect: {maxDuration: null}",
            ),
            (
                "overrides[0].diagnose.stallFor",
                "overrides: [{namespaceSelector: {}, diagnose: {stallFor: 0s}}]",
                "overrides: [{namespaceSelector: {}, diagnose: {stallFor: 1s}}]",
            ),
            (
                "nodes.retire.maxAge",
                "nodes: {retire: {maxAge: 7d}}",
                "nodes: {retire: {maxAge: 7d, enabled: false}}",
            ),
            (
                "nodes.retire.maxAge",
                "nodes: {retire: {maxAge: 0s, enabled: true}}",
                "nodes: {retire: {enabled: true}}",
            ),
            (
                "nodes.retire.maxConcurrent",
                "nodes: {retire: {maxConcurrent: 0, enabled: true}}",
                "nodes: {retire: {maxConcurrent: 0}}",
            ),
            (
                "nodes.joinTimeout",
                "nodes: {joinTimeout: 0s, deleteNeverJoined: true}",
                "nodes: {joinTimeout: 0s}",
            ),
        ] {
            let found = stored("policy.yaml", wrong).slips;
            assert_eq!(
                Vec::from_iter(found.iter().map(|it| it.at.as_str())),
                [at],
                "{wrong}"
            );
            assert_eq!(stored("policy.yaml", right).slips, [], "{right}");
        }
    }

    #[test]
    fn a_setting_beside_the_policy_is_found_and_a_note_is_not() {
        for key in ["mode", "Mode", "diagnose.stall", "stall", "config.yaml"] {
            assert_eq!(stored(key, "warn").slips.len(), 1, "{key}");
        }
        assert_eq!(stored("README", "ask the platform team").slips, []);
    }

    #[test]
    fn a_stored_ceiling_that_would_deny_everything_is_not_in_force() {
        let ceiling = stored("policy.yaml", "capacity: {ceiling: {memory: 64m, cpu: 8}}")
            .capacity
            .ceiling
            .0;
        assert!(!ceiling.has("memory") && ceiling.has("cpu"));
    }

    #[test]
    fn a_star_in_an_exemption_stands_for_any_text() {
        let policy = stored(
            "policy.yaml",
            "exempt: {namespaces: ['team-*', ci], users: ['*@example.com'], groups: ['ops:*']}",
        );
        let namespaces = ["team-a", "ci", "steam-a", "ci-2"].map(|it| policy.exempts_namespace(it));
        assert_eq!(namespaces, [true, true, false, false]);
        assert!(
            policy.exempts_user("jo@example.com", &[])
                && policy.exempts_user("jo", &["ops:east".into()])
        );
        assert!(!policy.exempts_user("jo@example.com.test", &["devops:east".into()]));
    }
}
