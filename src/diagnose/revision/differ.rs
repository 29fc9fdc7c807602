//! Compares two pod templates field by field, and describes each difference. The values of variables, commands and
//! annotations can be secrets, so they are never shown.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::Str;
use crate::model::quantity::Quantity;
use crate::model::text::one_line;

/// The part of a template that a change affects. For a crash, the earlier variants are likelier culprits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    LostVariable,
    Command,
    Image,
    Variable,
    /// Where variables and files come from.
    Source,
    Security,
    ProbePort,
    ProbePath,
    /// A readiness probe where there was none.
    NewProbe,
    Probe,
    Limit,
    /// The pod asks for more of a resource.
    Demand,
    /// Which nodes may take the pod.
    Placement,
    PullSecrets,
    Other,
    Metadata,
}

impl Aspect {
    pub const MOVED_PROBE: &[Self] = &[Self::ProbePort, Self::ProbePath];
    pub const NEW_OR_MOVED_PROBE: &[Self] = &[Self::ProbePort, Self::ProbePath, Self::NewProbe];
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    pub aspect: Aspect,
    /// Empty for a change of the pod itself.
    pub container: Str,
    pub text: String,
}

/// The fields in which two maps differ, each with its old and new value.
fn fields<'a>(old: &'a Value, new: &'a Value) -> Vec<(&'a str, &'a Value, &'a Value)> {
    let maps = [old, new].into_iter().filter_map(Value::as_object);
    let keys: BTreeSet<&String> = maps.flat_map(|map| map.keys()).collect();
    let all = keys
        .into_iter()
        .map(|key| (key.as_str(), &old[key], &new[key]));
    all.filter(|(_, old, new)| old != new).collect()
}

