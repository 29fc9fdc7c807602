//! Parses the policy's ConfigMap into a `Policy`. An error names the line and the key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Policy, SAFE_TO_EVICT, slips};
use crate::input::yaml::{self, DocumentError, RepeatedKeys};
use crate::model::text::{closest, likely_meant};

/// The ConfigMap's keys. The later one takes precedence.
pub const KEYS: [&str; 2] = ["chart.yaml", "policy.yaml"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PolicyError {
    #[error("{0}, {1}")]
    In(String, DocumentError),
    #[error("Plimsoll does not read the ConfigMap key \"{0}\"; did you mean \"{1}\"?")]
    MisspeltKey(String, &'static str),
}

/// `checks` are the names of the checks that exist.
pub fn from_config_map(
    data: &BTreeMap<String, String>,
    checks: &[&str],
) -> Result<Policy, PolicyError> {
    for key in data.keys() {
        if let Some(meant) = likely_meant(key, KEYS) {
            return Err(PolicyError::MisspeltKey(key.clone(), meant));
        }
    }
    let texts = KEYS
        .iter()
        .filter_map(|key| Some((*key, data.get(*key)?.as_bytes())));
    let (mut policy, defaults) = (from_layers(texts, checks)?, defaults());
    let others = data.keys().filter(|key| !KEYS.contains(&key.as_str()));
    policy
        .slips
        .extend(others.filter_map(|key| slips::of_other_key(key, &defaults)));
    Ok(policy)
}

fn defaults() -> Value {
    serde_json::to_value(Policy::default()).unwrap_or_default()
}

/// Merges named YAML texts over the defaults. Later texts take precedence.
pub fn from_layers<'a>(
    layers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    checks: &[&str],
) -> Result<Policy, PolicyError> {
    let mut merged = defaults();
    let mut policy = Policy::default();
    let mut written = Value::Null;
    for (name, text) in layers {
        policy = lay_over([&mut merged, &mut written], text, checks)
            .map_err(|error| PolicyError::In(name.into(), error))?
            .unwrap_or(policy);
    }
    policy.names_safe_to_evict = written["protect"]["annotations"][SAFE_TO_EVICT].is_string();
    policy.slips = slips::of_policy(&policy, &written);
    // Of all the slips, this is the one that would deny good workloads.
    let ceiling = &mut policy.capacity.ceiling.0;
    ceiling.retain(|name, amount| !slips::is_tiny(name, *amount));
    Ok(policy)
}

/// Merges one text into `merged`, which includes the defaults, and into `written`, which does not.
fn lay_over(
    [merged, written]: [&mut Value; 2],
    text: &[u8],
    checks: &[&str],
) -> Result<Option<Policy>, DocumentError> {
    let documents = yaml::parse(text, RepeatedKeys::Refused)?;
    let layer = match documents.as_slice() {
        [] => return Ok(None),
        [layer] if layer.is_map() => layer,
        [layer] => {
            return Err(DocumentError::new(
                layer.line,
                "the policy must be a YAML map, such as \"mode: warn\"",
            ));
        }
        [_, second, ..] => {
            return Err(DocumentError::new(
                second.line,
                "the policy must be one YAML document; remove the ---",
            ));
        }
    };
    let at = |path: String, cause: &str| {
        DocumentError::new(layer.line_of(&path), format!("{path}: {cause}"))
    };
    let read = |values: Value| {
        let mut whole = merged.clone();
        merge(&mut whole, values.clone());
        serde_path_to_error::deserialize(whole).map(|policy: Policy| (policy, values))
    };
    // A stored policy may have an unquoted `y` or `n` as a string, as in `namespaces: [n]`. Kubernetes' YAML
    // reads those as booleans, so they are read as strings if that makes an invalid policy valid.
    let (policy, values) = read(layer.to_json())
        .or_else(|error| read(layer.to_json_quoting(&["y", "Y", "n", "N"])).or(Err(error)))
        .map_err(|error| {
            at(
                error.path().to_string(),
                &reword(&error.inner().to_string()),
            )
        })?;
    merge(merged, values.clone());
    merge(written, values);
    if let Some((path, name)) = unknown_check(&policy, checks) {
        return Err(at(path, &unknown("check", name, checks)));
    }
    match mistake(&policy) {
        Some((path, cause)) => Err(at(path, cause)),
        None => Ok(Some(policy)),
    }
}

/// Maps merge key by key and anything else is replaced. A section left empty changes nothing.
fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer.into_iter() {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(_) | Value::Array(_), Value::Null) => {}
        (base, layer) => *base = layer,
    }
}

