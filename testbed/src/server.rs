//! A running `plimsoll webhook` or `plimsoll watcher`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use crate::{ControlPlane, HOME, Process, eventually, free_port, within};

pub struct Server {
    pub process: Process,
    pub admin: String,
}

impl Server {
    pub(crate) fn start(plane: &ControlPlane, binary: &Path, role: &str, flags: &str) -> Self {
        let admin = format!("127.0.0.1:{}", free_port());
        let mut command = plane.aim(
            Command::new(binary),
            &format!("{role} --admin-listen {admin} {flags}"),
        );
        command.env(
            "KUBECONFIG",
            plane.kubeconfig_of(HOME, &format!("plimsoll-{role}")),
        );
        if role == "watcher" {
            // The chart sets this too.
            command.env("MALLOC_ARENA_MAX", "1");
        }
        Self {
            process: plane.scratch.spawn(&mut command),
            admin,
        }
    }

    pub fn ready(self) -> Self {
        self.ready_within(120)
    }

    pub fn ready_within(self, seconds: u64) -> Self {
        within(seconds, "Plimsoll is ready", || {
            self.readiness()
                .map_err(|why| format!("{why}\n{}", self.process.tail()))
        });
        self
    }

    /// Waits until a watcher holds the Lease.
    pub fn wait_to_lead(&self) {
        eventually(
            "it leads",
            || self.metric(&["plimsoll_leader"]),
            |leads| *leads == 1.0,
        );
    }

    pub fn readiness(&self) -> Result<(), String> {
        Self::fetch(&self.admin, "/readyz").map(drop)
    }

    /// Sends a plain HTTP GET. Returns the body if the status is 200, and otherwise the whole response or the error.
    pub fn fetch(address: &str, path: &str) -> Result<String, String> {
        let mut response = String::new();
        let exchange = |mut stream: TcpStream| {
            write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
                .and_then(|()| stream.read_to_string(&mut response))
        };
        TcpStream::connect(address)
            .and_then(exchange)
            .map_err(|error| error.to_string())?;
        response
            .split_once("\r\n\r\n")
            .filter(|(head, _)| head.contains(" 200 "))
            .map(|(_, body)| body.to_owned())
            .ok_or(response)
    }

    pub fn metrics(&self) -> String {
        Self::fetch(&self.admin, "/metrics").unwrap()
    }

    pub fn metric(&self, words: &[&str]) -> f64 {
        Self::sum(&self.metrics(), words)
    }

    /// The sum of the series whose lines contain all of `words`.
    pub fn sum(metrics: &str, words: &[&str]) -> f64 {
        let series = metrics
            .lines()
            .filter(|line| !line.starts_with('#') && words.iter().all(|word| line.contains(word)));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}
