//! Install, upgrade, rollback and uninstall, with each tool.

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, workload};
use testbed::slowly::eventually;
use testbed::{RealNode, Run, path_of, repository, times, tool};

use crate::site::{SECRET, Site, strict};

#[test]
fn the_first_apply_after_a_fresh_install_is_judged() {
    let site = Site::take();
    for _ in 0..times(1, 20) {
        site.uninstall();
        site.node.install(&json!({}));
        site.denies().unwrap();
        site.assert_no_restarts();
    }
    site.node
        .plane
        .helm("test plimsoll -n plimsoll")
        .run()
        .shows(0, &["Succeeded"]);
}

#[test]
fn upgrade_rollback_and_restart_fail_no_call_and_keep_the_policy() {
    let values =
        |level: &str| strict(json!({"logLevel": level, "policy": {"checks": {"units": "ignore"}}}));
    let site = Site::with(&values("info"));
    site.api.set_policy("checks: {references: deny}").ok();
    site.under_steady_applies("upgrade, rollback and restart", |site| {
        site.node.install(&values("warn"));
        site.await_rollout();
        site.node
            .plane
            .helm("rollback plimsoll -n plimsoll")
            .succeed();
        site.await_rollout();
        site.kubectl("rollout restart deploy/plimsoll-webhook")
            .succeed();
        site.await_rollout();
        site.await_drained();
    });
    let reply = site.api.dry_run(
        &deployment("api")
            .limits("memory: 1m")
            .pod("priorityClassName: absent")
            .within("default"),
    );
    site.api.set_policy("").ok();
    assert!(
        reply.message().contains("[references]") && !reply.message().contains("[units]"),
        "{reply:?}"
    );
}

#[test]
fn uninstalling_leaves_nothing_that_blocks_or_protects_and_it_installs_again() {
    let site = Site::with(
        &json!({"policy": {"protect": {"blockDrain": true}, "diagnose": {"stallFor": "1h"}}}),
    );
    site.api.namespace("left");
    let stuck = deployment("stuck")
        .container("command: [nope]")
        .within("left");
    site.api
        .apply(&workload("Job", "crunch").within("left"))
        .ok();
    site.api.apply(&stuck).ok();
    let everything = || {
        site.node
            .plane
            .kubectl("get pods,deploy,pdb -n left -o json")
            .succeed()
    };
    eventually(
        "the signal is set",
        || condition(&site.api.get(&path_of(&stuck)).body, "Stalled"),
        |stalled| !stalled.is_null(),
    );
    eventually("the pod is protected", everything, |all| {
        all.contains("plimsoll-protected") && all.contains("do-not-disrupt")
    });

    site.uninstall();
    assert!(
        !everything().to_lowercase().contains("plimsoll")
            && !everything().contains("do-not-disrupt"),
        "{}",
        everything()
    );
    let kinds = "secrets,configmaps,leases,serviceaccounts,roles,clusterroles,clusterrolebindings,crds,validatingwebhookconfigurations,mutatingwebhookconfigurations,flowschemas,prioritylevelconfigurations";
    eventually(
        "nothing of it is left",
        || site.kubectl(&format!("get {kinds} -o name")).succeed(),
        |names| !names.contains("plimsoll"),
    );
    site.node.install(&json!({}));
    site.denies().unwrap();
    site.node
        .plane
        .kubectl("delete jobs,deployments --all -n left")
        .succeed();
}

#[test]
fn helm_3_installs_and_upgrades_the_packaged_chart_with_host_network() {
    let site = Site::without_plimsoll();
    let plane = &site.node.plane;
    plane
        .helm(&format!("package -d {}", plane.scratch.path("packaged")))
        .arg(repository("charts/plimsoll"))
        .succeed();
    let package = std::fs::read_dir(plane.scratch.path("packaged"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    for mode in ["enforce", "warn"] {
        let values =
            json!({"webhook": {"hostNetwork": true, "replicas": 1}, "policy": {"mode": mode}});
        // The restricted level forbids the host's network.
        plane
            .kubectl("label --overwrite namespace plimsoll pod-security.kubernetes.io/enforce=privileged")
            .succeed();
        RealNode::run_helm(
            plane.aim(tool("helm3", "helm"), "upgrade --install"),
            &package,
            &values,
        )
        .shows(0, &[]);
        assert_eq!(site.denies().is_ok(), mode == "enforce");
    }
    plane
        .aim(tool("helm3", "helm"), "uninstall plimsoll -n plimsoll")
        .succeed();
    site.await_no_pods();
    plane
        .kubectl(
            "label --overwrite namespace plimsoll pod-security.kubernetes.io/enforce=restricted",
        )
        .succeed();
}

#[test]
fn helm_template_piped_into_kubectl_works_hooks_and_all() {
    let site = Site::without_plimsoll();
    let rendered = RealNode::run_helm(
        site.node.plane.helm("template"),
        &repository("charts/plimsoll"),
        &strict(json!({})),
    )
    .shows(0, &[])
    .stdout;
    let kubectl = |verb: &str| {
        site.node
            .plane
            .kubectl(&format!("{verb} -f -"))
            .feed(&rendered)
            .shows(0, &[])
    };
    kubectl("apply");
    site.plimsoll("wait -n plimsoll job/plimsoll-status job/plimsoll-cleanup")
        .succeed();
    let secret = site.api.get(SECRET).ok();
    site.under_steady_applies("a second apply", |_| {
        (0..times(2, 3)).for_each(|_| drop(kubectl("apply")))
    });
    assert_eq!(site.api.get(SECRET).ok()["data"], secret["data"]);
    kubectl("delete");
    site.await_no_pods();
    site.plimsoll("cleanup --purge -n plimsoll").succeed();
    assert_eq!(site.api.get(SECRET).code, 404);
}

#[test]
fn the_image_holds_one_file_and_the_accounts_have_the_least_rights() {
    let site = Site::with(&json!({}));
    let image: Value = serde_json::from_str(&site.node.buildah(&[
        "inspect",
        "--type=image",
        "localhost/plimsoll:test",
    ]))
    .unwrap();
    let config = &image["OCIv1"]["config"];
    assert_eq!(
        (&config["User"], &config["Entrypoint"]),
        (&json!("65532:65532"), &json!(["/plimsoll"]))
    );
    let root = site.node.buildah(&[
        "mount",
        site.node
            .buildah(&["from", "--pull-never", "localhost/plimsoll:test"])
            .trim(),
    ]);
    assert_eq!(std::fs::read_dir(root.trim()).unwrap().count(), 1);

    let may = |account: &str, what: &str| {
        site.kubectl(&format!(
            "auth can-i {what} --as system:serviceaccount:plimsoll:plimsoll-{account}"
        ))
        .run()
        .code
            == 0
    };
    assert!(may("webhook", "update secret/plimsoll-tls"));
    for what in [
        "get secret/other",
        "list secrets",
        "create secrets",
        "patch nodes",
        "delete nodes",
        "create pods --subresource=eviction",
        "patch deployments",
        "delete pods",
    ] {
        assert!(!may("webhook", what) && !may("watcher", what), "{what}");
    }
}
