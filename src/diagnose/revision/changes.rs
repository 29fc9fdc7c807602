//! How a pod template differs from the last good one, and which change is the likeliest culprit.

use serde_json::Value;

pub use super::differ::Aspect;
use super::differ::{Differ, FieldChange};
use super::named::{self, NamedObject};
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::workload::fingerprint::essence;

const MOST_LISTED: usize = 10;

#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    changes: Vec<FieldChange>,
    newly_named: Vec<NamedObject>,
    still_named: Vec<NamedObject>,
    /// Pairs of container and variable.
    lost_variables: Vec<(Str, Str)>,
}

impl Comparison {
    pub fn of(old: &Value, new: &Value) -> Self {
        let (old, new) = (essence(old), essence(new));
        let before = named::in_spec(&old["spec"]);
        let (still_named, newly_named) = named::in_spec(&new["spec"])
            .into_iter()
            .partition(|named| before.contains(named));
        let differ = Differ::of(&old, &new);
        Self {
            changes: differ.changes,
            lost_variables: differ.lost_variables,
            newly_named,
            still_named,
        }
    }

    /// The current template's reference to `missing`, if the last good template had none.
    pub fn newly_named(&self, missing: &NamedObject) -> Option<&NamedObject> {
        self.newly_named.iter().find(|it| missing.may_be(it))
    }

    pub fn is_still_named(&self, missing: &NamedObject) -> bool {
        self.still_named.contains(missing)
    }

    pub fn lost_variables(&self, container: &str) -> Vec<Str> {
        let own = self.lost_variables.iter().filter(|(of, _)| of == container);
        own.map(|(_, name)| name.clone()).collect()
    }

    /// The first change to one of these aspects in `container`, or in any container if that is `""`.
    pub fn change(&self, aspects: &[Aspect], container: &str) -> Option<&str> {
        let mut changes = self
            .changes
            .iter()
            .filter(|it| aspects.contains(&it.aspect));
        let found = changes.find(|it| container.is_empty() || it.container == container);
        found.map(|change| change.text.as_str())
    }

    /// The changes, beginning with the likeliest to bring about this cause in this container.
    pub fn listed(&self, cause: Cause, container: &str) -> Vec<String> {
        use Aspect::*;
        let suspects: &[Aspect] = match cause {
            Cause::ImagePull => &[Image, PullSecrets],
            Cause::ConfigMissing | Cause::VolumeUnavailable => &[Source],
            Cause::StartFailed => &[Command, Security, Image],
            Cause::OOMKilled | Cause::Disrupted => &[Limit],
            Cause::NeverReady => &[ProbePort, ProbePath, NewProbe, Probe],
            Cause::Unschedulable | Cause::NodeNeverJoined => &[Placement, Demand],
            Cause::QuotaExceeded => &[Demand, Limit],
            Cause::CreateRejected => &[Security, Placement, Demand, Limit],
            Cause::CrashLoop | Cause::SidecarLingers | Cause::Paused | Cause::RunsMissed => &[],
        };
        let mut changes: Vec<&FieldChange> = self.changes.iter().collect();
        changes.sort_by_key(|change| {
            let is_elsewhere = ![container, ""].contains(&change.container.as_str());
            let suspicion = suspects.iter().position(|it| *it == change.aspect);
            (
                is_elsewhere && !container.is_empty(),
                suspicion.unwrap_or(usize::MAX),
                change.aspect,
            )
        });
        let shown = changes.iter().take(MOST_LISTED);
        let mut listed: Vec<String> = shown.map(|change| change.text.clone()).collect();
        if changes.len() > MOST_LISTED {
            listed.push(format!("and {} more", changes.len() - MOST_LISTED));
        }
        listed
    }
}
