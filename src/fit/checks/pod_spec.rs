//! `pod-spec`: the API server accepts the pod, and every kubelet then refuses it or never calls it ready.

use std::collections::HashSet;

use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, MOST_FINDINGS};
use crate::fit::inputs::{Case, pod_changes};
use crate::model::k8s::image;
use crate::model::k8s::pod_spec::{IntOrString, Probe, ProbeTarget};
use crate::model::resources::demand::EffectiveContainer;
use crate::model::text::{closest, one_line};
use crate::model::workload::Kind;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "pod-spec",
    default: Action::Deny,
    needs: &[],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::IgnoresRequests],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let containers = case
        .pod
        .containers
        .iter()
        .filter(|container| !pod_changes::is_filled_in(container.written));
    let of_containers = containers.flat_map(|container| {
        let own = [runs_as_root(case, container), bad_image(case, container)];
        own.into_iter()
            .flatten()
            .chain(undeclared_ports(case, container))
    });
    let all = of_containers
        .chain(without_huge_pages(case))
        .chain(other_system(case));
    // An operator makes its pods as it likes, from a template that may hold placeholders.
    let by_operator = (case.workload.kind == Kind::Custom).then_some("its operator may change it");
    for finding in all.take(MOST_FINDINGS) {
        let by_webhook = pod_changes::may_supply(case).map(|_| "a webhook may change it");
        found.push(finding.doubted(by_operator.or(by_webhook)));
    }
}

fn path(case: &Case<'_>, container: &EffectiveContainer<'_>, field: &str) -> String {
    let resources = case.resources_path(container);
    format!("{}{field}", resources.trim_end_matches("resources"))
}

fn runs_as_root(case: &Case<'_>, container: &EffectiveContainer<'_>) -> Option<Finding> {
    let (own, pod) = (
        container.written.security_context,
        case.pod.spec.security_context,
    );
    let is_for_windows = case.pod.spec.node_selector.text(OS_LABEL) == Some("windows");
    if own.run_as_user.or(pod.run_as_user) != Some(0)
        || own.run_as_non_root.or(pod.run_as_non_root) != Some(true)
        || is_for_windows
    {
        return None;
    }
    let field = "securityContext.runAsUser";
    let finding = Finding::new(
        format!(
            "{} has runAsNonRoot and runAsUser 0, so it is never started",
            container.label()
        ),
        if own.run_as_user.is_some() {
            path(case, container, field)
        } else {
            case.path(field)
        },
        "run it as another user, or set runAsNonRoot: false on that container",
    );
    Some(finding.about(format!("root {}", container.written.name)))
}

fn bad_image(case: &Case<'_>, container: &EffectiveContainer<'_>) -> Option<Finding> {
    // A blank image is filled in later, for example by OpenShift's triggers.
    let name = Some(&container.written.image).filter(|name| !name.trim().is_empty())?;
    let mistake = image::mistake(name)?;
    let finding = Finding::new(
        format!(
            "{} has the image \"{}\", which cannot be parsed: {mistake}",
            container.label(),
            one_line(name, 120)
        ),
        path(case, container, "image"),
        "write it as [HOST/]REPOSITORY[:TAG][@DIGEST]",
    );
    Some(finding.about(format!("image {name}")))
}

/// A port's name is looked for in the same container only.
fn undeclared_ports(case: &Case<'_>, container: &EffectiveContainer<'_>) -> Vec<Finding> {
    fn target(probe: &Option<Box<Probe>>) -> Option<&ProbeTarget> {
        probe.as_ref()?.target.as_ref()
    }
    let written = container.written;
    let must_be_ready = case.workload.is_long_running();
    let hook = written
        .lifecycle
        .as_ref()
        .and_then(|all| all.post_start.as_ref()?.http_get.as_ref());
    // Each use of a port: its target, its field, the effect, and whether the workload can then never work.
    let uses = [
        (
            target(&written.startup_probe),
            "startupProbe",
            "it never counts as started",
            must_be_ready || container.is_init,
        ),
        (
            target(&written.readiness_probe),
            "readinessProbe",
            "it is never ready",
            must_be_ready,
        ),
        (
            target(&written.liveness_probe),
            "livenessProbe",
            "that probe never runs",
            false,
        ),
        (
            hook,
            "lifecycle.postStart",
            "it is killed at each start",
            must_be_ready,
        ),
    ];
    let names = || {
        written
            .ports
            .iter()
            .map(|port| port.name.as_str())
            .filter(|name| !name.is_empty())
    };
    let undeclared = uses.into_iter().filter_map(|(target, field, effect, proved)| {
        let IntOrString::String(name) = &target?.port else { return None };
        if names().any(|declared| declared == name) || name.parse::<u16>().is_ok() {
            return None;
        }
        let fix = match closest(&one_line(name, 15), names().take(20)) {
            Some((_, meant)) => format!("use \"{meant}\" or a number, or declare the name under ports"),
            None => "use a number, or declare the name under the container's ports".into(),
        };
        let message = format!("the {field} of {} uses the port \"{name}\", which it does not declare, so {effect}", container.label());
        let finding = Finding { proved, ..Finding::new(message, path(case, container, field), fix) };
        Some(finding.about(format!("{field} {}", written.name)))
    });
    undeclared.collect()
}

/// A volume is set up only if some container mounts it.
fn without_huge_pages(case: &Case<'_>) -> Option<Finding> {
    let mut volumes = case
        .pod
        .spec
        .volumes
        .iter()
        .enumerate()
        .filter(|(_, volume)| {
            volume
                .empty_dir
                .as_ref()
                .is_some_and(|dir| dir.medium.starts_with("HugePages"))
        })
        .peekable();
    volumes.peek()?;
    let mut requests = case.pod.total.requests.iter();
    if requests.any(|(name, _)| name.starts_with("hugepages-")) {
        return None;
    }
    let mounts = case
        .pod
        .spec
        .all_containers()
        .flat_map(|container| &container.volume_mounts);
    let mounted: HashSet<_> = mounts.map(|mount| &mount.name).collect();
    let (index, volume) = volumes.find(|(_, volume)| mounted.contains(&volume.name))?;
    let finding = Finding::new(
        format!(
            "volume \"{}\" uses huge pages, but no container requests any, so it is never mounted",
            volume.name
        ),
        case.path(&format!("volumes[{index}].emptyDir.medium")),
        "give a container a limit such as hugepages-2Mi, or use medium: Memory",
    );
    Some(finding.about("huge pages"))
}

const OS_LABEL: &str = "kubernetes.io/os";

fn other_system(case: &Case<'_>) -> Option<Finding> {
    let (own, selected) = (
        &case.pod.spec.os.as_ref()?.name,
        case.pod.spec.node_selector.get(OS_LABEL)?,
    );
    (own != selected).then(|| {
        let message =
            format!("the pod is for {own} and selects {selected} nodes, whose kubelets reject it");
        Finding::new(
            message,
            case.path("os.name"),
            format!("make os.name and {OS_LABEL} agree"),
        )
        .about("os")
    })
}
