//! Tests of how the tail of a log is read, on real programs' logs and on single rules.

use std::fs;
use std::path::Path;

use super::dependency::Dependency;
use super::reading::{Reading, read};

/// The name and the reading of each log in the language folders of `tests/fixtures/logs/FOLDER`, sorted by name.
fn readings(folder: &str) -> Vec<(String, Reading)> {
    let logs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs");
    let list = |folder| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let mut readings = Vec::new();
    for path in list(logs.join(folder)).flat_map(list) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        readings.push((name, read(&fs::read_to_string(&path).unwrap())));
    }
    assert!(!readings.is_empty(), "{folder} holds no logs");
    readings.sort_by(|a, b| a.0.cmp(&b.0));
    readings
}

fn names(folder: &str, wanted: fn(Reading) -> bool) -> Vec<String> {
    readings(folder)
        .into_iter()
        .filter_map(|(name, reading)| wanted(reading).then_some(name))
        .collect()
}

#[track_caller]
fn assert_all_read_as(expected: Reading, logs: &[&str]) {
    for log in logs {
        assert_eq!(read(log), expected, "{log}");
    }
}

#[test]
fn no_waiting_program_reads_as_broken() {
    let misread = names("waiting", |reading| reading == Reading::OwnError);
    assert!(misread.is_empty(), "{misread:?}");
}

#[test]
fn waiting_is_recognised_unless_the_log_names_no_dependency() {
    assert_eq!(
        names("waiting", |reading| reading == Reading::Nothing),
        [
            "envalid-json",
            "node-injected",
            "requests-html",
            "requests-json",
            "shell-shared",
        ]
    );
}

#[test]
fn own_errors_are_recognised_except_for_these() {
    assert_eq!(
        names("own-error", |reading| reading != Reading::OwnError),
        [
            "azure-identity-setting", // A tenant is not known to be a setting.
            "dotnet-file",            // A sidecar may yet write the file.
            "dotnet-variable",        // The null may have come from anywhere.
            "h2-setting",             // The exception's name suggests a connection.
            "kafkajs-variable",       // A failing service causes the same TypeError.
            "mongoose-variable",      // The message mentions `connect()`.
            "rclone-config",          // The wording is rclone's alone.
            "sidekiq-flag",           // The error is logged as a warning.
            "spring-setting",         // A configuration server may be away.
            "zookeeper-config",       // The package's name suggests a quorum.
        ]
    );
}

#[test]
fn short_messages_of_simple_programs_are_own_errors() {
    assert_all_read_as(
        Reading::OwnError,
        &[
            "DATABASE_URL is not set",
            "error: DATABASE_URL is required",
            "FATAL: missing required environment variable DATABASE_URL",
            "sh: DATABASE_URL: parameter not set",
            "KeyError: 'DATABASE_URL'",
            "unknown flag --verbose",
            "unknown flag --timeout",
            "sh: foo: not found",
            "ModuleNotFoundError: No module named 'x'",
            "app: error while loading shared libraries: libz.so.1: \
             cannot open shared object file: No such file or directory",
        ],
    );
}

#[test]
fn the_dependency_is_named() {
    for (log, dependency) in [
        ("data directory is locked", Dependency::Lock),
        ("database is not reachable", Dependency::Connection),
        (
            "cannot get credentials: identity not found",
            Dependency::Credentials,
        ),
        ("lookup db: no such host", Dependency::NameLookup),
        ("context deadline exceeded", Dependency::Timeout),
        ("etcdserver: no leader", Dependency::Leader),
        ("no matches for kind \"Widget\"", Dependency::UnservedKind),
        (
            "the database system is starting up",
            Dependency::StartingServer,
        ),
        ("failed with status code 503", Dependency::FailingServer),
        ("failed with status code 403", Dependency::Credentials),
        ("error: required ConfigMap is missing", Dependency::Other),
    ] {
        assert_eq!(read(log), Reading::Waiting(dependency), "{log}");
    }
}

#[test]
fn vague_logs_show_nothing() {
    assert_all_read_as(
        Reading::Nothing,
        &[
            "",
            "Error",
            "running migration 12",
            "error: MISSING_REPLICA",
        ],
    );
}

#[test]
fn a_crash_that_a_failing_service_can_cause_shows_nothing() {
    assert_all_read_as(
        Reading::Nothing,
        &[
            "panic: runtime error: invalid memory address or nil pointer dereference",
            "Exception in thread \"main\" java.lang.NullPointerException",
            "SyntaxError: Unexpected token 'S', \"Starting\" is not valid JSON",
            "cat: /shared/env: No such file or directory\nDATABASE_URL is not set",
        ],
    );
}

#[test]
fn waiting_cancels_an_own_error_in_either_order() {
    assert_all_read_as(
        Reading::Waiting(Dependency::Connection),
        &[
            "connection refused\nDATABASE_URL is not set",
            "unknown flag --verbose\nconnection refused",
        ],
    );
}

#[test]
fn an_error_that_the_program_survived_shows_nothing() {
    let long_ago = format!("No module named 'ujson'\n{}", "serving\n".repeat(8));
    assert_all_read_as(
        Reading::Nothing,
        &[
            "WARNING: SENTRY_DSN is not set",
            "SENTRY_DSN is not set\nKeyError: 'items'",
            &long_ago,
        ],
    );
}

#[test]
fn help_text_and_stack_frames_are_not_waiting() {
    assert_all_read_as(
        Reading::OwnError,
        &[
            "unknown flag -x\nUsage of app:\n  -timeout duration\n    \tfail if it has timed out",
            "unknown flag -x\nFlags:\n  --wait   keep waiting until the timeout",
            "Error: DATABASE_URL is not set\n    at Timeout.onTimeoutError (/app/a.js:1:1)",
            "  File \"/app/a.py\", line 1\n    raise TimeoutError\nKeyError: 'DATABASE_URL'",
        ],
    );
}

#[test]
fn quoted_source_code_is_not_evidence() {
    let log = "/app/a.js:1\nif (!a) throw Error('unknown option'); b.c()\n    ^\nTypeError: no b";
    assert_eq!(read(log), Reading::Nothing);
}
