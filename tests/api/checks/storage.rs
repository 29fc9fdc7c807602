//! The `storage` check: claims that a quota or a LimitRange would refuse.

use testbed::objects::{Edit, deployment, limit_range, object, quota, workload};

use crate::case::Case;
use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::placement::{claim_spec, ephemeral, stateful};

#[test]
fn claims_that_a_quota_or_a_limit_range_would_refuse() {
    let mut case = Case::new();
    let class = |name: &str| {
        object("storage.k8s.io/v1", "StorageClass", name).with("provisioner: example.com/none")
    };
    case.given([
        class("fast"),
        class("usual").with("metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}"),
        quota("requests.storage: 10Gi, persistentvolumeclaims: 5, fast.storageclass.storage.k8s.io/requests.storage: 2Gi, usual.storageclass.storage.k8s.io/persistentvolumeclaims: 4"),
        limit_range("type: PersistentVolumeClaim, min: {storage: 100Mi}, max: {storage: 8Gi}"),
    ]);
    let set = |replicas: usize, size: &str| stateful(replicas, &claim_spec(size));
    let fast = |replicas: usize| {
        stateful(
            replicas,
            &format!("{}, storageClassName: fast", claim_spec("1Gi")),
        )
    };
    case.expect(&set(2, "5Gi"), Allow);
    case.expect(
        &set(3, "5Gi"),
        Deny(
            "storage",
            &[
                "requests.storage 15Gi",
                "allows 10Gi",
                "volumeClaimTemplates[0]",
            ],
        ),
    );
    case.expect(&set(5, "1Gi"), Deny("storage", &["usual.storageclass"]));
    case.expect(&fast(2), Allow);
    case.expect(&fast(3), Deny("storage", &["fast.storageclass"]));
    case.expect(&set(1, "9Gi"), Deny("storage", &["at most 8Gi"]));
    case.expect(&set(1, "1Mi"), Deny("storage", &["at least 100Mi"]));
    case.expect(
        &ephemeral(deployment("api").replicas(3), "4Gi"),
        Deny("storage", &["ephemeral volume \"scratch\""]),
    );
    case.expect(
        &ephemeral(workload("Job", "j").with("spec: {parallelism: 3}"), "4Gi"),
        Allow,
    );

    // These are counted at their own size, once, and no rule applies to them any more.
    for name in ["data-db-0", "data-db-1"] {
        case.put(
            object("v1", "PersistentVolumeClaim", name)
                .with(&format!("spec: {{{}}}", claim_spec("3Gi"))),
        );
    }
    case.await_used("requests.storage", "6Gi");
    case.expect(&set(2, "9Gi"), Allow);
    case.expect(&set(3, "4Gi"), Allow);
    case.expect(
        &set(3, "5Gi"),
        Deny("storage", &["requests.storage 11Gi", "1 new claim of 5Gi"]),
    );
    case.expect(
        &set(1, "5Gi").with("spec: {ordinals: {start: 2}}"),
        Warn("storage", &["has 4Gi of 10Gi left"]),
    );
}
