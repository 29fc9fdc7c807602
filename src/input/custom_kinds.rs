//! The custom kinds that Plimsoll knows without configuration, read from `custom_kinds.yaml`.

use std::sync::LazyLock;

use super::yaml::{self, RepeatedKeys};
use crate::model::workload::custom::CustomKind;

/// The kinds that need no configuration.
fn table() -> &'static [CustomKind] {
    static TABLE: LazyLock<Vec<CustomKind>> = LazyLock::new(|| {
        let documents = yaml::parse(include_bytes!("custom_kinds.yaml"), RepeatedKeys::Refused)
            .expect("the table of kinds is YAML");
        serde_json::from_value(documents[0].to_json()).expect("the table of kinds is valid")
    });
    &TABLE
}

/// The table, with what `customKinds` adds, replaces and switches off.
pub fn in_force(configured: &[CustomKind]) -> Vec<CustomKind> {
    let is_same = |a: &CustomKind, b: &CustomKind| a.serves(&b.group, &b.resource);
    let own =
        configured.iter().map(
            |entry| match table().iter().find(|known| is_same(known, entry)) {
                Some(known) => entry.clone().replacing(known),
                None => entry.clone(),
            },
        );
    let untouched = table()
        .iter()
        .filter(|known| !configured.iter().any(|entry| is_same(known, entry)));
    own.chain(untouched.cloned())
        .filter(|kind| kind.enabled != Some(false))
        .collect()
}
