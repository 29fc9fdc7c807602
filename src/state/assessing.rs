//! Runs `diagnose` on a pod group with the context that the caches hold, and records the result in the history.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::workloads::WorkloadCache;
use crate::cache::kinds::autoscaling::autoscaler_status::AutoscalerStatus;
use crate::cache::kinds::autoscaling::node_claims::NodeClaims;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cache::kinds::workloads::controllers;
use crate::cache::kinds::workloads::pods::Pods;
use crate::diagnose::ending::{Timer, hooks};
use crate::diagnose::nodes::{AbsentNode, NodeNews, SETTING_UP};
use crate::diagnose::revision::Past;
use crate::diagnose::revision::stored::Revisions;
use crate::diagnose::siblings::Sibling;
use crate::diagnose::{self, Assessment, Context, PodGroup, outlook, record, recorded};
use crate::model::Str;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::DiagnosisStatus;
use crate::model::duration::Duration;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::node::Node;
use crate::model::k8s::pod::Pod;
use crate::model::workload::Workload;
use crate::policy::Policy;
use crate::report::watched::Reports;

/// How long a namespace's siblings are reused, so that many failing workloads do not each scan the namespace.
const SIBLINGS_KEPT: Duration = Duration::seconds(1);

impl WorkloadCache {
    pub fn node_news(&self, policy: &Policy) -> NodeNews {
        let (timeout, now, nodes) = (policy.nodes.join_timeout, self.now(), self.store::<Nodes>());
        let silent = nodes.filter(|node| node.silent);
        let claims = self.store::<NodeClaims>().all();
        let of_nodes = silent
            .iter()
            .filter_map(|node| AbsentNode::of_node(node, timeout, now));
        let of_claims = claims
            .iter()
            .filter_map(|claim| AbsentNode::of_claim(claim, timeout, now));
        let is_present = |node: &Node| AbsentNode::of_node(node, timeout, now).is_none();
        let is_launching = claims.iter().any(|claim| {
            claim.status.conditions.if_true("Registered").is_none()
                && !timeout.has_passed(claim.metadata.creation_timestamp, now)
        });
        let autoscalers = self.store::<AutoscalerStatus>().all();
        NodeNews {
            absent: of_nodes.chain(of_claims).collect(),
            young: nodes
                .filter(|node| !SETTING_UP.has_passed(node.created, now) && is_present(node)),
            ailing: nodes.filter(|node| node.unavailable_reason().is_some() && is_present(node)),
            is_scaling_up: is_launching || autoscalers.iter().any(|it| it.is_scaling_up),
        }
    }

    /// The status of a top-level workload's Diagnosis.
    pub fn recorded(&self, namespace: &str, top: &Reference) -> Option<DiagnosisStatus> {
        let diagnosis = self
            .store::<Diagnoses>()
            .get(namespace, &record::object_name(top))?;
        let is_of_top = diagnosis.metadata.owner()?.uid == top.uid;
        diagnosis.status.clone().filter(|_| is_of_top)
    }

    /// Recovers the timer of a group's problem from the Diagnosis that an earlier leader wrote.
    pub fn recall_timer(&self, group: &PodGroup, assessment: &Assessment) -> Option<Timer> {
        let problem = assessment.problem.as_ref()?;
        let status = self.recorded(&group.namespace, &group.reference)?;
        Timer::recall(problem, &status, self.now())
    }

    pub fn assess(&self, group: &PodGroup, nodes: &NodeNews, policy: &Policy) -> Assessment {
        self.assess_at(group, nodes, policy, self.now())
    }

    pub fn assess_at(
        &self,
        group: &PodGroup,
        nodes: &NodeNews,
        policy: &Policy,
        now: Timestamp,
    ) -> Assessment {
        let siblings = || self.siblings(&group.namespace, nodes, policy);
        self.assess_among(&siblings, group, nodes, policy, now)
    }

    /// Assesses a group for a CLI command, which also uses the watcher's Diagnosis of the top-level owner `top`.
    pub fn assess_under(
        &self,
        top: &Reference,
        group: &PodGroup,
        nodes: &NodeNews,
        policy: &Policy,
    ) -> Assessment {
        let mut assessment = self.assess(group, nodes, policy);
        if let Some(problem) = &mut assessment.problem
            && let Some(status) = self.recorded(&group.namespace, top)
        {
            recorded::defer_to(&status, problem, self.store::<Nodes>().health().is_known());
        }
        assessment
    }

