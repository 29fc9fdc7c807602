//! Follows one revision of a Helm release, and reports what becomes of it.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;

use super::annotations;
use super::hooks::RunningHook;
use super::records::{HelmRecord, HelmRecords};
use crate::cli::output;
use crate::cli::targets::{Target, TargetRole};
use crate::client::ApiFailure;
use crate::input::manifest::Manifest;
use crate::model::Str;

/// How long to wait for a missing release to appear, when someone else runs Helm.
const APPEARANCE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long Helm may take from one hook to its next step. Used only when the record cannot be read.
const AFTER_A_HOOK: Duration = Duration::from_secs(5);

pub enum RevisionState {
    /// The revision is the release's newest, and has not failed.
    Current,
    /// An upgrade has begun, and is followed instead.
    Upgrading,
    /// The revision was ready, and an upgrade has since replaced it.
    Replaced,
    Failed(String),
}

pub struct HelmRelease {
    pub name: String,
    client: Client,
    namespace: Str,
    records: HelmRecords,
    may_read_records: bool,
    /// Helm is run by the command after `--`.
    pub has_command: bool,
    /// While the command runs, the newest revision is always the one that is followed.
    is_command_running: bool,
    /// Every record, oldest first, as last listed.
    history: Vec<HelmRecord>,
    /// The uids of the records that existed when the wait began, except any that someone else's Helm had pending.
    earlier: Vec<Str>,
    followed: Option<HelmRecord>,
    is_rollback: bool,
    pub manifests: Vec<Manifest>,
    /// The workloads and hooks that were found by Helm's annotations.
    pub annotated: Vec<(Target, TargetRole)>,
    hook_last_seen: Option<Instant>,
    asked_at: Instant,
    /// Time limits are measured up to here, so that none runs out while `wait` is not looking.
    refreshed_at: Instant,
}

