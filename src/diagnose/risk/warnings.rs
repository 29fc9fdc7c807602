//! What the kubelets' Events of one namespace say about the pods that are running there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::causes::containers::image::{RefusedPull, refused_pull};
use crate::fit::risk::Risk;
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::duration::Duration;
use crate::model::k8s::event::{Event, NO_PULL_SECRET};
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Phase, Pod};
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::workload::Workload;

/// A kubelet repeats its Event about a missing Secret at least every two minutes or so.
const REPEATED_WITHIN: Duration = Duration::seconds(180);
/// After a burst of Events about one pod, it sends only one every five minutes.
const BURST: i64 = 15;
const THROTTLED_WITHIN: Duration = Duration::seconds(480);

/// A risk to the pods of one controller.
#[derive(Clone)]
pub struct KubeletWarning {
    owner: Arc<Reference>,
    pub risk: Risk,
    /// The Secrets that the kubelet cannot find, if that is the risk.
    pub secrets: Vec<String>,
    /// If set, the risk holds only for a workload that pulls with these credentials.
    credentials: Option<Vec<Str>>,
}

impl PartialEq for KubeletWarning {
    fn eq(&self, other: &Self) -> bool {
        (&self.owner, &self.credentials) == (&other.owner, &other.credentials)
            && self.risk.is_like(&other.risk)
    }
}

impl KubeletWarning {
    pub fn is_about(&self, workload: &Workload) -> bool {
        let has_credentials = |refused: &Vec<Str>| *refused == credentials(workload.pod());
        workload.owns_pods_of(&self.owner) && self.credentials.as_ref().is_none_or(has_credentials)
    }
}

/// The service account, and then the image pull Secrets.
fn credentials(pod: &PodSpec) -> Vec<Str> {
    let account = Some(&pod.service_account_name).filter(|name| !name.is_empty());
    let secrets = pod
        .image_pull_secrets
        .iter()
        .map(|secret| secret.name.clone());
    [account.cloned().unwrap_or("default".into())]
        .into_iter()
        .chain(secrets)
        .collect()
}

/// The Secrets that the Event says are missing.
fn missing_secrets(event: &Event) -> Option<Vec<String>> {
    let (start, end) = match event.reason.as_str() {
        "FailedMount" => ("secret \"", "\" not found"),
        NO_PULL_SECRET => ("(", ")"),
        _ => return None,
    };
    let (names, _) = event.message.split_once(start)?.1.split_once(end)?;
    Some(names.split(", ").map(String::from).collect())
}

/// Whether `warnings` reads this Event.
pub fn may_warn(event: &Event) -> bool {
    missing_secrets(event).is_some() || refused_pull(&event.message).is_some()
}

/// `events` and `pods` are those of one namespace. Each owner gets at most one warning for each cause.
pub fn warnings(events: &[Arc<Event>], pods: &[Arc<Pod>], now: Timestamp) -> Vec<KubeletWarning> {
    let pods = PodIndex::of(pods);
    let of_secrets = events
        .iter()
        .filter_map(|event| pods.lost_secret(event, now));
    let mut seen = HashSet::new();
    let all = of_secrets.chain(pods.lost_images(events));
    all.filter(|it| seen.insert((it.owner.uid.clone(), it.risk.cause, it.credentials.clone())))
        .collect()
}

struct PodIndex<'a> {
    by_uid: HashMap<&'a Str, &'a Pod>,
    /// The ready pods that have an owner, each with the time at which it became ready.
    ready: Vec<(&'a Pod, &'a Arc<Reference>, Timestamp)>,
    /// By the owner's uid: when the newest of its ready pods was created.
    newest: HashMap<&'a Str, Timestamp>,
}

impl<'a> PodIndex<'a> {
    fn of(pods: &'a [Arc<Pod>]) -> Self {
        let active = pods.iter().map(Arc::as_ref).filter(|pod| pod.is_active());
        let ready: Vec<_> = active
            .filter_map(|pod| Some((pod, pod.owner.as_ref()?, pod.ready_since()?)))
            .collect();
        let mut newest: HashMap<&Str, Timestamp> = HashMap::new();
        for (pod, owner, _) in &ready {
            let created = newest.entry(&owner.uid).or_default();
            *created = pod.created.time().max(*created);
        }
        Self {
            by_uid: pods.iter().map(|pod| (&pod.uid, &**pod)).collect(),
            ready,
            newest,
        }
    }

