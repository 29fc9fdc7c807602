//! Plimsoll's three ConfigMaps: the policy, the custom kinds and the remembered node shapes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::meta::Meta;
use crate::model::names;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMap {
    pub metadata: Meta,
    pub data: BTreeMap<String, String>,
    pub binary_data: BTreeMap<String, String>,
}

const CONFIG_MAPS: Resource = Resource::new("v1", "ConfigMap", "configmaps", Scope::OwnNamespace);

stored_whole! { PolicyMap: ConfigMap = CONFIG_MAPS.named(names::POLICY_CONFIG_MAP) }
stored_whole! { CustomKindsMap: ConfigMap = CONFIG_MAPS.named(names::KINDS_CONFIG_MAP) }
stored_whole! { ShapesMap: ConfigMap = CONFIG_MAPS.named(names::SHAPES_CONFIG_MAP) }
