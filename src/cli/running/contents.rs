//! The names and keys of the Secrets and ConfigMaps that running workloads use.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;

use super::source::RunningSource;
use super::unread::Unread;
use crate::cache::Stores;
use crate::cache::kinds::secret_makers::{self, SecretProgress};
use crate::cli::object_names::{self, Names};
use crate::client::ApiFailure;
use crate::input::manifest::Manifest;
use crate::model::Str;
use crate::model::workload::uses::{Use, Used, keys_of};

const AT_ONCE: usize = 8;

#[derive(Clone, Default)]
pub struct NamespaceContents {
    /// By namespace and kind. What has not been read, or could not be, has no entry.
    names: HashMap<(Str, Used), Names>,
    /// The namespace and name of each Secret that a controller would create again, as for an ExternalSecret.
    remade: HashSet<(Str, Str)>,
}

impl NamespaceContents {
    /// Reads each kind in its namespace, with the keys that the uses need.
    pub async fn read<'a>(
        &mut self,
        source: RunningSource<'_>,
        stores: &Stores,
        wanted: impl IntoIterator<Item = ((&'a str, Used), Vec<&'a Use>)>,
        unread: &mut Unread,
    ) {
        let wanted = wanted.into_iter().filter(|((namespace, kind), _)| {
            !self.names.contains_key(&((*namespace).into(), *kind))
        });
        let reads = futures::stream::iter(Vec::from_iter(wanted)).map(
            |((namespace, kind), uses)| async move {
                let names = match source {
                    RunningSource::Live(client) => {
                        object_names::read(client, kind, namespace, &uses)
                            .await
                            .map(Some)
                    }
                    RunningSource::File(manifests, usual) => {
                        Ok(of_file(manifests, usual, namespace, kind))
                    }
                };
                (namespace, kind, names)
            },
        );
        for (namespace, kind, names) in reads.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            let plural = kind.names().1;
            match names {
                Ok(Some(names)) => {
                    self.names.insert((namespace.into(), kind), names);
                    self.note_makers(stores, namespace);
                }
                Ok(None) => unread.add(plural, false, "the cluster file has none"),
                Err(error) => unread.add(plural, error.is_forbidden(), &error.describe()),
            }
        }
    }

    fn note_makers(&mut self, stores: &Stores, namespace: &str) {
        let makers = secret_makers::in_namespace(stores, namespace);
        let creators = makers.iter().filter(|maker| {
            maker.creates_it
                && matches!(
                    maker.progress,
                    SecretProgress::Done | SecretProgress::AtWork
                )
        });
        self.remade
            .extend(creators.map(|maker| (namespace.into(), maker.secret.clone())));
    }

    /// Whether there is such an object, if that is known.
    pub fn has(&self, namespace: &str, kind: Used, name: &str) -> Option<bool> {
        Some(
            self.names
                .get(&(namespace.into(), kind))?
                .contains_key(name),
        )
    }

    /// Whether the object or the key is known to be missing, and nothing will create it.
    pub fn lacks(&self, namespace: &str, used: &Use) -> bool {
        let Some(names) = self.names.get(&(namespace.into(), used.kind)) else {
            return false;
        };
        match names.get(&used.name) {
            Some(keys) => keys
                .as_ref()
                .zip(used.key.as_ref())
                .is_some_and(|(keys, key)| !keys.contains(key)),
            None => {
                used.kind != Used::Secret
                    || !self
                        .remade
                        .contains(&(namespace.into(), used.name.as_str().into()))
            }
        }
    }

    /// Gives an object these keys, or with `None` removes it.
    pub fn set(&mut self, namespace: &str, kind: Used, name: &str, keys: Option<BTreeSet<String>>) {
        if let Some(names) = self.names.get_mut(&(namespace.into(), kind)) {
            match keys {
                Some(keys) => names.insert(name.into(), Some(keys)),
                None => names.remove(name),
            };
        }
    }
}

/// If the file has no object of a kind, the cluster may still have some.
fn of_file(manifests: &[Manifest], usual: &str, namespace: &str, kind: Used) -> Option<Names> {
    let own = manifests
        .iter()
        .filter(|it| it.kind == kind.names().0 && it.namespace(usual) == namespace);
    let names: Names = own
        .map(|it| (it.name().into(), Some(keys_of(&it.json("")))))
        .collect();
    (!names.is_empty()).then_some(names)
}
