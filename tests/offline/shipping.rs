//! The steps of a release that need no registry, and the GitHub Action that installs what they make.

use std::process::Command;

use testbed::objects::yaml;
use testbed::{Run, Scratch, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn script(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(repository("scripts").join(name));
    command.args(arguments);
    command
}

#[test]
fn a_tag_must_be_the_version() {
    let scratch = Scratch::default();
    let check = |tag: &str| {
        script("release", &["version", tag])
            .env("DIST", scratch.path("dist"))
            .run()
    };
    check(&format!("v{VERSION}")).shows(0, &[]);
    check("v99.0.0").shows(1, &["The tag is v99.0.0", VERSION]);
}

#[test]
fn the_action_installs_the_archive_that_the_manifest_names_and_refuses_a_changed_one() {
    let scratch = Scratch::default();
    let (dist, downloads) = (
        scratch.path(&format!("v{VERSION}")),
        format!("file://{}", scratch.path("")),
    );
    // This stands in for the program, which is slow to compress when it is not optimized.
    let launcher = scratch.write(
        "launcher",
        format!(
            "#!/bin/sh\nexec '{}' \"$@\"\n",
            env!("CARGO_BIN_EXE_plimsoll")
        ),
    );
    Command::new("chmod").args(["+x", &launcher]).succeed();
    let release = |arguments: &[&str], platform: &str| {
        script("release", arguments)
            .envs([
                ("DIST", &*dist),
                ("BINARY", &launcher),
                ("PLATFORM", platform),
            ])
            .succeed();
    };
    release(&["archive"], "");
    release(&["archive"], "darwin-arm64");
    release(
        &["krew", "https://example.com/plimsoll/releases/download/v1"],
        "",
    );
    release(&["checksums"], "");

    let read = |name: &str| std::fs::read_to_string(format!("{dist}/{name}")).unwrap();
    let platforms = yaml(&read("plimsoll.yaml"))["spec"]["platforms"].take();
    assert_eq!(
        platforms[0]["selector"]["matchLabels"],
        yaml("{os: darwin, arch: arm64}")
    );
    let archives = [0, 1].map(|index| {
        platforms[index]["uri"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
    });
    for (platform, archive) in platforms.as_array().unwrap().iter().zip(archives) {
        assert!(read("SHA256SUMS").contains(&format!(
            "{}  {archive}",
            platform["sha256"].as_str().unwrap()
        )));
    }

    let path_file = scratch.write("path", "");
    let install = || {
        let variables = [
            ("DOWNLOADS", &downloads),
            ("RUNNER_TEMP", &scratch.path("temp")),
            ("GITHUB_PATH", &path_file),
        ];
        script("action", &["install"]).envs(variables).run()
    };
    install().shows(0, &[]);
    let path = format!(
        "{}:{}",
        std::fs::read_to_string(&path_file).unwrap().trim(),
        env!("PATH")
    );
    let check = |files: &str| {
        let variables = [
            ("PATH", &*path),
            ("KUBECONFIG", "/dev/null"),
            ("COMMAND", "check"),
            ("FILES", files),
            ("FLAGS", "--strict"),
        ];
        script("action", &["run"])
            .current_dir(repository("examples"))
            .envs(variables)
            .run()
    };
    check("over-quota.yaml\nquota.yaml\n").shows(1, &["::error file=over-quota.yaml"]);
    check("corrected.yaml").shows(0, &[]);

    std::fs::write(format!("{dist}/{}", archives[1]), "changed").unwrap();
    install().shows(1, &["does not have the checksum"]);
}
