//! Reads which Secrets, ConfigMaps and other objects a namespace has, with the user's rights. Only names and keys are kept.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::client::{self, Object};
use crate::model::workload::uses::{Use, Used};

/// By name, each with its keys if those have been read.
pub type Names = BTreeMap<String, Option<BTreeSet<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keyed {
    data: BTreeMap<String, IgnoredAny>,
    binary_data: BTreeMap<String, IgnoredAny>,
}

/// Reads the names of all the objects of a kind, and the keys of those from which `uses` takes a key.
pub async fn read(
    client: &Client,
    kind: Used,
    namespace: &str,
    uses: &[&Use],
) -> kube::Result<Names> {
    let (version, namespace) = match kind {
        Used::StorageClass => ("storage.k8s.io/v1", ""),
        _ => ("v1", namespace),
    };
    let (kind, plural) = kind.names();
    let api = client::api(client, &client::resource(version, kind, plural), namespace);
    let listed = client::list_metadata(api.clone(), ListParams::default()).await?;
    let mut names: Names = listed
        .into_iter()
        .map(|meta| (meta.name.into(), None))
        .collect();
    for Use { name, .. } in uses.iter().filter(|used| used.key.is_some()) {
        if let Some(keys @ None) = names.get_mut(name) {
            let Keyed { data, binary_data } = Object::new(api.clone(), name).get().await?;
            *keys = Some(data.into_keys().chain(binary_data.into_keys()).collect());
        }
    }
    Ok(names)
}
