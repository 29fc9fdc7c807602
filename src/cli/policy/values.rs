//! Flattens a policy into its values, and finds the file and line that set each one.

use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::policy_file::WrittenPolicy;
use crate::fit::checks;
use crate::input::yaml::Located;
use crate::model::map::Labels;

#[derive(Serialize)]
pub struct Setting {
    pub key: String,
    value: Value,
    /// `default`, `policy.yaml:3` or `policy.yaml:7 (overrides[0])`.
    pub source: String,
}

impl Setting {
    pub fn shown(&self) -> String {
        self.value
            .as_str()
            .map_or_else(|| self.value.to_string(), String::from)
    }
}

/// A policy file, or one entry of its `overrides`.
struct Layer<'a> {
    file: &'a str,
    /// The index in `overrides`, if this is an override.
    entry: Option<usize>,
    keys: &'a Located,
}

/// Lists the values. Given a namespace's labels, it applies the overrides; otherwise it lists them as written.
pub fn of(written: &WrittenPolicy, namespace: Option<&Labels>) -> serde_json::Result<Vec<Setting>> {
    let policy = &written.policy;
    let mut whole = serde_json::to_value(policy)?;
    let mut layers: Vec<Layer<'_>> = written
        .layers
        .iter()
        .map(|(file, keys)| Layer {
            file,
            entry: None,
            keys,
        })
        .collect();
    for check in checks::ALL {
        let action = match namespace {
            Some(labels) => policy.action_in(labels, check.name),
            None => policy.checks.get(check.name).copied(),
        };
        whole["checks"][check.name] = json!(action.unwrap_or(check.default));
    }
    let overrides = written
        .layers
        .iter()
        .rev()
        .find_map(|(file, keys)| Some((file, keys.get("overrides")?.items()?)));
    if let Some(labels) = namespace {
        whole["mode"] = json!(policy.mode_in(labels));
        whole["protect"] = json!(policy.protection_in(labels, false));
        whole["diagnose"] = json!(policy.diagnose_in(labels));
        whole["overrides"] = json!({});
    }
    if let (Some((file, entries)), Some(labels)) = (overrides, namespace) {
        for (index, (parsed, keys)) in policy.overrides.iter().zip(entries).enumerate() {
            if parsed.namespace_selector.0.matches(labels) {
                layers.push(Layer {
                    file,
                    entry: Some(index),
                    keys,
                });
            }
        }
    }
    let mut settings = Vec::new();
    flatten(&whole, &mut Vec::new(), &layers, &mut settings);
    Ok(settings)
}

fn flatten<'a>(
    value: &'a Value,
    path: &mut Vec<&'a str>,
    layers: &[Layer<'_>],
    into: &mut Vec<Setting>,
) {
    let Value::Object(entries) = value else {
        let written = layers
            .iter()
            .rev()
            .find_map(|layer| layer.setting(path, value));
        return into.push(written.unwrap_or_else(|| Setting {
            key: path.join("."),
            value: value.clone(),
            source: "default".into(),
        }));
    };
    for (key, value) in entries {
        path.push(key);
        flatten(value, path, layers, into);
        path.pop();
    }
}

impl Layer<'_> {
    /// The setting, if this layer has the key. A list is shown as written, because parsing changes some entries.
    fn setting(&self, path: &[&str], value: &Value) -> Option<Setting> {
        let written = path.iter().try_fold(self.keys, |keys, key| keys.get(key))?;
        // A key that is left empty changes nothing, unless it removes a value.
        if written.to_json().is_null() && !value.is_null() {
            return None;
        }
        let mut source = format!("{}:{}", self.file, written.line);
        source.extend(self.entry.map(|index| format!(" (overrides[{index}])")));
        Some(Setting {
            key: path.join("."),
            value: if value.is_array() {
                written.to_json()
            } else {
                value.clone()
            },
            source,
        })
    }
}
