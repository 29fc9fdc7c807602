//! Assertions on the verdict for an object.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::{Reply, Run};

use super::Case;

#[derive(Clone, Copy, Debug)]
pub enum Expect<'a> {
    Allow,
    /// The name of the check, and words that its message must contain.
    Warn(&'a str, &'a [&'a str]),
    Deny(&'a str, &'a [&'a str]),
}

/// Panics unless the API server's reply carries the expected verdict.
#[track_caller]
pub fn verify(reply: &Reply, expected: Expect<'_>) {
    let has = |text: &str, check: &str, words: &[&str]| {
        text.contains(&format!("[{check}]")) && words.iter().all(|word| text.contains(word))
    };
    let is_right = match expected {
        Expect::Allow => reply.is_ok() && reply.warnings.is_empty(),
        Expect::Warn(check, words) => {
            reply.is_ok()
                && reply
                    .warnings
                    .iter()
                    .any(|warning| has(warning, check, words))
        }
        Expect::Deny(check, words) => {
            reply.code == 400
                && reply.body["reason"] == "Unsatisfiable"
                && has(reply.message(), check, words)
        }
    };
    assert!(
        is_right,
        "expected {expected:?}, got {} {:?} {:?}",
        reply.code,
        reply.message(),
        reply.warnings
    );
    assert!(
        reply.warnings.iter().all(|warning| warning.len() <= 256),
        "{:?}",
        reply.warnings
    );
    assert!(!reply.message().contains("exceeded quota"));
}

/// Runs a dry run, or a burst of them, and repeats it if it took 5 s or more.
///
/// The webhook allows 5 s for a TLS handshake and for a recheck, and then drops the call or only warns.
/// That is correct on an overloaded machine, but says nothing about the verdict. A quick answer is never
/// repeated, and the third answer counts however slow it is.
pub fn repeat_if_slow<T>(mut dry_run: impl FnMut() -> T) -> T {
    for _ in 0..2 {
        let started = Instant::now();
        let answer = dry_run();
        if started.elapsed() < Duration::from_secs(5) {
            return answer;
        }
    }
    dry_run()
}

/// Sends `count` requests at the same moment, each from its own thread.
pub fn at_once(count: usize, request: impl Fn(usize) -> Reply + Sync) -> Vec<Reply> {
    let (start, request) = (&Barrier::new(count), &request);
    std::thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                start.wait();
                request(index)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

impl Case {
    /// Asserts the webhook's verdict in a dry run, and that `plimsoll check` has the same findings.
    #[track_caller]
    pub fn expect(&self, object: &Value, expected: Expect<'_>) {
        let object = self.place(object.clone());
        let reply = repeat_if_slow(|| self.api.dry_run(&object));
        verify(&reply, expected);

        let outcome = self.plimsoll("check -f - -o json").feed(object.to_string());
        let check_of = |line: &str| {
            line.trim_start()
                .strip_prefix('[')
                .and_then(|rest| Some(rest.split_once(']')?.0.to_owned()))
        };
        let denied = reply
            .message()
            .lines()
            .filter_map(check_of)
            .map(|check| (true, check));
        let from_webhook: Vec<_> = denied
            .chain(
                reply
                    .warnings
                    .iter()
                    .filter_map(|warning| check_of(warning))
                    .map(|check| (false, check)),
            )
            .collect();
        let summary = |finding: &Value| {
            (
                finding["verdict"] == "denied",
                finding["check"].as_str().unwrap().to_owned(),
            )
        };
        let mut from_check: Vec<_> = outcome.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect();
        from_check.sort_by_key(|(is_denied, _)| !is_denied);
        assert_eq!(
            (outcome.code, from_check),
            (i32::from(!reply.is_ok()), from_webhook),
            "{}",
            outcome.text()
        );
    }
}
