//! Reads a failing container's log to tell a broken program from one that waits for something else, such as a
//! database. A `LogSource` names the pod, container and run to read. A `Log` holds the conclusions, and only as
//! many lines of text as are to be shown.

mod dependency;
mod ports;
mod reading;
mod signs;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::dependency::Dependency;
pub use self::reading::Reading;
use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::k8s::container::WRONG_ARCHITECTURE;
use crate::model::k8s::pod::Pod;
use crate::model::text::one_line;

/// The log of a container that still runs is read again after this time.
const REREAD_AFTER: Duration = Duration::seconds(20);

/// Where to read the log.
#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    pub pod: Str,
    pub container: Str,
    /// How many runs of the container have ended.
    pub ended_runs: i32,
    /// The run that matters is the one before the current one.
    pub previous: bool,
    /// The run that matters has not ended.
    pub is_running: bool,
    pub probed_port: Option<i32>,
    /// The container got SIGKILL, and nothing shows who sent it.
    pub unexplained_kill: bool,
    /// For a crash: the one architecture of all the nodes that the pod could get.
    pub only_architecture: Option<Str>,
    /// For a crash: the environment variables that this deploy removed from the container.
    pub lost_variables: Vec<Str>,
}

/// Do not reword this. `lasting_fix` finds it in the fix of a stored Diagnosis, which has only the text.
const COMMAND: &str = "kubectl logs ";

/// The command that a fix gives for reading a container's log.
pub fn command(pod: &Pod, container: &str) -> String {
    format!("{COMMAND}{} -n {} -c {container}", pod.name, pod.namespace)
}

/// Rewrites a fix for a text that outlives the pod, such as a signal or an Event, by replacing the `command`.
pub fn lasting_fix(fix: &str, is_log_kept: bool) -> String {
    let Some((before, rest)) = fix.split_once(COMMAND) else {
        return fix.into();
    };
    let instead = if is_log_kept {
        "its last lines have been kept, since a rollback removes the pod"
    } else {
        "a rollback removes the pod, so to keep the log, deploy under plimsoll wait or set diagnose.logLines"
    };
    format!(
        "{before}{instead}{}",
        rest.find(';').map_or("", |at| &rest[at..])
    )
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub source: LogSource,
    read_at: Timestamp,
    pub reading: Reading,
    /// The port on which the log says that the program listens, if the probe uses another.
    pub other_port: Option<u16>,
    /// A variable that the deploy removed, and that the log's last two lines name.
    pub lost_variable: Option<Str>,
    /// The log holds only the kernel's "exec format error".
    pub is_for_another_architecture: bool,
    pub lines: Vec<String>,
}

impl Log {
    /// Reads a log and keeps its last `kept` lines. `head` is needed for a probed container, because a server logs
    /// its port when it starts.
    pub fn new(source: &LogSource, head: &str, tail: &str, kept: usize, now: Timestamp) -> Self {
        let lines: Vec<&str> = tail.lines().collect();
        let last = &lines[lines.len().saturating_sub(kept)..];
        let last_lines = lines
            .iter()
            .rev()
            .filter(|line| !line.trim().is_empty())
            .take(2);
        let mut last_words =
            last_lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let lost = last_words.find(|word| source.lost_variables.iter().any(|name| name == word));
        Self {
            lost_variable: lost.map(Str::from),
            source: source.clone(),
            read_at: now,
            reading: reading::read(tail),
            other_port: source
                .probed_port
                .and_then(|probed| ports::other_port(&format!("{head}\n{tail}"), probed)),
            is_for_another_architecture: matches!(lines[..], [line]
                if line.starts_with("exec ") && line.trim_end().ends_with(WRONG_ARCHITECTURE)),
            lines: last.iter().map(|line| one_line(line, 500)).collect(),
        }
    }

    /// Whether this log is from the same container, failing in the same way, though perhaps in an earlier run.
    pub fn is_about(&self, source: &LogSource) -> bool {
        (&self.source.container, self.source.is_running) == (&source.container, source.is_running)
    }

    /// Whether reading it again would show nothing new.
    pub fn is_current(&self, source: &LogSource, now: Timestamp) -> bool {
        self.is_about(source)
            && (&self.source.pod, self.source.ended_runs) == (&source.pod, source.ended_runs)
            && !(source.is_running && REREAD_AFTER.has_passed(self.read_at, now))
    }
}
