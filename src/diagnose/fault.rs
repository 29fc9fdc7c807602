//! What is wrong with one pod.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::trouble::{INTERMITTENT_FOR, LogSource};
use crate::model::cause::Cause;

pub struct Fault {
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub nature: Nature,
    pub conclusive: bool,
    pub log_source: Option<LogSource>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    /// It stays so until something changes.
    Broken,
    /// Something is already seeing to it.
    BeingResolved,
    /// It happened at a moment. `brief`: soon after starting. `steady`: the pod has got over it.
    Passing {
        at: Timestamp,
        brief: bool,
        steady: bool,
    },
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            fix: fix.into(),
            nature: Nature::Broken,
            conclusive: false,
            log_source: None,
        }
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

    /// The lowest is the one to report. Ties go by the pods' order, so the choice is stable.
    pub fn rank(&self) -> (bool, u8, Reverse<Option<Timestamp>>, Cause) {
        let nature = match self.nature {
            Nature::Broken => 0,
            Nature::BeingResolved => 1,
            Nature::Passing { .. } => 2,
        };
        (!self.conclusive, nature, Reverse(self.at()), self.cause)
    }
}
