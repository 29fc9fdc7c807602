//! `admission`: Pod Security or another admission controller refuses the pod. Only `plimsoll check` finds
//! this, by a dry run of the pod that the template would make.

use crate::fit::definition::{Check, Found, Trait};
use crate::fit::finding::Finding;
use crate::model::text::one_line;
use crate::model::workload::PodSet;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "admission",
    default: Action::Deny,
    needs: &[],
    runs_on: &[],
    traits: &[Trait::IgnoresRequests],
};

/// Part of the API server's message when it is Plimsoll's webhook that denies a request.
pub const DENIED_BY_PLIMSOLL: &str = ".plimsoll.dev\" denied";

pub enum Refusal {
    Found(Box<Found>),
    /// Another check reports the same, or the input changes the namespace's level.
    Covered,
    /// The refusal is not about the pod, as when the user lacks a right.
    Inconclusive,
}

/// What the input says of the namespace's Pod Security.
#[derive(Clone, Copy)]
pub enum InputLevel<'a> {
    NoNamespace,
    /// The input has the Namespace without the label. An apply may or may not remove the label.
    Unlabelled,
    Enforces(&'a str),
}

pub fn read(refusal: &str, set: &PodSet, level: InputLevel<'_>) -> Refusal {
    let has = |words: &str| refusal.contains(words);
    let found = |reason: &str, fix: &str, proved: bool| {
        let message = format!("its pods are refused: {}", one_line(reason, 900));
        let finding = Finding {
            proved,
            ..Finding::new(message, set.spec_path.as_str(), fix)
        };
        Refusal::Found(Box::new(Found {
            check: &CHECK,
            finding,
        }))
    };
    let reason = refusal
        .split_once("is forbidden: ")
        .map_or(refusal, |(_, reason)| reason);
    let of_other_checks = [
        " quota: ",
        "must be less than or equal to",
        " usage per ",
        "limit to request ratio",
        "error looking up service account",
        "no PriorityClass",
        "RuntimeClass",
    ];
    if has("violates PodSecurity") {
        let fix = "set the listed fields in the securityContext, or ask for a namespace with a lower Pod Security level";
        match level {
            InputLevel::Enforces(level) if !has(&format!("PodSecurity \"{level}:")) => {
                Refusal::Covered
            }
            _ => found(reason, fix, !matches!(level, InputLevel::Unlabelled)),
        }
    } else if has(DENIED_BY_PLIMSOLL) {
        Refusal::Covered
    } else if has("denied request") || has("denied the request") {
        // A policy may treat the controller that creates the real pods differently from this user.
        found(reason, "change the template as that policy asks", false)
    } else if of_other_checks.iter().any(|words| has(words)) {
        Refusal::Covered
    } else {
        Refusal::Inconclusive
    }
}
