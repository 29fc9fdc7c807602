//! Tracing an amount back to the field that a person should change.

use super::Case;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::{EffectiveContainer, Side};

pub struct TracedAmount {
    /// `container "app"`.
    pub who: String,
    pub amount: Quantity,
    pub at: String,
    /// Where the amount came from, if not from the field that one would expect.
    pub origin: String,
    pub defaulted: bool,
}

/// An amount, spelled out where its suffix is easy to misread.
pub fn explained(resource: &str, amount: Quantity) -> String {
    match (resource, amount.parts().1) {
        ("cpu", "" | "m") => amount.to_string(),
        ("cpu", _) => format!("{amount} ({} cores)", amount.spelled_out()),
        ("memory", "" | "m") => format!("{amount} ({} bytes)", amount.spelled_out()),
        _ => amount.to_string(),
    }
}

impl Case<'_> {
    pub fn path(&self, field: &str) -> String {
        format!("{}.{field}", self.set.spec_path)
    }

    pub fn resources_path(&self, container: &EffectiveContainer<'_>) -> String {
        let list = if container.is_init {
            "initContainers"
        } else {
            "containers"
        };
        self.path(&format!("{list}[{}].resources", container.index))
    }

    pub fn replicas_path(&self) -> String {
        let own = &self.set.count_path;
        if own.is_empty() {
            &self.set.spec_path
        } else {
            own
        }
        .to_string()
    }

    pub fn trace_in(
        &self,
        container: &EffectiveContainer<'_>,
        side: Side,
        resource: &str,
    ) -> TracedAmount {
        let written = &container.written.resources;
        let (field, origin, defaulted) = if side.of(written).has(resource) {
            (side, String::new(), false)
        } else if written.limits.has(resource) {
            (Side::Limits, " (copied from its limit)".into(), false)
        } else {
            let range = self.pod.default_source(side, resource);
            (
                side,
                range
                    .map(|name| format!(" (the default of LimitRange \"{name}\")"))
                    .unwrap_or_default(),
                range.is_some(),
            )
        };
        let at = format!(
            "{}.{}.{resource}",
            self.resources_path(container),
            field.field()
        );
        TracedAmount {
            who: container.label(),
            amount: side.of(&container.resources).of(resource),
            at,
            origin,
            defaulted,
        }
    }

    /// Traces the largest single part of the pod's amount of a resource.
    pub fn trace(&self, side: Side, resource: &str) -> TracedAmount {
        let largest = self
            .pod
            .containers
            .iter()
            .rev()
            .max_by_key(|container| side.of(&container.resources).of(resource));
        let amount = side.of(&self.pod.pod_level).of(resource);
        let written = side.of(&self.pod.spec.resources).has(resource);
        match largest {
            Some(container)
                if !written
                    && (!amount.is_positive() || container.resources.requests.has(resource)) =>
            {
                self.trace_in(container, side, resource)
            }
            _ => {
                let at = self.path(&format!(
                    "resources.{}.{resource}",
                    if written { side } else { Side::Limits }.field()
                ));
                TracedAmount {
                    who: "the pod".into(),
                    amount,
                    at,
                    origin: String::new(),
                    defaulted: false,
                }
            }
        }
    }

    /// `container "app" requests cpu 10`, or the pod's sum with its parts.
    pub fn request_sentence(&self, resource: &str, traced: &TracedAmount) -> String {
        let total = self.pod.footprint.requests.of(resource);
        let TracedAmount {
            who,
            amount,
            origin,
            ..
        } = traced;
        let requested = explained(resource, total);
        if *amount == total {
            return format!("{who} requests {resource} {requested}{origin}");
        }
        let mut parts = format!("{amount} by {who}{origin}");
        if let Some((_, overhead)) = self
            .pod
            .overhead
            .positive()
            .find(|(name, _)| *name == resource)
        {
            parts += &format!(
                ", {overhead} as the overhead of RuntimeClass \"{}\"",
                self.pod.spec.runtime_class_name
            );
        }
        format!("the pod requests {resource} {requested} in all, {parts}")
    }
}

/// Suggests the amount that was probably meant, such as `10m` for `10M`, if that is at most `most`.
pub fn did_you_mean(resource: &str, amount: Quantity, most: Quantity) -> Option<String> {
    let (number, suffix) = amount.parts();
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage");
    let ending = match (resource, suffix) {
        ("cpu", "M" | "Mi") => "m",
        ("cpu", "k" | "G" | "Gi") => "000m",
        ("cpu", "") if number >= 100 || number == 50 => "m",
        (_, "G") if is_bytes && number >= 100 => "M",
        (_, "Gi") if is_bytes && number >= 100 => "Mi",
        (_, "T") if is_bytes => "G",
        (_, "Ti") if is_bytes => "Gi",
        _ => return None,
    };
    let meant: Quantity = format!("{number}{ending}")
        .parse()
        .ok()
        .filter(|meant| *meant <= most)?;
    Some(match resource {
        "cpu" if meant.parts().1 == "m" => {
            format!("did you mean {meant} ({} cores)?", meant.spelled_out())
        }
        _ => format!("did you mean {meant}?"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_of_the_suffix_is_suggested_only_if_the_result_fits() {
        let cases = [
            ("cpu", "10M", "16", Some("10m (0.01 cores)")),
            ("cpu", "500Mi", "16", Some("500m (0.5 cores)")),
            ("cpu", "2Gi", "16", Some("2")),
            ("cpu", "4000", "16", Some("4")),
            ("cpu", "500", "16", Some("500m (0.5 cores)")),
            ("cpu", "64", "16", None),
            ("cpu", "32G", "16", None),
            ("memory", "512Gi", "64Gi", Some("512Mi")),
            ("memory", "512G", "64Gi", Some("512M")),
            ("memory", "96Gi", "64Gi", None),
            ("memory", "2Ti", "64Gi", Some("2Gi")),
            ("ephemeral-storage", "2T", "64Gi", Some("2G")),
            ("example.com/device", "2T", "64Gi", None),
        ];
        for (resource, amount, most, meant) in cases {
            let suggestion = did_you_mean(resource, amount.parse().unwrap(), most.parse().unwrap());
            assert_eq!(
                suggestion,
                meant.map(|meant| format!("did you mean {meant}?")),
                "{resource} {amount}"
            );
        }
    }
}
