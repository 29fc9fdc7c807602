//! The part of `references` that only `plimsoll check` runs. It finds the objects that a pod uses
//! and that are neither in the input nor in the cluster, unless something is likely to create them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::checks::references;
use super::definition::Found;
use super::finding::{Finding, MOST_FINDINGS};
use crate::model::Str;
use crate::model::text::likely_meant;
use crate::model::workload::hook::HelmHook;
use crate::model::workload::uses::{Use, Used};

const MOST_COMPARED: usize = 500;

/// An object of the input.
#[derive(Clone, Default)]
pub struct Brought {
    pub keys: BTreeSet<String>,
    pub hook: Option<HelmHook>,
}

/// The cluster's objects of one kind.
#[derive(Default)]
pub enum Present {
    /// By name, each with its keys if those have been read.
    Listed(BTreeMap<String, Option<BTreeSet<String>>>),
    /// There is no cluster to ask.
    #[default]
    Unasked,
    Unreadable,
}

/// The objects that one namespace has, or will have once the input is applied.
#[derive(Default)]
pub struct Catalog {
    pub brought: BTreeMap<(Used, String), Brought>,
    pub present: HashMap<Used, Present>,
    /// The objects that an ExternalSecret or the like will create. Their keys are not known.
    pub promised: HashSet<(Used, Str)>,
    /// The kinds that a Role in the input may write, as for a hook that generates a password.
    pub writable: HashSet<Used>,
    /// The names of the input's custom resources. Operators use them as prefixes for what they create.
    pub stems: Vec<String>,
    /// One of the input's workloads is in the cluster already.
    pub has_running_workload: bool,
}

impl Catalog {
    /// The findings about a pod's uses. `hook` is set if the workload is a Helm hook.
    pub fn lacks(&self, uses: &[Use], hook: Option<&HelmHook>) -> Vec<Found> {
        let (mut seen, is_upgrade) = (HashSet::new(), hook.is_some() && self.is_upgrade());
        let distinct = uses
            .iter()
            .filter(|used| seen.insert((used.kind, &used.name, &used.key)));
        let findings = distinct.filter_map(|used| {
            let (message, fix) = match &used.key {
                Some(key) => {
                    self.lacks_key(used, key, "add the key, correct it, or set optional: true")
                }
                None => self
                    .lacks_object(used)
                    .or_else(|| self.comes_late(used, hook?, is_upgrade)),
            }?;
            // Something that Plimsoll cannot see may still create the object.
            Some(Finding::new(message, used.at.as_str(), fix).unproved())
        });
        references::CHECK.found(findings.take(MOST_FINDINGS))
    }

    fn present(&self, kind: Used) -> &Present {
        self.present.get(&kind).unwrap_or(&Present::Unasked)
    }

    fn is_upgrade(&self) -> bool {
        let mut own = self
            .brought
            .iter()
            .filter(|(_, brought)| brought.hook.is_none());
        self.has_running_workload || own.any(|((kind, name), _)| matches!(self.present(*kind), Present::Listed(all) if all.contains_key(name)))
    }

    fn is_promised(&self, Use { kind, name, .. }: &Use) -> bool {
        self.promised.contains(&(*kind, name.into()))
    }

    /// The fix for a missing name or key. `None` if it is no typo, and something may still write it.
    fn fix<'a>(
        &self,
        used: &Use,
        missing: &str,
        known: impl Iterator<Item = &'a str>,
        usual: &str,
    ) -> Option<String> {
        if let Some(meant) = likely_meant(missing, known.take(MOST_COMPARED)) {
            return Some(format!("did you mean \"{meant}\"?"));
        }
        let is_operated = used.kind != Used::StorageClass
            && self.stems.iter().any(|stem| used.name.starts_with(stem));
        (!is_operated && !self.writable.contains(&used.kind)).then(|| usual.into())
    }

    fn lacks_object(&self, used @ Use { kind, name, .. }: &Use) -> Option<(String, String)> {
        // A missing ServiceAccount is reported by the part of `references` that the webhook runs too.
        let (Present::Listed(present), false) =
            (self.present(*kind), *kind == Used::ServiceAccount)
        else {
            return None;
        };
        if present.contains_key(name)
            || self.brought.contains_key(&(*kind, name.clone()))
            || self.is_promised(used)
        {
            return None;
        }
        let brought = self
            .brought
            .keys()
            .filter(|(of, _)| of == kind)
            .map(|(_, name)| name.as_str());
        let promised = self
            .promised
            .iter()
            .filter(|(of, _)| of == kind)
            .map(|(_, name)| name.as_str());
        let others = brought
            .chain(promised)
            .chain(present.keys().map(String::as_str));
        let fix = self.fix(used, name, others, "create it, or correct the name")?;
        Some((
            format!(
                "{} \"{name}\" is neither in the input nor in the cluster",
                kind.names().0
            ),
            fix,
        ))
    }

    /// The message and the fix, which is `usual` unless the key looks misspelt.
    pub(super) fn lacks_key(
        &self,
        used @ Use { kind, name, .. }: &Use,
        key: &str,
        usual: &str,
    ) -> Option<(String, String)> {
        let brought = self
            .brought
            .get(&(*kind, name.clone()))
            .map(|brought| &brought.keys);
        let present = match self.present(*kind) {
            Present::Listed(all) => match all.get(name) {
                Some(keys) => Some(keys.as_ref()?),
                None => None,
            },
            Present::Unasked => None,
            Present::Unreadable => return None,
        };
        let known = || brought.into_iter().chain(present);
        if known().next().is_none()
            || known().any(|keys| keys.contains(key))
            || self.is_promised(used)
        {
            return None;
        }
        let keys = known().flatten().map(String::as_str);
        let fix = self.fix(used, key, keys, usual)?;
        Some((
            format!("{} \"{name}\" has no key \"{key}\"", kind.names().0),
            fix,
        ))
    }

    fn comes_late(
        &self,
        Use { kind, name, .. }: &Use,
        hook: &HelmHook,
        is_upgrade: bool,
    ) -> Option<(String, String)> {
        let brought = self.brought.get(&(*kind, name.clone()))?;
        let is_absent = match self.present(*kind) {
            Present::Listed(all) => !all.contains_key(name),
            Present::Unasked => true,
            Present::Unreadable => false,
        };
        (is_absent && hook.precedes(brought.hook.as_ref(), is_upgrade)).then(|| {
            (
                format!(
                    "this hook needs {} \"{name}\", which Helm creates only after the hook has run",
                    kind.names().0
                ),
                "make that object a hook of the same phase, with a lower helm.sh/hook-weight"
                    .into(),
            )
        })
    }
}
