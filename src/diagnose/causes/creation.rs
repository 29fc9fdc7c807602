//! Pods that the API server refuses: `QuotaExceeded` and `CreateRejected`.

use super::rollout;
use crate::cache::Watched;
use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::quotas::Quotas;
use crate::cache::kinds::service_accounts::ServiceAccounts;
use crate::diagnose::current::Revision;
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::{OutlookDetail, Tries};
use crate::diagnose::revision::named::NamedObject;
use crate::fit::checks::limit_range;
use crate::fit::quota::total;
use crate::model::api::cause::Cause;
use crate::model::map::Resources;
use crate::model::text::{contains_any, one_line};
use crate::model::workload::{Kind, Workload};

const NEXT_TRY: &str = "its controller's next try";
const PASSING: [&str; 4] = [
    "status unknown for quota",
    "already exists",
    "the object has been modified",
    "serviceaccount \"default\" not found",
];

pub fn find(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> Option<PodProblem> {
    let (workload, creator) = (group.workload.as_deref()?, revision.creator?);
    let newest_pod = group.pods.iter().map(|pod| pod.created.time()).max();
    let events = (context.events)(&creator.meta.uid);
    let refusals = events.iter().filter(|event| event.reason == "FailedCreate");
    let event = refusals.max_by_key(|event| event.last);
    let refusal = match creator.kind {
        Kind::ReplicaSet | Kind::ReplicationController => {
            let failure = creator.status.conditions.if_true("ReplicaFailure");
            let condition = failure.filter(|condition| condition.reason == "FailedCreate")?;
            event.map_or(&condition.message, |event| &event.message)
        }
        _ => {
            &event
                .filter(|event| Some(event.last) >= newest_pod)?
                .message
        }
    };
    if contains_any(refusal, &PASSING) {
        return None;
    }
    // The text before these separators names the refused pod, and differs with every attempt.
    let separators = [" is forbidden: ", " is invalid: ", "Error creating: "];
    let reason = separators.iter().find_map(|it| refusal.split_once(it));
    let refused = RefusedCreation {
        reason: one_line(reason.map_or(refusal, |(_, reason)| reason), 600),
        tries: event.map_or(Tries::Continual, |event| Tries::Last(event.last)),
        workload,
        context,
    };
    Some(if refused.reason.starts_with("exceeded quota") {
        refused.for_lack_of_quota(revision)
    } else {
        refused
            .for_a_missing_object()
            .unwrap_or_else(|| refused.by_a_rule())
    })
}

struct RefusedCreation<'a> {
    reason: String,
    tries: Tries,
    workload: &'a Workload,
    context: &'a Context<'a>,
}

