//! The time while a deploy tool is at work: ours to run and interrupt, or a Helm that someone else runs.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::command::{ChildCommand, Interrupts};
use super::helm::Rollbacks;
use super::select::{TargetFinder, TargetRole};
use super::wait_list::{Changes, TICK, WaitList};
use crate::cli::exit::Exit;
use crate::cli::output;

const BETWEEN_SEARCHES: Duration = Duration::from_secs(1);
/// How long what a script started may outlive it. It is Helm's own limit for a rollback, and some more.
const SURVIVAL: Duration = Duration::from_secs(360);

/// How long Helm is given to see that a hook has failed, which takes the pod's grace period.
const HOOK_FAILING: Duration = Duration::from_secs(60);
/// How long Helm is given to exit, or to begin a rollback, once it has recorded a failure.
const EXITING: Duration = Duration::from_secs(2);

pub enum Ending {
    /// The tool is done, and its workloads are still to be waited for.
    Applied,
    Exit(Exit),
}

pub struct DeployRun<'a> {
    finder: &'a mut TargetFinder,
    wait_list: &'a mut WaitList,
    deadline: Option<Timestamp>,
    next_search: Instant,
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
        }
    }

    /// Follows a release for as long as Helm is working on it.
    pub async fn observe(mut self, mut signals: Option<&mut Interrupts>) -> anyhow::Result<Ending> {
        while self
            .finder
            .release
            .as_ref()
            .is_some_and(|release| release.is_under_way())
        {
            if signals.as_mut().is_some_and(|signals| signals.take()) {
                return Ok(Ending::Exit(Exit::Interrupted));
            }
            if let Some(exit) = self.step().await {
                self.wait_list.conclude(exit).await;
                return Ok(Ending::Exit(exit));
            }
            self.wait_list.sleep(TICK).await?;
        }
        Ok(Ending::Applied)
    }

    /// Once the command has started, nothing here returns before it has ended.
    pub async fn run(
        mut self,
        words: &[OsString],
        signals: &mut Interrupts,
    ) -> anyhow::Result<Ending> {
        self.wait_list.take(self.finder.targets().await?).await?;
        let release = self
            .finder
            .release
            .as_ref()
            .map(|release| release.name.as_str());
        let mut rollbacks =
            Rollbacks::from_now(&self.finder.client, &self.finder.namespace, release).await;
        let mut command = ChildCommand::start(words, self.wait_list.format)?;
        let mut presses = 0;
        let reason = loop {
            if let Some(code) = command.code()? {
                return Ok(self.ended_by_itself(code, presses > 0).await);
            }
            presses += usize::from(signals.take());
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
        // The log is read first, since a rollback deletes its pod.
        if reason != Exit::Interrupted {
            self.wait_list.conclude(reason).await;
        }
        let code = self
            .stop(reason, &mut command, &mut rollbacks, signals)
            .await?;
        let is_its_own = reason == Exit::Interrupted && code != 0;
        Ok(Ending::Exit(if is_its_own {
            Exit::Like(code)
        } else {
            reason
        }))
    }

    /// Ends the command, and leaves a release as Helm's own timeout would. Gives the command's exit code.
    async fn stop(
        &mut self,
        reason: Exit,
        command: &mut ChildCommand,
        rollbacks: &mut Rollbacks,
        signals: &mut Interrupts,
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
            self.let_helm_fail(command, rollbacks, signals).await?;
        }
        if reason != Exit::Interrupted && command.code()?.is_none() {
            output::note(&format!("interrupting {}", command.program));
        }
        let code = end(command, signals).await?;
        if let Some(hook) = hook {
            hook.tidy_up().await;
        }
        if let Some(release) = &mut self.finder.release
            && let Some(warning) = release.left_pending().await
        {
            output::error(&warning);
        }
        Ok(code)
    }

    /// Waits while Helm deals with a hook that has failed, as it would after its own timeout.
    async fn let_helm_fail(
        &mut self,
        command: &mut ChildCommand,
        rollbacks: &mut Rollbacks,
        signals: &mut Interrupts,
    ) -> std::io::Result<()> {
        let (began, mut last_at_work) = (Instant::now(), Instant::now());
        while command.code()?.is_none() && last_at_work.elapsed() < EXITING && !signals.take() {
            tokio::time::sleep(TICK * 3).await;
            let is_pending = match &mut self.finder.release {
                Some(release) => release.left_pending().await.is_some(),
                None => false,
            };
            if (is_pending && began.elapsed() < HOOK_FAILING) || rollbacks.is_any_under_way().await
            {
                last_at_work = Instant::now();
            }
        }
        Ok(())
    }

    async fn ended_by_itself(&mut self, code: u8, was_signalled: bool) -> Ending {
        if code != 0 {
            self.step().await;
            self.wait_list.show_problems().await;
            Ending::Exit(Exit::Like(code))
        } else if was_signalled {
            Ending::Exit(Exit::Interrupted)
        } else {
            Ending::Applied
        }
    }

    /// Looks once, and tells whether the deploy should end. A search that fails is tried again.
    async fn step(&mut self) -> Option<Exit> {
        if Instant::now() >= self.next_search {
            if let Ok(targets) = self.finder.targets().await {
                let _ = self.wait_list.take(targets).await;
            }
            self.next_search = Instant::now() + BETWEEN_SEARCHES;
        }
        let release = self.finder.release.as_ref();
        let changes = Changes {
            since: release.and_then(|release| release.pending_since()),
            has_every_hook: release.is_some_and(|release| release.counts_every_hook()),
            is_joined_late: release.is_some_and(|release| !release.is_ours),
        };
        self.wait_list.look(Some(changes)).await;
        if self.wait_list.all().any(|awaited| awaited.is_doomed()) {
            Some(Exit::Failed)
        } else {
            self.deadline
                .filter(|deadline| Timestamp::now() >= *deadline)
                .map(|_| Exit::TimedOut)
        }
    }
}

/// Interrupts the command once, and waits for as long as it takes to tidy up. It is never killed.
async fn end(command: &mut ChildCommand, signals: &mut Interrupts) -> std::io::Result<u8> {
    command.interrupt();
    let mut ended_at = None;
    loop {
        if let Some(code) = command.code()?
            && (!command.has_survivors()
                || ended_at.get_or_insert_with(Instant::now).elapsed() > SURVIVAL)
        {
            return Ok(code);
        }
        if signals.take() {
            command.interrupt();
        }
        tokio::time::sleep(TICK).await;
    }
}
