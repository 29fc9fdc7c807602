//! Every version of a namespace's workloads, recorded by a watch.
//!
//! Polling can miss a signal that is set and soon removed. A watch cannot, so tests use this to assert
//! that a signal was never set, and to inspect one that expires within seconds.

use std::sync::{Arc, Mutex};

use serde_json::Value;
use testbed::objects::condition;
use testbed::{Api, eventually};

/// Whether Plimsoll has set `Stalled` and `ProgressDeadlineExceeded` on a workload, in that order.
pub fn signals_on(workload: &Value) -> [bool; 2] {
    let progress = condition(workload, "Progressing")["message"].to_string();
    [
        condition(workload, "Stalled").is_object(),
        progress.contains("Plimsoll: "),
    ]
}

pub struct History {
    api: Api,
    path: String,
    versions: Arc<Mutex<Vec<Value>>>,
}

impl History {
    /// Starts to record a collection, such as `/apis/apps/v1/namespaces/shop/deployments`.
    pub fn record(api: &Api, path: &str) -> Self {
        let list = api.get(path).ok();
        let history = Self {
            api: api.clone(),
            path: path.into(),
            versions: Arc::new(Mutex::new(list["items"].as_array().unwrap().clone())),
        };
        let (api, path) = (api.clone(), path.to_owned());
        let versions = Arc::downgrade(&history.versions);
        std::thread::spawn(move || {
            api.watch_after(&path, &list, |mut event| {
                let Some(versions) = versions.upgrade() else {
                    return false;
                };
                versions.lock().unwrap().push(event["object"].take());
                true
            })
        });
        history
    }

    /// The versions of one object, oldest first. This waits until the watch has delivered the current one.
    #[track_caller]
    pub fn versions(&self, name: &str) -> Vec<Value> {
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        let current = version(&self.api.get(&format!("{}/{name}", self.path)).ok());
        let recorded = || -> Vec<Value> {
            let all = self.versions.lock().unwrap();
            let named = all.iter().filter(|it| it["metadata"]["name"] == name);
            named.cloned().collect()
        };
        eventually("the watch has caught up", recorded, |all| {
            all.iter().any(|it| version(it) == current)
        })
    }

    /// How often the workload went from having no signal to having one.
    #[track_caller]
    pub fn times_signalled(&self, name: &str) -> usize {
        let has_signal = |it: &Value| signals_on(it).contains(&true);
        let mut states = Vec::from_iter(self.versions(name).iter().map(has_signal));
        states.dedup();
        states.into_iter().filter(|has_signal| *has_signal).count()
    }

    #[track_caller]
    pub fn assert_never_signalled(&self, name: &str) {
        for version in self.versions(name) {
            let status = &version["status"];
            assert_eq!(signals_on(&version), [false; 2], "{name}: {status}");
        }
    }

    /// The first version of a workload that passes `test`, once there is one.
    #[track_caller]
    pub fn await_version(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{name} has had the wanted status");
        let all = eventually(&what, || self.versions(name), |all| all.iter().any(&test));
        all.into_iter().find(test).unwrap()
    }
}
