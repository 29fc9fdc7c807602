//! The first phase of a wait, while a deploy tool runs: either the command after `--`, or someone else's Helm.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::command::{ChildCommand, Interrupts};
use super::helm::{HelmRelease, Holdups, Rollbacks};
use super::select::TargetFinder;
use super::wait_list::{DeployProgress, TICK, WaitList};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::cli::targets::TargetRole;

const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);
/// How long to wait for a script's children after it exits: a little over Helm's timeout for a rollback.
const CHILDREN_TIMEOUT: Duration = Duration::from_secs(360);

/// How long Helm may take to notice that a hook has failed, which includes the pod's grace period.
const HOOK_FAILURE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long Helm is given to exit, or to begin a rollback, once it has recorded a failure.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Its methods return an `Exit` if the wait is over, or `None` if the tool has finished and its workloads remain to be
/// waited for.
pub struct DeployRun<'a> {
    finder: &'a mut TargetFinder,
    wait_list: &'a mut WaitList,
    deadline: Option<Timestamp>,
    next_search: Instant,
    holdups: Holdups,
}

impl<'a> DeployRun<'a> {
    pub fn new(
        finder: &'a mut TargetFinder,
        wait_list: &'a mut WaitList,
        deadline: Option<Timestamp>,
    ) -> Self {
        Self {
            finder,
            wait_list,
            deadline,
            next_search: Instant::now(),
            holdups: Holdups::new(),
        }
    }

    fn release(&self) -> Option<&HelmRelease> {
        self.finder.release.as_ref()
    }

    /// Follows a release for as long as Helm is working on it.
    pub async fn observe(
        mut self,
        mut interrupts: Option<&mut Interrupts>,
    ) -> anyhow::Result<Option<Exit>> {
        while self.release().is_some_and(HelmRelease::is_under_way) {
            if interrupts.as_deref_mut().is_some_and(Interrupts::take) {
                return Ok(Some(Exit::Interrupted));
            }
            if let Some(exit) = self.step().await {
                self.wait_list.conclude(exit).await;
                return Ok(Some(exit));
            }
            self.wait_list.sleep(TICK).await?;
        }
        Ok(None)
    }

