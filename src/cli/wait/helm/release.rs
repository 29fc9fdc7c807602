//! One revision of a Helm release, and what becomes of it.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;

use super::hooks::RunningHook;
use super::marks;
use super::records::{HelmRecord, HelmRecords};
use crate::cli::output;
use crate::cli::targets::Target;
use crate::client::ApiFailure;
use crate::input::manifest::Manifest;
use crate::model::Str;

/// How long a release that is not there may take to appear, when someone else runs Helm.
const APPEARANCE: Duration = Duration::from_secs(20);
/// Without the record: how soon after one hook Helm goes on to the next, or to the workloads.
const AFTER_A_HOOK: Duration = Duration::from_secs(5);

pub enum Standing {
    /// The revision is the release's newest, and has not failed.
    Current,
    /// An upgrade has begun that is followed from now on.
    Upgrading,
    /// It was seen ready, and an upgrade has since replaced it.
    Replaced,
    Failed(String),
}

pub struct HelmRelease {
    pub name: String,
    client: Client,
    namespace: Str,
    records: HelmRecords,
    may_read_records: bool,
    /// Helm is this process's child.
    pub is_ours: bool,
    /// While our Helm runs, it is the newest revision that is followed, whichever that is.
    is_command_running: bool,
    /// Every record, oldest first, as last listed.
    history: Vec<HelmRecord>,
    /// The uids of the records that were not pending, or not ours, when the wait began.
    earlier: Vec<Str>,
    followed: Option<HelmRecord>,
    is_rollback: bool,
    pub manifests: Vec<Manifest>,
    /// What was found by its marks, and whether each is a hook.
    pub marked: Vec<(Target, bool)>,
    hook_last_seen: Option<Instant>,
    asked_at: Instant,
}

impl HelmRelease {
    pub async fn find(
        client: &Client,
        namespace: &str,
        name: &str,
        is_ours: bool,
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
            is_ours,
            is_command_running: is_ours,
            history: Vec::new(),
            earlier: Vec::new(),
            followed: None,
            is_rollback: false,
            manifests: Vec::new(),
            marked: Vec::new(),
            hook_last_seen: None,
            asked_at: Instant::now(),
        };
        release.refresh().await?;
        let earlier = release
            .history
            .iter()
            .filter(|it| is_ours || !it.is_pending());
        release.earlier = earlier.map(|record| record.0.uid.clone()).collect();
        Ok(release)
    }

    pub async fn refresh(&mut self) -> anyhow::Result<()> {
        if self.may_read_records {
            match self.records.list(&format!("name={}", self.name)).await {
                Err(error) if error.is_forbidden() => {
                    output::note(
                        "no right to read Helm's record, so the release is known by its marks: only in this namespace, and only hooks that have its name as a label",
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
                self.marked = marks::find(&self.client, &self.namespace, &self.name).await?;
                (self.followed, self.manifests) = (None, Vec::new());
                if self.marked.iter().any(|(_, is_hook)| *is_hook) {
                    self.hook_last_seen = Some(Instant::now());
                }
            }
        }
        Ok(())
    }

    async fn follow(&mut self, record: HelmRecord) -> anyhow::Result<()> {
        if self
            .followed
            .as_ref()
            .is_none_or(|old| old.0.uid != record.0.uid)
        {
            let content = self.records.content(&record).await?;
            let objects = content.objects(&record.0.name);
            for error in &objects.errors {
                output::note(&format!("a part of the release is not waited for: {error}"));
            }
            (self.manifests, self.is_rollback) = (objects.manifests, content.is_rollback());
            self.marked.clear();
        }
        self.followed = Some(record);
        Ok(())
    }

    /// From now on, the revision that the command has left is followed.
    pub async fn note_end_of_command(&mut self) -> anyhow::Result<()> {
        self.refresh().await?;
        self.is_command_running = false;
        Ok(())
    }

    pub fn has_record(&self) -> bool {
        self.followed.is_some()
    }

    pub fn is_found(&self) -> bool {
        self.has_record() || !self.marked.is_empty() || self.hook_last_seen.is_some()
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

    /// Whether someone else's Helm is, or may be about to be, at work on it.
    pub fn is_under_way(&self) -> bool {
        let may_come = self
            .hook_last_seen
            .is_some_and(|at| at.elapsed() < AFTER_A_HOOK)
            || (!self.is_found() && self.asked_at.elapsed() < APPEARANCE);
        self.pending().is_some() || (may_come && !self.is_ours)
    }

    /// With no record to date them by, the hooks that are running are taken for the deploy's.
    pub fn counts_every_hook(&self) -> bool {
        !self.is_ours && !self.has_record()
    }

    /// Reads the records again. `was_ready` is how its workloads were when it was last known to be the newest revision.
    ///
    /// A revision that was deployed before the wait began, and has no workload that is unready, is not
    /// what the user waits for if an upgrade then begins: their Helm was only slower to start.
    pub async fn standing(&mut self, was_ready: Option<bool>) -> anyhow::Result<Standing> {
        self.refresh().await?;
        let Some(followed) = self.followed.clone() else {
            return Ok(Standing::Current);
        };
        let (name, revision, status) = (self.name.clone(), followed.revision(), followed.status());
        let failed = |revision: u64, what: &str| {
            Standing::Failed(format!(
                "revision {revision} of the release {name} {what}; helm history {name} says why"
            ))
        };
        let Some(place) = self
            .history
            .iter()
            .position(|it| it.0.uid == followed.0.uid)
        else {
            return Ok(Standing::Failed(format!(
                "the release {name} has been uninstalled"
            )));
        };
        let before = self.history[..place].last();
        if let Some(undone) =
            before.filter(|it| self.is_ours && self.is_rollback && self.is_new(it))
        {
            return Ok(failed(undone.revision(), "has been rolled back"));
        }
        let is_good = matches!(status, "deployed" | "superseded");
        let Some(next) = self.history.get(place + 1).cloned() else {
            let is_ours_to_judge = !self.is_ours || self.is_new(&followed);
            return Ok(if is_good || followed.is_pending() || !is_ours_to_judge {
                Standing::Current
            } else {
                Standing::Failed(format!(
                    "the release {name} is {status}; helm history {name} says why"
                ))
            });
        };
        Ok(if self.records.content(&next).await?.is_rollback() {
            failed(revision, "has been rolled back")
        } else if !self.is_new(&followed) && was_ready != Some(false) {
            self.follow(next).await?;
            Standing::Upgrading
        } else if is_good && was_ready == Some(true) {
            Standing::Replaced
        } else {
            failed(revision, "was replaced before it was ready")
        })
    }

    /// The hook that an install or upgrade of our Helm's is waiting for.
    pub async fn running_hook(&mut self) -> Option<RunningHook> {
        self.refresh().await.ok()?;
        // A rollback's record begins with the hooks' runs of the revision that it returns to.
        let record = self.pending().filter(|_| !self.is_rollback)?;
        let content = self.records.content(record).await.ok()?;
        RunningHook::among(&content.hooks, &self.client, &self.namespace).await
    }

    pub async fn left_pending(&mut self) -> Option<String> {
        self.refresh().await.ok()?;
        self.pending_since().map(|_| {
            format!(
                "Helm has left the release {0} pending; helm rollback {0} clears that",
                self.name
            )
        })
    }
}
