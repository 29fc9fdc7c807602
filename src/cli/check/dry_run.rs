//! Asking the installed webhook, by dry runs, on behalf of a user who may not read what it reads.

use std::collections::BTreeSet;

use futures::StreamExt;
use kube::Client;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::Value;

use super::autoscaled;
use super::report::{CheckReport, CheckedObject, ReportedFinding};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::watched;
use crate::cli::status::probe;
use crate::client::reply::{self, Reply};
use crate::client::{self, ApiFailure, Object};
use crate::fit::{Severity, checks};
use crate::input::manifest::Manifest;
use crate::model::names;
use crate::model::workload::{Kind, Workload};

const AT_ONCE: usize = 8;
const WOULD_DENY: &str = "would be denied";

/// Puts the webhook's findings in place of those made here. Tells for how many workloads it answered.
pub async fn consult(
    client: &Client,
    namespace: &str,
    workloads: &[(&Manifest, Workload)],
    input_kinds: &BTreeSet<&str>,
    report: &mut CheckReport,
) -> usize {
    if let Err(why) = is_listening(client, namespace).await {
        report.note_once(format!(
            "the webhook could not be asked about the namespace {namespace}: {why}"
        ));
        return 0;
    }
    let answers = futures::stream::iter(workloads).map(|(manifest, workload)| async move {
        let reply = dry_run(client, manifest, workload).await;
        reply.map_err(|error| error.describe()).and_then(findings)
    });
    let answers: Vec<_> = answers.buffered(AT_ONCE).collect().await;
    let mut answered = 0;
    for ((manifest, workload), answer) in workloads.iter().zip(answers) {
        match answer {
            Ok(remarks) => {
                let is_own = |check: &str| knows_more(check, input_kinds, workloads.len());
                adopt(remarks, manifest, workload, &is_own, report);
                answered += 1;
            }
            Err(why) => report.note_once(format!(
                "the webhook could not be asked about {}: {why}",
                workload.label()
            )),
        }
    }
    answered
}

/// A webhook that is absent or down lets everything through, so its silence counts only once it has answered.
async fn is_listening(client: &Client, namespace: &str) -> Result<(), String> {
    let Reply { warnings, refusal } = probe::send(client, namespace)
        .await
        .map_err(|error| error.describe())?;
    if warnings
        .iter()
        .chain(&refusal)
        .any(|text| text.contains(names::PROBE_ANSWER))
    {
        return Ok(());
    }
    Err(refusal
        .unwrap_or_else(|| "it is not installed, is down, or leaves that namespace out".into()))
}

/// Whether the input bears on a check in ways that the webhook, which sees one object, cannot know.
fn knows_more(check: &str, input_kinds: &BTreeSet<&str>, workloads: usize) -> bool {
    checks::ALL
        .iter()
        .find(|known| known.name == check)
        .is_none_or(|check| {
            let is_anticipated = check
                .needs
                .iter()
                .any(|kind| input_kinds.contains(kind.resource.kind));
            let is_autoscaled = autoscaled::NEEDS
                .iter()
                .any(|kind| input_kinds.contains(kind.resource.kind));
            let is_summed = (check.name == "quota-remaining" && workloads > 1)
                || (is_autoscaled && check.needs.contains(&watched::<Quotas>()));
            is_summed || (is_anticipated && !check.needs.contains(&watched::<Nodes>()))
        })
}

fn adopt(
    remarks: Vec<ReportedFinding>,
    manifest: &Manifest,
    workload: &Workload,
    is_own: &dyn Fn(&str) -> bool,
    report: &mut CheckReport,
) {
    let subject = CheckedObject::of(workload, Some(manifest));
    report
        .rows
        .retain(|row| row.subject != subject || is_own(&row.remark.check));
    if remarks
        .iter()
        .any(|remark| remark.severity == Severity::WouldDeny)
    {
        for row in report
            .rows
            .iter_mut()
            .filter(|row| row.subject == subject && row.is_denial())
        {
            (row.remark.severity, row.remark.excuse) =
                (Severity::WouldDeny, Some(WOULD_DENY.into()));
        }
    }
    let is_known = |check: &str| checks::names().contains(&check);
    for remark in remarks
        .into_iter()
        .filter(|remark| !is_known(&remark.check) || !is_own(&remark.check))
    {
        report.remark(&subject, Some(manifest), remark);
    }
}

