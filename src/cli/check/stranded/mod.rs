//! The check `stranded` in `plimsoll check`: the running workloads whose next pod could not run. An audit reports every
//! such risk. With an input or with `--without`, the workloads are judged with and without that change, and only the
//! new risks are reported. `input` and `removal` each make their change to a copy of what is known of the cluster.

mod imagined;
pub mod input;
pub mod removal;
mod selector;

use super::report::{CheckReport, CheckedObject};
use super::source::ClusterSource;
use crate::cli::running::RunningWorkloads;
use crate::fit::Found;
use crate::policy::Policy;

/// `known` are the findings that the audit has already made about each workload, which are not repeated.
pub async fn audit(
    cluster: &ClusterSource,
    namespace: &str,
    policy: &Policy,
    known: &[(CheckedObject, Found)],
    report: &mut CheckReport,
) {
    let mut running =
        RunningWorkloads::read(cluster.running_source(), &cluster.cache, &[namespace]).await;
    // The audit has noted the kinds of workload that cannot be listed.
    running.unread = Default::default();
    for (workload, risks) in running.risks(policy).await {
        let subject = CheckedObject::of((&*workload).into(), None);
        let own = Vec::from_iter(known.iter().filter(|(of, _)| *of == subject));
        for risk in risks
            .iter()
            .filter(|risk| !own.iter().any(|(_, found)| risk.repeats(found)))
        {
            report.remark(&subject, None, (&risk.ruling(&workload, "")).into());
        }
    }
    report.notes.extend(running.unread.notes());
}
