//! A pool of control planes with the chart installed. A test borrows one, and has it to itself.

use std::sync::{Condvar, LazyLock, Mutex, PoisonError};

use serde_json::json;
use testbed::{Chart, ControlPlane};

use super::BINARY;

/// Tests mostly wait, so several run side by side. A plane takes about 5 s of CPU to start.
const PLANES: usize = 4;
static POOL: [LazyLock<Installation>; PLANES] = [const { LazyLock::new(start) }; PLANES];
static FREE: LazyLock<Mutex<Vec<usize>>> = LazyLock::new(|| Mutex::new((0..PLANES).collect()));
static FREED: Condvar = Condvar::new();

pub struct Installation {
    pub plane: ControlPlane,
    pub chart: Chart,
}

/// The sole use of one control plane, until this is dropped.
pub struct Loan(usize);

impl Loan {
    /// Blocks until a control plane is free.
    pub fn take() -> Self {
        let free = FREED.wait_while(FREE.lock().unwrap(), |free| free.is_empty());
        Self(free.unwrap().pop().unwrap())
    }

    /// Starts the control plane if no test has used it yet.
    pub fn installation(&self) -> &'static Installation {
        &POOL[self.0]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut free = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        free.push(self.0);
        FREED.notify_one();
    }
}

fn start() -> Installation {
    let plane = ControlPlane::start();
    let kinds = json!([
        {"group": "example.com", "resource": "apps", "templatePath": ".spec.template", "replicasPath": "spec.replicas"},
        {"group": "example.com", "resource": "pipelines", "runsToCompletion": true, "suspendPath": "spec.hold", "podSets": [
            {"name": "driver", "templatePath": "spec.driver"},
            {"forEach": "spec.stages", "namePath": "id", "templatePath": "pod", "replicasPath": "width"},
        ]},
    ]);
    // With `Fail`, a failed call to the webhook cannot be mistaken for an allowed object.
    let values = json!({"webhook": {"failurePolicy": "Fail", "timeoutSeconds": 20, "deletionTimeoutSeconds": 20}, "customKinds": kinds, "watcher": {"rights": {"retireNodes": true, "deleteNodes": true}}});
    Installation {
        chart: Chart::install(&plane, BINARY, &values),
        plane,
    }
}
