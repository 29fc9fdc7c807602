//! What is wrong with one pod.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::group::Context;
use super::log::{Log, LogSource};
use super::problem::{INTERMITTENT_FOR, OutlookDetail, Tries};
use super::revision::named::NamedObject;
use super::symptom::Symptom;
use crate::model::api::cause::{Cause, Outlook};

#[derive(Clone)]
pub struct PodProblem {
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub nature: Nature,
    pub outlook: OutlookDetail,
    pub tries: Tries,
    pub symptom: Symptom,
    /// The pod needs something that other pods hold, such as quota, so their progress may fix the problem.
    pub waits_its_turn: bool,
    pub log_source: Option<LogSource>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    /// The pod stays broken until something changes.
    Broken,
    /// Something, such as an autoscaler, is already fixing the problem.
    BeingResolved,
    /// The pod failed at one moment. It was `brief` if the run was short, and is `steady` if it has recovered.
    Passing {
        at: Timestamp,
        brief: bool,
        steady: bool,
    },
}

impl PodProblem {
    pub fn new(cause: Cause, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            fix: fix.into(),
            nature: Nature::Broken,
            outlook: OutlookDetail::Quiet,
            tries: Tries::Continual,
            symptom: Symptom::Unknown,
            waits_its_turn: false,
            log_source: None,
        }
    }

    pub fn with(self, outlook: OutlookDetail) -> Self {
        Self { outlook, ..self }
    }

    pub fn tried(self, tries: Tries) -> Self {
        Self { tries, ..self }
    }

    pub fn showing(self, symptom: Symptom) -> Self {
        Self { symptom, ..self }
    }

    pub fn missing(self, named: NamedObject) -> Self {
        self.showing(Symptom::Missing(vec![named]))
    }

    pub fn waiting_its_turn(self) -> Self {
        Self {
            waits_its_turn: true,
            ..self
        }
    }

    /// A problem that is not a failure yet, because something is fixing it.
    pub fn being_resolved(cause: Cause, message: String, awaited: impl Into<String>) -> Self {
        Self {
            nature: Nature::BeingResolved,
            outlook: OutlookDetail::Awaiting(awaited.into()),
            ..Self::new(cause, message, "")
        }
    }

    /// The failing container's log, if it has been read.
    pub fn log<'a>(&self, context: &Context<'a>) -> Option<&'a Log> {
        context.log_of(self.log_source.as_ref()?)
    }

    pub fn at(&self) -> Option<Timestamp> {
        match self.nature {
            Nature::Passing { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn is_forgotten(&self, now: Timestamp) -> bool {
        self.at()
            .is_some_and(|at| INTERMITTENT_FOR.has_passed(at, now))
    }

    /// The problem with the lowest rank is reported. Ties keep the pods' order, so the choice is stable.
    pub fn rank(&self) -> (bool, u8, Reverse<Option<Timestamp>>, Cause) {
        let nature = match self.nature {
            Nature::Broken => 0,
            Nature::BeingResolved => 1,
            Nature::Passing { .. } => 2,
        };
        let may_pass = self.outlook.outlook() != Outlook::NeedsChange || self.waits_its_turn;
        (may_pass, nature, Reverse(self.at()), self.cause)
    }
}
