//! What is known of a workload's current and earlier revisions.

use std::sync::Arc;

use jiff::Timestamp;

use super::changes::Comparison;
use super::hosts::Host;
use crate::model::Str;

#[derive(Clone, Debug, Default)]
pub struct Past {
    /// When the current template was first seen.
    pub since: Option<Timestamp>,
    /// Whether this generation has been complete, ignoring an autoscaler's scaling. `None` if that is not known.
    pub was_complete: Option<bool>,
    /// The current template is known never to have been complete.
    pub is_unproven: bool,
    /// A pod of the current template has been seen ready.
    pub was_ready: bool,
    pub last_good: LastGood,
    /// Some earlier revision has been good.
    pub has_last_good: bool,
    /// An earlier revision worked until this rollout.
    pub follows_good: bool,
    /// It is a hook Job, and the release that it runs for works already.
    pub is_hook_of_upgrade: bool,
    /// The template before this one is known never to have been complete.
    pub follows_unproven: bool,
    /// The seconds that the last good revision took to become ready, if that was seen.
    pub earlier_start: Option<u16>,
    /// How the latest runs have ended, and the number of the first run that ended so.
    pub streak: Option<(RunOutcome, i32)>,
    pub evictions: Evictions,
    /// The host names in the current template's environment that could be Services.
    pub hosts: Arc<[Host]>,
}

impl Past {
    pub fn has_never_served(&self) -> bool {
        self.is_unproven && !self.was_ready
    }
}

/// The last good revision, with which the current template is compared.
#[derive(Clone, Debug, Default)]
pub enum LastGood {
    /// No revision has been good, so everything in the template is new.
    #[default]
    FirstInstall,
    /// The current template has itself been good.
    Itself,
    Earlier(Arc<Comparison>),
    /// The workload's revisions have not been read yet.
    Unread,
    /// Why the last good revision cannot be known.
    Unknown(&'static str),
}

impl LastGood {
    pub fn comparison(&self) -> Option<&Comparison> {
        match self {
            Self::Earlier(comparison) => Some(comparison),
            _ => None,
        }
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq)]
pub struct RunOutcome {
    pub container: Str,
    pub exit_code: i32,
}

/// The pods of the current template that were evicted for exceeding their storage limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evictions {
    pub count: usize,
    /// The uids of the pods that were counted.
    pub pods: Vec<Str>,
    /// The kubelet's message about the last pod.
    pub message: Str,
}

impl Evictions {
    /// This many evictions are evidence, so no more are counted.
    pub const ENOUGH: usize = 3;

    pub fn add(&mut self, pod: &Str, message: &str) {
        if self.pods.len() < Self::ENOUGH && !self.pods.contains(pod) {
            self.pods.push(pod.clone());
            self.message = message.into();
            self.count = self.count.max(self.pods.len());
        }
    }
}
