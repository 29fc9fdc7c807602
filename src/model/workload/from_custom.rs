//! Reads an object of a custom kind into a `Workload`.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::custom::layout::{Place, SetLayout};
use super::custom::{CustomKind, path};
use super::gang::Gang;
use super::{PodSet, Template, Workload};
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::text::one_line;

/// Each pod set is checked against the nodes and the quotas, so this limits the work of a review.
const MAX_POD_SETS: usize = 64;

impl Workload {
    /// Like `CustomKind::read`, for a caller that cannot warn. Errors are ignored unless the kind has a `templatePath`.
    pub fn custom(kind: &CustomKind, object: &Value) -> Result<Option<Self>, String> {
        match kind.read(object) {
            Err(_) if kind.template_path.is_empty() => Ok(None),
            other => other,
        }
    }
}

impl CustomKind {
    /// Returns `None` if the object needs no template, like a Rollout that refers to a Deployment's. An error says what
    /// is unexpected about the object. The caller must have removed its nulls.
    pub fn read(&self, object: &Value) -> Result<Option<Workload>, String> {
        self.require_version(path::text(object, "apiVersion"))?;
        if path::is_set(object, &self.borrows_if) {
            return Ok(None);
        }
        let mut sets = self.pod_sets_of(object)?;
        if sets.is_empty() {
            return match self.pod_sets.first() {
                Some(SetLayout { for_each, .. }) if !for_each.is_empty() => Err(format!(
                    "it has no pod template under {}",
                    path::join(&self.root, for_each)
                )),
                _ => Ok(None),
            };
        }
        let has_many =
            self.pod_sets.len() > 1 || self.pod_sets.iter().any(|set| !set.for_each.is_empty());
        let gang = (has_many || self.runs_to_completion).then(|| Gang {
            runs_to_completion: self.runs_to_completion,
            enough: self
                .enough(object)
                .map_or(0, |enough| settle_for(enough, &mut sets)),
        });
        let meta =
            Meta::deserialize(&object["metadata"]).map_err(|error| format!("metadata: {error}"))?;
        let kind_name = object["kind"].as_str().unwrap_or(&self.resource);
        let mut workload = Workload::of_pod_sets(kind_name, meta, sets);
        workload.gang = gang;
        workload.suspended = path::is_set(object, &self.suspend_path);
        workload.status.replicas = object["status"]["replicas"].as_i64().unwrap_or(0);
        let manager = path::text(object, &self.operator.managed_by_path);
        if !self.operator.names.iter().any(|name| name == manager) {
            workload.managed_by = manager.into();
        }
        Ok(Some(workload))
    }

    /// Reads the object as it would be after a `scale` request. Returns `None` if the scaled field is not known.
    pub fn read_scaled(
        &self,
        object: &mut Value,
        replicas: i64,
    ) -> Result<Option<Workload>, String> {
        if self.scale_path.is_empty() {
            let single = self
                .read(object)?
                .filter(|workload| workload.gang.is_none());
            return Ok(single.map(|workload| workload.scaled_to(replicas)));
        }
        let pointer = path::pointer(&self.scale_path);
        let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
        let Some(Value::Object(fields)) = object.pointer_mut(parent) else {
            return Ok(None);
        };
        fields.insert(field.into(), replicas.into());
        self.read(object)
    }

