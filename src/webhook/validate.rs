//! `/validate`: deciding whether a request is judged, reading its workload, and answering.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::answer::Answer;
use super::reader::LiveReader;
use super::request::{Request, Unclear, User};
use super::state::WebhookState;
use super::{policy_edit, probe, stranding};
use crate::client::{self, ApiFailure, Object};
use crate::fit::inputs::rollback::TemplateChange;
use crate::fit::recheck::Recheck;
use crate::fit::{CheckInputs, Previous, Verdict, wire};
use crate::model::drop_nulls;
use crate::model::names;
use crate::model::workload::{CustomKind, Kind, Workload, limits, operator};
use crate::policy::Policy;

/// The service accounts in `kube-system` under which kube-controller-manager writes workloads and pods.
const CONTROLLERS: [&str; 14] = [
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "replicaset-controller",
    "replication-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
];

/// The chart's registration excludes these users too. This guards against an edited registration.
fn is_kubernetes_itself(User { username, groups }: &User) -> bool {
    matches!(
        username.as_str(),
        "system:kube-controller-manager" | "system:kube-scheduler"
    ) || groups.iter().any(|group| group == "system:nodes")
        || username
            .strip_prefix("system:serviceaccount:kube-system:")
            .is_some_and(|name| CONTROLLERS.contains(&name))
}

fn is_left_alone(webhook: &WebhookState, request: &Request<'_>) -> bool {
    names::is_off_limits(&request.namespace, &webhook.cache.own_namespace)
        || is_kubernetes_itself(&request.user_info)
        || (request.dry_run && request.kind.kind == "Pod" && request.name == names::TRIAL_POD)
        || !matches!(request.sub_resource.as_str(), "" | "scale" | "resize")
}

fn is_exempt(request: &Request<'_>, policy: &Policy) -> bool {
    let User { username, groups } = &request.user_info;
    policy.exempts_namespace(&request.namespace) || policy.exempts_user(username, groups)
}

enum JudgedKind {
    BuiltIn(Kind),
    Custom(Box<CustomKind>),
}

impl JudgedKind {
    fn of(webhook: &WebhookState, request: &Request<'_>) -> Option<Self> {
        let (group, resource) = (&request.resource.group, &request.resource.resource);
        let built_in = Kind::of_resource(group, resource)
            .or_else(|| Kind::named(&request.kind.group, &request.kind.kind));
        built_in.map(Self::BuiltIn).or_else(|| {
            let kinds = webhook.cache.settings.custom_kinds.load();
            kinds
                .iter()
                .find(|kind| kind.serves(group, resource))
                .map(|kind| Self::Custom(Box::new(kind.clone())))
        })
    }

    fn parse(&self, json: &str) -> Result<Option<Workload>, Unclear> {
        Ok(match self {
            Self::BuiltIn(kind) => Some(Workload::from_json(*kind, json)?),
            Self::Custom(kind) => kind.read(&without_nulls(json)?)?,
        })
    }

    /// The workload as it will be once it is scaled to `replicas`.
    fn parse_scaled(&self, json: &str, replicas: i64) -> Result<Option<Workload>, Unclear> {
        Ok(match self {
            Self::BuiltIn(_) => self
                .parse(json)?
                .map(|workload| workload.scaled_to(replicas)),
            Self::Custom(kind) => kind.read_scaled(&mut without_nulls(json)?, replicas)?,
        })
    }

    /// The whole template, with the fields that `Workload` leaves out.
    fn template(&self, json: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Templated<'a> {
            #[serde(borrow)]
            spec: ScaleSpec<'a>,
        }
        #[derive(Deserialize)]
        struct ScaleSpec<'a> {
            #[serde(borrow, alias = "jobTemplate")]
            template: &'a RawValue,
        }
        match self {
            Self::BuiltIn(_) => Some(
                serde_json::from_str::<Templated<'_>>(json)
                    .ok()?
                    .spec
                    .template
                    .get()
                    .into(),
            ),
            Self::Custom(kind) => {
                serde_json::to_string(&kind.templates(&serde_json::from_str(json).ok()?)).ok()
            }
        }
    }
}

fn without_nulls(json: &str) -> serde_json::Result<Value> {
    let mut object = serde_json::from_str(json)?;
    drop_nulls(&mut object);
    Ok(object)
}

/// Whether an operator wrote this workload. Its source object has already been judged, and the
/// watcher reports any later problem.
fn is_by_operator(
    webhook: &WebhookState,
    request: &Request<'_>,
    kind: &JudgedKind,
    new: &Workload,
    old: Option<&Workload>,
) -> bool {
    let is_its_update = match (kind, old) {
        (JudgedKind::Custom(kind), Some(old)) => {
            operator::updates(kind, &request.user_info.username, old, new)
        }
        _ => false,
    };
    is_its_update || operator::made(new, &webhook.cache.settings.custom_kinds.load())
}

