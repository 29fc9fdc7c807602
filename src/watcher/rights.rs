//! Checks which RBAC rights the watcher lacks, and writes a Warning Event if the policy needs one of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::Watcher;
use super::writer::Writer;
use crate::cache::kinds::settings::PolicyMap;
use crate::client::events::NewEvent;
use crate::client::rights::{Feature, MissingRights};
use crate::model::k8s::meta::Reference;
use crate::model::names;

const ASK_AGAIN: Duration = Duration::from_secs(60);

/// Whether to check again. `last` holds the features that were wanted at the last check, and its time.
pub fn plan(last: Option<&(Vec<Feature>, Instant)>, wanted: &[Feature], now: Instant) -> bool {
    last.is_none_or(|(asked, at)| asked != wanted || now.duration_since(*at) >= ASK_AGAIN)
}

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "rights", 5);
    let (mut last, mut reported) = (None, Vec::new());
    loop {
        let policy = watcher.cluster().policy();
        let wanted = Feature::asked_for(&policy);
        let question = MissingRights::read(&watcher.client, None);
        if plan(last.as_ref(), &wanted, Instant::now())
            && let Some(withheld) = writer.read("the watcher's rights", question).await
        {
            let missing = withheld.missing(&policy);
            if **watcher.withheld.load() != withheld {
                let (off, rights) = (withheld.features().join(", "), withheld.rights().join(", "));
                tracing::info!(off, rights, "missing rights keep these features off");
                watcher.withheld.store(Arc::new(withheld));
            }
            watcher.metrics.missing_rights.set(missing.len() as i64);
            if !missing.is_empty() && missing != reported {
                report(&writer, &missing.join(". ")).await;
            }
            (last, reported) = (Some((wanted, Instant::now())), missing);
        }
        watcher.rest(Duration::from_millis(500)).await;
    }
}

async fn report(writer: &Writer, message: &str) {
    tracing::warn!("{message}");
    let (watcher, name) = (&writer.watcher, names::POLICY_CONFIG_MAP);
    let namespace = &watcher.cluster().own_namespace;
    let map = watcher.cache.store::<PolicyMap>().get(namespace, name);
    let meta = &map.unwrap_or_default().metadata;
    let notice = NewEvent {
        about: &Reference::new("v1", "ConfigMap", name, &meta.uid),
        namespace,
        is_warning: true,
        reason: "MissingRight",
        message,
        occasion: &meta.resource_version,
    };
    writer.announce(notice).await;
}
