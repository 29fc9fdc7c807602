//! `plimsoll check` offline, and how it scales.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::Scratch;
use testbed::objects::{Edit, deployment, node, quota};

use crate::fixtures::service;
use crate::table::{Samples, Table, Target};

const LARGE_FILE: usize = 60 << 20;

pub fn measure(table: &mut Table) {
    let size = std::fs::metadata(crate::BINARY).unwrap().len() as f64 / 1e6;
    table.add(
        "the program, which is all that the image holds",
        &size.into(),
        " MB",
        Target::AtMost(30.0),
    );
    let scratch = Scratch::default();
    let yaml = |object: &Value| format!("---\n{}", serde_saphyr::to_string(object).unwrap());
    let nodes = (0..50).map(|n| node(&format!("n{n}"), 16, "64Gi"));
    let cluster = scratch.write(
        "cluster.yaml",
        nodes
            .chain([quota("cpu: 1M").within("default")])
            .map(|object| yaml(&object))
            .collect::<String>(),
    );
    let sound = service("Deployment", "NAME", 3000);
    let texts = [yaml(&sound.clone().requests("cpu: 500")), yaml(&sound)];
    let [(time, memory), (more_time, more_memory)] = [1000, 10_000].map(|count: usize| {
        let file = scratch.write(
            "input.yaml",
            (0..count)
                .map(|n| texts[usize::from(n % 10 > 0)].replace("NAME", &format!("app-{n}")))
                .collect::<String>(),
        );
        let summary = format!(
            "{count} workloads checked: {} denials, 0 warnings",
            count / 10
        );
        let run = |_| check(&scratch, &file, &cluster, &summary);
        let (times, peaks) = (0..5).map(run).unzip();
        (Samples(times), Samples(peaks))
    });
    table.add(
        "check of 1,000 workloads, offline",
        &time,
        " s",
        Target::AtMost(1.0),
    );
    table.add("its peak memory", &memory, " MiB", Target::None);
    table.add(
        "time for ten times the input",
        &more_time.over(&time),
        "x",
        Target::AtMost(12.0),
    );
    table.add(
        "memory for ten times the input",
        &more_memory.over(&memory),
        "x",
        Target::AtMost(12.0),
    );

    let small = yaml(&deployment("NAME").requests("cpu: 100m"));
    let (padded, item) = (
        format!("{small}#{}\n", "-".repeat(500 - small.len())),
        "{a: 1234}, ".repeat(1000),
    );
    for (what, start, each, end, outcome) in [
        ("workloads of 3 KB", "", &*texts[1], "", "0 denials"),
        (
            "workloads of 500 bytes, the smallest that are accepted in this number",
            "",
            &padded,
            "",
            "0 denials",
        ),
        (
            "smaller workloads, which are refused",
            "",
            &small,
            "",
            "check it in parts",
        ),
        (
            "one list of small values, which is refused",
            "{kind: A, spec: [",
            &item,
            "]}",
            "values",
        ),
    ] {
        let copies =
            (0..LARGE_FILE / each.len()).map(|n| each.replace("NAME", &format!("a{n:05}")));
        let file = scratch.write(
            "input.yaml",
            format!("{start}{}{end}", String::from_iter(copies)),
        );
        let (seconds, peak) = check(&scratch, &file, &cluster, outcome);
        let times = peak * 1048576.0 / LARGE_FILE as f64;
        table.add(
            &format!("memory for 60 MiB of {what}, to the input"),
            &times.into(),
            "x",
            Target::AtMost(10.0),
        );
        table.add("the same: time", &seconds.into(), " s", Target::None);
    }
}

/// Returns the seconds and the peak memory in MiB of a run that must print `outcome`.
fn check(scratch: &Scratch, file: &str, cluster: &str, outcome: &str) -> (f64, f64) {
    let (started, mut peak) = (Instant::now(), 0.0);
    let mut check = scratch.spawn(Command::new(crate::BINARY).args([
        "check",
        "-f",
        file,
        "--cluster",
        cluster,
    ]));
    while check.exit().is_none() {
        peak = check.try_memory("VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    let took = started.elapsed().as_secs_f64();
    assert!(check.log().contains(outcome), "{}", check.tail());
    (took, peak)
}
