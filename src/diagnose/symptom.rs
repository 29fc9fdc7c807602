//! The facts about a fault that bear on whether the deploy brought it about.

use super::revision::Manner;
use super::revision::named::NamedObject;
use crate::model::Str;

#[derive(Clone, Debug, PartialEq)]
pub enum Symptom {
    /// Nothing in a template can be shown to bring this about.
    Unknown,
    /// One of these does not exist.
    Missing(Vec<NamedObject>),
    /// A registry will not give access to this repository.
    Refused(NamedObject),
    Run(FailedRun),
    /// Its pods are evicted for their own storage limit.
    Evictions,
    Unready(FailedProbe),
    /// No node takes it, and none is coming or about to come back.
    NoNode,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedRun {
    pub manner: Manner,
    pub end: End,
    /// How many runs of the container have ended, this one included.
    pub number: i32,
    /// Without a readiness probe, a container is ready until it ends, and that shows nothing.
    pub is_ready_by_default: bool,
}

impl FailedRun {
    /// This many runs have to end alike to be evidence.
    pub const ENOUGH: i32 = 3;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exit,
    /// The runtime could not find or run its command.
    BadCommand,
    /// At its own limit.
    OutOfMemory,
    /// With the probe's name.
    Killed(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedProbe {
    pub container: Str,
    pub answer: ProbeAnswer,
    /// It has failed for far longer than the last good revision took to start.
    pub is_overdue: bool,
    /// The container declares ports, and the probed one is not among them.
    pub is_on_undeclared_port: bool,
    /// The port that the log says is listened on instead.
    pub other_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeAnswer {
    NotFound,
    Refused,
    Other,
}

impl Symptom {
    /// The container that it is about, or `""`.
    pub fn container(&self) -> &str {
        match self {
            Self::Run(run) => &run.manner.container,
            Self::Unready(probe) => &probe.container,
            _ => "",
        }
    }
}
