//! The impact `AtRisk`: a workload works, but its next pod could not run. Most risks come from `fit::risk`. Plimsoll
//! reads no Secret and calls no registry, so `warnings` finds the rest in the Events that kubelets write.

#[cfg(test)]
mod tests;
mod warnings;

pub use self::warnings::{KubeletWarning, may_warn, warnings};
use super::problem::Problem;
use crate::fit::risk::Risk;
use crate::model::api::cause::Impact;
use crate::model::text::one_line;
use crate::model::workload::Workload;

pub fn problem(workload: &Workload, risk: &Risk) -> Problem {
    let finding = risk.ruling(workload, "").found.finding;
    let (message, fix) = (one_line(&finding.message, 900), one_line(&finding.fix, 900));
    Problem {
        affected_pods: workload.desired_pods(),
        ..Problem::new(Impact::AtRisk, risk.cause, message, fix)
    }
}
