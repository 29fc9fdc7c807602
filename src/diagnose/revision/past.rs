//! What is known of a workload's present revision and of those before it.

use std::sync::Arc;

use jiff::Timestamp;

use super::changes::Comparison;
use super::hosts::Host;
use crate::model::Str;

#[derive(Clone, Debug, Default)]
pub struct Past {
    /// When the present template was first seen.
    pub since: Option<Timestamp>,
    /// Whether this generation, or but for an autoscaler's scaling, has been complete; `None` if not known.
    pub was_complete: Option<bool>,
    /// The present template is known never to have been complete.
    pub is_unproven: bool,
    /// A pod of the present template has been seen ready.
    pub was_ready: bool,
    pub baseline: Baseline,
    /// Some earlier revision has been good.
    pub has_last_good: bool,
    /// An earlier revision worked until this rollout.
    pub follows_good: bool,
    /// The template before this one is known never to have been complete.
    pub follows_unproven: bool,
    /// The seconds that the last good revision took to become ready, if that was seen.
    pub earlier_start: Option<u16>,
    /// How the latest runs have ended, and the number of the first run that ended so.
    pub streak: Option<(Manner, i32)>,
    pub evictions: Evictions,
    /// What the environment of the present template may name Services by.
    pub hosts: Arc<[Host]>,
}

impl Past {
    pub fn has_never_served(&self) -> bool {
        self.is_unproven && !self.was_ready
    }
}

/// What the present template can be compared with.
#[derive(Clone, Debug, Default)]
pub enum Baseline {
    /// No revision has been good, so everything in the template is new.
    #[default]
    FirstInstall,
    /// The present template has itself been good.
    Itself,
    LastGood(Arc<Comparison>),
    /// Its revisions have yet to be read.
    Unread,
    /// There is no telling, for this reason.
    Unknown(&'static str),
}

impl Baseline {
    pub fn comparison(&self) -> Option<&Comparison> {
        match self {
            Self::LastGood(comparison) => Some(comparison),
            _ => None,
        }
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Manner {
    pub container: Str,
    pub exit_code: i32,
}

/// The pods of the present template that were evicted for their own storage limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evictions {
    pub count: usize,
    /// The uids of the latest.
    pub pods: Vec<Str>,
    /// What the kubelet said of the last one.
    pub message: Str,
}

impl Evictions {
    /// No decision asks for more.
    pub const ENOUGH: usize = 3;

    pub fn add(&mut self, pod: &Str, message: &str) {
        if self.pods.len() < Self::ENOUGH && !self.pods.contains(pod) {
            self.pods.push(pod.clone());
            self.message = message.into();
            self.count = self.count.max(self.pods.len());
        }
    }
}
