//! Asking the installed webhook by dry runs, for a user who may not list what the checks need.

use std::collections::BTreeSet;

use futures::StreamExt;
use kube::Client;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::Value;

use super::autoscaled;
use super::report::{CheckReport, CheckedObject};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::cluster::storage::Claims;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::{WatchedKind, watched};
use crate::cli::status::probe;
use crate::client::reply::{self, Reply};
use crate::client::{self, ApiFailure, Object};
use crate::fit::checks::admission::DENIED_BY_PLIMSOLL;
use crate::fit::checks::references;
use crate::fit::quota::remaining;
use crate::fit::wire::{self, ReportedFinding};
use crate::fit::{Severity, checks};
use crate::input::manifest::Manifest;
use crate::model::names;
use crate::model::text::count;
use crate::model::workload::hook::{ARGO_HOOK, HELM_HOOK};
use crate::model::workload::{Kind, Workload};

const AT_ONCE: usize = 8;

/// Replaces the local findings with the webhook's. Returns how many workloads it gave a verdict on.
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
    let is_local = |check: &str| knows_more(check, input_kinds, workloads.len());
    let is_independent = !checks::names().into_iter().any(is_local);
    let answers = futures::stream::iter(workloads).map(|(manifest, workload)| async move {
        let reply = dry_run(client, manifest, workload).await;
        findings(reply.map_err(|error| error.describe())?, is_independent)
    });
    let answers: Vec<_> = answers.buffered(AT_ONCE).collect().await;
    let mut answered = 0;
    for ((manifest, workload), answer) in workloads.iter().zip(answers) {
        match answer {
            Ok((remarks, lost)) => {
                if lost > 0 {
                    let (lost, label) = (count(lost, "more finding"), workload.label());
                    report.note_once(format!(
                        "the webhook's answer had no room for {lost} about {label}"
                    ));
                }
                adopt(remarks, manifest, workload, &is_local, report);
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

/// A webhook that is absent or down allows everything. So an allowed dry run means something only
/// after the webhook has answered this probe.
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

/// Whether other objects of the input affect a check. The webhook sees one object at a time, so the
/// local findings of such a check are kept.
fn knows_more(check: &str, input_kinds: &BTreeSet<&str>, workloads: usize) -> bool {
    checks::ALL
        .iter()
        .find(|known| known.name == check)
        .is_none_or(|check| {
            // The part of `references` that the webhook runs leaves the input's claims alone.
            let is_read =
                |kind: &&WatchedKind| **check != references::CHECK || **kind != watched::<Claims>();
            let mut read = check.needs.iter().filter(is_read);
            let is_anticipated = read.any(|kind| input_kinds.contains(kind.resource.kind));
            let is_autoscaled = autoscaled::NEEDS
                .iter()
                .any(|kind| input_kinds.contains(kind.resource.kind));
            let is_summed = (**check == remaining::CHECK && workloads > 1)
                || (is_autoscaled && check.needs.contains(&watched::<Quotas>()));
            is_summed || (is_anticipated && !check.needs.contains(&watched::<Nodes>()))
        })
}

fn adopt(
    remarks: Vec<ReportedFinding>,
    manifest: &Manifest,
    workload: &Workload,
    is_local: &dyn Fn(&str) -> bool,
    report: &mut CheckReport,
) {
    let subject = CheckedObject::of(workload.into(), Some(manifest));
    report
        .rows
        .retain(|row| row.subject != subject || is_local(&row.remark.check));
    // The webhook is in `mode: warn`, which the user may not be able to read, so it denies nothing.
    if let Some(would_deny) = remarks.iter().find(|it| it.severity == Severity::WouldDeny) {
        let rows = report.rows.iter_mut();
        for row in rows.filter(|row| row.subject == subject && row.is_denial()) {
            row.remark.severity = Severity::WouldDeny;
            row.remark.excuse.clone_from(&would_deny.excuse);
        }
    }
    let is_known = |check: &str| checks::names().contains(&check);
    for remark in remarks
        .into_iter()
        .filter(|remark| !is_known(&remark.check) || !is_local(&remark.check))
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
        field_manager: Some(wire::FORMAT.into()),
    };
    let is_hook = [HELM_HOOK, ARGO_HOOK]
        .iter()
        .any(|key| manifest.annotation(key).is_some());
    let request = match existing {
        // A hook is deleted and made again.
        Some(_) if is_hook => {
            object["metadata"]["generateName"] = object["metadata"]["name"].take();
            requests.create(&params, object.to_string().into())
        }
        // The API server adds fields to Jobs and Pods that a replacement may not remove.
        Some(_) if matches!(workload.kind, Kind::Job | Kind::Pod) => requests.patch(
            name,
            &PatchParams::apply(wire::FORMAT).force().dry_run(),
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

/// Copies from the existing object what an apply would leave unchanged.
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

/// The webhook's findings and the number that were lost on the way, or why it gave no verdict.
/// `is_independent` says that nothing else in the input could change the verdict on this workload.
fn findings(
    Reply { warnings, refusal }: Reply,
    is_independent: bool,
) -> Result<(Vec<ReportedFinding>, usize), String> {
    if let Some(unchecked) = warnings
        .iter()
        .find_map(|it| it.strip_prefix("[plimsoll] "))
    {
        return Err(unchecked.into());
    }
    if let Some(refusal) = refusal
        .as_ref()
        .filter(|it| !it.contains(DENIED_BY_PLIMSOLL))
    {
        return Err(refusal.clone());
    }
    let severity = refusal.as_ref().map_or(Severity::Warn, |_| Severity::Deny);
    let is_usable = |(findings, _): &(Vec<ReportedFinding>, usize)| {
        refusal.is_none() || findings.iter().any(|it| it.severity == Severity::Deny)
    };
    if let Some(data) = wire::decode(refusal.as_deref(), &warnings).filter(is_usable) {
        return Ok(data);
    }
    // The webhook of an earlier release answers only in text, which is passed on as one finding.
    // Its denial may be for a quota that the input raises, and is then only worth a note.
    if let Some(refusal) = refusal.as_ref().filter(|_| !is_independent) {
        return Err(refusal.clone());
    }
    let own = warnings
        .into_iter()
        .filter(|it| wire::is_finding_as_text(it));
    let text: Vec<String> = refusal.into_iter().chain(own).collect();
    let finding = (!text.is_empty()).then(|| ReportedFinding {
        check: "webhook".into(),
        severity,
        message: Vec::from_iter(text.join(" ").split_whitespace()).join(" "),
        at: "spec".into(),
        fix: "follow the webhook's message; to get its findings one by one, upgrade Plimsoll in the cluster".into(),
        excuse: None,
    });
    Ok((Vec::from_iter(finding), 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_without_data_is_one_finding_and_a_denial_stays_a_denial() {
        let severities = |refusal: Option<&str>, warning: &str| {
            let (refusal, warnings) = (refusal.map(Into::into), vec![warning.into()]);
            let (found, _) = findings(Reply { warnings, refusal }, true).ok()?;
            Some(Vec::from_iter(found.iter().map(|it| it.severity)))
        };
        let denial = "admission webhook \"validate.plimsoll.dev\" denied the request: no";
        let (own, other) = ("[quota] Job \"a\": too large", "would violate PodSecurity");
        assert_eq!(severities(Some(denial), own), Some(vec![Severity::Deny]));
        assert_eq!(severities(None, own), Some(vec![Severity::Warn]));
        assert_eq!(severities(None, other), Some(vec![]));
        assert_eq!(severities(Some("cannot patch"), own), None);
        let (refusal, warnings) = (Some(denial.into()), Vec::new());
        assert_eq!(
            findings(Reply { warnings, refusal }, false),
            Err(denial.into())
        );
    }
}
