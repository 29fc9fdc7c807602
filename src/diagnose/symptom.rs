//! The facts about a pod's problem from which `ending::evidence` decides whether the deploy caused it.

use super::revision::RunOutcome;
use super::revision::named::NamedObject;
use crate::model::Str;

#[derive(Clone, Debug, PartialEq)]
pub enum Symptom {
    /// The problem cannot be traced to the pod template.
    Unknown,
    /// One of these does not exist.
    Missing(Vec<NamedObject>),
    /// A registry will not give access to this repository.
    Refused(NamedObject),
    Run(FailedRun),
    /// Pods are evicted for exceeding their storage limit.
    Evictions,
    Unready(FailedProbe),
    /// No node can take the pod, and none is being added or may recover.
    NoNode,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedRun {
    pub outcome: RunOutcome,
    pub end: End,
    /// How many runs of the container have ended, this one included.
    pub number: i32,
    /// The container has no probe, so Kubernetes calls it ready until it exits.
    pub is_ready_by_default: bool,
}

impl FailedRun {
    /// This many runs must end in the same way to be evidence.
    pub const ENOUGH: i32 = 3;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exit,
    /// The runtime could not find or run its command.
    BadCommand,
    /// The container was OOM-killed at its memory limit.
    OutOfMemory,
    /// The kubelet killed the container for failing this probe.
    Killed(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedProbe {
    pub container: Str,
    pub answer: ProbeAnswer,
    /// The answer in words, such as `HTTP 404 from /healthz`.
    pub summary: String,
    /// The probe has failed for far longer than the last good revision took to start.
    pub is_overdue: bool,
    /// The container declares ports, and the probed one is not among them.
    pub is_on_undeclared_port: bool,
    /// The port on which the container listens instead, according to its log.
    pub other_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeAnswer {
    /// An HTTP status of failure.
    Status(u16),
    Refused,
    TimedOut,
    Other,
}

impl ProbeAnswer {
    pub const NOT_FOUND: Self = Self::Status(404);
}

impl Symptom {
    /// The name of the failing container, or `""`.
    pub fn container(&self) -> &str {
        match self {
            Self::Run(run) => &run.outcome.container,
            Self::Unready(probe) => &probe.container,
            _ => "",
        }
    }
}
