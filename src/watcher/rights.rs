//! Says so when the policy asks for something that the chart has not given the right to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::settings::PolicyMap;
use crate::client::events::Notice;
use crate::client::rights;
use crate::model::meta::Reference;
use crate::model::names;
use crate::policy::Nodes;

const ASK_AGAIN: Duration = Duration::from_secs(60);

/// Whether to ask, given what was last asked about, and when.
pub fn plan(last: Option<&(Nodes, Instant)>, wanted: &Nodes, now: Instant) -> bool {
    last.is_none_or(|(asked, at)| asked != wanted || now.duration_since(*at) >= ASK_AGAIN)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "rights", 5);
    let (mut last, mut reported) = (None, Vec::new());
    loop {
        watcher
            .rest(Duration::from_millis(500), Duration::ZERO)
            .await;
        let policy = watcher.cluster().policy();
        if plan(last.as_ref(), &policy.nodes, Instant::now())
            && let Some(missing) = writer
                .read(
                    "the watcher's rights",
                    rights::missing(&watcher.client, &policy, None),
                )
                .await
        {
            watcher.metrics.missing_rights.set(missing.len() as i64);
            if !missing.is_empty() && missing != reported {
                report(&writer, &missing.join(". ")).await;
            }
            (last, reported) = (Some((policy.nodes.clone(), Instant::now())), missing);
        }
    }
}

async fn report(writer: &Writer, message: &str) {
    tracing::warn!("{message}");
    let namespace = &writer.watcher.cluster().own_namespace;
    let map = writer
        .watcher
        .cache
        .store::<PolicyMap>()
        .get(namespace, names::POLICY_CONFIG_MAP)
        .unwrap_or_default();
    let about = &Reference::new(
        "v1",
        "ConfigMap",
        names::POLICY_CONFIG_MAP,
        &map.metadata.uid,
    );
    let occasion = &map.metadata.resource_version;
    writer
        .announce(Notice {
            about,
            namespace,
            is_warning: true,
            reason: "MissingRight",
            message,
            occasion,
        })
        .await;
}
