//! Looks for evidence that the deploy itself caused a problem. In doubt there is none: a doomed deploy that runs to
//! its timeout costs minutes, but ending a good one costs trust.

use crate::cache::kinds::workloads::pods::Pods;
use crate::diagnose::causes;
use crate::diagnose::current::Revision;
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::log::{Log, Reading};
use crate::diagnose::pod_problem::{Nature, PodProblem};
use crate::diagnose::problem::{Evidence, OutlookDetail};
use crate::diagnose::revision::changes::{Aspect, Comparison};
use crate::diagnose::revision::named::NamedObject;
use crate::diagnose::revision::{Evictions, LastGood, Past};
use crate::diagnose::symptom::{End, FailedProbe, FailedRun, ProbeAnswer, Symptom};
use crate::model::api::cause::Outlook;
use crate::model::text::one_line;

/// A command that cannot be run or found, an abort, and a segmentation fault.
const OWN_EXIT_CODES: [i32; 4] = [126, 127, 134, 139];

/// Do not reword this. A Diagnosis stores only this text, and `recorded` compares it, whichever version of the
/// watcher wrote it.
pub const OUTBREAK: &str = "the same failure began in several workloads that nobody deployed";

/// The evidence as a sentence, or the reason why there is none.
type EvidenceOrReason = Result<String, String>;

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

pub struct FailedDeploy<'a> {
    pub problem: &'a PodProblem,
    pub group: &'a PodGroup,
    pub revision: &'a Revision<'a>,
    /// Newer than the context's `past`: it includes what this assessment has seen.
    pub past: &'a Past,
    pub context: &'a Context<'a>,
}