    fn past(
        &self,
        group: &PodGroup,
        workload: &Workload,
        revisions: Option<&Revisions>,
        now: Timestamp,
    ) -> Past {
        if let Some(hook) = hooks::of(workload) {
            let others = controllers::all(self.stores(), &group.namespace);
            return Past {
                is_hook_of_upgrade: hooks::is_of_upgrade(workload, hook, &others),
                ..Past::default()
            };
        }
        let recorded = self.recorded(&group.namespace, &group.reference);
        let mut history = self.history.lock();
        if let Some(deploy) = recorded.and_then(|status| status.deploy) {
            history.recall(workload, &deploy);
        }
        if let Some(revisions) = revisions {
            history.infer(workload, revisions, &group.pods, now);
        }
        history.past(workload, revisions, now)
    }

    fn assess_among(
        &self,
        siblings: &dyn Fn() -> Arc<[Sibling]>,
        group: &PodGroup,
        nodes: &NodeNews,
        policy: &Policy,
        now: Timestamp,
    ) -> Assessment {
        let workload = group.workload.as_deref();
        let (revisions, log) = self.lookups.get(group.subject());
        let past = workload.map(|it| self.past(group, it, revisions.as_deref(), now));
        let context = Context {
            events: &|uid| self.ownership.lock().events(uid),
            siblings,
            is_running: &|image| self.ownership.lock().is_running(image),
            is_outbreak: &|cause, began| {
                let history = self.history.lock();
                history.is_outbreak(&group.namespace, cause, began)
            },
            has_come_back: &|cause| {
                let reports = self.store::<Reports>().in_namespace(&group.namespace);
                reports
                    .iter()
                    .any(|it| it.completed_despite(&group.reference, cause, now))
            },
            past: past.unwrap_or_default(),
            log: log.as_deref(),
            nodes,
            inputs: &self.cluster.inputs(),
            policy,
            now,
        };
        let (mut assessment, past) = diagnose::assess(group, &context);
        if let Some(workload) = workload {
            self.remember(group, workload, &mut assessment, &past, now);
        }
        if assessment.done && assessment.problem.is_none() {
            self.lookups.forget(&group.reference.uid);
        }
        assessment
    }

    fn remember(
        &self,
        group: &PodGroup,
        workload: &Workload,
        assessment: &mut Assessment,
        past: &Past,
        now: Timestamp,
    ) {
        let mut history = self.history.lock();
        history.note_pods(workload, past);
        if assessment.done && assessment.desired > 0 {
            history.note_complete(workload, &group.pods, now);
        }
        let Some(problem) = &mut assessment.problem else {
            return;
        };
        if problem.impact == Impact::Blocked
            || (problem.impact == Impact::Degraded && problem.cause.is_after_start())
        {
            let began = group.pods.iter().filter_map(|it| it.unready_since()).min();
            history.note_failing(workload, problem.cause, began.unwrap_or(now));
        }
        problem.deploy = history
            .record(workload)
            .filter(|_| problem.impact != Impact::Intermittent);
    }

    fn siblings(&self, namespace: &Str, nodes: &NodeNews, policy: &Policy) -> Arc<[Sibling]> {
        let (mut known, now) = (self.siblings.lock(), self.now());
        let is_fresh = |at: &Timestamp| *at <= now && !SIBLINGS_KEPT.has_passed(*at, now);
        if let Some((_, siblings)) = known.get(namespace).filter(|(at, _)| is_fresh(at)) {
            return siblings.clone();
        }
        known.retain(|_, (at, _)| is_fresh(at));
        // A pod that is over a day old and is healthy or finished cannot affect another workload's outlook.
        let is_relevant = |pod: &&Arc<Pod>| {
            pod.deleting
                || (pod.is_active() && (pod.runs_to_completion || !pod.ready))
                || now.as_second() - pod.created.time().as_second() < 86_400
        };
        let pods = self.store::<Pods>().in_namespace(namespace);
        let uids: BTreeSet<Str> = pods
            .iter()
            .filter(is_relevant)
            .map(|pod| self.ownership.lock().group_of(pod))
            .collect();
        let siblings: Arc<[Sibling]> = uids
            .iter()
            .filter_map(|uid| self.group(uid))
            .map(|group| {
                let alone = self.assess_among(&Arc::default, &group, nodes, policy, now);
                outlook::as_sibling(&group, &alone, now)
            })
            .filter(|sibling| {
                sibling.is_at_work || sibling.gives_room() || sibling.done_at.is_some()
            })
            .collect();
        known.insert(namespace.clone(), (self.now(), siblings.clone()));
        siblings
    }
}
