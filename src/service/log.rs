//! One JSON line for each log event.
//!
//! Lines go to a buffer that a thread writes out, so that a slow reader of them never delays a review.
//! tracing-subscriber's own JSON formatter is not used: it costs a denial a fifth of a bare review.

use std::fmt::Debug;
use std::io::Write;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// Past this, new lines are dropped.
const MOST_PENDING: usize = 4 << 20;
/// Lines that come within this time of a write share the next one.
const GATHER: Duration = Duration::from_millis(25);

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static ARRIVED: Condvar = Condvar::new();

pub struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let line = Line::of(event);
        let mut pending = PENDING.lock();
        if pending.len() < MOST_PENDING {
            pending.extend_from_slice(&line);
            ARRIVED.notify_one();
        }
    }
}

struct Line(Vec<u8>);

impl Line {
    fn of(event: &Event<'_>) -> Vec<u8> {
        let mut line = Self(Vec::with_capacity(512));
        let _ = write!(line.0, "{{\"timestamp\":\"{:.6}\"", jiff::Timestamp::now());
        line.add("level", event.metadata().level().as_str());
        event.record(&mut line);
        line.0.extend_from_slice(b"}\n");
        line.0
    }

    /// Keys are identifiers from the source, and need no escaping.
    fn add(&mut self, key: &str, value: impl Serialize) {
        [",\"", key, "\":"]
            .iter()
            .for_each(|part| self.0.extend_from_slice(part.as_bytes()));
        let _ = serde_json::to_writer(&mut self.0, &value);
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field.name(), format_args!("{value:?}"));
    }
}

pub fn flush() {
    let mut output = std::io::stdout().lock();
    let lines = std::mem::take(&mut *PENDING.lock());
    let _ = output.write_all(&lines);
}

pub fn start_writing() {
    std::thread::spawn(|| {
        loop {
            ARRIVED.wait_while(&mut PENDING.lock(), |pending| pending.is_empty());
            flush();
            std::thread::sleep(GATHER);
        }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn any_text_stays_inside_one_line_of_json() {
        let text = "a \"b\"\n\\\u{1b}é";
        tracing::subscriber::with_default(tracing_subscriber::registry().with(JsonLines), || {
            tracing::warn!(plain = text, shown = %text, count = 2_usize, change = -1, dry_run = true, "{text}");
        });
        let written = String::from_utf8(PENDING.lock().clone()).unwrap();
        assert_eq!(written.lines().count(), 1);
        let mut line: Value = serde_json::from_str(&written).unwrap();
        line["timestamp"]
            .take()
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap();
        let expected = json!({"timestamp": null, "level": "WARN", "message": text, "plain": text, "shown": text, "count": 2, "change": -1, "dry_run": true});
        assert_eq!(line, expected);
    }
}
