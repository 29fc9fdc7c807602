//! Says so when the policy asks for something that the chart has not given the right to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Watcher;
use super::writer::Writer;
use crate::cluster::resource::CONFIG_MAPS;
use crate::cluster::rights;
use crate::model::meta::Reference;
use crate::model::names;
use crate::service::events::Notice;

const ASK_AGAIN: Duration = Duration::from_secs(60);

pub async fn run(watcher: Arc<Watcher>) {
    let writer = Writer::new(&watcher, "rights", 5);
    let (mut last, mut reported) = (None, Vec::new());
    loop {
        watcher
            .rest(Duration::from_millis(500), Duration::ZERO)
            .await;
        let policy = Arc::clone(&watcher.world.views.policy());
        if last.as_ref().is_some_and(|(nodes, at): &(_, Instant)| {
            *nodes == policy.nodes && at.elapsed() < ASK_AGAIN
        }) {
            continue;
        }
        last = Some((policy.nodes.clone(), Instant::now()));
        let missing = match rights::missing(&watcher.api, &policy, None).await {
            Ok(missing) => missing,
            Err(error) => {
                writer.failed("the watcher's rights", &error);
                continue;
            }
        };
        watcher.metrics.missing_rights.set(missing.len() as i64);
        if !missing.is_empty() && missing != reported {
            let message = missing.join(". ");
            tracing::warn!("{message}");
            let meta = watcher
                .api
                .head(&CONFIG_MAPS.object(&watcher.home, names::POLICY_CONFIG_MAP))
                .await
                .unwrap_or_default()
                .metadata;
            let about = &Reference::new("v1", "ConfigMap", names::POLICY_CONFIG_MAP, &meta.uid);
            let occasion = &meta.resource_version;
            writer
                .announce(Notice {
                    about,
                    namespace: &watcher.home,
                    is_warning: true,
                    reason: "MissingRight",
                    message: &message,
                    occasion,
                })
                .await;
        }
        reported = missing;
    }
}