    /// Runs the command and watches its workloads. It does not return while the command is running.
    pub async fn run(
        mut self,
        words: &[OsString],
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<Option<Exit>> {
        let targets = self.finder.targets().await?;
        self.wait_list.set_targets(targets).await?;
        let release = self.release().map(|release| release.name.as_str());
        let mut rollbacks =
            Rollbacks::from_now(&self.finder.client, &self.finder.namespace, release).await;
        let mut command = ChildCommand::start(words, self.wait_list.format)?;
        let mut presses = 0;
        let reason = loop {
            if let Some(code) = command.code()? {
                return Ok(self.ended_by_itself(code, presses > 0).await);
            }
            presses += usize::from(interrupts.take());
            let reason = if presses > 0 {
                Some(Exit::Interrupted)
            } else {
                self.step().await
            };
            if let Some(reason) = reason
                && (presses > 1 || !rollbacks.is_any_under_way().await)
            {
                break reason;
            }
            tokio::time::sleep(TICK).await;
        };
        // Read the log before interrupting, because a rollback deletes the pod.
        if reason != Exit::Interrupted {
            self.wait_list.conclude(reason).await;
        }
        let code = self
            .stop(reason, &mut command, &mut rollbacks, interrupts)
            .await?;
        Ok(Some(match reason {
            Exit::Interrupted if code != 0 => Exit::OfCommand(code),
            _ => reason,
        }))
    }

    /// Stops the command, and leaves the release as Helm's timeout would have. Returns the command's exit code.
    async fn stop(
        &mut self,
        reason: Exit,
        command: &mut ChildCommand,
        rollbacks: &mut Rollbacks,
        interrupts: &mut Interrupts,
    ) -> std::io::Result<u8> {
        let mut hook = match &mut self.finder.release {
            Some(release) => release.running_hook().await,
            None => None,
        };
        let is_doomed = self
            .wait_list
            .all()
            .any(|it| it.role == TargetRole::Hook && it.is_doomed());
        if let Some(hook) = &mut hook
            && hook.stop(is_doomed).await
            && reason != Exit::Interrupted
        {
            self.let_helm_fail(command, rollbacks, interrupts).await?;
        }
        if reason != Exit::Interrupted && command.code()?.is_none() {
            output::note(&format!("interrupting {}", command.program));
        }
        let code = interrupt_and_wait(command, interrupts).await?;
        if let Some(hook) = hook {
            hook.clean_up().await;
        }
        if let Some(release) = &mut self.finder.release
            && release.is_still_pending().await
        {
            let name = &release.name;
            output::error(&format!(
                "Helm has left the release {name} pending; to clear that, run: helm rollback {name}"
            ));
        }
        Ok(code)
    }

    /// Waits while Helm handles the failed hook, which includes any rollback.
    async fn let_helm_fail(
        &mut self,
        command: &mut ChildCommand,
        rollbacks: &mut Rollbacks,
        interrupts: &mut Interrupts,
    ) -> std::io::Result<()> {
        let (began, mut last_busy) = (Instant::now(), Instant::now());
        while command.code()?.is_none() && last_busy.elapsed() < EXIT_TIMEOUT && !interrupts.take()
        {
            tokio::time::sleep(TICK * 3).await;
            let is_pending = match &mut self.finder.release {
                Some(release) => release.is_still_pending().await,
                None => false,
            };
            if (is_pending && began.elapsed() < HOOK_FAILURE_TIMEOUT)
                || rollbacks.is_any_under_way().await
            {
                last_busy = Instant::now();
            }
        }
        Ok(())
    }

    async fn ended_by_itself(&mut self, code: u8, was_interrupted: bool) -> Option<Exit> {
        if code != 0 {
            self.step().await;
            self.wait_list.show_problems().await;
            Some(Exit::OfCommand(code))
        } else {
            was_interrupted.then_some(Exit::Interrupted)
        }
    }

    /// Polls once, and returns an exit code if the deploy should end. A failed search is retried in a later step.
    async fn step(&mut self) -> Option<Exit> {
        if Instant::now() >= self.next_search {
            if let Ok(targets) = self.finder.targets().await {
                let _ = self.wait_list.set_targets(targets).await;
            }
            self.next_search = Instant::now() + BETWEEN_SEARCHES;
        }
        let release = self.release();
        let progress = DeployProgress {
            since: release.and_then(HelmRelease::pending_since),
            has_every_hook: release.is_some_and(HelmRelease::counts_every_hook),
            is_joined_late: release.is_some_and(|release| !release.has_command),
        };
        let now = self.wait_list.clock.now();
        self.wait_list.poll(Some(progress), now).await;
        if self.wait_list.all().any(|entry| entry.is_doomed()) {
            return Some(Exit::Failed);
        }
        let is_idle = self.wait_list.all().all(|it| !it.is_seen || it.is_ready());
        let finder = &*self.finder;
        let waiting = finder
            .release
            .as_ref()
            .filter(|it| is_idle && it.may_be_pending());
        self.holdups
            .note(
                &finder.client,
                &finder.namespace,
                waiting.map(|it| it.name.as_str()),
            )
            .await;
        (now >= self.deadline?).then_some(Exit::TimedOut)
    }
}

/// Interrupts the command, and waits until it and its children have exited. It never kills them.
async fn interrupt_and_wait(
    command: &mut ChildCommand,
    interrupts: &mut Interrupts,
) -> std::io::Result<u8> {
    command.interrupt();
    let mut ended_at = None;
    loop {
        if let Some(code) = command.code()?
            && (!command.has_running_children()
                || ended_at.get_or_insert_with(Instant::now).elapsed() > CHILDREN_TIMEOUT)
        {
            return Ok(code);
        }
        if interrupts.take() {
            command.interrupt();
        }
        tokio::time::sleep(TICK).await;
    }
}
