//! `plimsoll why`.

use std::collections::BTreeMap;

use anstream::println;
use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::Exit;
use super::logs::{self, Evidence};
use super::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use super::targets::{self, Target};
use crate::cluster::api::{Api, Query};
use crate::cluster::connection::Connection;
use crate::cluster::owners::{Owners, Sighting};
use crate::cluster::resource::DIAGNOSES;
use crate::cluster::world::World;
use crate::diagnose::record::{Diagnosis, Observation, Status};
use crate::diagnose::{PodGroup, Trouble};
use crate::model::Str;
use crate::model::cause::Impact;
use crate::model::meta::Reference;
use crate::model::text::one_line;
use crate::model::workload::Kind;

#[derive(clap::Args)]
pub struct Args {
    /// A workload, such as deploy/api; without one, the troubled workloads are listed
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    workload: Vec<String>,
    /// List the troubled workloads of every namespace
    #[arg(short = 'A', long, conflicts_with = "workload")]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Default)]
struct Subject {
    seen: Observation,
    progress: Option<String>,
    /// What the watcher has recorded, if it is installed.
    recorded: Option<Status>,
    evidence: Evidence,
}

/// Namespace, kind and name.
type Subjects = BTreeMap<(Str, Str, Str), Subject>;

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

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let named = targets::split(&args.workload)?;
    ensure!(
        named.len() <= 1,
        "give one workload, or none to list the troubled ones"
    );
    let (asked, api) = (named.first().copied(), connection.reach().await?);
    let namespace = if args.all_namespaces {
        String::new()
    } else {
        connection.namespace(&api)
    };
    let world = targets::watch(&api, &super::home_or_usual(&api).await, &namespace).await?;
    let mut subjects = gather(&api, &world, &namespace, asked).await?;

    if asked.is_some() {
        for ((namespace, ..), subject) in &mut subjects {
            if let Some(trouble) = &subject.seen.trouble {
                subject.evidence = logs::gather(&api, namespace, trouble).await;
            }
        }
    } else {
        subjects.retain(|_, subject| {
            subject
                .gist()
                .is_some_and(|(impact, ..)| impact != Impact::Recovered)
        });
    }
    match (args.output, asked) {
        (Format::Json, _) => output::json(
            json!({"workloads": subjects.iter().map(|(key, subject)| subject.to_json(key)).collect::<Vec<_>>()}),
        ),
        (Format::Text, Some(_)) => subjects
            .iter()
            .for_each(|(key, subject)| subject.explain(key)),
        (Format::Text, None) => list(&subjects, args.all_namespaces),
    }
    let is_down = |subject: &Subject| {
        subject
            .gist()
            .is_some_and(|(impact, ..)| impact <= Impact::Degraded)
    };
    Ok(if subjects.values().any(is_down) {
        Exit::Failed
    } else {
        Exit::Fine
    })
}

async fn gather(
    api: &Api,
    world: &World,
    namespace: &str,
    asked: Option<(&str, &str)>,
) -> anyhow::Result<Subjects> {
    let (owners, absent) = (Owners::new(api.clone()), world.absent_nodes());
    let target = asked.and_then(|(word, name)| {
        Some(Target {
            namespace: namespace.into(),
            kind: Kind::typed(word)?,
            name: name.into(),
        })
    });
    let direct = target.as_ref().and_then(|target| target.unit(world));
    let mut units: Vec<PodGroup> = direct.clone().map_or_else(
        || {
            world
                .unit_uids()
                .iter()
                .filter_map(|uid| world.unit(uid))
                .collect()
        },
        |unit| vec![unit],
    );
    units.sort_by(|a, b| b.reference.name.cmp(&a.reference.name));
    let key = |namespace: &str, object: &Reference| {
        (
            Str::from(namespace),
            object.kind.clone(),
            object.name.clone(),
        )
    };

    let (mut subjects, mut recorded_under) = (Subjects::new(), None);
    for unit in units {
        let assessment = world.assess(&unit, &absent);
        if assessment.trouble.is_none() && asked.is_none() {
            continue;
        }
        let top = owners
            .top(&unit.namespace, &unit.reference, unit.owner.as_ref())
            .await?
            .reference;
        let shown = match asked {
            _ if direct.is_some() => &unit.reference,
            Some(asked) if !names(asked, &top) => {
                match unit.owner.as_ref().filter(|owner| names(asked, owner)) {
                    Some(owner) => owner,
                    None => continue,
                }
            }
            _ => &top,
        };
        let subject = subjects.entry(key(&unit.namespace, shown)).or_default();
        subject.seen.include(assessment.trouble.as_ref(), None);
        subject.progress = direct.as_ref().map(|_| {
            if assessment.done && unit.kind() == Kind::Job {
                "complete".into()
            } else {
                assessment.progress()
            }
        });
        recorded_under = Some((key(&unit.namespace, &top), key(&unit.namespace, shown)))
            .filter(|_| asked.is_some());
    }

    let diagnoses = match api
        .list::<Diagnosis>(&Query::all(DIAGNOSES, namespace))
        .await
    {
        Err(error) if error.is_forbidden() || error.is_not_found() => Vec::new(),
        other => other?,
    };
    for Diagnosis {
        metadata,
        spec,
        status,
    } in diagnoses
    {
        let own = key(&metadata.namespace, &spec.workload);
        match &recorded_under {
            Some((top, shown)) if *top == own => {
                subjects.entry(shown.clone()).or_default().recorded = status
            }
            _ if asked.is_none_or(|asked| names(asked, &spec.workload)) => {
                subjects.entry(own).or_default().recorded = status
            }
            _ => {}
        }
    }
    match (asked, target) {
        (Some(_), Some(target)) if subjects.is_empty() => {
            let object = Reference::new(
                target.kind.api_version(),
                target.kind.name(),
                &target.name,
                "",
            );
            ensure!(
                matches!(
                    owners.look(namespace, &object).await?,
                    Sighting::Present { .. }
                ),
                targets::absence(world, &target)
            );
            subjects.insert(key(namespace, &object), Subject::default());
        }
        (Some((word, name)), None) if subjects.is_empty() => {
            bail!("no pod in the namespace {namespace} belongs to {word}/{name}")
        }
        _ => {}
    }
    Ok(subjects)
}