impl HelmRelease {
    pub async fn find(
        client: &Client,
        namespace: &str,
        name: &str,
        has_command: bool,
    ) -> anyhow::Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        anyhow::ensure!(
            !name.is_empty() && name.chars().all(is_plain),
            "\"{name}\" is not the name of a Helm release"
        );
        let mut release = Self {
            name: name.into(),
            client: client.clone(),
            namespace: namespace.into(),
            records: HelmRecords::new(client, namespace),
            may_read_records: true,
            has_command,
            is_command_running: has_command,
            history: Vec::new(),
            earlier: Vec::new(),
            followed: None,
            is_rollback: false,
            manifests: Vec::new(),
            annotated: Vec::new(),
            hook_last_seen: None,
            asked_at: Instant::now(),
            refreshed_at: Instant::now(),
        };
        release.refresh().await?;
        let earlier = release
            .history
            .iter()
            .filter(|it| has_command || !it.is_pending());
        release.earlier = earlier.map(|record| record.0.uid.clone()).collect();
        Ok(release)
    }

    pub async fn refresh(&mut self) -> anyhow::Result<()> {
        self.refreshed_at = Instant::now();
        if self.may_read_records {
            match self.records.list(&format!("name={}", self.name)).await {
                Err(error) if error.is_forbidden() => {
                    output::note(
                        "no right to read Helm's record, so workloads are found by Helm's annotations, in this namespace only; a hook is found only if a label names the release",
                    );
                    self.may_read_records = false;
                }
                listed => self.history = listed?,
            }
        }
        let followed = self.followed.as_ref().filter(|_| !self.is_command_running);
        let record = match followed {
            Some(HelmRecord(old)) => self.history.iter().find(|it| it.0.uid == old.uid),
            None => self.history.last(),
        };
        match record.cloned() {
            Some(record) => self.follow(record).await?,
            None if followed.is_some() => {}
            None => {
                self.annotated =
                    annotations::find(&self.client, &self.namespace, &self.name).await?;
                (self.followed, self.manifests) = (None, Vec::new());
                if self.annotated.iter().any(|it| it.1 == TargetRole::Hook) {
                    self.hook_last_seen = Some(Instant::now());
                }
            }
        }
        Ok(())
    }

    async fn follow(&mut self, record: HelmRecord) -> anyhow::Result<()> {
        if self.followed.as_ref().map(|old| &old.0.uid) != Some(&record.0.uid) {
            let content = self.records.content(&record).await?;
            let objects = content.objects(&record.0.name);
            for error in &objects.errors {
                output::note(&format!("a part of the release is not waited for: {error}"));
            }
            (self.manifests, self.is_rollback) = (objects.manifests, content.is_rollback());
            self.annotated.clear();
        }
        self.followed = Some(record);
        Ok(())
    }

    /// Keeps following the last revision that the command created, even if a later one appears.
    pub async fn note_end_of_command(&mut self) -> anyhow::Result<()> {
        self.refresh().await?;
        self.is_command_running = false;
        Ok(())
    }

    pub fn has_record(&self) -> bool {
        self.followed.is_some()
    }

    pub fn is_found(&self) -> bool {
        self.has_record() || !self.annotated.is_empty() || self.hook_last_seen.is_some()
    }

    fn is_new(&self, record: &HelmRecord) -> bool {
        !self.earlier.contains(&record.0.uid)
    }

    fn pending(&self) -> Option<&HelmRecord> {
        let newest = self
            .history
            .last()
            .filter(|it| it.is_pending() && self.is_new(it))?;
        self.followed.as_ref().filter(|it| it.0.uid == newest.0.uid)
    }

    /// When Helm began the revision that it is working on, by the API server's clock.
    pub fn pending_since(&self) -> Option<Timestamp> {
        Some(self.pending()?.0.creation_timestamp)
    }

    /// Whether the record says that Helm is working on the release, or there is no record and the command is running.
    pub fn may_be_pending(&self) -> bool {
        self.pending().is_some() || (self.is_command_running && !self.has_record())
    }

    /// Whether Helm is working on the release, or someone else's Helm may be about to.
    pub fn is_under_way(&self) -> bool {
        let may_come = self
            .hook_last_seen
            .is_some_and(|at| self.refreshed_at - at < AFTER_A_HOOK)
            || (!self.is_found() && self.refreshed_at - self.asked_at < APPEARANCE_TIMEOUT);
        self.pending().is_some() || (may_come && !self.has_command)
    }

    /// Without a record to say when the deploy began, every running hook is taken to belong to it.
    pub fn counts_every_hook(&self) -> bool {
        !self.has_command && !self.has_record()
    }

    /// Reads the records again. `was_ready` says whether the workloads were ready when the followed revision was last
    /// seen to be the newest.
    ///
    /// If that revision was deployed before the wait began and no workload was unready, an upgrade that begins later is
    /// the one that the user means: their Helm was just slower to start than `wait`.
    pub async fn revision_state(
        &mut self,
        was_ready: Option<bool>,
    ) -> anyhow::Result<RevisionState> {
        self.refresh().await?;
        let Some(followed) = self.followed.clone() else {
            return Ok(RevisionState::Current);
        };
        let (name, revision, status) = (self.name.clone(), followed.revision(), followed.status());
        let history = format!("for the reason, run: helm history {name}");
        let failed = |revision: u64, what: &str| {
            RevisionState::Failed(format!(
                "revision {revision} of the release {name} {what}; {history}"
            ))
        };
        let uid = &followed.0.uid;
        let Some(place) = self.history.iter().position(|it| it.0.uid == *uid) else {
            return Ok(RevisionState::Failed(format!(
                "the release {name} has been uninstalled"
            )));
        };
        let before = self.history[..place].last();
        if let Some(undone) =
            before.filter(|it| self.has_command && self.is_rollback && self.is_new(it))
        {
            return Ok(failed(undone.revision(), "has been rolled back"));
        }
        let is_good = matches!(status, "deployed" | "superseded");
        let Some(next) = self.history.get(place + 1).cloned() else {
            let is_judged = !self.has_command || self.is_new(&followed);
            return Ok(if is_good || followed.is_pending() || !is_judged {
                RevisionState::Current
            } else {
                RevisionState::Failed(format!(
                    "the release {name} has the status {status}; {history}"
                ))
            });
        };
        Ok(if self.records.content(&next).await?.is_rollback() {
            failed(revision, "has been rolled back")
        } else if !self.is_new(&followed) && was_ready != Some(false) {
            self.follow(next).await?;
            RevisionState::Upgrading
        } else if is_good && was_ready == Some(true) {
            RevisionState::Replaced
        } else {
            failed(revision, "was replaced before it was ready")
        })
    }

    /// The hook that the command's install or upgrade is waiting for.
    pub async fn running_hook(&mut self) -> Option<RunningHook> {
        self.refresh().await.ok()?;
        // A rollback's record starts with the hook results of the revision that it restores, so they are stale.
        let record = self.pending().filter(|_| !self.is_rollback)?;
        let content = self.records.content(record).await.ok()?;
        RunningHook::among(&content.hooks, &self.client, &self.namespace).await
    }

    pub async fn is_still_pending(&mut self) -> bool {
        self.refresh().await.is_ok() && self.pending().is_some()
    }
}
