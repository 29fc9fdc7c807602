//! Comparing a manifest with the object that applying it would change.

use serde_json::Value;

use crate::model::document::drop_nulls;

use crate::model::custom::path;
use crate::model::quantity::Quantity;
use crate::model::workload::{CustomKind, Kind, Workload};

pub struct Existing {
    pub workload: Workload,
    template: Value,
    /// The template as `kubectl apply` last sent it, which tells what an apply removes.
    applied: Option<Value>,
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
        let applied =
            object["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]
                .as_str();
        let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
        Ok(Self {
            applied: applied.map(|object| template_of(kind, &object).clone()),
            workload: Workload::parse(kind, object)?,
            template: template_of(kind, object).clone(),
        })
    }
}

/// Gives `new` what an apply would keep of the object. A manifest leaves out the defaults
/// that the API server has filled in, so "equal" here is "says nothing that the object does not, and
/// removes nothing that was set".
pub fn align(
    new: &mut Workload,
    manifest: &Value,
    Existing {
        workload: mut old,
        template,
        applied,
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
    let wanted = template_of(new.kind, manifest);
    let is_unchanged = keeps_its_demands
        && is_within(wanted, &template)
        && (new.kind == Kind::Pod || is_within(&written(applied.unwrap_or(template)), wanted));
    if is_unchanged {
        old.pod_sets[0].template = new.pod_sets[0].template.clone();
    }
    Update {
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
) -> Option<Update> {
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
    Some(Update {
        old,
        changes_template,
    })
}

/// What is left of a template without what the API server or kubectl put there.
fn written(mut template: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(entries) => {
                entries.retain(|key, value| !is_filled_in(key, value));
                entries.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    drop_nulls(&mut template);
    strip(&mut template);
    template
}

fn is_filled_in(key: &str, value: &Value) -> bool {
    match key {
        "imagePullPolicy"
        | "serviceAccount"
        | "hostPort"
        | "divisor"
        | "job-name"
        | "controller-uid"
        | "kubectl.kubernetes.io/restartedAt" => true,
        "terminationMessagePath" => value == "/dev/termination-log",
        "terminationMessagePolicy" => value == "File",
        "dnsPolicy" => value == "ClusterFirst",
        "restartPolicy" => value == "Always",
        "schedulerName" => value == "default-scheduler",
        "terminationGracePeriodSeconds" => value == 30,
        "protocol" => value == "TCP",
        "scheme" => value == "HTTP",
        "path" => value == "/",
        "timeoutSeconds" | "successThreshold" => value == 1,
        "periodSeconds" => value == 10,
        "failureThreshold" => value == 3,
        "defaultMode" => value == 0o644,
        "expirationSeconds" => value == 3600,
        "apiVersion" => value == "v1",
        "volumeMode" => value == "Filesystem",
        _ => key.starts_with("batch.kubernetes.io/"),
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
