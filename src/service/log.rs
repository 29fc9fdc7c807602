//! Log lines go to a buffer that a thread writes out, so that a slow reader of them never delays a review.

use std::io::Write;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Past this, new lines are dropped.
const MOST_PENDING: usize = 4 << 20;
/// Lines that come within this time of a write share the next one.
const GATHER: Duration = Duration::from_millis(10);

static PENDING: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static ARRIVED: Condvar = Condvar::new();

pub struct Buffer;

impl Write for Buffer {
    /// The formatter hands over whole lines.
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut pending = PENDING.lock();
        if pending.len() < MOST_PENDING {
            pending.extend_from_slice(line);
            ARRIVED.notify_one();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        let mut output = std::io::stdout().lock();
        let lines = std::mem::take(&mut *PENDING.lock());
        output.write_all(&lines)
    }
}

pub fn start_writing() {
    std::thread::spawn(|| {
        loop {
            ARRIVED.wait_while(&mut PENDING.lock(), |pending| pending.is_empty());
            let _ = Buffer.flush();
            std::thread::sleep(GATHER);
        }
    });
}
