//! `plimsoll report`: prints the entries of the Report objects, with totals for each check.

use std::collections::BTreeMap;

use anstream::println;
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::exit::Exit;
use super::output::{self, Format};
use crate::client::connection::Connection;
use crate::client::{self, ApiFailure};
use crate::model::Str;
use crate::model::api::report::{
    COMPLETED, DID_NOT_RUN, ENDED, KEPT_FOR, MOST_ENTRIES, RAN, RAN_IN_PART, ReportEntry,
    WOULD_DENY, WOULD_END,
};
use crate::model::duration::Duration;
use crate::model::text::{count, one_line};
use crate::report::stored::{self, Report};

#[derive(clap::Args)]
pub struct ReportArgs {
    /// How far back to look; at most 30d is kept
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    since: Duration,
    /// Report on every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The entries of one verdict and check.
#[derive(Default)]
struct Total {
    workloads: usize,
    times: u64,
    /// For would-be denials and endings, how many workloads had each outcome.
    outcomes: BTreeMap<Str, usize>,
}

type Totals<'a> = BTreeMap<(&'a str, &'a str), Total>;

pub async fn run(args: ReportArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let client = connection.reach().await?;
    let namespace = connection.namespace_or_all(&client, args.all_namespaces);
    let api = client::api(&client, &client::resource_of(&stored::RESOURCE), &namespace);
    let reports = match client::list(api, ListParams::default(), |report: Report| report).await {
        Err(error) if error.is_not_found() => anyhow::bail!(
            "the cluster has no Reports: Plimsoll is not installed, or its chart is too old"
        ),
        listed => listed?,
    };
    let (span, mut entries, mut notes) = (args.since.min(KEPT_FOR), Vec::new(), Vec::new());
    if args.since > KEPT_FOR {
        notes.push(format!("only the last {KEPT_FOR} are kept"));
    }
    let now = Timestamp::now();
    for mut report in reports {
        let namespace = report.metadata.namespace;
        report.status.keep_last(span, now);
        if let Some(at) = report.status.crowded_until {
            notes.push(format!("the namespace {namespace} had more than {MOST_ENTRIES} entries, so some from before {at} are missing"));
        }
        for entry in report.status.entries {
            entries.push((namespace.clone(), entry));
        }
    }
    let order = |(namespace, it): &(Str, ReportEntry)| {
        [&it.verdict, &it.check, namespace, &it.kind, &it.name].map(Str::clone)
    };
    entries.sort_by_cached_key(order);

    if args.output == Format::Json {
        output::json(to_json(&entries, &notes));
        return Ok(Exit::Success);
    }
    if entries.is_empty() {
        let place = if namespace.is_empty() {
            "any namespace".into()
        } else {
            format!("the namespace {}", output::safe(&namespace))
        };
        println!("Nothing was denied, warned about or ended in {place} in the last {span}.");
    } else {
        print(&entries);
    }
    for note in &notes {
        output::note(note);
    }
    Ok(Exit::Success)
}

fn outcome(entry: &ReportEntry) -> Option<&str> {
    (entry.verdict == WOULD_DENY || entry.is_ending()).then(|| {
        if entry.outcome.is_empty() {
            "unknown"
        } else {
            &entry.outcome
        }
    })
}

fn totals(entries: &[(Str, ReportEntry)]) -> Totals<'_> {
    let mut totals = Totals::new();
    for (_, entry) in entries {
        let total = totals.entry((&entry.verdict, &entry.check)).or_default();
        total.workloads += 1;
        total.times += u64::from(entry.count);
        if let Some(outcome) = outcome(entry) {
            *total.outcomes.entry(outcome.into()).or_default() += 1;
        }
    }
    totals
}

