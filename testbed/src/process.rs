//! Child processes and temporary folders that are cleaned up even if the test process is killed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

/// A script that reads `+PID` when a child starts and `-PID` when it ends. Its input closes when the test
/// process ends, even by SIGKILL. It then kills the remaining children and deletes the folder.
const JANITOR: &str = r#"
declare -A alive
while read -r line; do if [[ $line == +* ]]; then alive[${line:1}]=1; else unset "alive[${line:1}]"; fi; done
for pid in "${!alive[@]}"; do kill -KILL "$pid"; done
for pid in "${!alive[@]}"; do for _ in {1..100}; do grep -qs '^State:.[^Z]' "/proc/$pid/status" || break; sleep 0.02; done; done
rm -rf --one-file-system "$1""#;

struct Janitor(Mutex<Child>);

impl Janitor {
    fn tell(&self, line: &str) {
        let _ = writeln!(self.0.lock().unwrap().stdin.as_mut().unwrap(), "{line}");
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.get_mut().unwrap().wait();
    }
}

/// A temporary folder, and the working directory of the processes that are spawned through it.
#[derive(Clone)]
pub struct Scratch {
    folder: PathBuf,
    janitor: Arc<Janitor>,
}

impl Default for Scratch {
    fn default() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("plimsoll-")
            .tempdir()
            .unwrap()
            .keep();
        let mut janitor = Command::new("bash");
        janitor
            .args(["-c", JANITOR, "janitor"])
            .arg(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self {
            folder,
            janitor: Arc::new(Janitor(Mutex::new(janitor.spawn().unwrap()))),
        }
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> String {
        self.folder.join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a Helm chart of just these objects, and returns its folder.
    pub fn chart(&self, folder: &str, objects: &[serde_json::Value]) -> String {
        self.write(
            &format!("{folder}/Chart.yaml"),
            "{apiVersion: v2, name: app, version: 1.0.0}",
        );
        let documents = objects.iter().map(|object| format!("---\n{object:#}\n"));
        self.write(
            &format!("{folder}/templates/all.yaml"),
            String::from_iter(documents),
        );
        self.path(folder)
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let program = Path::new(command.get_program())
            .file_name()
            .unwrap()
            .to_string_lossy();
        let log = self.path(&format!("{program}-{:08x}.log", fastrand::u32(..)));
        let file = File::create(&log).unwrap();
        command
            .current_dir(&self.folder)
            .process_group(0)
            .stdin(Stdio::null())
            .stderr(file.try_clone().unwrap())
            .stdout(file);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        self.janitor.tell(&format!("+{}", child.id()));
        Process {
            child,
            log,
            janitor: self.janitor.clone(),
        }
    }
}

/// A running child whose output goes to a log file. Dropping it kills the child.
pub struct Process {
    child: Child,
    log: String,
    janitor: Arc<Janitor>,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// The end of the log, for a failure's message.
    pub fn tail(&self) -> String {
        let log = self.log();
        log[log.floor_char_boundary(log.len().saturating_sub(3000))..].to_owned()
    }

    pub fn signal(&self, name: &str) {
        Command::new("bash")
            .args(["-c", &format!("kill -{name} {}", self.id())])
            .succeed();
    }

    /// The exit code, once it has ended.
    pub fn exit(&mut self) -> Option<i32> {
        self.child
            .try_wait()
            .unwrap()
            .map(|status| status.code().unwrap_or(-1))
    }

    /// A field of `/proc/PID/status` such as `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        self.try_memory(field).expect("a running process")
    }

    pub fn try_memory(&self, field: &str) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let line = status.lines().find(|line| line.starts_with(field))?;
        Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
    }

    /// The CPU time of all its threads so far, in seconds.
    pub fn cpu(&self) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap();
        let nanoseconds = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        threads
            .filter_map(|thread| nanoseconds(thread.ok()?))
            .sum::<f64>()
            / 1e9
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.janitor.tell(&format!("-{}", self.id()));
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Panics unless it ended with `code` and printed all of `words`.
    #[track_caller]
    pub fn shows(self, code: i32, words: &[&str]) -> Self {
        assert!(
            self.code == code && words.iter().all(|word| self.text().contains(word)),
            "wanted exit {code} and {words:?}; got exit {}:\n{}",
            self.code,
            self.text()
        );
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Runs a command to its end.
pub trait Run {
    /// Runs the command with this standard input.
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome;

    fn run(&mut self) -> Outcome {
        self.feed("")
    }

    /// Returns the standard output of a command that must succeed.
    #[track_caller]
    fn succeed(&mut self) -> String {
        self.run().shows(0, &[]).stdout
    }
}

impl Run for Command {
    fn feed(&mut self, input: impl AsRef<[u8]>) -> Outcome {
        let child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// A program of one of the sets that `scripts/tools` installs.
pub fn tool(set: &str, program: &str) -> Command {
    static FOLDERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut folders = FOLDERS.lock().unwrap();
    let folder = folders.entry(set.into()).or_insert_with(|| {
        Command::new(crate::repository("scripts/tools"))
            .arg(set)
            .succeed()
    });
    let mut command = Command::new(Path::new(folder.trim()).join(program));
    // These are Go programs, and in tests CPU is scarcer than memory. The benchmarks are built in release
    // mode and keep Go's default, because their API servers hold large clusters.
    if cfg!(debug_assertions) {
        command.env("GOGC", "300");
    }
    command
}

/// A loopback port below the range from which the kernel picks for outgoing connections.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..30_000));
    ports
        .find(|port| {
            GIVEN.lock().unwrap().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok()
        })
        .unwrap()
}
