//! Keeps the parts of the two registrations that the chart cannot render: the `secrets` in the paths, and the condition
//! that keeps ordinary pods from calling the webhook, which depends on the policy. Every replica does this. Each write
//! in a `plan` names the resourceVersion that was read, so only one of them succeeds.

mod plan;
mod secrets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use k8s_openapi::api::core::v1;
use kube::api::{ListParams, Patch};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::secrets::PathSecrets;
use super::paths::Route;
use super::state::WebhookState;
use crate::cache::kinds::cluster::registrations::{OwnMutating, OwnValidating, Registration};
use crate::cache::kinds::settings::PolicyMap;
use crate::cache::{Stores, Watched, WatchedKind, watched};
use crate::client::{self, ApiFailure, Object};
use crate::model::k8s::pod::{Phase, PodObject};
use crate::model::names;
use crate::protect;

pub const NEEDS: [WatchedKind; 2] = [watched::<OwnValidating>(), watched::<OwnMutating>()];

const AT_ONCE: Duration = Duration::from_millis(10);
const IDLE: Duration = Duration::from_secs(2);
/// Writes that follow each other within this time are spaced out, since another writer may disagree with this one.
const CONTESTED: Duration = Duration::from_secs(30);

/// The route of a request, or `None` if its path lacks the secret.
pub fn route_of(stores: &Stores, path: &str) -> Option<Route> {
    let (route, secret) = Route::parse(path)?;
    let registration = match route {
        Route::Validate => stores.get::<OwnValidating>().get("", names::REGISTRATION),
        Route::Mutate | Route::MutateStatus => {
            stores.get::<OwnMutating>().get("", names::REGISTRATION)
        }
    };
    PathSecrets::of(&*registration?)?
        .includes(secret)
        .then_some(route)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UpkeepResult {
    Absent,
    UpToDate,
    Written,
}

pub async fn keep_up(webhook: Arc<WebhookState>) {
    let (cache, changed) = (&webhook.cache, Arc::new(Notify::new()));
    let kinds = NEEDS.into_iter().chain([watched::<PolicyMap>()]);
    for store in kinds.filter_map(|kind| cache.stores.find(kind)) {
        let changed = changed.clone();
        store.on_change(Box::new(move |_| changed.notify_one()));
    }
    let (mut pause, mut last_write) = (AT_ONCE, Instant::now());
    loop {
        let has_listed = cache.unsettled().is_none();
        let both = async {
            anyhow::Ok(
                update::<OwnValidating>(&webhook)
                    .await?
                    .max(update::<OwnMutating>(&webhook).await?),
            )
        };
        let result = both
            .await
            .map_err(|error| format!("cannot update the registrations: {error:#}"));
        match &result {
            Ok(UpkeepResult::UpToDate) if has_listed => *webhook.registration_problem.lock() = None,
            Ok(UpkeepResult::UpToDate | UpkeepResult::Absent) => {}
            Ok(UpkeepResult::Written) | Err(_) => {
                let is_contested = last_write.elapsed() < CONTESTED;
                pause = if is_contested {
                    (pause * 2).min(CONTESTED / 6)
                } else {
                    AT_ONCE
                };
                last_write = Instant::now();
                sleep(pause).await;
            }
        }
        let is_starting = webhook.registration_problem.lock().is_some();
        if let Err(error) = result {
            tracing::warn!(error, "trying again");
            *webhook.registration_problem.lock() = is_starting.then_some(error);
        }
        let _ = timeout(
            if is_starting { AT_ONCE * 5 } else { IDLE },
            changed.notified(),
        )
        .await;
    }
}

async fn update<K: Watched<Row = Registration>>(
    webhook: &WebhookState,
) -> anyhow::Result<UpkeepResult> {
    let Some(registration) = webhook.cache.stores.get::<K>().get("", names::REGISTRATION) else {
        return Ok(UpkeepResult::Absent);
    };
    let Some(patch) = next_write(webhook, &registration).await? else {
        return Ok(UpkeepResult::UpToDate);
    };
    let api = client::api(&webhook.client, &client::resource_of(&K::RESOURCE), "");
    match Object::new(api, names::REGISTRATION)
        .patch(Patch::Strategic(patch))
        .await
    {
        Err(error) if !error.is_routine() => anyhow::bail!(error.describe()),
        _ => Ok(UpkeepResult::Written),
    }
}

async fn next_write(
    webhook: &WebhookState,
    registration: &Registration,
) -> anyhow::Result<Option<Value>> {
    // A rollback to an earlier release removes this annotation, and its paths must then stay as they are.
    if registration
        .metadata
        .annotations
        .is_true(names::SECRET_PATHS)
    {
        let secrets = PathSecrets::due(
            PathSecrets::of(registration),
            webhook.cache.clock.now(),
            secrets::random,
        );
        if let Some(patch) = plan::paths(
            registration,
            &secrets.context("there are no random numbers")?,
        ) && !has_earlier_replicas(webhook).await?
        {
            return Ok(Some(patch));
        }
        let expression = webhook
            .cache
            .fresh_policy()
            .map(|policy| protect::condition::of(&policy));
        if let Some(patch) = expression.and_then(|it| plan::pod_condition(registration, &it)) {
            return Ok(Some(patch));
        }
    }
    Ok(plan::disowning(registration))
}

/// Whether a replica of a release that has no secret paths may still be called. It would answer 404, which with
/// `failurePolicy: Fail` refuses the workload.
async fn has_earlier_replicas(webhook: &WebhookState) -> kube::Result<bool> {
    let api = client::api_of::<v1::Pod>(&webhook.client, &webhook.cache.own_namespace);
    let replicas = ListParams::default()
        .labels("app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=webhook");
    let is_earlier = |PodObject {
                          metadata, status, ..
                      }| {
        let is_overdue = metadata
            .deletion_timestamp
            .is_some_and(|end| end < webhook.cache.clock.now());
        status.phase == Phase::Running
            && !is_overdue
            && !metadata.annotations.is_true(names::SECRET_PATHS)
    };
    Ok(client::list(api, replicas, is_earlier)
        .await?
        .contains(&true))
}
