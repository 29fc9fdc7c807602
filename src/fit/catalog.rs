//! For `references` in `plimsoll check`: which of the objects that a pod uses are neither in the input
//! nor in the cluster, and will not be made by anything that can be seen.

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

/// One namespace.
#[derive(Default)]
pub struct Catalog {
    pub brought: BTreeMap<(Used, String), Brought>,
    pub present: HashMap<Used, Present>,
    /// What an ExternalSecret or the like will make, with keys that cannot be told.
    pub promised: HashSet<(Used, Str)>,
    /// The kinds that the input's own programs get the right to write, as a hook that makes a password does.
    pub writable: HashSet<Used>,
    /// The names of the input's custom resources, after which operators name what they make.
    pub stems: Vec<String>,
}

impl Catalog {
    /// `hook` is the workload's, if it is one.
    pub fn lacks(&self, uses: &[Use], hook: Option<&HelmHook>) -> Vec<Found> {
        let (mut seen, is_upgrade) = (HashSet::new(), hook.is_some() && self.is_upgrade());
        let distinct = uses
            .iter()
            .filter(|used| seen.insert((used.kind, &used.name, &used.key)));
        let findings = distinct.filter_map(|used| {
            let (message, fix) = match &used.key {
                Some(key) => self.lacks_key(used, key),
                None => self
                    .lacks_object(used)
                    .or_else(|| self.comes_late(used, hook?, is_upgrade)),
            }?;
            // What cannot be seen may still bring it.
            let finding = Finding::new(message, used.at.as_str(), fix).unproved();
            Some(Found {
                check: &references::CHECK,
                finding,
            })
        });
        findings.take(MOST_FINDINGS).collect()
    }

    fn present(&self, kind: Used) -> &Present {
        self.present.get(&kind).unwrap_or(&Present::Unasked)
    }

    fn is_upgrade(&self) -> bool {
        let mut own = self
            .brought
            .iter()
            .filter(|(_, brought)| brought.hook.is_none());
        own.any(|((kind, name), _)| matches!(self.present(*kind), Present::Listed(all) if all.contains_key(name)))
    }

    fn is_promised(&self, Use { kind, name, .. }: &Use) -> bool {
        self.promised.contains(&(*kind, name.into()))
    }

    fn may_be_written(&self, Use { kind, name, .. }: &Use) -> bool {
        let is_operated =
            || *kind != Used::StorageClass && self.stems.iter().any(|stem| name.starts_with(stem));
        self.writable.contains(kind) || is_operated()
    }

    fn lacks_object(&self, used @ Use { kind, name, .. }: &Use) -> Option<(String, String)> {
        // The webhook's own half of `references` reports an account.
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
        let fix = match likely_meant(name, others.take(MOST_COMPARED)) {
            Some(meant) => format!("did you mean \"{meant}\"?"),
            None if self.may_be_written(used) => return None,
            None => "create it, or correct the name".into(),
        };
        Some((
            format!(
                "{} \"{name}\" is neither in the input nor in the cluster",
                kind.names().0
            ),
            fix,
        ))
    }

    fn lacks_key(
        &self,
        used @ Use { kind, name, .. }: &Use,
        key: &str,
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
        let fix = match likely_meant(key, keys.take(MOST_COMPARED)) {
            Some(meant) => format!("did you mean \"{meant}\"?"),
            None if self.may_be_written(used) => return None,
            None => "add the key, correct it, or set optional: true".into(),
        };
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
                    "this hook needs {} \"{name}\", which Helm makes only after it",
                    kind.names().0
                ),
                "make that a hook of the same phase, with a lower helm.sh/hook-weight".into(),
            )
        })
    }
}