fn unknown_check<'a>(policy: &'a Policy, known: &[&str]) -> Option<(String, &'a str)> {
    let overridden = policy
        .overrides
        .iter()
        .enumerate()
        .map(|(index, entry)| (format!("overrides[{index}].checks"), &entry.checks));
    overridden
        .chain([("checks".into(), &policy.checks)])
        .find_map(|(path, checks)| {
            let name = checks.keys().find(|name| !known.contains(&name.as_str()))?;
            Some((format!("{path}.{name}"), name.as_str()))
        })
}

fn unknown(noun: &str, word: &str, valid: &[&str]) -> String {
    let nearest = closest(word, valid.iter().copied()).map_or("", |(_, option)| option);
    format!(
        "unknown {noun} \"{word}\"; did you mean \"{nearest}\"? (valid: {})",
        valid.join(", ")
    )
}

/// Finds a well-formed value that would deny or protect every pod.
fn mistake(policy: &Policy) -> Option<(String, &'static str)> {
    let mut ceilings = policy.capacity.ceiling.0.iter();
    if let Some((name, _)) =
        ceilings.find(|(name, most)| !most.is_positive() && !name.contains('/'))
    {
        return Some((
            format!("capacity.ceiling.{name}"),
            "a ceiling of 0 would deny every pod; write null to have no ceiling",
        ));
    }
    let overrides = policy.overrides.iter().enumerate();
    let overridden = overrides.filter_map(|(index, entry)| {
        let rules = entry.protect.as_ref()?.rules.as_ref()?;
        Some((format!("overrides[{index}].protect.rules"), rules))
    });
    overridden
        .chain([("protect.rules".into(), &policy.protect.rules)])
        .find_map(|(path, rules)| {
            let index = rules
                .iter()
                .position(|rule| rule.owner_kind.is_none() && rule.pod_selector.is_none())?;
            Some((
                format!("{path}[{index}]"),
                "a rule needs ownerKind or podSelector, or it would protect every pod",
            ))
        })
}