/// A list as a map, by one field of its items.
fn keyed(list: &Value, key: &str) -> Value {
    let items = list.as_array().into_iter().flatten();
    let entries = items.filter_map(|item| Some((item[key].as_str()?, item.clone())));
    entries.collect()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[derive(Default)]
pub struct Differ {
    pub changes: Vec<FieldChange>,
    /// Pairs of container and variable.
    pub lost_variables: Vec<(Str, Str)>,
    /// The container that is being compared, and the prefix of its changes.
    container: (Str, String),
}

impl Differ {
    /// Compares two templates that `essence` has trimmed.
    pub fn of(old: &Value, new: &Value) -> Self {
        let mut differ = Self::default();
        differ.pod(&old["spec"], &new["spec"]);
        for (field, noun) in [("annotations", "annotation"), ("labels", "label")] {
            for (key, old, new) in fields(&old[field], &new[field]) {
                differ.hidden(Aspect::Metadata, &format!("{noun} {key}"), old, new);
            }
        }
        differ
    }

    fn push(&mut self, aspect: Aspect, text: String) {
        let (container, prefix) = &self.container;
        self.changes.push(FieldChange {
            aspect,
            container: container.clone(),
            text: one_line(&format!("{prefix}{text}"), 300),
        });
    }

    fn hidden(&mut self, aspect: Aspect, what: &str, old: &Value, new: &Value) {
        let verb = match (old, new) {
            (Value::Null, _) => "added",
            (_, Value::Null) => "removed",
            _ => "changed",
        };
        self.push(aspect, format!("{what} {verb}"));
    }

    fn shown(&mut self, aspect: Aspect, what: &str, old: &Value, new: &Value) {
        let text = match (old, new) {
            (Value::Null, _) => format!("{what}: {} added", plain(new)),
            (_, Value::Null) => format!("{what}: {} removed", plain(old)),
            _ => format!("{what}: {} -> {}", plain(old), plain(new)),
        };
        self.push(aspect, text);
    }

    fn pod(&mut self, old_spec: &Value, new_spec: &Value) {
        let lists = ["initContainers", "containers"].map(|list| new_spec[list].as_array());
        let has_several = lists.into_iter().flatten().flatten().count() > 1;
        for (field, old, new) in fields(old_spec, new_spec) {
            match field {
                "containers" | "initContainers" => self.containers(old, new, has_several),
                "resources" => self.resources(old, new),
                "volumes" => {
                    for (name, old, new) in fields(&keyed(old, "name"), &keyed(new, "name")) {
                        self.hidden(Aspect::Source, &format!("volume {name}"), old, new);
                    }
                }
                "nodeSelector" => {
                    for (key, old, new) in fields(old, new) {
                        // Removing a selector cannot keep the pod off a node.
                        let aspect = if new.is_null() {
                            Aspect::Other
                        } else {
                            Aspect::Placement
                        };
                        self.shown(aspect, &format!("nodeSelector {key}"), old, new);
                    }
                }
                "nodeName" | "runtimeClassName" | "priorityClassName" | "schedulerName" => {
                    self.shown(Aspect::Placement, field, old, new)
                }
                "affinity"
                | "tolerations"
                | "topologySpreadConstraints"
                | "resourceClaims"
                | "hostNetwork" => self.hidden(Aspect::Placement, field, old, new),
                "serviceAccountName" => self.shown(Aspect::Security, field, old, new),
                // The API server copies `serviceAccountName` to this older field.
                "serviceAccount" => {}
                "securityContext" | "hostPID" | "hostIPC" => {
                    self.hidden(Aspect::Security, field, old, new)
                }
                "imagePullSecrets" => self.hidden(Aspect::PullSecrets, field, old, new),
                _ => self.hidden(Aspect::Other, field, old, new),
            }
        }
    }

    fn containers(&mut self, old: &Value, new: &Value, has_several: bool) {
        for (name, old, new) in fields(&keyed(old, "name"), &keyed(new, "name")) {
            let label = format!("container \"{name}\"");
            if old.is_null() || new.is_null() {
                self.container = (name.into(), String::new());
                self.hidden(Aspect::Image, &label, old, new);
                self.container.1 = format!("{label}: ");
                if old.is_null() {
                    self.resources(old, &new["resources"]);
                }
            } else {
                let prefix = has_several.then(|| format!("{label}: "));
                self.container = (name.into(), prefix.unwrap_or_default());
                self.one_container(old, new);
            }
        }
        self.container = Default::default();
    }

    fn one_container(&mut self, old_container: &Value, new_container: &Value) {
        for (field, old, new) in fields(old_container, new_container) {
            match field {
                "image" => self.shown(Aspect::Image, field, old, new),
                "imagePullPolicy" => self.shown(Aspect::PullSecrets, field, old, new),
                "command" | "args" | "workingDir" => self.hidden(Aspect::Command, field, old, new),
                "env" => self.variables(old, new),
                "envFrom" | "volumeMounts" => self.hidden(Aspect::Source, field, old, new),
                "resources" => self.resources(old, new),
                "readinessProbe" | "startupProbe" | "livenessProbe" => self.probe(field, old, new),
                "securityContext" => self.hidden(Aspect::Security, field, old, new),
                "ports" => {
                    let mut ports = new.as_array().into_iter().flatten();
                    let takes_host_port = ports.any(|port| !port["hostPort"].is_null());
                    let aspect = if takes_host_port {
                        Aspect::Placement
                    } else {
                        Aspect::Other
                    };
                    self.hidden(aspect, field, old, new)
                }
                _ => self.hidden(Aspect::Other, field, old, new),
            }
        }
    }

    fn variables(&mut self, old: &Value, new: &Value) {
        for (name, old, new) in fields(&keyed(old, "name"), &keyed(new, "name")) {
            let aspect = match new {
                Value::Null => Aspect::LostVariable,
                _ if new["valueFrom"].is_null() => Aspect::Variable,
                _ => Aspect::Source,
            };
            if new.is_null() {
                self.lost_variables
                    .push((self.container.0.clone(), name.into()));
            }
            self.hidden(aspect, &format!("env {name}"), old, new);
        }
    }

    fn resources(&mut self, old: &Value, new: &Value) {
        // In a pod, a missing request copies the limit.
        let demand = |resources: &Value, name: &str| {
            let amounts = ["requests", "limits"].map(|list| resources[list][name].as_str());
            let amount = amounts.into_iter().flatten().next();
            amount.and_then(|amount| amount.parse::<Quantity>().ok())
        };
        for list in ["requests", "limits"] {
            for (name, before, after) in fields(&old[list], &new[list]) {
                let sets_demand = list == "requests" || new["requests"][name].is_null();
                let aspect = match list {
                    _ if sets_demand && demand(new, name) > demand(old, name) => Aspect::Demand,
                    "limits" => Aspect::Limit,
                    _ => Aspect::Other,
                };
                self.shown(aspect, &format!("{list}.{name}"), before, after);
            }
        }
    }

    fn probe(&mut self, name: &str, old: &Value, new: &Value) {
        let target = |probe: &Value, field: &str| {
            let handlers = ["httpGet", "tcpSocket", "grpc"].map(|kind| probe[kind].get(field));
            handlers.into_iter().flatten().next().cloned()
        };
        let is_for_readiness = name == "readinessProbe";
        let found = self.changes.len();
        for (field, aspect) in [("port", Aspect::ProbePort), ("path", Aspect::ProbePath)] {
            let (before, after) = (target(old, field), target(new, field));
            if let Some(after) = after.filter(|it| !old.is_null() && Some(it) != before.as_ref()) {
                let aspect = if is_for_readiness {
                    aspect
                } else {
                    Aspect::Probe
                };
                // A path's query may hold a token.
                let [before, after] = [before.unwrap_or_default(), after].map(|value| {
                    let path = value.as_str().and_then(|path| path.split_once('?'));
                    path.map_or(value.clone(), |(path, _)| format!("{path}?...").into())
                });
                self.shown(aspect, &format!("{name}.{field}"), &before, &after);
            }
        }
        if self.changes.len() == found {
            let is_new = is_for_readiness && old.is_null();
            let aspect = if is_new {
                Aspect::NewProbe
            } else {
                Aspect::Probe
            };
            self.hidden(aspect, name, old, new);
        }
    }
}
