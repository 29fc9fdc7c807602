//! The last line on a terminal, which shows what is still being waited for and is rewritten in place.

use std::io::{IsTerminal, Write};

use jiff::Timestamp;

use crate::cli::output::{Format, safe};
use crate::model::duration::Duration;
use crate::model::text::one_line;

/// A line that wraps could not be rewritten.
const WIDTH: usize = 72;

pub struct StatusLine {
    is_on: bool,
    started: Timestamp,
    shown: String,
}

impl StatusLine {
    pub fn new(format: Format, started: Timestamp) -> Self {
        Self {
            is_on: format == Format::Text && std::io::stdout().is_terminal(),
            started,
            shown: String::new(),
        }
    }

    /// `pending` names the workloads that are not done, out of `total`.
    pub fn show(&mut self, total: usize, pending: &[String], now: Timestamp) {
        let seconds = Duration::between(self.started, now).as_secs();
        let line = format!(
            "{seconds}s: {} of {total} done; waiting for {}",
            total - pending.len(),
            pending.join(", ")
        );
        self.write(one_line(&safe(&line), WIDTH));
    }

    pub fn clear(&mut self) {
        self.write(String::new());
    }

    fn write(&mut self, line: String) {
        if self.is_on && line != self.shown {
            let mut out = std::io::stdout();
            let _ = write!(out, "\r{line:<WIDTH$}\r").and_then(|()| out.flush());
            self.shown = line;
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.clear();
    }
}