    /// The whole templates, with the fields that `Workload` leaves out.
    pub fn templates<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        let layouts = self.layouts();
        let places = self.places(&layouts, object).unwrap_or_default();
        places
            .iter()
            .filter_map(|(layout, place)| path::find(place.value, &layout.template_path))
            .collect()
    }

    fn require_version(&self, api_version: &str) -> Result<(), String> {
        let version = api_version.rsplit('/').next().unwrap_or_default();
        if self.versions.is_empty() || self.versions.iter().any(|known| known == version) {
            return Ok(());
        }
        let (known, version) = (self.versions.join(" and "), one_line(version, 40));
        Err(format!(
            "Plimsoll supports only {known} of this kind, not {version}"
        ))
    }

    fn layouts(&self) -> Vec<SetLayout> {
        let short = self.short_form().into_iter();
        short.chain(self.pod_sets.iter().cloned()).collect()
    }

    fn places<'a, 'b>(
        &self,
        layouts: &'b [SetLayout],
        object: &'a Value,
    ) -> Result<Vec<(&'b SetLayout, Place<'a>)>, String> {
        let root = match self.root.as_str() {
            "" => object,
            root => path::find(object, root).ok_or_else(|| format!("it has no {root}"))?,
        };
        let mut all = Vec::new();
        for layout in layouts {
            let places = layout.places(root, &self.root, MAX_POD_SETS + 1)?;
            all.extend(places.into_iter().map(|place| (layout, place)));
        }
        if all.len() > MAX_POD_SETS {
            return Err(format!("it has more than {MAX_POD_SETS} pod sets"));
        }
        Ok(all)
    }

    fn pod_sets_of(&self, object: &Value) -> Result<Vec<PodSet>, String> {
        let is_autoscaled = path::is_set(object, &self.autoscaled_if);
        let is_in_order = self
            .in_order_if
            .as_ref()
            .is_some_and(|sign| sign.holds(object));
        let (layouts, mut sets, mut names) = (self.layouts(), Vec::new(), HashSet::new());
        let places = self.places(&layouts, object)?;
        for (layout, place) in &places {
            let Some(mut set) = pod_set(layout, place, is_autoscaled)? else {
                continue;
            };
            // The old and new pod sets of an update are matched by name, so names must be unique.
            if (set.name.is_empty() && places.len() > 1) || !names.insert(set.name.clone()) {
                set.name = set.spec_path.trim_end_matches(".spec").into();
            }
            set.role.is_alone |= is_in_order;
            self.inherit_pod_fields(object, &mut set);
            sets.push(set);
        }
        Ok(sets)
    }

    /// Copies the scheduler and the priority class from the object into the pod, as the operator would.
    fn inherit_pod_fields(&self, object: &Value, set: &mut PodSet) {
        let pod = &mut Arc::make_mut(&mut set.template).spec;
        for (field, from) in [
            (&mut pod.scheduler_name, &self.scheduler.path),
            (&mut pod.priority_class_name, &self.priority_class_path),
        ] {
            if field.is_empty() {
                *field = one_line(path::text(object, from), 253).into();
            }
        }
        if pod.scheduler_name == self.scheduler.own {
            pod.scheduler_name = Str::default();
        }
    }

    fn enough(&self, object: &Value) -> Option<i64> {
        let given = self
            .enough_paths
            .iter()
            .filter_map(|field| path::find(object, field));
        given
            .filter_map(path::number)
            .filter(|pods| *pods > 0)
            .min()
    }
}

fn pod_set(
    layout: &SetLayout,
    place: &Place<'_>,
    is_autoscaled: bool,
) -> Result<Option<PodSet>, String> {
    let at = path::join(&place.path, &layout.template_path);
    let template = match path::find(place.value, &layout.template_path) {
        Some(template) => template,
        None if layout.optional => return Ok(None),
        None => return Err(format!("it has no pod template at {at}")),
    };
    let template: Template = serde_path_to_error::deserialize(template).map_err(|error| {
        let field = format!("{at}.{}", error.path());
        format!("{}: {}", field.trim_end_matches('.'), error.inner())
    })?;
    if template.spec.containers.is_empty() && !layout.optional {
        return Err(format!("it has no containers at {at}.spec"));
    }
    let size = layout.size(place, is_autoscaled)?;
    Ok(Some(PodSet {
        name: place.name.clone(),
        spec_path: format!("{at}.spec").into(),
        count_path: size.count_path,
        count: size.count,
        template: Arc::new(template),
        role: size.role,
    }))
}

/// If the workload can run with only `enough` pods, lowers each set's minimum to the pods that the other sets cannot
/// supply. Returns how many pods the sets that run together need in total, or zero if nothing was lowered.
fn settle_for(enough: i64, sets: &mut [PodSet]) -> u32 {
    if enough >= sets.iter().map(PodSet::needed).sum() {
        return 0;
    }
    let pods = |count: i64| u32::try_from(count.max(0)).unwrap_or(u32::MAX);
    let all: i64 = sets.iter().map(|set| set.count).sum();
    let mut together = enough;
    for set in sets {
        set.role.least = Some(pods(enough - (all - set.count)));
        if set.role.is_alone {
            together -= set.count;
        }
    }
    pods(together)
}
