//! The hooks of Helm and Argo CD: when each runs, and in which order with other objects.

use crate::model::map::Labels;

pub const HELM_HOOK: &str = "helm.sh/hook";
pub const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// Whether the value of `helm.sh/hook` names an event of an install, an upgrade or a rollback.
pub fn is_deploy_hook(events: &str) -> bool {
    let is_of_deploy = |event: &str| {
        ["-install", "-upgrade", "-rollback"]
            .iter()
            .any(|end| event.trim().ends_with(end))
    };
    events.split(',').any(is_of_deploy)
}

/// A hook that runs for an install, an upgrade or a sync, and never on the way back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForwardHook {
    /// Helm runs it for upgrades alone.
    pub is_only_for_upgrades: bool,
    /// It always runs before the release's workloads are applied.
    pub comes_first: bool,
}

impl ForwardHook {
    /// A hook does not say for which of its events it is running, so one that has any other event is left out.
    pub fn of(annotations: &Labels) -> Option<Self> {
        let events = annotations
            .text(ARGO_HOOK)
            .or(annotations.text(HELM_HOOK))?;
        let events = events.split(',').map(str::trim).filter(|it| *it != "test");
        let events: Vec<&str> = events.collect();
        let are_all =
            |known: &[&str]| !events.is_empty() && events.iter().all(|it| known.contains(it));
        let forward = [
            "pre-install",
            "post-install",
            "pre-upgrade",
            "post-upgrade",
            "PreSync",
            "Sync",
            "PostSync",
        ];
        // Argo CD runs Helm's upgrade hooks in a first sync too.
        let is_synced = annotations.has("argocd.argoproj.io/tracking-id");
        are_all(&forward).then(|| Self {
            is_only_for_upgrades: are_all(&["pre-upgrade", "post-upgrade"]) && !is_synced,
            comes_first: are_all(&["pre-install", "pre-upgrade", "PreSync"]),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HelmHook {
    phases: Vec<String>,
    weight: i64,
}

impl HelmHook {
    pub fn of(annotations: &Labels) -> Option<Self> {
        let phases = annotations.text(HELM_HOOK)?.split(',');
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
