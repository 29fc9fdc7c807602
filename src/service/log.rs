//! Writes the log as JSON lines to standard output, from a separate thread.

use std::io::{BufWriter, Stdout, Write};
use std::time::Duration;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// If the log's reader falls this many lines behind, lines are dropped, so that logging never delays a review.
const MOST_PENDING_LINES: usize = 4096;
const PAUSE: Duration = Duration::from_millis(5);

/// Logging lasts until the guard is dropped.
pub fn start(level: Level) -> WorkerGuard {
    // kube's own logs are left out, since its callers report each failed request with more context.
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

/// Sleeps after each flush so that lines are batched. Waking the thread for each line would dominate a denial's cost.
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
