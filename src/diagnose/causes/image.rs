//! `ImagePull`.

use jiff::Timestamp;

use super::unhealthy_pod::UnhealthyPod;
use super::{config, start};
use crate::diagnose::blame::Blame;
use crate::diagnose::fault::Fault;
use crate::diagnose::revision::Baseline;
use crate::diagnose::revision::named::{IMAGE, Named};
use crate::diagnose::trouble::{Prospect, Tries};
use crate::model::cause::Cause;
use crate::model::container::ContainerStatus;
use crate::model::duration::Duration;
use crate::model::event::Event;
use crate::model::patience::Patience;
use crate::model::pod_spec::Container;
use crate::model::text::one_line;

/// A tag that is being pushed, or copied to a regional registry, arrives within this time.
const REPLICATION: Duration = Duration::seconds(60);
/// A pull that is going to fail mostly does so within this many seconds.
const FAILING: i64 = 5;

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Absent,
    Denied,
    Throttled,
    Unreachable,
    OtherPlatform,
    Other,
}

/// The first that matches counts. Some registries say "does not exist or may require authorization".
const WORDINGS: [(Answer, &[&str]); 6] = [
    (Answer::Throttled, &["toomanyrequests", "too many requests"]),
    (
        Answer::Unreachable,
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
        Answer::OtherPlatform,
        &["no match for platform", "no image found in"],
    ),
    (
        Answer::Other,
        &["failed to copy", "failed to extract", "content digest"],
    ),
    (
        Answer::Denied,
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
    (Answer::Absent, &["manifest unknown", "name unknown"]),
];

/// The part of a runtime's error that the image's own registry is answerable for.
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

fn classify(error: &str, image: &str) -> Answer {
    let words = registry_words(error, image)
        .replace(image, "image")
        .to_lowercase();
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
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
        // Credentials that were accepted have the last word over those that were not.
        Some(Answer::Denied) | None if is_joined && one_is_absent => Answer::Absent,
        Some(answer) => answer,
        None if is_harbors || words.ends_with(": not found") => Answer::Absent,
        None => Answer::Other,
    }
}

impl Answer {
    fn problem_and_fix(self, words: &str) -> (&'static str, &'static str) {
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

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<Fault> {
    let waiting = status.state.waiting.as_ref()?;
    // The error of an image volume is put on the container that mounts it.
    let volumes = unhealthy
        .spec
        .volumes
        .iter()
        .filter_map(|it| it.image.as_ref());
    let mut of_volumes = volumes.map(|volume| volume.reference.as_str());
    let of_volume = of_volumes.find(|image| waiting.message.contains(&format!("\"{image}\"")));
    let image = of_volume.unwrap_or(&container.image);
    let fault = |problem: &str, fix: &str| {
        let message = format!(
            "{} cannot pull \"{image}\": {problem}",
            unhealthy.label(container)
        );
        Fault::new(Cause::ImagePull, message, fix)
    };
    match waiting.reason.as_str() {
        "InvalidImageName" => {
            return Some(
                fault("that is not a valid image name", "correct the image name")
                    .with(Prospect::NeedsChange),
            );
        }
        "ErrImageNeverPull" => {
            return Some(
                fault(
                    "it is not on the node, and imagePullPolicy is Never",
                    "load it onto the node, or allow pulling",
                )
                .tried(Tries::Frequent)
                .missing(Named::new(IMAGE, image)),
            );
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
    let (problem, fix) = answer.problem_and_fix(words);
    let fault = fault(&format!("{problem} ({})", one_line(words, 300)), fix)
        .tried(last.map_or(Tries::Unrecorded, |event| Tries::Last(event.last)));
    let fault = match answer {
        // containerd words a mirror's 404 during an outage of the source just like a missing tag.
        Answer::Absent if (unhealthy.context.is_running)(image) => fault,
        Answer::Absent => fault.missing(Named::new(IMAGE, image)),
        Answer::Denied => fault.blaming(Blame::Refused(Named::repository(image))),
        Answer::Throttled | Answer::Unreachable => {
            fault.with(Prospect::Outage("the registry".into()))
        }
        Answer::OtherPlatform | Answer::Other => fault,
    };
    let retry = unhealthy
        .events("Pulling")
        .filter(is_its)
        .map(|event| event.last)
        .max();
    Some(
        match retry.filter(|retry| last.is_some_and(|failure| *retry > failure.last)) {
            Some(_) if fault.prospect.awaiting().is_some() => fault.tried(Tries::Undecided),
            Some(since) if unhealthy.seconds_since(since) >= FAILING => {
                fault.with(Prospect::Starting("the pull that is under way".into()))
            }
            Some(_) => fault.tried(Tries::Undecided),
            None => match answer {
                Answer::Absent => absent(unhealthy, image, &failures, fault),
                Answer::Denied => denied(unhealthy, fault),
                Answer::OtherPlatform => start::for_another_architecture(unhealthy, fault),
                _ => fault,
            },
        },
    )
}

/// The last step of the pod's start, after which its first pull began.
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

fn absent(unhealthy: &UnhealthyPod<'_>, image: &str, failures: &[&Event], fault: Fault) -> Fault {
    let answers = || {
        failures
            .iter()
            .filter(|event| classify(&event.message, image) == Answer::Absent)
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
    let has_been_pulled = match &unhealthy.context.past.baseline {
        Baseline::Itself => true,
        Baseline::LastGood(comparison) => comparison.is_still_named(&Named::new(IMAGE, image)),
        _ => false,
    };
    // Events can be late or lost. The kubelet's pauses double, so by this time it has surely asked again.
    let surely_asked = unhealthy.seconds_since(first) > 2 * needed.as_secs() + 30;
    if !surely_asked && answers().all(|event| event.last <= needed.after(first)) {
        fault.tried(Tries::Undecided)
    } else if fault.blame == Blame::Unknown || has_been_pulled {
        fault
    } else {
        fault.with(Prospect::NeedsChange)
    }
}

fn denied(unhealthy: &UnhealthyPod<'_>, fault: Fault) -> Fault {
    let is_used = |name: &str| {
        unhealthy
            .spec
            .image_pull_secrets
            .iter()
            .any(|secret| secret.name == name)
    };
    let makers = config::secret_makers(unhealthy);
    match makers
        .iter()
        .find(|maker| maker.progress.is_under_way() && is_used(&maker.secret))
    {
        Some(maker) => fault.with(config::awaiting(maker)),
        None => fault,
    }
}
