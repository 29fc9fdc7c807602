//! The order in which Helm runs hooks and creates other objects.

use crate::model::map::Labels;

#[derive(Clone, Debug, PartialEq)]
pub struct HelmHook {
    phases: Vec<String>,
    weight: i64,
}

impl HelmHook {
    pub fn of(annotations: &Labels) -> Option<Self> {
        let phases = annotations.text("helm.sh/hook")?.split(',');
        let weight = annotations
            .text("helm.sh/hook-weight")
            .and_then(|text| text.trim().parse().ok());
        Some(Self {
            phases: phases.map(|phase| phase.trim().into()).collect(),
            weight: weight.unwrap_or(0),
        })
    }

    fn runs_at(&self, phase: &str) -> bool {
        self.phases.iter().any(|own| own == phase)
    }

    /// Whether this hook must finish before Helm creates `other`. `None` is an object that is not a hook.
    pub fn precedes(&self, other: Option<&Self>, is_upgrade: bool) -> bool {
        let phase = if is_upgrade {
            "pre-upgrade"
        } else {
            "pre-install"
        };
        self.runs_at(phase)
            && other.is_none_or(|other| !other.runs_at(phase) || other.weight > self.weight)
    }
}