impl FailedDeploy<'_> {
    pub fn weigh(&self, outlook: &OutlookDetail) -> Evidence {
        let finding = match outlook.outlook() {
            Outlook::NeedsChange => Ok(self.of_needs_change()),
            Outlook::Awaiting => Err("something is awaited".into()),
            Outlook::Quiet => self.of_quiet(),
        };
        match finding {
            Ok(sentence) => Evidence::Found {
                sentence: one_line(&sentence, 400),
                is_of_absence: matches!(
                    self.problem.symptom,
                    Symptom::Missing(_) | Symptom::Refused(_)
                ),
            },
            Err(reason) => Evidence::Doubt(reason),
        }
    }

    pub fn depends_on_log(&self) -> bool {
        let source = self.problem.log_source.as_ref();
        let could_tell = match &self.problem.symptom {
            Symptom::Run(_) if source.is_some_and(|it| it.only_architecture.is_some()) => true,
            Symptom::Run(run) => run.end != End::OutOfMemory && self.repeats(run).is_ok(),
            Symptom::Unready(probe) => probe.answer == ProbeAnswer::Refused,
            _ => false,
        };
        could_tell && source.is_some() && !matches!(self.past.last_good, LastGood::Itself)
    }

    fn of_needs_change(&self) -> String {
        let new = match (&self.problem.symptom, self.past.last_good.comparison()) {
            (Symptom::Missing(names), Some(comparison)) => missing(names, Some(comparison)).ok(),
            _ => None,
        };
        new.unwrap_or_else(|| "Waiting cannot fix this; only a change can".into())
    }

    fn of_quiet(&self) -> EvidenceOrReason {
        let (problem, group, context) = (self.problem, self.group, self.context);
        require(
            !group.is_controlled(),
            "another controller manages the workload",
        )?;
        let comparison = match &self.past.last_good {
            LastGood::Itself => return Err("this pod template has worked before".into()),
            LastGood::Unread => return Err("its earlier revisions have not been read".into()),
            LastGood::Unknown(reason) => return Err((*reason).into()),
            last_good => last_good.comparison(),
        };
        require(
            !self.do_old_pods_fail(),
            "the old revision's pods fail in the same way",
        )?;
        if self.past.is_hook_of_upgrade {
            self.rule_out_the_cluster()?;
        }
        let sentence = match &problem.symptom {
            Symptom::Unknown => Err("nothing shows that the deploy caused the problem".into()),
            Symptom::Missing(names) => missing(names, comparison),
            Symptom::Refused(repository) => refused(repository, comparison),
            Symptom::Run(run) => self.of_runs(run),
            Symptom::Evictions => self.of_evictions(),
            Symptom::Unready(probe) => self.of_probe(probe, comparison),
            Symptom::NoNode => no_node(comparison),
        }?;
        require(
            !(context.is_outbreak)(problem.cause, self.revision.deployed_at(context)),
            OUTBREAK,
        )?;
        require(
            !(context.has_come_back)(problem.cause),
            "an earlier deploy was ended for this cause, and then recovered by itself",
        )?;
        Ok(sentence)
    }

    /// A hook has no earlier revision that could show that the same pod used to work, so the cluster is asked instead.
    fn rule_out_the_cluster(&self) -> Result<(), String> {
        match &self.problem.symptom {
            Symptom::NoNode => require(
                !self.problem.waits_its_turn,
                "other pods may yet make room for it",
            ),
            Symptom::Refused(repository) => {
                let pods = self
                    .context
                    .store::<Pods>()
                    .in_namespace(&self.group.namespace);
                let mut images = pods.iter().flat_map(|pod| pod.images.iter());
                require(
                    !images.any(|image| NamedObject::repository(image) == *repository),
                    "running pods have pulled from the same repository",
                )
            }
            _ => Ok(()),
        }
    }

    fn do_old_pods_fail(&self) -> bool {
        let (group, revision, context) = (self.group, self.revision, self.context);
        let old_pods = revision.old_pods.iter().filter(|pod| pod.is_active());
        old_pods
            .filter_map(|pod| causes::of_pod(pod, group, revision, context))
            .filter(|problem| !matches!(problem.nature, Nature::Passing { steady: true, .. }))
            .any(|problem| problem.cause.is_like(self.problem.cause))
    }

    /// How the sentence starts if no particular change of the template is named.
    fn lead(&self) -> &'static str {
        match self.past.last_good {
            LastGood::FirstInstall => "No pod has ever been ready",
            _ => "The pod template changed, none of its pods has been ready",
        }
    }

    /// The log, unless it shows that the program is waiting for something else.
    fn log(&self) -> Result<&Log, String> {
        let log = self
            .problem
            .log(self.context)
            .ok_or("its log has not been read")?;
        match log.reading {
            Reading::Waiting(what) => Err(format!(
                "its log shows that it is waiting for {}",
                what.describe()
            )),
            _ => Ok(log),
        }
    }

    fn repeats(&self, run: &FailedRun) -> Result<(), String> {
        let was_ready = if run.is_ready_by_default {
            let mut pods = self.revision.certain_pods();
            pods.any(|pod| pod.is_serving(self.context.now))
        } else {
            self.past.was_ready
        };
        require(!was_ready, "a pod of this revision has been ready")?;
        let first = self.past.streak.as_ref().map_or(1, |(_, first)| *first);
        require(
            run.number - first + 1 >= FailedRun::ENOUGH,
            "it has not yet failed three times in the same way",
        )
    }

    fn of_runs(&self, run: &FailedRun) -> EvidenceOrReason {
        self.repeats(run)?;
        let code = run.outcome.exit_code;
        let what = match run.end {
            End::OutOfMemory => "was OOM-killed at its memory limit three times".into(),
            End::BadCommand => "could not run its command three times".into(),
            End::Killed(probe) => {
                self.log()?;
                format!("was killed by its {probe} probe three times")
            }
            End::Exit => {
                let log = self.log()?;
                if let Some(name) = &log.lost_variable {
                    format!("exited three times, naming the removed variable {name} in its log")
                } else if log.reading == Reading::OwnError {
                    format!(
                        "exited three times with code {code}, logging an error in the program or its settings"
                    )
                } else if OWN_EXIT_CODES.contains(&code) {
                    format!("exited three times with code {code}")
                } else {
                    return Err(
                        "neither its exit code nor its log shows that the program is broken".into(),
                    );
                }
            }
        };
        let lead = match self.lead() {
            _ if run.is_ready_by_default && self.past.follows_good => "The pod template changed",
            _ if run.is_ready_by_default => "No pod has ever kept running",
            lead => lead,
        };
        Ok(format!(
            "{lead}, and container \"{}\" {what}",
            run.outcome.container
        ))
    }

    fn of_evictions(&self) -> EvidenceOrReason {
        require(
            self.past.evictions.count >= Evictions::ENOUGH,
            "fewer than three pods have been evicted",
        )?;
        Ok(format!(
            "{}, and three were evicted for exceeding their storage limit",
            self.lead()
        ))
    }

    fn of_probe(&self, probe: &FailedProbe, comparison: Option<&Comparison>) -> EvidenceOrReason {
        require(
            !self.past.was_ready,
            "a pod of this revision has been ready",
        )?;
        if probe.answer == ProbeAnswer::Refused {
            self.log()?;
        }
        if let Some(port) = probe.other_port {
            return Ok(format!(
                "{}, and the log of container \"{}\" says that it listens on port {port}, but the probe uses another port",
                self.lead(),
                probe.container
            ));
        }
        // A revision without a probe was ready at once, so it does not show how long the app takes to listen.
        let (moved, any) = (Aspect::MOVED_PROBE, Aspect::NEW_OR_MOVED_PROBE);
        let (aspects, answer) = match probe.answer {
            ProbeAnswer::NOT_FOUND => (any, probe.summary.as_str()),
            ProbeAnswer::Refused if probe.is_on_undeclared_port => (any, "a refused connection"),
            ProbeAnswer::Refused => (moved, "a refused connection"),
            _ => (&[][..], ""),
        };
        let change = comparison.and_then(|it| it.change(aspects, &probe.container));
        let change = change.ok_or(
            "nothing shows that the probe is wrong, or that the container will not get ready",
        )?;
        require(probe.is_overdue, "it may only be slow to start")?;
        Ok(format!(
            "This deploy changed the probe ({change}), and it has got {answer} for far longer than the last good revision took to start"
        ))
    }
}