fn print(entries: &[(Str, ReportEntry)]) {
    let rows = totals(entries)
        .into_iter()
        .map(|((verdict, check), total)| {
            let outcomes: Vec<String> = total
                .outcomes
                .iter()
                .map(|(outcome, count)| format!("{count} {outcome}"))
                .collect();
            [
                verdict.into(),
                check.into(),
                total.workloads.to_string(),
                total.times.to_string(),
                outcomes.join(", "),
            ]
        });
    println!(
        "{}\n",
        output::table(["VERDICT", "CHECK", "WORKLOADS", "TIMES", "OUTCOMES"], rows)
    );
    let rows = entries.iter().map(|(namespace, entry)| {
        let earlier = entry
            .completed
            .saturating_sub((entry.outcome == COMPLETED).into());
        let cause = if earlier > 0 {
            format!(" ({earlier} earlier completed)")
        } else if entry.cause.is_empty() {
            String::new()
        } else {
            format!(" ({})", entry.cause)
        };
        [
            entry.verdict.to_string(),
            entry.check.to_string(),
            namespace.to_string(),
            format!("{}/{}", entry.kind.to_lowercase(), entry.name),
            entry.count.to_string(),
            entry.last.to_string(),
            format!("{}{cause}", outcome(entry).unwrap_or_default()),
            one_line(&entry.message, 120),
        ]
    });
    let heads = [
        "VERDICT",
        "CHECK",
        "NAMESPACE",
        "WORKLOAD",
        "TIMES",
        "LAST",
        "OUTCOME",
        "MESSAGE",
    ];
    println!("{}", output::table(heads, rows));
    let ended = completions(entries, ENDED, "ended deploy");
    let would_end = completions(entries, WOULD_END, "would-be ending");
    for sentence in [advice(entries), ended, would_end].into_iter().flatten() {
        println!("\n{sentence}");
    }
}

/// How many of the deploys with this verdict went on to complete.
fn completions(entries: &[(Str, ReportEntry)], verdict: &str, noun: &str) -> Option<String> {
    let (mut all, mut completed) = (0, 0);
    for (_, entry) in entries.iter().filter(|(_, it)| it.verdict == verdict) {
        all += u64::from(entry.count);
        completed += u64::from(entry.completed);
    }
    (all > 0).then(|| {
        format!(
            "Of {}, {completed} then completed with the same pod template.",
            count(all, noun)
        )
    })
}

/// What the would-be denials say about switching to `enforce`.
fn advice(entries: &[(Str, ReportEntry)]) -> Option<String> {
    let outcomes: Vec<&str> = entries
        .iter()
        .filter(|(_, entry)| entry.verdict == WOULD_DENY)
        .filter_map(|(_, entry)| outcome(entry))
        .collect();
    let [ran, in_part, not] = [RAN, RAN_IN_PART, DID_NOT_RUN]
        .map(|name| outcomes.iter().filter(|outcome| **outcome == name).count());
    let caution = if ran > 0 {
        " Enforcing would have blocked the workloads that ran, so look into those first."
    } else {
        ""
    };
    (!outcomes.is_empty()).then(|| {
        format!(
            "Of {}, {ran} then ran, {in_part} ran in part and {not} did not run; the outcome of {} is unknown.{caution}",
            count(outcomes.len(), "would-be denial"),
            outcomes.len() - ran - in_part - not
        )
    })
}

fn to_json(entries: &[(Str, ReportEntry)], notes: &[String]) -> Value {
    let checks = totals(entries).into_iter().map(|((verdict, check), total)| {
        json!({"verdict": verdict, "check": check, "workloads": total.workloads, "count": total.times, "outcomes": total.outcomes})
    });
    let each = entries.iter().map(|(namespace, entry)| {
        json!({
            "verdict": entry.verdict,
            "check": entry.check,
            "namespace": namespace,
            "kind": entry.kind,
            "name": entry.name,
            "count": entry.count,
            "first": entry.first,
            "last": entry.last,
            "message": entry.message,
            "outcome": outcome(entry),
            "completed": entry.is_ending().then_some(entry.completed),
            "cause": Some(&entry.cause).filter(|cause| !cause.is_empty()),
        })
    });
    json!({"checks": Value::from_iter(checks), "entries": Value::from_iter(each), "notes": notes})
}
