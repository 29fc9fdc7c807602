//! Runs the deploy command as a child process, and passes interrupts on to it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Stdio};

use anyhow::Context;
use futures::FutureExt;
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::signal::unix::{self, SignalKind};

use crate::cli::output::Format;

/// Catches SIGINT, SIGTERM and SIGHUP, so that this process does not exit before its child.
pub struct Interrupts([unix::Signal; 3]);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let [interrupt, terminate, hangup] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ]
        .map(unix::signal);
        Ok(Self([interrupt?, terminate?, hangup?]))
    }

    /// Whether an interrupt has arrived since the last call.
    pub fn take(&mut self) -> bool {
        self.0
            .iter_mut()
            .any(|signal| signal.recv().now_or_never().is_some())
    }
}

/// The command runs in a separate process group, so that an interrupt also reaches a Helm started by a script.
pub struct ChildCommand {
    child: Child,
    pub program: String,
}

impl ChildCommand {
    pub fn start(words: &[OsString], format: Format) -> anyhow::Result<Self> {
        let (program, arguments) = words
            .split_first()
            .context("there is no command after --")?;
        let mut command = process::Command::new(program);
        command.args(arguments).process_group(0);
        // A background process group that reads from the terminal is suspended, and would never resume.
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if format == Format::Json {
            command.stdout(io::stderr());
        }
        // Adopt the orphans of an interrupted script, because a container's PID 1 may never reap them.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let program = program.to_string_lossy().into_owned();
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(Self { child, program })
    }

    /// Sends SIGINT. Helm then records a failed release, and rolls back if it has `--atomic`.
    pub fn interrupt(&self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::INT);
    }

    /// The exit code as a shell would report it, or `None` while the command runs.
    pub fn code(&mut self) -> io::Result<Option<u8>> {
        Ok(self.child.try_wait()?.map(|status| {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            code.and_then(|code| code.try_into().ok())
                .unwrap_or(u8::MAX)
        }))
    }

    /// Whether a process that the command started is still running. Call this only after the command has exited.
    pub fn has_running_children(&self) -> bool {
        let group = Pid::from_child(&self.child);
        while let Ok(Some(_)) = rustix::process::waitpgid(group, WaitOptions::NOHANG) {}
        rustix::process::test_kill_process_group(group).is_ok()
    }
}