impl RefusedCreation<'_> {
    fn problem(&self, cause: Cause, fix: impl Into<String>) -> PodProblem {
        let message = format!("its pods cannot be created: {}", self.reason);
        PodProblem::new(cause, message, fix).tried(self.tries)
    }

    /// The check's fix, if the check proves that the pods can never be created.
    fn proof(&self, check: &str) -> Option<String> {
        let rulings = self.context.judge(self.workload).rulings.into_iter();
        let mut found = rulings.map(|ruling| ruling.found);
        let proof = found.find(|found| found.check.name == check && found.finding.proved)?;
        Some(proof.finding.fix)
    }

    /// The reason reads `exceeded quota: NAME, requested: cpu=2,pods=1, used: ..., limited: ...`.
    fn for_lack_of_quota(&self, revision: &Revision<'_>) -> PodProblem {
        let part = |name: &str| {
            let mut parts = self.reason.split(", ");
            parts
                .find_map(|part| part.strip_prefix(name)?.strip_prefix(": "))
                .unwrap_or_default()
        };
        let amounts = |name: &str| -> Resources {
            let pairs = part(name)
                .split(',')
                .filter_map(|pair| pair.split_once('='));
            pairs
                .filter_map(|(key, amount)| Some((key, amount.parse().ok()?)))
                .collect()
        };
        let (requested, quotas) = (amounts("requested"), self.context.store::<Quotas>());
        let quota = quotas.get(&self.workload.meta.namespace, part("exceeded quota"));
        let (hard, used) = match &quota {
            Some(quota) => (quota.hard.clone(), quota.used.clone()),
            None if quotas.is_complete_in(&self.workload.meta.namespace) => Default::default(),
            None => (amounts("limited"), amounts("used")),
        };
        let exceeds = |used: &Resources| {
            requested.iter().any(|(key, asked)| {
                hard.get(key)
                    .is_some_and(|hard| *asked + used.of(key) > *hard)
            })
        };
        // The quota's current usage is known, so there is no need to wait for another attempt.
        let problem = |fix: &str| {
            self.problem(Cause::QuotaExceeded, fix)
                .tried(Tries::Continual)
        };
        if !requested.is_empty() && !exceeds(&used) {
            problem("").with(OutlookDetail::Awaiting(format!(
                "{NEXT_TRY}, now that the quota has room"
            )))
        } else if let Some(fix) = self.proof(total::CHECK.name) {
            problem(&fix).with(OutlookDetail::NeedsOtherChange)
        } else if exceeds(&Resources::new()) {
            problem("raise the quota, or ask for less in each pod")
                .with(OutlookDetail::NeedsOtherChange)
        } else if revision.keeps_old_pods {
            let fix = format!(
                "{}; or raise the quota",
                rollout::strategy_fix(self.workload.kind)
            );
            problem(&fix)
                .with(OutlookDetail::NeedsOtherChange)
                .waiting_its_turn()
        } else {
            problem("raise the quota, ask for less, or free some of it").waiting_its_turn()
        }
    }

    fn for_a_missing_object(&self) -> Option<PodProblem> {
        let (pod, namespace) = (self.workload.pod(), &self.workload.meta.namespace);
        let has = |words: &str| self.reason.contains(words);
        if has("serviceaccount \"") && has("not found") {
            Some(self.missing::<ServiceAccounts>(namespace, &pod.service_account_name))
        } else if has("no PriorityClass with name") {
            Some(self.missing::<PriorityClasses>("", &pod.priority_class_name))
        } else if has("RuntimeClass \"") && has("not found") {
            Some(self.missing::<RuntimeClasses>("", &pod.runtime_class_name))
        } else {
            None
        }
    }

    fn missing<K: Watched>(&self, namespace: &str, name: &str) -> PodProblem {
        let store = self.context.store::<K>();
        let what = format!("{} \"{name}\"", K::RESOURCE.kind);
        let mut fix = format!("create {what}, or correct the name");
        if self.workload.kind == Kind::Job {
            fix += "; a Helm hook can use only objects that already exist or that earlier hooks create";
        }
        let problem = self
            .problem(Cause::CreateRejected, fix)
            .missing(NamedObject::new(K::RESOURCE.kind, name));
        match store.get(namespace, name) {
            Some(_) => problem.with(OutlookDetail::Awaiting(format!(
                "{NEXT_TRY}, now that {what} exists"
            ))),
            None if store.is_complete_in(namespace) => problem.tried(Tries::Continual),
            None => problem,
        }
    }

    fn by_a_rule(&self) -> PodProblem {
        let has = |words: &str| self.reason.contains(words);
        let lasting = |cause, fix: &str| {
            self.problem(cause, fix)
                .with(OutlookDetail::NeedsOtherChange)
        };
        let of_limit_range = [
            "usage per",
            "limit to request ratio",
            "must be less than or equal to",
        ];
        if self.reason.starts_with("failed quota") {
            let usual = "set those values in every container, or add a LimitRange with defaults";
            let proof = self.proof(total::CHECK.name);
            lasting(Cause::QuotaExceeded, proof.as_deref().unwrap_or(usual))
        } else if has("violates PodSecurity") {
            let fix = "set those fields in the template, or lower the namespace's pod-security.kubernetes.io/enforce";
            lasting(Cause::CreateRejected, fix)
        } else if has("ValidatingAdmissionPolicy")
            && has("denied request")
            && !has("failed to configure")
        {
            let fix = "change the pod template to meet that policy, or change the policy";
            lasting(Cause::CreateRejected, fix)
        } else if contains_any(&self.reason, &of_limit_range) && !has("admission webhook") {
            let usual =
                "keep the requests and limits within the namespace's LimitRange, or change it";
            let proof = self.proof(limit_range::CHECK.name);
            lasting(Cause::CreateRejected, proof.as_deref().unwrap_or(usual))
        } else if has("failed calling webhook") {
            let fix = "repair that webhook, or remove its registration";
            let outage =
                OutlookDetail::Outage("an admission webhook, which cannot be called".into());
            self.problem(Cause::CreateRejected, fix).with(outage)
        } else {
            let fix = "change the pod template to meet that rule, or change the rule";
            self.problem(Cause::CreateRejected, fix)
        }
    }
}