impl Subject {
    /// What is seen now, unless the watcher knows better: it saw pods that are gone, and nodes.
    fn live(&self) -> Option<&Trouble> {
        let is_over = |trouble: &Trouble, old: &Status| {
            old.impact == Impact::Recovered
                && trouble.impact == Impact::Intermittent
                && trouble.last_failure <= Some(old.since)
        };
        self.seen.trouble.as_ref().filter(|trouble| {
            self.recorded
                .as_ref()
                .is_none_or(|old| !trouble.is_vague && !is_over(trouble, old))
        })
    }

    fn gist(&self) -> Option<(Impact, String, &str, &str)> {
        let recorded = self.recorded.as_ref().map(|old| {
            (
                old.impact,
                old.cause.to_string(),
                old.message.as_str(),
                old.fix.as_str(),
            )
        });
        let still_holds = |(impact, cause, ..): &(Impact, String, &str, &str)| {
            *impact >= Impact::Intermittent
                || self.seen.trouble.is_some()
                || cause == "NodeNeverJoined"
        };
        self.live()
            .map(|now| {
                (
                    now.impact,
                    now.cause.to_string(),
                    now.message.as_str(),
                    now.fix.as_str(),
                )
            })
            .or(recorded.filter(still_holds))
    }

    fn explain(&self, (_, kind, name): &(Str, Str, Str)) {
        let (who, progress) = (
            safe(&format!("{kind} \"{name}\"")),
            self.progress
                .as_ref()
                .map(|progress| format!(", {progress}"))
                .unwrap_or_default(),
        );
        match self.gist() {
            None => println!("{who}: {}{progress}", paint(GOOD, "nothing is wrong")),
            Some((impact, cause, message, fix)) => {
                let style = if impact <= Impact::Degraded {
                    BAD
                } else if impact == Impact::Recovered {
                    GOOD
                } else {
                    DOUBTFUL
                };
                let since = self
                    .recorded
                    .as_ref()
                    .filter(|old| old.impact == impact)
                    .map(|old| format!(" since {}", old.since))
                    .unwrap_or_default();
                println!(
                    "{who}: {}{since}{progress}",
                    paint(style, format!("{impact} ({cause})"))
                );
                match self.live() {
                    Some(trouble) => self.evidence.print(trouble),
                    None => [message, fix]
                        .iter()
                        .filter(|text| !text.is_empty())
                        .for_each(|text| println!("  {}", safe(text))),
                }
            }
        }
        for (index, incident) in self
            .recorded
            .iter()
            .flat_map(|recorded| &recorded.history)
            .enumerate()
        {
            let heading = if index == 0 { "  history:\n" } else { "" };
            println!(
                "{heading}    {} to {}  {} ({}): {}",
                incident.since,
                incident.until,
                incident.impact,
                incident.cause,
                safe(&incident.message)
            );
        }
    }

    fn to_json(&self, (namespace, kind, name): &(Str, Str, Str)) -> Value {
        let gist = self.gist();
        json!({
            "namespace": namespace,
            "kind": kind,
            "name": name,
            "impact": gist.as_ref().map(|gist| gist.0),
            "cause": gist.as_ref().map(|gist| &gist.1),
            "message": gist.as_ref().map(|gist| gist.2),
            "fix": gist.as_ref().map(|gist| gist.3),
            "since": self.recorded.as_ref().map(|recorded| recorded.since),
            "hint": self.evidence.hint,
            "log": self.evidence.lines,
            "history": self.recorded.as_ref().map_or(&[][..], |recorded| &recorded.history),
        })
    }
}

fn list(subjects: &Subjects, with_namespace: bool) {
    if subjects.is_empty() {
        return println!("No workload is in trouble.");
    }
    let mut table = comfy_table::Table::new();
    let skipped = usize::from(!with_namespace);
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(&["NAMESPACE", "WORKLOAD", "IMPACT", "CAUSE", "MESSAGE"][skipped..]);
    for ((namespace, kind, name), (impact, cause, message, _)) in subjects
        .iter()
        .filter_map(|(key, subject)| Some((key, subject.gist()?)))
    {
        let cells = [
            namespace.to_string(),
            format!("{}/{name}", kind.to_lowercase()),
            impact.to_string(),
            cause,
            one_line(message, 160),
        ];
        table.add_row(cells[skipped..].iter().map(|cell| safe(cell)));
    }
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 3)));
    println!("{}", table.trim_fmt());
}