fn missing(names: &[NamedObject], comparison: Option<&Comparison>) -> EvidenceOrReason {
    let Some(comparison) = comparison else {
        let named = names.first().ok_or("the missing object is not known")?;
        return Ok(format!(
            "The workload names {named}, and the pod cannot get it"
        ));
    };
    let named = names.iter().find_map(|it| comparison.newly_named(it));
    let named = named.ok_or("this deploy did not add the reference to the missing object")?;
    Ok(format!(
        "The last good revision did not name {named}, and the pod cannot get it"
    ))
}

/// Docker Hub refuses access to a repository that does not exist, but also when credentials have expired.
fn refused(repository: &NamedObject, comparison: Option<&Comparison>) -> EvidenceOrReason {
    let Some(comparison) = comparison else {
        return Ok(format!(
            "The workload names {repository}, and the registry refuses it"
        ));
    };
    if comparison.newly_named(repository).is_some() {
        return Ok(format!(
            "The last good revision did not name {repository}, and the registry refuses it"
        ));
    }
    let change = comparison.change(&[Aspect::PullSecrets], "");
    let change =
        change.ok_or("the last good revision pulled from the same repository in the same way")?;
    Ok(format!(
        "This deploy changed how images are pulled ({change}), and the registry refuses that"
    ))
}

fn no_node(comparison: Option<&Comparison>) -> EvidenceOrReason {
    const NONE: &str = "no node takes it, and none is coming";
    let Some(comparison) = comparison else {
        return Ok(format!("No pod has been placed: {NONE}"));
    };
    let change = comparison.change(&[Aspect::Placement, Aspect::Demand], "");
    let change = change.ok_or("the pod asks for no more than the last good revision did")?;
    Ok(format!(
        "This deploy changed what the pod asks for ({change}), {NONE}"
    ))
}
