//! `ImagePull`.

use super::unhealthy_pod::UnhealthyPod;
use crate::diagnose::fault::Fault;
use crate::model::cause::Cause;
use crate::model::pod::ContainerStatus;
use crate::model::pod_spec::Container;
use crate::model::text::one_line;

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Absent,
    Denied,
    Throttled,
    Unreachable,
    Other,
}

/// The first that matches counts. Some registries say "does not exist or may require authorization".
const WORDINGS: [(Answer, &[&str]); 5] = [
    (
        Answer::Denied,
        &[
            "unauthorized",
            "access denied",
            "authorization failed",
            "403 forbidden",
            "failed to authorize",
            "authentication required",
        ],
    ),
    (Answer::Throttled, &["toomanyrequests", "too many requests"]),
    (
        Answer::Unreachable,
        &[
            "connection refused",
            "no such host",
            "i/o timeout",
            "unreachable",
            "no route to host",
            "deadline exceeded",
        ],
    ),
    (
        Answer::Other,
        &[
            "no match for platform",
            "failed to copy",
            "failed to extract",
            "content digest",
        ],
    ),
    (Answer::Absent, &["manifest unknown", "name unknown"]),
];

fn classify(error: &str) -> Answer {
    let error = error.to_lowercase();
    let worded = WORDINGS
        .iter()
        .find(|(_, phrases)| phrases.iter().any(|phrase| error.contains(phrase)));
    match worded {
        Some((answer, _)) => *answer,
        None if error.ends_with(": not found") => Answer::Absent,
        None => Answer::Other,
    }
}

pub fn find(
    unhealthy: &UnhealthyPod<'_>,
    container: &Container,
    status: &ContainerStatus,
) -> Option<Fault> {
    let waiting = status.state.waiting.as_ref()?;
    let (who, image) = (unhealthy.label(container), &container.image);
    let fault = |problem: &str, fix: &str| {
        Fault::new(
            Cause::ImagePull,
            format!("{who} cannot pull \"{image}\": {problem}"),
            fix,
        )
    };
    match waiting.reason.as_str() {
        "InvalidImageName" => {
            return Some(Fault {
                conclusive: true,
                ..fault("that is not a valid image name", "correct the image name")
            });
        }
        "ErrImageNeverPull" => {
            return Some(fault(
                "it is not on the node, and imagePullPolicy is Never",
                "load it onto the node, or allow pulling",
            ));
        }
        "ErrImagePull"
        | "ImagePullBackOff"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => {}
        _ => return None,
    }
    let quoted = format!("\"{image}\"");
    let tries = || {
        unhealthy
            .events("Failed")
            .filter(|event| event.container == container.name && event.message.contains(&quoted))
    };
    let error = tries()
        .max_by_key(|event| event.last)
        .map_or(&waiting.message, |event| &event.message);
    // The runtime repeats the name at each layer of its error; the registry's own words come last.
    let words = error.rsplit(&format!("{quoted}: ")).next().unwrap_or(error);
    if words.contains("pull QPS exceeded") {
        return None;
    }
    let answer = classify(&words.replace(image.as_str(), "image"));
    let (problem, fix) = match answer {
        Answer::Absent => (
            "the registry says that it does not exist",
            "push the image, or correct its name or tag",
        ),
        Answer::Denied => (
            "the registry refuses the credentials",
            "check imagePullSecrets, and that the repository exists",
        ),
        Answer::Throttled => (
            "the registry is limiting the rate of pulls",
            "pull with credentials, or from a mirror",
        ),
        Answer::Unreachable if words.contains("connection refused") => (
            "the registry refuses connections",
            "check its address, and that it is up",
        ),
        Answer::Unreachable => (
            "the registry cannot be reached",
            "check its address, and the node's route to it",
        ),
        Answer::Other => ("the pull fails", "see kubectl describe pod"),
    };
    let denials: i64 = tries()
        .filter(|event| classify(&event.message.replace(image.as_str(), "image")) == Answer::Absent)
        .map(|event| event.count)
        .sum();
    Some(Fault {
        conclusive: answer == Answer::Absent && denials >= 2,
        ..fault(&format!("{problem} ({})", one_line(words, 300)), fix)
    })
}
