//! Finds the workloads to explain, and collects what their pods, Diagnoses and statuses say.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use kube::Client;
use kube::api::ListParams;

use super::explanation::{Explanation, Name, OwnStatus};
use super::risks::FoundRisks;
use crate::cache::Watched;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::cli::logs;
use crate::cli::other_kind::{self, OtherKind};
use crate::cli::targets::{self, Target, View};
use crate::client::owners::{OwnerState, Owners};
use crate::client::{self, ApiFailure};
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::Diagnosis;
use crate::model::k8s::meta::{Reference, group_of};
use crate::model::workload::Kind;
use crate::model::workload::custom::reports::ReportedProgress;

pub type Explanations = BTreeMap<Name, Explanation>;

/// A kind and a name, as the user typed them.
type TypedName<'a> = (&'a str, &'a str);

fn refers_to((word, name): TypedName<'_>, object: &Reference) -> bool {
    let (word, kind) = (word.to_lowercase(), object.kind.to_lowercase());
    let bare = word.split('.').next().unwrap_or_default();
    object.name == name
        && Kind::typed(&word).map_or(
            bare == kind || bare.strip_suffix('s') == Some(&kind),
            |typed| object.is(typed.group(), typed.name()),
        )
}

pub fn name_of(namespace: &str, object: &Reference) -> Name {
    (namespace.into(), object.kind.clone(), object.name.clone())
}

pub struct Search<'a> {
    pub client: &'a Client,
    pub view: View<'a>,
    pub owners: Owners,
    pub namespace: &'a str,
    pub risks: FoundRisks,
}

