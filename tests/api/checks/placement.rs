//! The `placement` check: topology keys and volumes that no eligible node has.

use testbed::objects::{Edit, deployment};

use crate::case::Case;
use crate::case::Expect::{Allow, Warn};
use crate::case::placement::{
    REQUIRED, ZONE, apart, claim_spec, mounting, spread, stateful, zoned,
};

#[test]
fn a_topology_key_or_a_volume_that_no_node_of_the_pod_has() {
    let mut case = Case::with_nodes([zoned("a-1", "a"), zoned("b-1", "b")]);
    case.bind_claim("data-db-0", "ReadWriteOnce");
    case.restart_webhook();
    let api = || deployment("api");
    case.expect(&spread(api(), ZONE, "DoNotSchedule"), Allow);
    case.expect(&spread(api(), "rack", "ScheduleAnyway"), Allow);
    case.expect(
        &spread(api(), "topology.kubernetes.io/zones", "DoNotSchedule"),
        Warn("placement", &["did you mean topology.kubernetes.io/zone?"]),
    );
    let near = |key: &str| {
        api().pod(&format!("affinity: {{podAffinity: {{{REQUIRED}: [{{topologyKey: {key}, labelSelector: {{}}}}]}}}}"))
    };
    case.expect(&near(ZONE), Allow);
    case.expect(
        &near("rack"),
        Warn("placement", &["pod affinity goes by rack"]),
    );
    case.expect(&apart(api(), "rack", ""), Allow);

    for object in [
        mounting(api(), "data-db-0"),
        stateful(1, &claim_spec("1Gi")),
    ] {
        let in_zone = |zone: &str| {
            object
                .clone()
                .pod(&format!("nodeSelector: {{{ZONE}: {zone}}}"))
        };
        case.expect(&in_zone("a"), Allow);
        case.expect(
            &in_zone("b"),
            Warn("placement", &["claim \"data-db-0\"", "zone=a"]),
        );
    }
}