/// An update is sent as a replacement, since an apply by a new manager would keep what the manifest removes.
async fn dry_run(client: &Client, manifest: &Manifest, workload: &Workload) -> kube::Result<Reply> {
    let (namespace, name) = (&workload.meta.namespace, manifest.name());
    let resource = client::discover(client, &manifest.api_version, &manifest.kind).await?;
    let stored = Object::new(client::api(client, &resource, namespace), name);
    let existing: Option<Value> = if name.is_empty() {
        None
    } else {
        stored.get_opt().await?
    };
    let mut object = manifest.json(namespace);
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata
            .retain(|key, _| !matches!(key.as_str(), "resourceVersion" | "uid" | "managedFields"));
    }
    let requests = Request::new(stored.api.resource_url());
    let params = PostParams {
        dry_run: true,
        field_manager: Some("plimsoll".into()),
    };
    let is_hook = ["helm.sh/hook", "argocd.argoproj.io/hook"]
        .iter()
        .any(|key| manifest.annotation(key).is_some());
    let request = match existing {
        // A hook is deleted and made again.
        Some(_) if is_hook => {
            object["metadata"]["generateName"] = object["metadata"]["name"].take();
            requests.create(&params, object.to_string().into())
        }
        // The API server has added to these what may not be taken away.
        Some(_) if matches!(workload.kind, Kind::Job | Kind::Pod) => requests.patch(
            name,
            &PatchParams::apply("plimsoll").force().dry_run(),
            &Patch::Apply(object),
        ),
        Some(existing) => {
            keep_from(&existing, workload.kind, &mut object);
            requests.replace(name, &params, object.to_string().into())
        }
        None => requests.create(&params, object.to_string().into()),
    };
    reply::send(client, request).await
}

/// What an apply would leave as it is.
fn keep_from(existing: &Value, kind: Kind, object: &mut Value) {
    if kind == Kind::Custom {
        object["metadata"]["resourceVersion"] = existing["metadata"]["resourceVersion"].clone();
    }
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut)
        && let Some(replicas) = existing["spec"].get("replicas")
    {
        spec.entry("replicas").or_insert_with(|| replicas.clone());
    }
}

fn findings(Reply { warnings, refusal }: Reply) -> Result<Vec<ReportedFinding>, String> {
    if let Some(unchecked) = warnings
        .iter()
        .find_map(|warning| warning.strip_prefix("[plimsoll] "))
    {
        return Err(unchecked.into());
    }
    let mut remarks = refusal.as_deref().map(of_denial).unwrap_or_default();
    if let Some(refusal) = refusal.filter(|_| remarks.is_empty()) {
        return Err(refusal);
    }
    remarks.extend(warnings.iter().filter_map(|warning| of_warning(warning)));
    Ok(remarks)
}

/// The reverse of `Verdict::denial`.
fn of_denial(text: &str) -> Vec<ReportedFinding> {
    let lines: Vec<&str> = text.lines().collect();
    let remark = |three: &[&str]| {
        let (check, message) = three[0].strip_prefix("  [")?.split_once("] ")?;
        Some(ReportedFinding {
            check: check.into(),
            severity: Severity::Deny,
            message: message.strip_suffix('.')?.into(),
            at: three[1].trim_start().strip_prefix("at:")?.trim().into(),
            fix: three[2].trim_start().strip_prefix("fix:")?.trim().into(),
            excuse: None,
        })
    };
    lines.windows(3).filter_map(remark).collect()
}

/// The reverse of `Ruling::warning`: `[CHECK] SUBJECT (EXCUSE): MESSAGE. Fix: FIX (at PATH)`.
fn of_warning(text: &str) -> Option<ReportedFinding> {
    let (check, rest) = text.strip_prefix('[')?.split_once("] ")?;
    let rest = &rest[rest.find(['(', ':'])?..];
    let (excuse, rest) = match rest.strip_prefix('(') {
        Some(rest) => rest
            .split_once("): ")
            .map(|(excuse, rest)| (Some(excuse), rest))?,
        None => (None, rest.strip_prefix(": ")?),
    };
    let (message, rest) = rest.rsplit_once(". Fix: ")?;
    let placed = rest
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once(" (at "));
    let (fix, at) = placed.unwrap_or((rest, "spec"));
    Some(ReportedFinding {
        check: check.into(),
        severity: if excuse == Some(WOULD_DENY) {
            Severity::WouldDeny
        } else {
            Severity::Warn
        },
        message: message.into(),
        at: at.into(),
        fix: fix.into(),
        excuse: excuse.map(Into::into),
    })
}
