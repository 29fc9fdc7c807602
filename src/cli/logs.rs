//! The end of a failing container's log, read with the user's own rights, and what it gives away.

use anstream::println;
use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, Client};

use super::output::safe;
use crate::client::Failure;
use crate::diagnose::Trouble;
use crate::model::text::one_line;

const SHOWN: i64 = 15;

#[derive(Default)]
pub struct Evidence {
    pub lines: Vec<String>,
    pub hint: Option<String>,
    pub names_another_port: bool,
}

pub async fn gather(client: &Client, namespace: &str, trouble: &Trouble) -> Evidence {
    let Some(log_source) = &trouble.log_source else {
        return Evidence::default();
    };
    let pods: Api<Pod> = Api::namespaced(client.clone(), namespace);
    let read = async |tail_lines: Option<i64>, previous: bool| {
        let container = Some(log_source.container.to_string());
        let params = LogParams {
            container,
            tail_lines,
            previous,
            limit_bytes: Some(1 << 18),
            ..LogParams::default()
        };
        let (log, mut bytes) = (pods.log_stream(&log_source.pod, &params).await?, Vec::new());
        std::pin::pin!(log)
            .read_to_end(&mut bytes)
            .await
            .map_err(kube::Error::ReadEvents)?;
        Ok::<_, kube::Error>(String::from_utf8_lossy(&bytes).into_owned())
    };
    let tail = async |previous: bool| read(Some(SHOWN), previous).await;
    // The container may have been restarted since it was assessed.
    let log = match tail(log_source.previous).await {
        Ok(log) if !log.is_empty() && !log.starts_with("unable to retrieve") => log,
        Err(error) if error.is_forbidden() => {
            return Evidence {
                hint: Some("no right to read pods/log, so the log is left out".into()),
                ..Evidence::default()
            };
        }
        _ => tail(!log_source.previous)
            .await
            .ok()
            .filter(|log| !log.starts_with("unable to retrieve"))
            .unwrap_or_default(),
    };
    let mut hint = None;
    if let Some(probed) = log_source.probed_port {
        // A server says where it listens when it starts.
        let whole = read(None, false).await.unwrap_or_default() + "\n" + &log;
        hint = other_port(&whole, probed)
            .map(|port| format!("the log mentions port {port}, but the probe asks port {probed}"));
    }
    Evidence {
        lines: log.lines().map(|line| one_line(line, 500)).collect(),
        names_another_port: hint.is_some(),
        hint,
    }
}

/// A port that the log says is listened on, unless it says that of the probed one too.
fn other_port(log: &str, probed: i32) -> Option<u16> {
    let mut ports = Vec::new();
    for line in log.lines().map(str::to_lowercase).filter(|line| {
        ["listen", "serving", "running", "started", "bound", "port"]
            .iter()
            .any(|word| line.contains(word))
    }) {
        let is_start = |at: &usize| !line[..*at].ends_with(|c: char| c.is_ascii_digit());
        for at in line
            .match_indices(|c: char| c.is_ascii_digit())
            .map(|(at, _)| at)
            .filter(is_start)
        {
            let (before, rest) = line.split_at(at);
            let (digits, after) =
                rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let host = before
                .strip_suffix(':')
                .and_then(|host| host.rsplit([' ', '/', '"', '=', '(']).next());
            let is_address = host.is_some_and(|host| {
                matches!(host, "" | "*" | "localhost" | "::")
                    || host.ends_with(']')
                    || host.parse::<std::net::Ipv4Addr>().is_ok()
            });
            let word = before
                .trim_end_matches([' ', ':', '=', '"'])
                .trim_end_matches("(s)");
            let is_named = word.ends_with("listening on")
                || word
                    .strip_suffix("port")
                    .is_some_and(|stem| !stem.ends_with(char::is_alphabetic));
            if (is_address || is_named)
                && !after.starts_with([':', '-'])
                && !after
                    .strip_prefix('.')
                    .is_some_and(|more| more.starts_with(|c: char| c.is_ascii_digit()))
            {
                ports.extend(digits.parse::<u16>().ok().filter(|port| *port > 0));
            }
        }
    }
    ports
        .first()
        .copied()
        .filter(|_| ports.iter().all(|port| i32::from(*port) != probed))
}

impl Evidence {
    pub fn print(&self, trouble: &Trouble) {
        println!("  cause: {}", safe(&trouble.message));
        if !trouble.fix.is_empty() {
            println!("  fix:   {}", safe(&trouble.fix));
        }
        if let Some(hint) = &self.hint {
            println!("  hint:  {hint}");
        }
        if let Some(log_source) = trouble
            .log_source
            .as_ref()
            .filter(|_| !self.lines.is_empty())
        {
            println!(
                "  log of container \"{}\" in pod {}:",
                safe(&log_source.container),
                safe(&log_source.pod)
            );
            for line in &self.lines {
                println!("  | {}", safe(line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ports_are_told_from_times_and_other_numbers() {
        for (log, port) in [
            ("2026-01-02T12:30:45.123Z Listening on :7070", Some(7070)),
            (
                "12:30:45 Running on http://0.0.0.0:5000/ (pid 12)",
                Some(5000),
            ),
            ("Tomcat started on port(s): 9090 (http)", Some(9090)),
            (r#"{"msg":"ready","port":3000}"#, Some(3000)),
            ("listening on 10.0.0.1:81", Some(81)),
            ("listening on [::]:8080 and port 9000", None),
            ("12:30:45 started in 42 ms, import 7", None),
        ] {
            assert_eq!(super::other_port(log, 8080), port, "{log}");
        }
    }
}
