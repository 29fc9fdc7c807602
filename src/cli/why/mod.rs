//! `plimsoll why`: explains what is wrong with workloads.
//!
//! `search` assesses their pods as the watcher would, and reads the Diagnoses that the watcher has written.
//! `risks` finds those whose next pod could not run. An `explanation` combines all this for one workload.

mod explanation;
mod risks;
mod search;

use anstream::println;
use serde_json::json;

use self::explanation::Explanation;
use self::risks::FoundRisks;
use self::search::{Explanations, Search, name_of};
use super::exit::Exit;
use super::output::{self, DOUBTFUL, Format, paint, safe};
use super::targets::{self, View};
use super::wiring::unserved::ServiceSearch;
use crate::client::connection::Connection;
use crate::client::owners::Owners;
use crate::diagnose::ending::conditions::{self, LEFT_BEHIND};
use crate::model::clock::Clock;
use crate::model::text::one_line;
use crate::model::workload::Workload;
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct WhyArgs {
    /// Workloads to explain, such as deploy/api [default: list those that have a problem]
    #[arg(value_name = "KIND/NAME")]
    workload: Vec<String>,
    /// List the workloads that have a problem in every namespace
    #[arg(short = 'A', long, conflicts_with = "workload")]
    all_namespaces: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: WhyArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let named = targets::split(&args.workload)?;
    let client = connection.reach().await?;
    let namespace = connection.namespace_or_all(&client, args.all_namespaces);
    let mut tasks = Tasks::default();
    let cache = targets::watch(&client, &namespace, Clock::default(), &mut tasks).await?;
    let now = cache.now();
    let (view, names) = (View::of(&cache, now), named.iter().map(|(_, name)| *name));
    let search = Search {
        client: &client,
        risks: FoundRisks::find(&client, &view, &namespace, &names.collect()).await,
        view,
        owners: Owners::new(client.clone()),
        namespace: &namespace,
    };
    let unread = &search.risks.unread;
    let unlisted = targets::unlisted_kinds(std::iter::once(&cache), &unread.forbidden);
    for note in unlisted.iter().chain(&unread.failures) {
        output::note(note);
    }
    let mut found = Explanations::new();
    if named.is_empty() {
        found = search.with_problems().await?;
    }
    for asked in &named {
        found.extend(search.named(*asked).await?);
    }

    for workload in cache.signalled() {
        if conditions::is_left_behind(&workload.status.conditions, now) {
            let name = name_of(&workload.meta.namespace, &workload.reference());
            if named.is_empty() || found.contains_key(&name) {
                found.entry(name).or_default().has_left_signal = true;
            }
        }
    }

    let is_asked = |it: &Workload| {
        named.is_empty() || found.contains_key(&name_of(&it.meta.namespace, &it.reference()))
    };
    let services = ServiceSearch {
        client: &client,
        cluster: &cache.cluster,
        names: &[],
        is_asked: &is_asked,
    };
    let services = services.unserved(&namespace).await;

    if args.output == Format::Json {
        let workloads = Vec::from_iter(found.iter().map(|(name, it)| it.to_json(name)));
        output::json(json!({"workloads": workloads, "services": services}));
    } else if named.is_empty() {
        list(&found, args.all_namespaces);
    } else {
        for (name, explanation) in &found {
            explanation.explain(name, now);
        }
    }
    for service in services.iter().filter(|_| args.output == Format::Text) {
        println!(
            "{} {}",
            paint(DOUBTFUL, "warning:"),
            safe(&service.to_string())
        );
    }
    Ok(if found.values().any(Explanation::is_down) {
        Exit::Failed
    } else {
        Exit::Success
    })
}

fn list(found: &Explanations, with_namespace: bool) {
    for ((namespace, kind, name), _) in found.iter().filter(|(_, it)| it.has_left_signal) {
        output::note(&format!("{kind} {namespace}/{name}: {LEFT_BEHIND}"));
    }
    if found.values().all(|it| it.summary().is_none()) {
        return println!("No workload has a problem.");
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
    let rows = found.iter().filter_map(|((namespace, kind, name), it)| {
        let summary = it.summary()?;
        let cells = [
            namespace.to_string(),
            format!("{}/{name}", kind.to_lowercase()),
            summary.impact.to_string(),
            summary.cause.to_string(),
            summary.outlook.map(|it| it.to_string()).unwrap_or_default(),
            one_line(summary.message, 160),
        ];
        Some(cells.into_iter().skip(skipped))
    });
    println!("{}", output::table(heads.into_iter().skip(skipped), rows));
}