/// Rewrites serde's error message in an admin's words, and suggests the nearest valid spelling.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let start = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    if let (Some((_, noun)), Some(word)) = (start, quoted.next()) {
        return unknown(noun, word, &quoted.collect::<Vec<_>>());
    }
    let needs_quotes = message.ends_with("expected a string")
        && !message.contains("map")
        && !message.contains("sequence");
    let plainer = message
        .replace('`', "\"")
        .replace("a sequence", "a list")
        .replace("u32", "a whole number")
        .replace("string or map", "a name")
        .replace("a boolean", "true or false");
    if needs_quotes {
        format!("{plainer}; put the value in quotes")
    } else {
        plainer
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::map::Labels;
    use crate::policy::{Action, Mode, Preset};

    fn load(chart: &str, policy: &str) -> Result<Policy, String> {
        let data = [
            ("chart.yaml".into(), chart.into()),
            ("policy.yaml".into(), policy.into()),
        ];
        from_config_map(&data.into(), &["node-size", "quota", "units"])
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_stored_policy_with_y_or_n_as_text_opens_unchanged() {
        let text = "allowSkip: no\nexempt: {namespaces: [n, Y]}\nprotect: {annotations: {a: y}}";
        let quoted =
            "allowSkip: false\nexempt: {namespaces: ['n', 'Y']}\nprotect: {annotations: {a: 'y'}}";
        assert_eq!(load("", text), Ok(load("", quoted).unwrap()));
        assert!(!load("", "allowSkip: n").unwrap().allow_skip);
    }

    #[test]
    fn the_admins_key_wins_key_by_key_and_replaces_lists() {
        let chart =
            "mode: warn\nchecks: {quota: warn}\nprotect: {presets: [job, spark], maxDuration: 1h}";
        let own = "checks: {units: ignore}\nnodes:\nprotect:\n  presets: [airflow]\n  maxDuration: null\n  annotations: {a: b}";
        let policy = load(chart, own).unwrap();
        assert_eq!((policy.mode, policy.checks.len()), (Mode::Warn, 2));
        assert_eq!(
            (policy.protect.presets, policy.protect.max_duration),
            (vec![Preset::Airflow], None)
        );
        assert_eq!(policy.protect.annotations.len(), 4);
        assert_eq!(load("# nothing\n{}", ""), Ok(Policy::default()));
    }

    #[test]
    fn later_overrides_win_and_only_where_they_match() {
        let policy = load(
            "",
            "overrides:\n- {namespaceSelector: {}, mode: warn, checks: {quota: ignore}}\n\
             - {namespaceSelector: {matchLabels: {tier: prod}}, mode: enforce, protect: {blockDrain: true}}",
        )
        .unwrap();
        let prod: Labels = [("tier", "prod".into())].into_iter().collect();
        assert_eq!(
            (policy.mode_in(&prod), policy.mode_in(&Labels::new())),
            (Mode::Enforce, Mode::Warn)
        );
        assert_eq!(policy.action_in(&prod, "quota"), Some(Action::Ignore));
        assert!(
            policy.protection_in(&prod, false).block_drain
                && !policy.protection_in(&Labels::new(), false).block_drain
        );
    }

    #[test]
    fn each_kind_of_mistake_names_its_line_its_key_and_the_fix() {
        for (text, expected) in [
            (
                "mode: warn\ncapacty: {}",
                "line 2: capacty: unknown key \"capacty\"; did you mean \"capacity\"?",
            ),
            (
                "allowSkip: n\nmode: enforced",
                "line 2: mode: unknown value \"enforced\"",
            ),
            (
                "mode: enforced",
                "line 1: mode: unknown value \"enforced\"; did you mean \"enforce\"?",
            ),
            (
                "checks:\n  node_size: warn",
                "line 2: checks.node_size: unknown check \"node_size\"; did you mean \"node-size\"?",
            ),
            (
                "\nallowSkip: maybe",
                "line 2: allowSkip: invalid type: string \"maybe\", expected true or false",
            ),
            (
                "capacity:\n  ceiling:\n    memory: 4GB",
                "line 3: capacity.ceiling.memory: \"4GB\" is not a quantity",
            ),
            (
                "capacity:\n  ceiling:\n    cpus: 4",
                "did you mean \"cpu\"?",
            ),
            ("capacity: {ceiling: {cpu: 0}}", "would deny every pod"),
            (
                "capacity:\n  remember: 7",
                "line 2: capacity.remember: \"7\" is not a duration",
            ),
            (
                "protect:\n  annotations:\n    a: true",
                "put the value in quotes",
            ),
            (
                "protect:\n  annotations:\n    a b: c",
                "is not a valid label",
            ),
            (
                "protect:\n  rules:\n  - {}",
                "line 3: protect.rules[0]: a rule needs",
            ),
            (
                "overrides:\n- namespaceSelector:\n    team: a",
                "line 3: overrides[0].namespaceSelector.team: unknown key",
            ),
            (
                "overrides:\n- namespaceSelector:\n    matchExpressions:\n    - {key: a, operator: In}",
                "line 4: overrides[0]",
            ),
            (
                "checks:\n  units: warn\n  quota: off",
                "line 3: checks.quota: ",
            ),
            (
                "diagnose:\n  stallAfter:\n    Crashloop: 5m",
                "line 3: diagnose.stallAfter.Crashloop: unknown value",
            ),
            (
                "mode: warn\nmode: enforce",
                "line 2: the key \"mode\" is given twice",
            ),
            (
                "mode: warn\n---\nmode: warn",
                "line 3: the policy must be one YAML document",
            ),
            ("warn", "line 1: the policy must be a YAML map"),
        ] {
            let error = load("", text).unwrap_err();
            assert!(
                error.starts_with("policy.yaml, ") && error.contains(expected),
                "{text:?} gave {error:?}"
            );
        }
        let misnamed = from_config_map(&[("policy.yml".into(), String::new())].into(), &[]);
        assert_eq!(
            misnamed,
            Err(PolicyError::MisspeltKey("policy.yml".into(), "policy.yaml"))
        );
    }
}
