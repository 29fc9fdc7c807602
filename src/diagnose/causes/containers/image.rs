//! `ImagePull`: reads the registry's answer out of the container runtime's error.

use jiff::Timestamp;

use super::{config, start};
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::{OutlookDetail, Tries};
use crate::diagnose::revision::LastGood;
use crate::diagnose::revision::named::{IMAGE, NamedObject};
use crate::diagnose::symptom::Symptom;
use crate::model::api::cause::Cause;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::event::Event;
use crate::model::k8s::pod_spec::Container;
use crate::model::text::{contains_any, one_line};

/// A tag that is being pushed, or copied to a regional registry, arrives within this time.
const REPLICATION: Duration = Duration::seconds(60);
/// A pull that is going to fail mostly does so within this many seconds.
const FAIL_TIME: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
enum RegistryAnswer {
    Absent,
    Denied,
    Throttled,
    Unreachable,
    OtherPlatform,
    Other,
}

/// The first match counts, because some registries say "does not exist or may require authorization".
const WORDINGS: [(RegistryAnswer, &[&str]); 6] = [
    (
        RegistryAnswer::Throttled,
        &["toomanyrequests", "too many requests"],
    ),
    (
        RegistryAnswer::Unreachable,
        &[
            "connection refused",
            "connection reset",
            "no such host",
            "timeout",
            "unreachable",
            "no route to host",
            "deadline exceeded",
            "internal server error",
            "bad gateway",
            "service unavailable",
            "gateway time-out",
            "status: 5",
            "status code 5",
        ],
    ),
    (
        RegistryAnswer::OtherPlatform,
        &["no match for platform", "no image found in"],
    ),
    (
        RegistryAnswer::Other,
        &["failed to copy", "failed to extract", "content digest"],
    ),
    (
        RegistryAnswer::Denied,
        &[
            "unauthorized",
            "access denied",
            "access to the resource is denied",
            "authorization failed",
            "403 forbidden",
            "failed to authorize",
            "authentication required",
            "no basic auth credentials",
        ],
    ),
    (
        RegistryAnswer::Absent,
        &["manifest unknown", "name unknown"],
    ),
];

/// The part of a runtime's error that came from the image's registry, and not from a mirror.
fn registry_words<'a>(error: &'a str, image: &str) -> &'a str {
    let prefix = format!("Failed to pull image \"{image}\": ");
    let error = error.strip_prefix(&prefix).unwrap_or(error);
    // The kubelet joins the errors of several credentials as `[A, B]`.
    if error.starts_with('[') {
        return error;
    }
    // CRI-O also tries it as an artifact, and puts its mirrors' errors before the source's.
    let error = error.split("; artifact err").next().unwrap_or(error);
    if error.contains("Mirrors also failed") {
        return error.rsplit_once("]): ").map_or("", |(_, source)| source);
    }
    // containerd repeats the name at each layer of its error.
    error
        .rsplit(&format!("\"{image}\": "))
        .next()
        .unwrap_or(error)
}

fn classify(error: &str, image: &str) -> RegistryAnswer {
    let words = registry_words(error, image)
        .replace(image, "image")
        .to_lowercase();
    let has_any = |phrases: &[&str]| contains_any(&words, phrases);
    let worded = WORDINGS
        .iter()
        .find(|(_, phrases)| has_any(phrases))
        .map(|(answer, _)| *answer);
    let is_harbors =
        has_any(&["unknown: artifact ", "unknown: repository "]) && words.contains(" not found");
    let is_joined = words.starts_with('[') && !words.contains("mirrors also failed");
    let one_is_absent = is_harbors
        || has_any(&[
            ": not found,",
            ": not found]",
            "manifest unknown",
            "name unknown",
        ]);
    match worded {
        // An answer to accepted credentials overrides a refusal of other credentials.
        Some(RegistryAnswer::Denied) | None if is_joined && one_is_absent => RegistryAnswer::Absent,
        Some(answer) => answer,
        None if is_harbors || words.ends_with(": not found") => RegistryAnswer::Absent,
        None => RegistryAnswer::Other,
    }
}

