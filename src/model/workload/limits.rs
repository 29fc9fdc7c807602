//! Limits the size of the objects that Plimsoll judges. The limits count values and list items, not bytes.

use crate::model::k8s::affinity::PodTerm;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::selector::Requirement;

/// A parsed value can take a hundred times the memory of its JSON.
const MAX_VALUES: usize = 100_000;
const MAX_PARTS: usize = 10_000;
/// Each rule is tested against every node and pool.
const MAX_NODE_RULES: usize = 1_000;
/// serde_json refuses deeper nesting, so deeper values take no memory.
const DEEPEST_PARSED: usize = 128;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it has more than {limit} {what}")]
pub struct TooLarge {
    pub limit: usize,
    pub what: &'static str,
}

pub fn at_most(limit: usize, what: &'static str, count: usize) -> Result<(), TooLarge> {
    if count > limit {
        return Err(TooLarge { limit, what });
    }
    Ok(())
}

/// Checks the number of values in valid JSON without parsing it.
pub fn check_values(json: &str) -> Result<(), TooLarge> {
    if json.len() <= 2 * MAX_VALUES {
        return Ok(());
    }
    at_most(MAX_VALUES, "values", count_values(json))
}

/// Counts the values, each of which is first in a list or map, or follows a comma.
fn count_values(json: &str) -> usize {
    let (mut values, mut depth, mut in_string) = (0, 0_usize, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            b',' => values += 1,
            b'[' | b'{' => {
                depth += 1;
                values += usize::from(depth <= DEEPEST_PARSED);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    values
}

/// Checks the total size of one workload's pod specs.
pub fn check_pods<'a>(specs: impl Iterator<Item = &'a PodSpec> + Clone) -> Result<(), TooLarge> {
    let rules = specs.clone().map(node_rules).sum();
    at_most(MAX_NODE_RULES, "rules that select nodes", rules)?;
    let what = "containers, amounts, volumes and other parts";
    at_most(MAX_PARTS, what, specs.map(parts).sum())
}

fn node_rules(spec: &PodSpec) -> usize {
    let terms = spec.node_terms().unwrap_or_default().iter();
    let rules = terms.map(|term| (term.match_expressions.len() + term.match_fields.len()).max(1));
    spec.node_selector.len() + rules.sum::<usize>()
}

/// Counts the entries of all the lists and maps that the checks loop over.
pub fn parts(spec: &PodSpec) -> usize {
    let of_containers = spec.all_containers().map(|container| {
        let amounts = &container.resources;
        1 + amounts.requests.len() + amounts.limits.len() + container.ports.len()
    });
    let node_terms = spec.node_terms().unwrap_or_default().iter();
    let of_node_terms =
        node_terms.map(|term| listed(&term.match_expressions) + listed(&term.match_fields));
    let pod_terms = spec
        .required_anti_affinity()
        .iter()
        .chain(spec.required_affinity());
    let lists = [
        spec.resources.requests.len(),
        spec.resources.limits.len(),
        spec.overhead.len(),
        spec.node_selector.len(),
        spec.tolerations.len(),
        spec.volumes.len(),
        spec.resource_claims.len(),
        spec.topology_spread_constraints.len(),
    ];
    of_containers
        .chain(of_node_terms)
        .chain(pod_terms.map(of_pod_term))
        .chain(lists)
        .sum()
}

fn listed(requirements: &[Requirement]) -> usize {
    requirements
        .iter()
        .map(|each| each.values.len().max(1))
        .sum()
}

fn of_pod_term(term: &PodTerm) -> usize {
    let selector = term.label_selector.as_ref();
    let wanted = selector.map_or(0, |all| {
        all.match_labels.len() + listed(&all.match_expressions)
    });
    (wanted + term.namespaces.len()).max(1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_counted_and_the_text_of_strings_is_not() {
        assert_eq!(count_values(r#"{"a":[1,2,3],"b":{"c":null}}"#), 6);
        assert_eq!(count_values(r#"["a,\",[{\\",",,"]"#), 2);
        assert!(check_values(&json!([",".repeat(300_000)]).to_string()).is_ok());
        let [most, more] = [100_000, 100_001].map(|n| json!(vec![10; n]).to_string());
        assert!(check_values(&most).is_ok());
        assert_eq!(
            check_values(&more).unwrap_err().to_string(),
            "it has more than 100000 values"
        );
        let nested = "[".repeat(100) + &"]".repeat(100);
        assert!(check_values(&format!("[{}]", vec![nested; 2000].join(","))).is_err());
    }
}
