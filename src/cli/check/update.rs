//! Comparing a manifest with the object that applying it would change.

use serde_json::Value;

use crate::model::quantity::Quantity;
use crate::model::workload::{Kind, Workload};

pub struct Existing {
    pub workload: Workload,
    template: Value,
}

pub struct Update {
    pub old: Workload,
    pub changes_template: bool,
}

fn template_of(kind: Kind, object: &Value) -> &Value {
    match kind {
        Kind::Pod => &object["spec"],
        Kind::CronJob => &object["spec"]["jobTemplate"]["spec"]["template"],
        _ => &object["spec"]["template"],
    }
}

impl Existing {
    pub fn new(kind: Kind, object: &Value) -> serde_json::Result<Self> {
        Ok(Self {
            workload: Workload::parse(kind, object)?,
            template: template_of(kind, object).clone(),
        })
    }
}

/// Gives `new` what an apply would keep of the object. A manifest leaves out the defaults
/// that the API server has filled in, so "equal" here is "says nothing that the object does not".
pub fn align(
    new: &mut Workload,
    manifest: &Value,
    Existing {
        workload: mut old,
        template,
    }: Existing,
) -> Update {
    if new.kind.is_long_running() && manifest["spec"]["replicas"].is_null() {
        new.pod_sets[0].count = old.replicas();
    }
    let (was, now) = (old.pod(), new.pod());
    let keeps_its_demands = new.kind == Kind::Pod
        || (was
            .all_containers()
            .map(|c| &c.resources)
            .eq(now.all_containers().map(|c| &c.resources))
            && (
                &was.node_selector,
                &was.affinity,
                &was.tolerations,
                &was.resources,
            ) == (
                &now.node_selector,
                &now.affinity,
                &now.tolerations,
                &now.resources,
            )
            && was.scheduling_gates.len() == now.scheduling_gates.len());
    let is_unchanged = keeps_its_demands && is_within(template_of(new.kind, manifest), &template);
    if is_unchanged {
        old.pod_sets[0].template = new.pod_sets[0].template.clone();
    }
    Update {
        old,
        changes_template: !is_unchanged,
    }
}

fn is_within(part: &Value, whole: &Value) -> bool {
    let quantity = |value: &Value| <Quantity as serde::Deserialize>::deserialize(value).ok();
    match (part, whole) {
        (Value::Object(part), _) => part
            .iter()
            .all(|(key, value)| is_within(value, &whole[key])),
        (Value::Array(part), _) => part
            .iter()
            .enumerate()
            .all(|(index, value)| is_within(value, &whole[index])),
        (_, Value::Null) => [Value::from(""), false.into(), 0.into()].contains(part),
        _ => part == whole || quantity(part).is_some_and(|amount| Some(amount) == quantity(whole)),
    }
}