impl Search<'_> {
    pub async fn with_problems(&self) -> kube::Result<Explanations> {
        let mut found = self.collect(None).await?;
        found.retain(|_, it| {
            it.summary()
                .is_some_and(|it| it.impact != Impact::Recovered)
        });
        Ok(found)
    }

    pub async fn named(&self, (word, name): TypedName<'_>) -> anyhow::Result<Explanations> {
        let other = match Kind::typed(word) {
            Some(_) => None,
            None => OtherKind::typed(self.client, word).await.ok(),
        };
        let word = other.as_ref().map_or(word.into(), |kind| {
            format!("{}.{}", kind.name, group_of(&kind.api_version))
        });
        let mut found = self.collect(Some((&word, name))).await?;
        if let Some(kind) = &other {
            self.read_status(kind, name, &mut found).await?;
        } else if found.is_empty() {
            let name = self.find_without_pods((&word, name)).await?;
            found.insert(name, Explanation::default());
        }
        for ((namespace, ..), it) in &mut found {
            if let Some(problem) = &it.seen.problem {
                it.excerpt = logs::gather(self.client, namespace, problem, self.view.now).await;
            }
        }
        Ok(found)
    }

    /// Combines pods and Diagnoses for one workload or, with `None`, for all of them.
    async fn collect(&self, asked: Option<TypedName<'_>>) -> kube::Result<Explanations> {
        let mut found = Explanations::new();
        let recorded_under = self.assess_pods(asked, &mut found).await?;
        self.add_risks(asked, &mut found).await?;
        let is_outdated = |diagnosis: &Diagnosis| {
            let is_risk = diagnosis
                .status
                .as_ref()
                .is_some_and(|it| it.impact == Impact::AtRisk);
            is_risk && self.risks.is_complete
        };
        for diagnosis in self.diagnoses().await? {
            let is_outdated = is_outdated(&diagnosis);
            let workload = &diagnosis.spec.workload;
            let own = name_of(&diagnosis.metadata.namespace, workload);
            let shown = match &recorded_under {
                Some((top, shown)) if *top == own => shown.clone(),
                _ if asked.is_none_or(|asked| refers_to(asked, workload)) => own,
                _ => continue,
            };
            let explanation = found.entry(shown).or_default();
            if !is_outdated || explanation.seen.risk.is_some() {
                explanation.recorded = diagnosis.status;
            }
        }
        for explanation in found.values_mut() {
            explanation.take_decision();
            explanation.count_repeats(self.view.now);
        }
        Ok(found)
    }

    /// Adds the status of an object of another kind. If it cannot be read, its pods are enough.
    async fn read_status(
        &self,
        kind: &OtherKind,
        name: &str,
        found: &mut Explanations,
    ) -> anyhow::Result<()> {
        let object = match kind.object(self.client, self.namespace, name).get().await {
            Err(_) if !found.is_empty() => return Ok(()),
            read => read?,
        };
        let key = (self.namespace.into(), kind.name.clone(), name.into());
        let progress = kind.progress(&object);
        ensure!(
            progress.is_some() || !found.is_empty(),
            "{} \"{name}\" has no pods, and no Ready, Complete or Failed condition",
            kind.name
        );
        found.entry(key).or_default().reported = match progress {
            Some(ReportedProgress::Failed(text) | ReportedProgress::Failing(text)) => {
                Some(OwnStatus::Failure(text))
            }
            Some(ReportedProgress::Pending) => {
                Some(OwnStatus::Unready(other_kind::why_not_ready(&object)))
            }
            Some(ReportedProgress::Ready) | None => None,
        };
        Ok(())
    }

    fn built_in(&self, (word, name): TypedName<'_>) -> Option<Target> {
        Some(Target::built_in(self.namespace, Kind::typed(word)?, name))
    }

    /// Returns the top-level owner of the `asked` workload, whose Diagnosis covers it, and the workload's name.
    async fn assess_pods(
        &self,
        asked: Option<TypedName<'_>>,
        found: &mut Explanations,
    ) -> kube::Result<Option<(Name, Name)>> {
        let (view, cache) = (&self.view, self.view.cache);
        let direct = asked.and_then(|asked| self.built_in(asked)?.group(cache));
        let is_direct = direct.is_some();
        let mut groups = direct.map_or_else(|| targets::groups(cache).collect(), |it| vec![it]);
        groups.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
        let mut recorded_under = None;
        for group in groups {
            let assess = || cache.assess(&group, &view.nodes, &view.policy);
            if asked.is_none() && assess().problem.is_none() {
                continue;
            }
            let owner = group.owner.as_ref();
            let top = self.owners.top(&group.namespace, &group.reference, owner);
            let top = top.await?.reference;
            let shown = match asked {
                _ if is_direct => Some(&group.reference),
                Some(asked) if !refers_to(asked, &top) => owner.filter(|it| refers_to(asked, it)),
                _ => Some(&top),
            };
            let Some(shown) = shown.map(|shown| name_of(&group.namespace, shown)) else {
                continue;
            };
            // A list may cover a whole cluster, so it relies on the Diagnoses and reads no revisions or logs.
            let assessment = match asked {
                Some(_) => targets::assess(self.client, view, &group, &top).await,
                None => cache.assess_under(&top, &group, &view.nodes, &view.policy),
            };
            let explanation = found.entry(shown.clone()).or_default();
            let starting_since = (!assessment.serving).then(|| cache.now());
            explanation
                .seen
                .include(assessment.problem.as_ref(), starting_since);
            explanation.progress = is_direct.then(|| match group.kind() {
                Kind::Job if assessment.done => "complete".into(),
                _ => assessment.progress(),
            });
            recorded_under = asked.map(|_| (name_of(&group.namespace, &top), shown));
        }
        Ok(recorded_under)
    }

    /// Adds each risk under the workload itself if that was asked for, and otherwise under its top-level owner.
    async fn add_risks(
        &self,
        asked: Option<TypedName<'_>>,
        found: &mut Explanations,
    ) -> kube::Result<()> {
        for (workload, risk) in &self.risks.all {
            let (namespace, mut shown) = (&workload.meta.namespace, workload.reference());
            if !asked.is_some_and(|asked| refers_to(asked, &shown)) {
                shown = self
                    .owners
                    .top(namespace, &shown, workload.meta.owner())
                    .await?
                    .reference;
            }
            if asked.is_none_or(|asked| refers_to(asked, &shown)) {
                let explanation = found.entry(name_of(namespace, &shown)).or_default();
                explanation.seen.include(Some(risk), None);
            }
        }
        Ok(())
    }

    async fn diagnoses(&self) -> kube::Result<Vec<Diagnosis>> {
        let resource = client::resource_of(&Diagnoses::RESOURCE);
        let api = client::api(self.client, &resource, self.namespace);
        match client::list(api, ListParams::default(), serde_json::from_value).await {
            Err(error) if error.is_forbidden() || error.is_not_found() => Ok(Vec::new()),
            listed => Ok(listed?.into_iter().flatten().collect()),
        }
    }

    /// Checks that a workload with neither pods nor a Diagnosis exists.
    async fn find_without_pods(&self, (word, name): TypedName<'_>) -> anyhow::Result<Name> {
        let namespace = self.namespace;
        let target = self.built_in((word, name)).with_context(|| {
            format!("no pod in the namespace {namespace} belongs to {word}/{name}")
        })?;
        let object = Reference::new(target.kind.api_version(), target.kind.name(), name, "");
        let state = self.owners.look(namespace, &object).await?;
        let exists = matches!(state, OwnerState::Present { .. });
        ensure!(exists, target.absence(self.view.cache));
        Ok(name_of(namespace, &object))
    }
}
