//! What a real cluster wrote during one deploy, kept so that a test can replay it in milliseconds.
//!
//! A timeline is a file of JSON lines in a subfolder of `tests/fixtures/timelines`. Each line has a time
//! and one step. An object is written whole the first time, and as a JSON patch after that.

mod editing;
mod recorder;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

pub use self::recorder::Recorder;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Put(Value),
    /// Holds the last version of the deleted object.
    Delete(Value),
    /// What one run of a container has printed so far. `run` is `POD/CONTAINER/RESTARTS`.
    Log {
        run: String,
        text: String,
    },
    /// A moment that the scenario has named, such as `deploy`.
    Mark(String),
}

#[derive(Clone)]
pub struct Timeline {
    pub steps: Vec<(Timestamp, Step)>,
}

fn root() -> PathBuf {
    crate::repository("tests/fixtures/timelines")
}

fn uid(object: &Value) -> String {
    object["metadata"]["uid"].as_str().unwrap().into()
}

impl Timeline {
    /// Reads the timeline of this name, such as `missing-tag`, from whichever subfolder has it.
    pub fn load(name: &str) -> Self {
        let text = fs::read_dir(root())
            .unwrap()
            .find_map(|folder| {
                fs::read_to_string(folder.ok()?.path().join(format!("{name}.jsonl"))).ok()
            })
            .unwrap_or_else(|| panic!("there is no timeline {name}"));
        let mut objects: HashMap<String, Value> = HashMap::new();
        let mut steps = Vec::new();
        for line in text.lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let field = |name: &str| line[name].as_str().map(String::from);
            let step = if let Some(mark) = field("mark") {
                Step::Mark(mark)
            } else if let Some((run, text)) = field("log").zip(field("text")) {
                Step::Log { run, text }
            } else if let Some(uid) = field("delete") {
                Step::Delete(objects.remove(&uid).unwrap())
            } else if let Some(uid) = field("change") {
                let patch: json_patch::Patch =
                    serde_json::from_value(line["patch"].clone()).unwrap();
                let object = objects.get_mut(&uid).unwrap();
                json_patch::patch(object, &patch).unwrap();
                Step::Put(object.clone())
            } else {
                objects.insert(uid(&line["new"]), line["new"].clone());
                Step::Put(line["new"].clone())
            };
            steps.push((field("at").unwrap().parse().unwrap(), step));
        }
        Self { steps }
    }

    /// Writes the timeline to a path such as `stuck/missing-tag`.
    pub fn save(&self, path: &str) {
        let mut objects: HashMap<String, &Value> = HashMap::new();
        let mut text = String::new();
        for (at, step) in &self.steps {
            let mut line = match step {
                Step::Mark(mark) => json!({"mark": mark}),
                Step::Log { run, text } => json!({"log": run, "text": text}),
                Step::Delete(object) => json!({"delete": uid(object)}),
                Step::Put(object) => match objects.insert(uid(object), object) {
                    None => json!({"new": object}),
                    Some(old) if old == object => continue,
                    Some(old) => {
                        json!({"change": uid(object), "patch": json_patch::diff(old, object)})
                    }
                },
            };
            line["at"] = format!("{at:.3}").into();
            text += &format!("{line}\n");
        }
        fs::write(root().join(format!("{path}.jsonl")), text).unwrap();
    }

    /// The last version of an object.
    #[track_caller]
    pub fn last(&self, kind: &str, name: &str) -> &Value {
        let found = self.steps.iter().rev().find_map(|(_, step)| match step {
            Step::Put(it) if it["kind"] == kind && it["metadata"]["name"] == name => Some(it),
            _ => None,
        });
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    #[track_caller]
    pub fn time_of(&self, mark: &str) -> Timestamp {
        let mark = Step::Mark(mark.into());
        let found = self.steps.iter().find(|(_, step)| *step == mark);
        found.unwrap_or_else(|| panic!("there is no {mark:?}")).0
    }
}
