//! Edits a timeline, to make a variant of a recorded case or an input for a property test.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Step, Timeline};

fn move_times(value: &mut Value, moved: &impl Fn(Timestamp) -> Timestamp) {
    match value {
        Value::String(text) if text.ends_with('Z') => {
            if let Ok(time) = text.parse() {
                *text = moved(time).to_string();
            }
        }
        Value::Array(items) => {
            for item in items {
                move_times(item, moved);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                move_times(field, moved);
            }
        }
        _ => {}
    }
}

impl Timeline {
    /// Changes every version of every object.
    pub fn editing(mut self, mut edit: impl FnMut(&mut Value)) -> Self {
        for (_, step) in &mut self.steps {
            if let Step::Put(object) | Step::Delete(object) = step {
                edit(object);
            }
        }
        self
    }

    /// Leaves out the objects that `is_it` picks.
    pub fn without(mut self, is_it: impl Fn(&Value) -> bool) -> Self {
        self.steps.retain(
            |(_, step)| !matches!(step, Step::Put(object) | Step::Delete(object) if is_it(object)),
        );
        self
    }

    /// Replaces the log of every container.
    pub fn logging(mut self, log: &str) -> Self {
        for (_, step) in &mut self.steps {
            if let Step::Log { text, .. } = step {
                *text = log.into();
            }
        }
        self
    }

    /// Adds an object so many seconds after the deploy.
    pub fn adding(self, second: i64, object: Value) -> Self {
        self.inserting(second, Step::Put(object))
    }

    /// Names the moment so many seconds after the deploy.
    pub fn marking(self, second: i64, name: &str) -> Self {
        self.inserting(second, Step::Mark(name.into()))
    }

    fn inserting(mut self, second: i64, step: Step) -> Self {
        let at = self.time_of("deploy") + SignedDuration::from_secs(second);
        let place = self.steps.partition_point(|(other, _)| *other <= at);
        self.steps.insert(place, (at, step));
        self
    }

    /// Makes the outage end so many seconds after the deploy. The steps during the rest of the outage
    /// all move to that moment, and the steps after it move earlier by the time saved.
    pub fn with_outage_of(mut self, seconds: i64) -> Self {
        let end = self.time_of("outage ends");
        let new_end = end.min(self.time_of("deploy") + SignedDuration::from_secs(seconds));
        let saved = SignedDuration::from_secs(end.duration_since(new_end).as_secs());
        let moved = |time: Timestamp| (time - saved).max(time.min(new_end));
        for (at, _) in &mut self.steps {
            *at = moved(*at);
        }
        self.editing(|object| move_times(object, &moved))
    }
}
