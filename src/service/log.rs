//! JSON lines on standard output, written by a thread of their own.

use std::io::{BufWriter, Stdout, Write};
use std::time::Duration;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// A reader of the log that falls this many lines behind loses some, and never delays a review.
const MOST_PENDING_LINES: usize = 4096;
const PAUSE: Duration = Duration::from_millis(5);

/// Logging lasts until the guard is dropped.
pub fn start(level: Level) -> WorkerGuard {
    // kube logs each failed request, which the callers here report better.
    let targets = Targets::new()
        .with_target("plimsoll", level)
        .with_target("kube_lease_manager", Level::WARN);
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MOST_PENDING_LINES)
        .finish(Batched(BufWriter::new(std::io::stdout())));
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(writer);
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .init();
    guard
}

/// Pauses after each flush, so that lines gather: waking the thread for each was most of a denial's extra cost.
struct Batched(BufWriter<Stdout>);

impl Write for Batched {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()?;
        std::thread::sleep(PAUSE);
        Ok(())
    }
}
