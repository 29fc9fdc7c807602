//! Finds out which rights the chart has withheld, and says so when the policy asks for one of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::settings::PolicyMap;
use crate::client::events::Notice;
use crate::client::rights::{Feature, Withheld};
use crate::model::k8s::meta::Reference;
use crate::model::names;

const ASK_AGAIN: Duration = Duration::from_secs(60);

/// Whether to ask, given what was last asked about, and when.
pub fn plan(last: Option<&(Vec<Feature>, Instant)>, wanted: &[Feature], now: Instant) -> bool {
    last.is_none_or(|(asked, at)| asked != wanted || now.duration_since(*at) >= ASK_AGAIN)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "rights", 5);
    let (mut last, mut reported) = (None, Vec::new());
    loop {
        let policy = watcher.cluster().policy();
        let (wanted, question) = (
            Feature::asked_for(&policy),
            Withheld::read(&watcher.client, None),
        );
        if plan(last.as_ref(), &wanted, Instant::now())
            && let Some(withheld) = writer.read("the watcher's rights", question).await
        {
            let missing = withheld.missing(&policy);
            if **watcher.withheld.load() != withheld {
                let (off, rights) = (withheld.features().join(", "), withheld.rights().join(", "));
                tracing::info!(
                    off,
                    rights,
                    "these features are off, for want of these rights"
                );
                watcher.withheld.store(Arc::new(withheld));
            }
            watcher.metrics.missing_rights.set(missing.len() as i64);
            if !missing.is_empty() && missing != reported {
                report(&writer, &missing.join(". ")).await;
            }
            (last, reported) = (Some((wanted, Instant::now())), missing);
        }
        watcher
            .rest(Duration::from_millis(500), Duration::ZERO)
            .await;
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
