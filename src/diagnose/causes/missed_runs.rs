//! A CronJob with `concurrencyPolicy: Forbid` skips its runs while one of its Jobs is active. A Job keeps the template
//! that it was made with, so one that is stuck stays stuck after the CronJob has been corrected.

use crate::cache::kinds::workloads::controllers::{CronJobs, Jobs};
use crate::diagnose::group::{Context, PodGroup};
use crate::diagnose::problem::{OutlookDetail, Problem, SeenRevision};
use crate::model::api::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::model::text::count;
use crate::model::workload::Workload;

/// Counting stops here, and so do the writes that update the count.
const MOST_COUNTED: usize = 100;
/// Skipping runs is what `Forbid` is for. So a Job that shows no failure is reported only once it has run for this long,
/// has cost `LEAST_MISSED` runs, and has taken `TIMES_AS_LONG` as any earlier run that is still there.
const LEAST_AGE: Duration = Duration::seconds(3600);
const LEAST_MISSED: usize = 2;
const TIMES_AS_LONG: i64 = 3;

/// Adds the missed runs to a Job's problem, or makes them the problem of a Job that merely never ends.
pub fn with_missed_runs(
    problem: Option<Problem>,
    group: &PodGroup,
    context: &Context<'_>,
) -> Option<Problem> {
    let is_stuck = problem
        .as_ref()
        .is_some_and(|it| it.impact <= Impact::Degraded);
    let job = group.workload.as_deref();
    let job = job
        .filter(|job| is_stuck || LEAST_AGE.has_passed(job.meta.creation_timestamp, context.now));
    let Some((job, missed)) = job.and_then(|job| Some((job, missed_for(job, context)?))) else {
        return problem;
    };
    let (name, namespace) = (&job.meta.name, &job.meta.namespace);
    let least = if missed == MOST_COUNTED {
        "at least "
    } else {
        ""
    };
    let loss = format!(
        "its CronJob has missed {least}{}, because Job \"{name}\" is still active",
        count(missed, "run")
    );
    let delete = format!("kubectl delete job {name} -n {namespace}");
    match problem {
        Some(problem) if is_stuck => Some(Problem {
            message: format!("{}; {loss}", problem.message),
            fix: format!(
                "{}; once the CronJob is corrected, run {delete}, because a Job keeps its old template",
                problem.fix
            ),
            ..problem
        }),
        _ if missed >= LEAST_MISSED && takes_too_long(job, context) => Some(Problem {
            affected_pods: job.status.replicas,
            outlook: OutlookDetail::Starting(format!("the end of Job \"{name}\"")),
            is_of_a_job: true,
            seen_revision: SeenRevision::of(job),
            ..Problem::new(
                Impact::Degraded,
                Cause::RunsMissed,
                loss,
                format!(
                    "if it hangs, run {delete}, and give the CronJob's Jobs an activeDeadlineSeconds"
                ),
            )
        }),
        _ => problem,
    }
}

/// How many runs the Job has kept from starting, if any.
fn missed_for(job: &Workload, context: &Context<'_>) -> Option<usize> {
    let owner = job.meta.owner().filter(|it| it.is("batch", "CronJob"))?;
    let cron_job = context
        .store::<CronJobs>()
        .get(&job.meta.namespace, &owner.name)?;
    // The controller names a Job after its time. One that a person made from the CronJob blocks nothing.
    let time = job
        .meta
        .name
        .strip_prefix(owner.name.as_str())?
        .strip_prefix('-')?;
    let blocks =
        time.parse::<u64>().is_ok() && job.status.job_failure().is_none() && !cron_job.suspended;
    let schedule = cron_job.exclusive_schedule.as_ref().filter(|_| blocks)?;
    let missed = schedule.runs_between(job.meta.creation_timestamp, context.now, MOST_COUNTED);
    missed.filter(|missed| *missed > 0)
}

fn takes_too_long(job: &Workload, context: &Context<'_>) -> bool {
    let seconds =
        |job: &Workload, end| Duration::between(job.meta.creation_timestamp, end).as_secs();
    let jobs = context.store::<Jobs>().in_namespace(&job.meta.namespace);
    let runs = jobs.iter().filter(|it| it.meta.owner() == job.meta.owner());
    let mut lengths = runs.filter_map(|it| Some(seconds(it, it.status.job_completed_at()?)));
    lengths.all(|length| seconds(job, context.now) >= TIMES_AS_LONG * length)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};
    use testbed::objects::{Edit, owned, workload};

    use crate::cache::{Stores, offline};
    use crate::diagnose::revision::Past;
    use crate::diagnose::tests::{assess_in, at, group, pod};
    use crate::diagnose::{NEEDS, Problem};
    use crate::fit;
    use crate::model::api::cause::Cause;
    use crate::model::k8s::pod::Pod;
    use crate::model::workload::Kind;

    const HOUR: i64 = 3600;

    /// The problem of a Job that has run for `age`, under an hourly CronJob whose previous run took `earlier`.
    fn after(age: i64, earlier: i64, cron_job: &str, name: &str) -> Option<Problem> {
        let hourly =
            "{metadata: {uid: u}, spec: {schedule: '0 * * * *', concurrencyPolicy: Forbid}}";
        let cron_job = workload("CronJob", "sync")
            .within("n")
            .with(hourly)
            .with(cron_job);
        let job = |name: &str, created: i64, status: Value| {
            let mut job = owned(workload("Job", name).within("n"), &cron_job);
            (job["metadata"]["creationTimestamp"], job["status"]) = (json!(at(created)), status);
            job
        };
        let complete = json!({"conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": at(0)}]});
        let stores = Stores::new(fit::needs().chain(NEEDS));
        for object in [&cron_job, &job("sync-1", -earlier, complete)] {
            offline::apply(&stores, "", object).unwrap();
        }
        let running = Pod {
            ready: true,
            detail: None,
            ..Pod::clone(&pod(workload("Pod", "p"), json!({})))
        };
        let group = group(
            Some((Kind::Job, job(name, 0, json!({"active": 1})))),
            Arc::new(running),
        );
        assess_in(&stores, Past::default(), age, &group, &[]).problem
    }

    #[test]
    fn a_run_that_hangs_is_reported_and_one_that_is_merely_long_is_not() {
        let hung = after(5 * HOUR, 60, "{}", "sync-2").unwrap();
        assert_eq!(hung.cause, Cause::RunsMissed);
        assert_eq!(
            hung.message,
            "its CronJob has missed 5 runs, because Job \"sync-2\" is still active"
        );
        assert!(hung.fix.contains("kubectl delete job sync-2 -n n") && !hung.holds_up_a_deploy);
        for harmless in [
            after(HOUR + 60, 60, "{}", "sync-2"),
            after(HOUR - 60, 60, "spec: {schedule: '* * * * *'}", "sync-2"),
            after(5 * HOUR, 2 * HOUR, "{}", "sync-2"),
            after(5 * HOUR, 60, "spec: {concurrencyPolicy: Allow}", "sync-2"),
            after(5 * HOUR, 60, "spec: {suspend: true}", "sync-2"),
            after(5 * HOUR, 60, "{}", "sync-by-hand"),
        ] {
            assert_eq!(harmless, None);
        }
    }
}