pub async fn review(webhook: &WebhookState, request: &Request<'_>) -> Result<Answer, Unclear> {
    if request.kind.kind == "ConfigMap" && request.namespace == webhook.cache.own_namespace {
        return policy_edit::review(request);
    }
    if is_left_alone(webhook, request) {
        return Ok(Answer::not_judged());
    }
    if stranding::is_for(request) {
        if is_exempt(request, &webhook.cache.policy()) {
            return Ok(Answer::not_judged());
        }
        return Box::pin(stranding::review(webhook, request)).await;
    }
    if !matches!(request.operation.as_str(), "CREATE" | "UPDATE") {
        return Ok(Answer::not_judged());
    }
    // A restarted container can be called before the kubelet has noticed that it is not ready.
    if webhook.cache.capacity().is_none() {
        let warnings = vec!["[plimsoll] this was not checked: Plimsoll is still starting".into()];
        return Ok(Answer {
            warnings,
            ..Answer::not_judged()
        });
    }
    let kind = JudgedKind::of(webhook, request).ok_or("Plimsoll does not know this kind")?;
    let policy = webhook.cache.policy();
    let is_exempt = is_exempt(request, &policy);
    let (new, old) = request.objects()?;
    let mut workloads = match request.sub_resource.as_str() {
        "scale" if is_exempt => [None, None],
        "scale" => Box::pin(scaled(webhook, request, &kind)).await?,
        _ => [
            kind.parse(new)?,
            old.map(|old| kind.parse(old)).transpose()?.flatten(),
        ],
    };
    for workload in workloads.iter_mut().flatten() {
        workload.meta.namespace = request.namespace.clone();
    }
    let [Some(workload), before] = &workloads else {
        return Ok(Answer::not_judged());
    };
    if request.dry_run && workload.meta.annotations.has(names::PROBE) {
        return Ok(probe::answer(&webhook.cache, &request.namespace, is_exempt));
    }
    if is_exempt || is_by_operator(webhook, request, &kind, workload, before.as_ref()) {
        return Ok(Answer::not_judged());
    }

    let differs_otherwise = || {
        request.sub_resource.is_empty()
            && old.is_some_and(|old| kind.template(old) != kind.template(new))
    };
    let change = || {
        let old = old.filter(|_| request.sub_resource.is_empty())?;
        let [old, new] = [old, new].map(|json| without_nulls(json).ok());
        TemplateChange::of((before.as_ref()?, &old?), (workload, &new?))
    };
    let recheck = Recheck {
        change: &change,
        workload,
        previous: before.as_ref().map(|workload| Previous {
            workload,
            is_scaled: request.sub_resource == "scale",
            differs_otherwise: &differs_otherwise,
        }),
        inputs: CheckInputs {
            is_dry_run: request.dry_run,
            ..webhook.cache.inputs()
        },
        policy: &policy,
    };
    let arrival = recheck.inputs.now.into();
    let mut reader = LiveReader::new(webhook, &request.namespace, arrival, request.deadline);
    let verdict = recheck.verdict(&mut reader).await;
    if !request.dry_run {
        webhook
            .recorder
            .note_verdict(workload, &verdict, request.sub_resource == "scale");
    }
    Ok(answer(webhook, request, &verdict))
}

/// The workload after and before a scale-up. A Scale has no template, so this alone needs an API call.
async fn scaled(
    webhook: &WebhookState,
    request: &Request<'_>,
    kind: &JudgedKind,
) -> Result<[Option<Workload>; 2], Unclear> {
    let (json, old) = request.objects()?;
    let replicas = |json: &str| {
        serde_json::from_str::<Value>(json)
            .map(|scale| scale["spec"]["replicas"].as_i64().unwrap_or(0))
    };
    let (new, old) = (replicas(json)?, old.map_or(Ok(0), replicas)?);
    if new <= old {
        return Ok([None, None]);
    }
    let of = &request.resource;
    let resource = client::resource(&format!("{}/{}", of.group, of.version), "", &of.resource);
    let object = Object::new(
        client::api(&webhook.client, &resource, &request.namespace),
        &request.name,
    );
    let read = tokio::time::timeout(request.deadline / 2, object.get::<Box<RawValue>>()).await?;
    let current = read.map_err(|error| error.describe())?;
    limits::check_values(current.get())?;
    Ok([
        kind.parse_scaled(current.get(), new)?,
        kind.parse_scaled(current.get(), old)?,
    ])
}

fn answer(webhook: &WebhookState, request: &Request<'_>, verdict: &Verdict) -> Answer {
    let Some(worst) = verdict.rulings.first() else {
        return Answer::allowed();
    };
    let name = worst.severity.name();
    webhook.metrics.count_findings(verdict);
    tracing::info!(
        verdict = name,
        check = worst.found.check.name,
        namespace = request.namespace.as_str(),
        workload = verdict.subject,
        user = request.user_info.username.as_str(),
        dry_run = request.dry_run,
        findings = verdict.rulings.len(),
        "{}",
        worst.found.finding.message
    );
    let (denial, warnings) = if request.asks_for_data() {
        wire::encode(verdict)
    } else {
        (verdict.denial(), verdict.warnings())
    };
    Answer {
        verdict: name,
        denial: denial.map(|message| ("Unsatisfiable", message)),
        warnings,
        patch: None,
    }
}