    /// A Secret that has gone since the pod became ready. No Event says that it is back, so a warning lasts for as long
    /// as the kubelet repeats it.
    fn lost_secret(&self, event: &Event, now: Timestamp) -> Option<KubeletWarning> {
        let (secrets, pod) = (missing_secrets(event)?, self.by_uid.get(&event.about)?);
        let owner = pod.owner.clone().filter(|_| pod.is_active())?;
        // Many charts name a pull Secret that never exists and is not needed. Its Event begins before the pod runs.
        let (cause, seen_gone) = match event.reason.as_str() {
            NO_PULL_SECRET => (Cause::ImagePull, event.first),
            _ => (Cause::ConfigMissing, event.last),
        };
        let lasts = if event.count < BURST {
            REPEATED_WITHIN
        } else {
            THROTTLED_WITHIN
        };
        let has_started_since = self
            .newest
            .get(&owner.uid)
            .is_some_and(|created| *created > seen_gone);
        if pod.ready_since()? >= seen_gone || has_started_since || lasts.has_passed(event.last, now)
        {
            return None;
        }
        Some(KubeletWarning {
            owner,
            risk: Risk::of_secret(cause, secrets.first()?, "spec"),
            secrets,
            credentials: None,
        })
    }

    /// Images that run here, and that a registry has refused since any pod last started with them.
    fn lost_images(&self, events: &[Arc<Event>]) -> Vec<KubeletWarning> {
        let mut refusals: HashMap<&str, Vec<(&Event, RefusedPull<'_>)>> = HashMap::new();
        for event in events {
            let has_started = self
                .by_uid
                .get(&event.about)
                .is_some_and(|pod| pod.phase != Phase::Pending);
            if let Some(refusal) = refused_pull(&event.message).filter(|_| !has_started) {
                refusals
                    .entry(refusal.image)
                    .or_default()
                    .push((event, refusal));
            }
        }
        for (pod, _, since) in &self.ready {
            for image in pod.images.iter() {
                if let Some(of_image) = refusals.get_mut(image.as_str()) {
                    of_image.retain(|(event, _)| event.last > *since);
                }
            }
        }
        let (mut warnings, mut owners) = (Vec::new(), HashSet::new());
        for (pod, owner, _) in self
            .ready
            .iter()
            .filter(|(_, owner, _)| owners.insert(&owner.uid))
        {
            let of_images = pod
                .images
                .iter()
                .filter_map(|image| refusals.get(image.as_str()));
            let all = of_images.flatten();
            warnings.extend(
                all.filter_map(|(event, refusal)| self.lost_image(pod, owner, event, refusal)),
            );
        }
        warnings
    }

    fn lost_image(
        &self,
        running: &Pod,
        owner: &Arc<Reference>,
        event: &Event,
        refusal: &RefusedPull<'_>,
    ) -> Option<KubeletWarning> {
        // The pods of one controller differ only in the last part of their names.
        let stem = |name: &str| name.rsplit_once('-').map(|(stem, _)| stem.to_owned());
        let is_of_same_owner = event.pod.as_deref().and_then(stem) == stem(&running.name);
        let refused = self
            .by_uid
            .get(&event.about)
            .and_then(|pod| pod.detail.as_ref());
        let credentials = match refused {
            _ if !refusal.is_for_credentials => None,
            Some(detail) => Some(credentials(&detail.spec)),
            None if is_of_same_owner => None,
            None => return None,
        };
        let RefusedPull {
            image, why, fix, ..
        } = refusal;
        let message = format!("\"{image}\" can no longer be pulled: {why}");
        Some(KubeletWarning {
            owner: owner.clone(),
            risk: Risk::of_object(
                Cause::ImagePull,
                format!("image {image}"),
                message,
                "spec",
                fix,
            ),
            secrets: Vec::new(),
            credentials,
        })
    }
}
