//! Plimsoll's own three ConfigMaps.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::Meta;
use crate::model::names;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub metadata: Meta,
    pub data: BTreeMap<String, String>,
}

macro_rules! own_config_map {
    ($kind:ident, $name:expr) => {
        pub struct $kind;

        impl Watched for $kind {
            const RESOURCE: Resource =
                Resource::new("v1", "ConfigMap", "configmaps", Scope::OwnNamespace).named($name);
            type Object = ConfigMap;
            type Row = ConfigMap;

            fn trim(map: ConfigMap) -> Option<ConfigMap> {
                Some(map)
            }
        }
    };
}

own_config_map!(PolicyMap, names::POLICY_CONFIG_MAP);
own_config_map!(CustomKindsMap, names::KINDS_CONFIG_MAP);
own_config_map!(ShapesMap, names::SHAPES_CONFIG_MAP);