impl RegistryAnswer {
    fn why_and_fix(self, words: &str) -> (&'static str, &'static str) {
        match self {
            Self::Absent => (
                "the registry says that it does not exist",
                "push the image, or correct its name or tag",
            ),
            Self::Denied => (
                "the registry refuses the credentials",
                "check imagePullSecrets, and that the repository exists",
            ),
            Self::Throttled => (
                "the registry is limiting the rate of pulls",
                "pull with credentials, or from a mirror",
            ),
            Self::Unreachable if words.contains("connection refused") => (
                "the registry refuses connections",
                "check its address, and that it is up",
            ),
            Self::Unreachable => (
                "the registry cannot be reached",
                "check its address, that it is up, and the node's route to it",
            ),
            Self::OtherPlatform => ("it is not built for the node's platform", ""),
            Self::Other => ("the pull fails", "see kubectl describe pod"),
        }
    }
}

/// A pull that the registry itself has turned down.
pub struct RefusedPull<'a> {
    pub image: &'a str,
    /// The registry refused the credentials, so others may still work. Otherwise the image does not exist.
    pub is_for_credentials: bool,
    pub why: &'static str,
    pub fix: &'static str,
}

/// Reads a kubelet's Event about a failed pull. Returns `None` if the pull may have failed for a passing reason.
pub fn refused_pull(message: &str) -> Option<RefusedPull<'_>> {
    let (image, _) = message
        .strip_prefix("Failed to pull image \"")?
        .split_once('"')?;
    let answer = classify(message, image);
    let (why, fix) = answer.why_and_fix("");
    matches!(answer, RegistryAnswer::Absent | RegistryAnswer::Denied).then_some(RefusedPull {
        image,
        is_for_credentials: answer == RegistryAnswer::Denied,
        why,
        fix,
    })
}

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<PodProblem> {
    let waiting = status.state.waiting.as_ref()?;
    // The kubelet reports an image volume's error on the container that mounts the volume.
    let volumes = unhealthy.spec.volumes.iter();
    let mut of_volumes = volumes.filter_map(|it| Some(it.image.as_ref()?.reference.as_str()));
    let of_volume = of_volumes.find(|image| waiting.message.contains(&format!("\"{image}\"")));
    let image = of_volume.unwrap_or(&container.image);
    let problem = |why: &str, fix: &str| {
        let who = unhealthy.label(container);
        let message = format!("{who} cannot pull \"{image}\": {why}");
        PodProblem::new(Cause::ImagePull, message, fix)
    };
    match waiting.reason.as_str() {
        "InvalidImageName" => {
            let invalid = problem("that is not a valid image name", "correct the image name");
            return Some(invalid.with(OutlookDetail::NeedsChange));
        }
        "ErrImageNeverPull" => {
            let why = "it is not on the node, and imagePullPolicy is Never";
            let absent =
                problem(why, "load it onto the node, or allow pulling").tried(Tries::Frequent);
            return Some(absent.missing(NamedObject::new(IMAGE, image)));
        }
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => {}
        _ => return None,
    }
    let quoted = format!("\"{image}\"");
    let is_its = |event: &&Event| {
        (of_volume.is_some() || event.container == container.name)
            && event.message.contains(&quoted)
    };
    let failures: Vec<&Event> = unhealthy.events("Failed").filter(is_its).collect();
    let last = failures.iter().max_by_key(|event| event.last);
    let error = last.map_or(&waiting.message, |event| &event.message);
    let (words, answer) = (registry_words(error, image), classify(error, image));
    if words.contains("pull QPS exceeded") {
        return None;
    }
    let (why, fix) = answer.why_and_fix(words);
    let problem = problem(&format!("{why} ({})", one_line(words, 300)), fix)
        .tried(last.map_or(Tries::Unrecorded, |event| Tries::Last(event.last)));
    let problem = match answer {
        // containerd words a mirror's 404 during an outage of the source just like a missing tag.
        RegistryAnswer::Absent if (unhealthy.context.is_running)(image) => problem,
        RegistryAnswer::Absent => problem.missing(NamedObject::new(IMAGE, image)),
        RegistryAnswer::Denied => problem.showing(Symptom::Refused(NamedObject::repository(image))),
        RegistryAnswer::Throttled | RegistryAnswer::Unreachable => {
            problem.with(OutlookDetail::Outage("the registry".into()))
        }
        RegistryAnswer::OtherPlatform | RegistryAnswer::Other => problem,
    };
    let retry = unhealthy
        .events("Pulling")
        .filter(is_its)
        .map(|event| event.last)
        .max();
    let retry = retry.filter(|retry| last.is_some_and(|failure| *retry > failure.last));
    Some(match (retry, answer) {
        (Some(_), _) if problem.outlook.awaiting().is_some() => problem.tried(Tries::Undecided),
        (Some(since), _) if unhealthy.seconds_since(since) >= FAIL_TIME => {
            problem.with(OutlookDetail::Starting("the pull that is under way".into()))
        }
        (Some(_), _) => problem.tried(Tries::Undecided),
        (None, RegistryAnswer::Absent) => absent(unhealthy, image, &failures, problem),
        (None, RegistryAnswer::Denied) => denied(unhealthy, problem),
        (None, RegistryAnswer::OtherPlatform) => {
            start::for_another_architecture(unhealthy, problem)
        }
        (None, _) => problem,
    })
}

