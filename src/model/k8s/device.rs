//! Dynamic resource allocation: the devices that drivers publish, and those that claims ask for.
//!
//! The fields of `v1beta1` are read too. A selector that is not understood is assumed to match, so that the available
//! devices are never undercounted.

use serde::Deserialize;

use super::meta::Meta;
use super::release::Release;
use crate::model::Str;

/// The most devices that one claim can hold.
pub const CLAIM_LIMIT: i64 = 32;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceObject<S> {
    pub metadata: Meta,
    pub spec: S,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceSelector {
    cel: Cel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

impl DeviceSelector {
    /// The only driver that can match, if the expression is `device.driver == "x"`, alone or followed by `&&`.
    fn driver(&self) -> Option<Str> {
        let text = self.cel.expression.trim();
        let rest = text
            .strip_prefix("device.driver")?
            .trim_start()
            .strip_prefix("==")?
            .trim_start();
        let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
        let (driver, rest) = rest[1..].split_once(quote)?;
        let is_all = rest.is_empty()
            || (rest.trim_start().starts_with("&&") && !rest.contains("||") && !rest.contains('?'));
        (is_all && !driver.contains('\\')).then(|| driver.into())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "DeviceObject<ClassSpec>")]
pub struct DeviceClass {
    pub name: Str,
    /// `None` if the devices of any driver may match.
    pub driver: Option<Str>,
    pub extended_resource: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassSpec {
    selectors: Vec<DeviceSelector>,
    extended_resource_name: Option<Str>,
}

impl From<DeviceObject<ClassSpec>> for DeviceClass {
    fn from(DeviceObject { metadata, spec }: DeviceObject<ClassSpec>) -> Self {
        Self {
            name: metadata.name,
            driver: spec.selectors.iter().find_map(DeviceSelector::driver),
            extended_resource: spec.extended_resource_name,
        }
    }
}

impl DeviceClass {
    /// Whether a container that requests this resource can get a device of the class.
    pub fn serves(&self, resource: &str) -> bool {
        self.extended_resource.as_deref() == Some(resource)
            || resource.strip_prefix("deviceclass.resource.kubernetes.io/") == Some(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "DeviceObject<SliceSpec>")]
pub struct Slice {
    pub driver: Str,
    pub pool: SlicePool,
    /// Empty if its devices are not tied to one node.
    pub node: Str,
    pub devices: usize,
    /// At least one device can be allocated to several claims.
    pub is_shareable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SlicePool {
    pub name: Str,
    pub generation: i64,
    pub resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceSpec {
    driver: Str,
    pool: SlicePool,
    node_name: Str,
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    allow_multiple_allocations: bool,
    basic: Option<Box<Device>>,
}

impl From<DeviceObject<SliceSpec>> for Slice {
    fn from(DeviceObject { spec, .. }: DeviceObject<SliceSpec>) -> Self {
        let is_shareable = |device: &Device| {
            let device = device.basic.as_deref().unwrap_or(device);
            device.allow_multiple_allocations
        };
        Self {
            driver: spec.driver,
            pool: spec.pool,
            node: spec.node_name,
            devices: spec.devices.len(),
            is_shareable: spec.devices.iter().any(is_shareable),
        }
    }
}

/// The devices that a ResourceClaim or a ResourceClaimTemplate asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceClaim {
    pub release: Release,
    /// For each request, the choices of which one must be met.
    pub requests: Vec<Vec<Choice>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub class: Str,
    pub count: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaimSpec {
    devices: Requests,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Vec<DeviceRequest>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceRequest {
    exactly: Option<Box<DeviceRequest>>,
    first_available: Vec<DeviceRequest>,
    device_class_name: Str,
    allocation_mode: Str,
    count: Option<i32>,
    admin_access: bool,
}

impl DeviceRequest {
    fn choice(&self) -> Choice {
        let count = match self.allocation_mode.as_str() {
            // Admin access takes no device away from other requests.
            _ if self.admin_access => 0,
            "" | "ExactCount" => self.count.unwrap_or(1).max(0).into(),
            "All" => 1,
            _ => 0,
        };
        Choice {
            class: self.device_class_name.clone(),
            count,
        }
    }
}

impl ResourceClaim {
    pub fn new(metadata: &Meta, spec: &ResourceClaimSpec) -> Self {
        let choices = |request: &DeviceRequest| match &request.first_available[..] {
            [] => vec![request.exactly.as_deref().unwrap_or(request).choice()],
            several => several.iter().map(DeviceRequest::choice).collect(),
        };
        Self {
            release: Release::of(metadata),
            requests: spec.devices.requests.iter().map(choices).collect(),
        }
    }

    /// The fewest devices that would satisfy it.
    pub fn fewest(&self) -> i64 {
        let least = |choices: &Vec<Choice>| choices.iter().map(|choice| choice.count).min();
        self.requests.iter().filter_map(least).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_names_a_driver_only_if_no_other_can_match() {
        for (expression, driver) in [
            ("device.driver == \"a.io\"", Some("a.io")),
            (
                " device.driver=='a.io' && device.attributes['a.io'].type == 'gpu'\n",
                Some("a.io"),
            ),
            ("device.driver == 'a.io' || device.driver == 'b.io'", None),
            ("device.driver == 'a.io' && x || y", None),
            ("device.driver == 'a.io' && x ? y : z", None),
            ("device.driver == 'a.' + 'io'", None),
            ("device.driver == 'a\\x2eio'", None),
            ("device.driver == '''a.io'''", None),
            ("device.driver != 'a.io'", None),
            ("!(device.driver == 'a.io')", None),
        ] {
            let selector = DeviceSelector {
                cel: Cel {
                    expression: expression.into(),
                },
            };
            assert_eq!(selector.driver().as_deref(), driver, "{expression}");
        }
    }
}
