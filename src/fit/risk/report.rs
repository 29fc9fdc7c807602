//! One risk, and how it is worded.

use crate::fit::checks::{references, stranded};
use crate::fit::definition::{Check, Found};
use crate::fit::engine::verdict::{Ruling, Severity, WARNING_BYTES};
use crate::fit::finding::Finding;
use crate::model::api::cause::Cause;
use crate::model::quantity::Quantity;
use crate::model::text::{count, one_line};
use crate::model::workload::{Kind, Workload};

pub const CREATE_AGAIN: &str = "create it again, or take it out of the pod template";

/// One reason why a workload's next pod could not run.
#[derive(Clone, Debug)]
pub struct Risk {
    /// The cause that would be diagnosed when that pod fails.
    pub cause: Cause,
    /// With the check that would find the same in a new workload.
    pub found: Found,
    /// Some of the pods could be replaced, but not all.
    pub(super) spares_some_pods: bool,
    /// How much each pod needs of the quota that is short.
    pub(super) each: Option<Quantity>,
    /// Resizing the pod, as a VerticalPodAutoscaler does, could remove the risk.
    pub(super) depends_on_requests: bool,
}

impl Risk {
    pub(super) fn new(cause: Cause, check: &'static Check, finding: Finding) -> Self {
        Self {
            cause,
            spares_some_pods: finding.spares_some_pods(),
            found: Found { check, finding },
            each: None,
            depends_on_requests: false,
        }
    }

    /// The risk that an object is out of reach. `what` names it, as in `Secret tls`.
    pub fn of_object(cause: Cause, what: String, message: String, at: &str, fix: &str) -> Self {
        let finding = Finding::new(message, at, fix).about(what);
        Self::new(cause, &references::CHECK, finding)
    }

    /// The risk that a Secret is missing. With the cause `ImagePull`, it is an image pull Secret.
    pub fn of_secret(cause: Cause, name: &str, at: &str) -> Self {
        let mut message = format!("Secret \"{name}\" is missing");
        if cause == Cause::ImagePull {
            message = format!(
                "the image pull {message}, which matters if the registry asks for credentials"
            );
        }
        Self::of_object(cause, format!("Secret {name}"), message, at, CREATE_AGAIN)
    }

    /// Whether a check's finding is about the same thing.
    pub fn repeats(&self, found: &Found) -> bool {
        self.found.is_same_as(found)
    }

    /// Whether both are about the same thing, with the same numbers.
    pub fn is_like(&self, other: &Self) -> bool {
        self.repeats(&other.found)
            && (self.cause == Cause::Unschedulable
                || self.found.finding.message == other.found.finding.message)
    }

    /// What follows the workload's name. `condition` is empty, or words such as `under this quota`.
    fn sentence(&self, workload: &Workload, condition: &str) -> String {
        let pods = workload.desired_pods();
        let size = self.each.map(|each| format!(" of {each}"));
        let runs = || format!("{}{}", count(pods, "pod"), size.unwrap_or_default());
        let (runs, effect) = match workload.kind {
            Kind::CronJob => ("on a schedule".into(), "its next run could not start"),
            _ if pods == 1 => (runs(), "it could not be replaced"),
            _ if self.spares_some_pods => (runs(), "not all could be replaced"),
            _ => (runs(), "none could be replaced"),
        };
        let effect = format!("{condition} {effect}");
        let why = &self.found.finding.message;
        format!("runs {runs}; {}: {why}", effect.trim_start())
    }

    /// The risk as a finding of the check `stranded` about the workload.
    pub fn ruling(&self, workload: &Workload, condition: &str) -> Ruling {
        let Finding { at, fix, .. } = &self.found.finding;
        let message = format!("it {}", self.sentence(workload, condition));
        Ruling {
            found: Found {
                check: &stranded::CHECK,
                finding: Finding::new(message, at, fix).unproved(),
            },
            severity: Severity::Warn,
            remark: None,
        }
    }

    /// The webhook's warning. The fix is left out if there is no room for all of it.
    pub fn warning(&self, workload: &Workload, condition: &str) -> String {
        let (label, sentence) = (workload.label(), self.sentence(workload, condition));
        let line = format!(
            "[{}] {} {sentence}",
            stranded::CHECK.name,
            one_line(&label, 90)
        );
        let with_fix = format!("{line}. Fix: {}", self.found.finding.fix);
        let fits = with_fix.len() <= WARNING_BYTES;
        one_line(if fits { &with_fix } else { &line }, WARNING_BYTES)
    }
}
