//! Background tasks that are meant to run for as long as the process does.

use std::collections::HashMap;

use tokio::task::{Id, JoinSet};

/// A set of named tasks. Dropping the set aborts them.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, String>,
}

impl Tasks {
    pub fn spawn(
        &mut self,
        name: impl Into<String>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.names
            .insert(self.running.spawn(task).id(), name.into());
    }

    /// Aborts the tasks, and returns once none is running.
    pub async fn stop(&mut self) {
        self.running.shutdown().await;
    }

    /// Sleeps for `pause`, or returns an error as soon as a task fails.
    pub async fn sleep(&mut self, pause: std::time::Duration) -> anyhow::Result<()> {
        tokio::time::timeout(pause, self.failure())
            .await
            .map_or(Ok(()), Err)
    }

    /// Resolves if a task ends or panics. The caller must then exit, so that it is restarted.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.running.join_next_with_id().await {
            Some(Ok((id, ()))) => anyhow::anyhow!("{} has stopped", self.names[&id]),
            Some(Err(error)) => anyhow::anyhow!("{} has stopped: {error}", self.names[&error.id()]),
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_named_and_one_that_runs_is_not() {
        let mut tasks = Tasks::default();
        assert!(tasks.failure().now_or_never().is_none());
        tasks.spawn("the steady one", std::future::pending());
        tasks.spawn("the quitter", async {});
        assert_eq!(tasks.failure().await.to_string(), "the quitter has stopped");
        tasks.spawn("the faulty one", async { panic!("a bug") });
        let failure = tasks.failure().await.to_string();
        assert!(
            failure.starts_with("the faulty one has stopped") && failure.contains("a bug"),
            "{failure}"
        );
        assert!(tasks.failure().now_or_never().is_none());
    }
}
