//! Comparing a manifest with the object that applying it would change.

use serde_json::{Value, json};

use crate::fit::inputs::rollback::TemplateChange;
use crate::model::quantity::Quantity;
use crate::model::workload::custom::path;
use crate::model::workload::defaulted::written;
use crate::model::workload::{CustomKind, Kind, Workload};

pub struct Existing {
    pub workload: Workload,
    object: Value,
    /// The template as `kubectl apply` last sent it, which tells what an apply removes.
    applied: Option<Value>,
}

pub struct LiveUpdate {
    pub old: Workload,
    pub changes_template: bool,
    /// Set if it may be a rollback.
    pub change: Option<TemplateChange>,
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
        let applied =
            object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]
                .as_str();
        let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
        Ok(Self {
            applied: applied.map(|object| template_of(kind, &object).clone()),
            workload: Workload::parse(kind, object)?,
            object: json!({"spec": object["spec"]}),
        })
    }
}

/// Compares a manifest with the existing object, and gives `new` the replicas that an apply would
/// keep. A manifest omits the defaults that the API server filled in. So its template counts as
/// unchanged if it sets nothing differently and removes nothing that was set.
pub fn align(
    new: &mut Workload,
    manifest: &Value,
    Existing {
        workload: mut old,
        object,
        applied,
    }: Existing,
) -> LiveUpdate {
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
    let [wanted, template] = [manifest, &object].map(|it| template_of(new.kind, it));
    let is_unchanged = keeps_its_demands
        && is_within(wanted, template)
        && (new.kind == Kind::Pod
            || is_within(
                &written(applied.unwrap_or_else(|| template.clone())),
                wanted,
            ));
    if is_unchanged {
        old.pod_sets[0].template = new.pod_sets[0].template.clone();
    }
    LiveUpdate {
        change: (!is_unchanged)
            .then(|| TemplateChange::of((&old, &object), (new, manifest)))
            .flatten(),
        old,
        changes_template: !is_unchanged,
    }
}

/// The same for a custom kind, whose templates the API server stores as they are sent.
pub fn align_custom(
    kind: &CustomKind,
    new: &mut Workload,
    manifest: &Value,
    stored: &Value,
) -> Option<LiveUpdate> {
    let old = kind.read(stored).ok()??;
    if let ([set], [was]) = (&mut new.pod_sets[..], &old.pod_sets[..])
        && !kind.scale_path.is_empty()
        && path::find(manifest, &kind.scale_path).is_none()
    {
        set.count = was.count;
    }
    let [wanted, present] =
        [manifest, stored].map(|object| kind.templates(object).into_iter().cloned().collect());
    let changes_template = !is_within(&wanted, &present) || !is_within(&written(present), &wanted);
    Some(LiveUpdate {
        change: changes_template
            .then(|| TemplateChange::of((&old, stored), (new, manifest)))
            .flatten(),
        old,
        changes_template,
    })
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
