//! Sixteen connections, each sending its next review as soon as the last is answered.

use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use testbed::tls::{Connection, self_signed};
use testbed::{Process, Scratch, free_port, within};

use crate::fixtures::Cluster;
use crate::table::Samples;

const CONNECTIONS: usize = 16;

pub struct Endpoint {
    pub process: Process,
    pub port: u16,
    pub bundle: String,
    pub path: String,
}

pub struct Cost {
    /// The server's CPU time for one review, in microseconds.
    pub cpu: f64,
    /// In microseconds.
    pub latencies: Samples,
}

impl Endpoint {
    /// `command` is given a port, and the paths of a certificate and its key.
    pub fn spawn(
        scratch: &Scratch,
        path: &'static str,
        command: impl Fn(u16, &str, &str) -> Command,
    ) -> Self {
        let (port, (bundle, key)) = (free_port(), self_signed(&["127.0.0.1"]));
        let process = scratch.spawn(&mut command(
            port,
            &scratch.write(&format!("{port}.crt"), &bundle),
            &scratch.write(&format!("{port}.key"), key),
        ));
        within(60, "it listens", || {
            TcpStream::connect(("127.0.0.1", port)).map_err(|_| process.tail())
        });
        Self {
            process,
            port,
            bundle,
            path: path.into(),
        }
    }

    pub fn plimsoll(cluster: &Cluster) -> Self {
        let process = cluster.chart.webhook(&cluster.plane).process;
        Self {
            process,
            port: cluster.chart.port,
            bundle: cluster.plane.api.ca_bundle(),
            path: cluster.plane.api.secret_path("/validate"),
        }
    }

    /// Sends the review `count` times, and checks every answer.
    pub fn load(&self, review: &str, allowed: bool, count: usize) -> Cost {
        let request = Connection::head(&self.path, review.len()) + review;
        let (verdict, each) = (
            format!("\"allowed\":{allowed}"),
            count.div_ceil(CONNECTIONS),
        );
        let ask = |connection: &mut Connection| {
            let started = Instant::now();
            let (code, answer) = connection.exchange(request.as_bytes());
            assert!(
                code == 200
                    && answer.contains(&verdict)
                    && answer.contains("705ab4f5")
                    && !answer.contains("warnings"),
                "{code} {answer}"
            );
            started.elapsed().as_secs_f64() * 1e6
        };
        let mut connections: Vec<Connection> = (0..CONNECTIONS)
            .map(|_| {
                Connection::open(
                    &format!("127.0.0.1:{}", self.port),
                    "127.0.0.1",
                    &self.bundle,
                )
            })
            .collect();
        for connection in connections.iter_mut() {
            ask(connection);
        }
        let before = self.process.cpu();
        let latencies = std::thread::scope(|scope| {
            let clients: Vec<_> = connections
                .iter_mut()
                .map(|connection| {
                    scope.spawn(|| (0..each).map(|_| ask(connection)).collect::<Vec<_>>())
                })
                .collect();
            Samples(
                clients
                    .into_iter()
                    .flat_map(|client| client.join().unwrap())
                    .collect(),
            )
        });
        Cost {
            cpu: (self.process.cpu() - before) * 1e6 / latencies.0.len() as f64,
            latencies,
        }
    }
}
