//! `plimsoll why`.

mod subject;

use std::collections::BTreeMap;

use anstream::println;
use anyhow::{Context, ensure};
use kube::Client;
use kube::api::ListParams;
use serde_json::json;

use self::subject::{Explanation, Name, OwnStatus};
use super::exit::Exit;
use super::logs;
use super::other_kind::{self, OtherKind};
use super::output::{self, Format};
use super::targets::{self, Target, View};
use crate::cache::Watched;
use crate::cache::kinds::diagnoses::Diagnoses;
use crate::client::connection::Connection;
use crate::client::owners::{OwnerState, Owners};
use crate::client::{self, ApiFailure};
use crate::diagnose::PodGroup;
use crate::diagnose::ending::conditions;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::Diagnosis;
use crate::model::k8s::meta::{Reference, group_of};
use crate::model::text::one_line;
use crate::model::workload::Kind;
use crate::model::workload::custom::reports::ReportedProgress;
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct WhyArgs {
    /// Workloads, such as deploy/api; without any, the troubled ones are listed
    #[arg(value_name = "KIND/NAME")]
    workload: Vec<String>,
    /// List the troubled workloads of every namespace
    #[arg(short = 'A', long, conflicts_with = "workload")]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// Whether a kind and name as typed mean this object.
fn names((word, name): (&str, &str), object: &Reference) -> bool {
    let (word, kind) = (word.to_lowercase(), object.kind.to_lowercase());
    let bare = word.split('.').next().unwrap_or_default();
    object.name == name
        && Kind::typed(&word).map_or(
            bare == kind || bare.strip_suffix('s') == Some(&kind),
            |typed| object.is(typed.group(), typed.name()),
        )
}

fn name_of(namespace: &str, object: &Reference) -> Name {
    (namespace.into(), object.kind.clone(), object.name.clone())
}

pub async fn run(args: WhyArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let named = targets::split(&args.workload)?;
    let client = connection.reach().await?;
    let namespace = if args.all_namespaces {
        String::new()
    } else {
        connection.namespace(&client)
    };
    let mut tasks = Tasks::default();
    let cache = targets::watch(&client, &namespace, &mut tasks).await?;
    let owners = Owners::new(client.clone());
    let inquiry = Inquiry {
        owners: &owners,
        namespace: &namespace,
        asked: None,
        subjects: BTreeMap::new(),
        recorded_under: None,
    };
    let mut subjects = BTreeMap::new();
    if named.is_empty() {
        subjects = inquiry.of_the_troubled(&client, &cache).await?;
    }
    for asked in &named {
        subjects.extend(inquiry.of_one(*asked, &client, &cache).await?);
    }

    for workload in cache.stalled() {
        if conditions::is_left_behind(&workload.status.conditions, cache.now()) {
            let name = name_of(&workload.meta.namespace, &workload.reference());
            if named.is_empty() || subjects.contains_key(&name) {
                subjects.entry(name).or_default().has_left_signal = true;
            }
        }
    }

    if args.output == Format::Json {
        let workloads: Vec<_> = subjects
            .iter()
            .map(|(name, subject)| subject.to_json(name))
            .collect();
        output::json(json!({"workloads": workloads}));
    } else if named.is_empty() {
        list(&subjects, args.all_namespaces);
    } else {
        for (name, subject) in &subjects {
            subject.explain(name);
        }
    }
    Ok(if subjects.values().any(Explanation::is_down) {
        Exit::Failed
    } else {
        Exit::Fine
    })
}

struct Inquiry<'a> {
    owners: &'a Owners,
    namespace: &'a str,
    /// A kind and a name, as typed.
    asked: Option<(&'a str, &'a str)>,
    subjects: BTreeMap<Name, Explanation>,
    /// The top-level workload whose Diagnosis speaks for the one that was asked about, and that one.
    recorded_under: Option<(Name, Name)>,
}