/// The time of the pod's last completed step, after which the first pull began.
fn pulling_since(UnhealthyPod { pod, status, .. }: &UnhealthyPod<'_>) -> Timestamp {
    let conditions = status
        .conditions
        .0
        .iter()
        .filter_map(|condition| condition.last_transition_time);
    let inits = status
        .init_container_statuses
        .iter()
        .filter_map(|init| init.last_end()?.finished_at);
    conditions
        .chain(inits)
        .fold(pod.created.time(), Timestamp::max)
}

fn absent(
    unhealthy: &UnhealthyPod<'_>,
    image: &str,
    failures: &[&Event],
    problem: PodProblem,
) -> PodProblem {
    let answers = || {
        failures
            .iter()
            .filter(|event| classify(&event.message, image) == RegistryAnswer::Absent)
    };
    let needed = unhealthy
        .group
        .own_patience()
        .and_then(Patience::limit)
        .unwrap_or(REPLICATION);
    let first = answers()
        .map(|event| event.first)
        .min()
        .unwrap_or_else(|| pulling_since(unhealthy));
    let has_been_pulled = match &unhealthy.context.past.last_good {
        LastGood::Itself => true,
        LastGood::Earlier(comparison) => comparison.is_still_named(&NamedObject::new(IMAGE, image)),
        _ => false,
    };
    // Events can be late or lost. The kubelet's pauses double, so by this time it has certainly pulled again.
    let surely_asked = unhealthy.seconds_since(first) > 2 * needed.as_secs() + 30;
    if !surely_asked && answers().all(|event| event.last <= needed.after(first)) {
        problem.tried(Tries::Undecided)
    } else if problem.symptom == Symptom::Unknown || has_been_pulled {
        problem
    } else {
        problem.with(OutlookDetail::NeedsChange)
    }
}

fn denied(unhealthy: &UnhealthyPod<'_>, problem: PodProblem) -> PodProblem {
    let secrets = &unhealthy.spec.image_pull_secrets;
    let makers = config::secret_makers(unhealthy);
    let mut busy = makers.iter().filter(|maker| maker.progress.is_under_way());
    match busy.find(|maker| secrets.iter().any(|it| it.name == *maker.secret)) {
        Some(maker) => problem.with(config::awaiting(maker)),
        None => problem,
    }
}
