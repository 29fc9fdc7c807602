//! Reads the end of a failing container's log with the user's rights, and prints it with the problem.

use anstream::println;
use jiff::Timestamp;
use kube::Client;

use super::output::safe;
use crate::client::ApiFailure;
use crate::diagnose::Problem;
use crate::diagnose::log::Log;
use crate::state::LogReader;

const SHOWN: usize = 15;

#[derive(Default)]
pub struct Excerpt {
    pub lines: Vec<String>,
    pub hint: Option<String>,
    /// The container and the pod that the lines are from.
    origin: String,
}

pub async fn gather(
    client: &Client,
    namespace: &str,
    problem: &Problem,
    now: Timestamp,
) -> Excerpt {
    let Some(source) = &problem.log_source else {
        return Excerpt::default();
    };
    let reader = LogReader {
        client: Some(client),
        namespace,
        source,
        kept: SHOWN,
    };
    let (head, tail) = match reader.head_and_tail().await {
        Err(error) if error.is_forbidden() => {
            return Excerpt {
                hint: Some("no right to read pods/log, so the log is left out".into()),
                ..Excerpt::default()
            };
        }
        read => read.unwrap_or_default(),
    };
    let log = Log::new(source, &head, &tail, SHOWN, now);
    let ports = log.other_port.zip(source.probed_port);
    Excerpt {
        lines: log.lines,
        origin: format!("container \"{}\" in pod {}", source.container, source.pod),
        hint: ports.map(|(port, probed)| {
            format!("the log mentions port {port}, but the probe uses port {probed}")
        }),
    }
}

impl Excerpt {
    pub fn print(&self, problem: &Problem) {
        println!("  cause: {}", safe(&problem.message));
        for change in &problem.changes {
            println!("  changed: {}", safe(change));
        }
        if let Some(evidence) = &problem.decision.evidence {
            println!("  evidence: {}", safe(evidence));
        }
        if let Some(reason) = &problem.decision.not_ended_because {
            println!("  not ended, because {}", safe(reason));
        }
        if !problem.fix.is_empty() {
            println!("  fix:   {}", safe(&problem.fix));
        }
        if let Some(hint) = &self.hint {
            println!("  hint:  {hint}");
        }
        if !self.lines.is_empty() {
            println!("  log of {}:", safe(&self.origin));
            for line in &self.lines {
                println!("  | {}", safe(line));
            }
        }
    }
}