impl Inquiry<'_> {
    async fn ask<'a>(
        &'a self,
        asked: Option<(&'a str, &'a str)>,
        client: &Client,
        cache: &WorkloadCache,
    ) -> kube::Result<Inquiry<'a>> {
        let mut inquiry = Inquiry {
            asked,
            subjects: BTreeMap::new(),
            recorded_under: None,
            ..*self
        };
        inquiry.look_at_pods(client, cache).await?;
        inquiry.read_diagnoses(client).await?;
        for subject in inquiry.subjects.values_mut() {
            subject.take_decision();
        }
        Ok(inquiry)
    }

    async fn of_the_troubled(
        &self,
        client: &Client,
        cache: &WorkloadCache,
    ) -> kube::Result<BTreeMap<Name, Explanation>> {
        let mut subjects = self.ask(None, client, cache).await?.subjects;
        subjects.retain(|_, subject| {
            subject
                .gist()
                .is_some_and(|gist| gist.impact != Impact::Recovered)
        });
        Ok(subjects)
    }

    async fn of_one(
        &self,
        (word, name): (&str, &str),
        client: &Client,
        cache: &WorkloadCache,
    ) -> anyhow::Result<BTreeMap<Name, Explanation>> {
        let other = match Kind::typed(word) {
            Some(_) => None,
            None => OtherKind::typed(client, word).await.ok(),
        };
        let word = other.as_ref().map_or(word.into(), |kind| {
            format!("{}.{}", kind.name, group_of(&kind.api_version))
        });
        let mut inquiry = self.ask(Some((&word, name)), client, cache).await?;
        if let Some(kind) = &other {
            inquiry.read_status(kind, name, client).await?;
        } else if inquiry.subjects.is_empty() {
            inquiry.look_for_workload((&word, name), cache).await?;
        }
        for (name, subject) in &mut inquiry.subjects {
            if let Some(problem) = &subject.seen.problem {
                subject.excerpt = logs::gather(client, &name.0, problem).await;
            }
        }
        Ok(inquiry.subjects)
    }

    /// Adds what an object of another kind says of itself. If it may not be read, its pods have to do.
    async fn read_status(
        &mut self,
        kind: &OtherKind,
        name: &str,
        client: &Client,
    ) -> anyhow::Result<()> {
        let object = match kind.object(client, self.namespace, name).get().await {
            Err(_) if !self.subjects.is_empty() => return Ok(()),
            read => read?,
        };
        let key = (self.namespace.into(), kind.name.clone(), name.into());
        let progress = kind.progress(&object);
        ensure!(
            progress.is_some() || !self.subjects.is_empty(),
            "{} \"{name}\" has no pods, and no Ready, Complete or Failed condition",
            kind.name
        );
        self.subjects.entry(key).or_default().reported = match progress {
            Some(ReportedProgress::Failed(words) | ReportedProgress::Failing(words)) => {
                Some(OwnStatus::Failure(words))
            }
            Some(ReportedProgress::Pending) => Some(OwnStatus::Unready(
                other_kind::unreadiness(&object).unwrap_or("not ready yet".into()),
            )),
            Some(ReportedProgress::Ready) | None => None,
        };
        Ok(())
    }

    fn target(&self) -> Option<Target> {
        let (word, name) = self.asked?;
        Some(Target::built_in(self.namespace, Kind::typed(word)?, name))
    }

    async fn look_at_pods(&mut self, client: &Client, cache: &WorkloadCache) -> kube::Result<()> {
        let direct = self.target().and_then(|target| target.group(cache));
        let is_direct = direct.is_some();
        let every = || {
            cache
                .group_uids()
                .iter()
                .filter_map(|uid| cache.group(uid))
                .collect()
        };
        let mut groups: Vec<PodGroup> = direct.map_or_else(every, |group| vec![group]);
        groups.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
        let view = View::of(cache);
        for group in groups {
            if self.asked.is_none()
                && cache
                    .assess(&group, &view.nodes, &view.policy)
                    .problem
                    .is_none()
            {
                continue;
            }
            let top = self
                .owners
                .top(&group.namespace, &group.reference, group.owner.as_ref())
                .await?
                .reference;
            let shown = match self.asked {
                _ if is_direct => Some(&group.reference),
                Some(asked) => [Some(&top), group.owner.as_ref()]
                    .into_iter()
                    .flatten()
                    .find(|owner| names(asked, owner)),
                None => Some(&top),
            };
            let Some(shown) = shown.map(|shown| name_of(&group.namespace, shown)) else {
                continue;
            };
            // A list of a whole cluster reads no revisions and no logs, and has the Diagnoses' instead.
            let assessment = match self.asked {
                Some(_) => targets::assess(client, &view, &group, &top).await,
                None => cache.assess_under(&top, &group, &view.nodes, &view.policy),
            };
            let subject = self.subjects.entry(shown.clone()).or_default();
            subject.seen.include(assessment.problem.as_ref(), None);
            let is_complete = assessment.done && group.kind() == Kind::Job;
            subject.progress = is_direct.then(|| {
                if is_complete {
                    "complete".into()
                } else {
                    assessment.progress()
                }
            });
            self.recorded_under = self.asked.map(|_| (name_of(&group.namespace, &top), shown));
        }
        Ok(())
    }

    async fn read_diagnoses(&mut self, client: &Client) -> kube::Result<()> {
        let api = client::api(
            client,
            &client::resource_of(&Diagnoses::RESOURCE),
            self.namespace,
        );
        let diagnoses = match client::list(api, ListParams::default(), serde_json::from_value).await
        {
            Err(error) if error.is_forbidden() || error.is_not_found() => Vec::new(),
            other => other?,
        };
        for Diagnosis {
            metadata,
            spec,
            status,
        } in diagnoses.into_iter().flatten()
        {
            let own = name_of(&metadata.namespace, &spec.workload);
            let shown = match &self.recorded_under {
                Some((top, shown)) if *top == own => shown.clone(),
                _ if self.asked.is_none_or(|asked| names(asked, &spec.workload)) => own,
                _ => continue,
            };
            self.subjects.entry(shown).or_default().recorded = status;
        }
        Ok(())
    }

    /// For a workload that has neither pods nor a Diagnosis.
    async fn look_for_workload(
        &mut self,
        (word, name): (&str, &str),
        cache: &WorkloadCache,
    ) -> anyhow::Result<()> {
        let namespace = self.namespace;
        let target = self.target().with_context(|| {
            format!("no pod in the namespace {namespace} belongs to {word}/{name}")
        })?;
        let object = Reference::new(target.kind.api_version(), target.kind.name(), name, "");
        let state = self.owners.look(namespace, &object).await?;
        ensure!(
            matches!(state, OwnerState::Present { .. }),
            target.absence(cache)
        );
        self.subjects
            .insert(name_of(namespace, &object), Explanation::default());
        Ok(())
    }
}

fn list(subjects: &BTreeMap<Name, Explanation>, with_namespace: bool) {
    for ((namespace, kind, name), _) in subjects.iter().filter(|(_, it)| it.has_left_signal) {
        output::note(&format!(
            "{kind} {namespace}/{name}: {}",
            conditions::LEFT_BEHIND
        ));
    }
    if subjects.values().all(|subject| subject.gist().is_none()) {
        return println!("No workload is in trouble.");
    }
    let skipped = usize::from(!with_namespace);
    let heads = [
        "NAMESPACE",
        "WORKLOAD",
        "IMPACT",
        "CAUSE",
        "OUTLOOK",
        "MESSAGE",
    ];
    let rows = subjects
        .iter()
        .filter_map(|((namespace, kind, name), subject)| {
            let gist = subject.gist()?;
            let cells = [
                namespace.to_string(),
                format!("{}/{name}", kind.to_lowercase()),
                gist.impact.to_string(),
                gist.cause.to_string(),
                gist.outlook
                    .map(|outlook| outlook.to_string())
                    .unwrap_or_default(),
                one_line(gist.message, 160),
            ];
            Some(cells.into_iter().skip(skipped))
        });
    println!("{}", output::table(heads.into_iter().skip(skipped), rows));
}
