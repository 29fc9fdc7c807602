//! The deploy tool as a child process, and the signals that are meant for it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Stdio};

use anyhow::Context;
use futures::FutureExt;
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::signal::unix::{self, SignalKind};

use crate::cli::output::Format;

/// Ctrl-C, a cancelled pipeline and a closed terminal, none of which may end this process before its child.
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

    /// Whether one has come since the last call.
    pub fn take(&mut self) -> bool {
        self.0
            .iter_mut()
            .any(|signal| signal.recv().now_or_never().is_some())
    }
}

/// It has a process group of its own, so that an interrupt also reaches a Helm that a script has started.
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
        // Outside the terminal's own process group, reading from it would stop the command for good.
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        if format == Format::Json {
            command.stdout(io::stderr());
        }
        // A container's first process may never reap what an interrupted script leaves.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let program = program.to_string_lossy().into_owned();
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(Self { child, program })
    }

    /// As Ctrl-C would. Helm then records a failed release, and with `--atomic` rolls back.
    pub fn interrupt(&self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::INT);
    }

    /// Its exit code as a shell would give it, once it has ended.
    pub fn code(&mut self) -> io::Result<Option<u8>> {
        Ok(self.child.try_wait()?.map(|status| {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            code.and_then(|code| code.try_into().ok())
                .unwrap_or(u8::MAX)
        }))
    }

    /// Whether what it started is still running. To be asked once it has ended itself.
    pub fn has_survivors(&self) -> bool {
        let group = Pid::from_child(&self.child);
        while let Ok(Some(_)) = rustix::process::waitpgid(group, WaitOptions::NOHANG) {}
        rustix::process::test_kill_process_group(group).is_ok()
    }
}
