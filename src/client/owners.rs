//! Follows owner references to the top-level owner, even through kinds that Plimsoll does not know.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::discovery::{Scope, pinned_kind};
use kube::{Client, Error};
use parking_lot::Mutex;

use super::error::ApiFailure;
use super::object::{Object, api, group_version, workloads};
use crate::model::Str;
use crate::model::k8s::meta::Reference;
use crate::model::workload::Kind;

const REMEMBERED: Duration = Duration::from_secs(300);
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Top {
    pub reference: Reference,
    pub namespaced: bool,
}

#[derive(Clone)]
pub enum OwnerState {
    Present {
        owner: Option<Reference>,
        namespaced: bool,
        deleting: bool,
    },
    /// The owner cannot be read, so its name is known but its owner is not.
    Hidden {
        namespaced: bool,
    },
    Gone,
}

pub struct Owners {
    client: Client,
    seen: Mutex<HashMap<Str, (Instant, OwnerState)>>,
}

impl Owners {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            seen: Mutex::default(),
        }
    }

    pub async fn top(
        &self,
        namespace: &str,
        start: &Reference,
        owner: Option<&Reference>,
    ) -> Result<Top, Error> {
        let itself = Top {
            reference: start.clone(),
            namespaced: true,
        };
        let mut top = itself.clone();
        let (mut next, mut visited) = (owner.cloned(), vec![start.uid.clone()]);
        while let Some(reference) = next.take() {
            if visited.contains(&reference.uid) || visited.len() > MAX_DEPTH {
                tracing::warn!(namespace, workload = %start, "its owners form a cycle; reporting on the workload itself");
                return Ok(itself);
            }
            visited.push(reference.uid.clone());
            let reference = Reference {
                controller: false,
                ..reference
            };
            let (owner, namespaced) = match self.cached_state(namespace, &reference).await? {
                OwnerState::Present {
                    owner, namespaced, ..
                } => (owner, namespaced),
                OwnerState::Hidden { namespaced } => (None, namespaced),
                OwnerState::Gone => break,
            };
            next = owner;
            top = Top {
                reference,
                namespaced,
            };
        }
        Ok(top)
    }

    async fn cached_state(&self, namespace: &str, object: &Reference) -> Result<OwnerState, Error> {
        if let Some((at, state)) = self.seen.lock().get(&object.uid)
            && at.elapsed() < REMEMBERED
        {
            return Ok(state.clone());
        }
        let state = self.look(namespace, object).await?;
        match state {
            OwnerState::Gone => {
                tracing::warn!(namespace, owner = %object, "an owner does not exist; reporting on the object that it owned")
            }
            OwnerState::Hidden { .. } => {
                tracing::info!(namespace, owner = %object, "an owner may not be read; treating it as the top-level owner")
            }
            OwnerState::Present { .. } => {}
        }
        let mut seen = self.seen.lock();
        if seen.len() == seen.capacity() {
            seen.retain(|_, (at, _)| at.elapsed() < REMEMBERED);
        }
        seen.insert(object.uid.clone(), (Instant::now(), state.clone()));
        Ok(state)
    }

    /// Reads an object's state from the API server, bypassing the cache.
    pub async fn look(&self, namespace: &str, object: &Reference) -> Result<OwnerState, Error> {
        let (api, namespaced) = match Kind::named(object.group(), &object.kind) {
            Some(kind) => (workloads(&self.client, kind, namespace), true),
            None => {
                let Some(version) = group_version(&object.api_version) else {
                    return Ok(OwnerState::Gone);
                };
                match pinned_kind(&self.client, &version.with_kind(&object.kind)).await {
                    Ok((resource, found)) if found.scope == Scope::Namespaced => {
                        (api(&self.client, &resource, namespace), true)
                    }
                    Ok((resource, _)) => (api(&self.client, &resource, ""), false),
                    Err(Error::Discovery(_)) => return Ok(OwnerState::Gone),
                    Err(error) if error.is_not_found() => return Ok(OwnerState::Gone),
                    // An aggregated API that is down must not keep its workloads from being reported.
                    Err(Error::Api(_)) => return Ok(OwnerState::Hidden { namespaced: true }),
                    Err(error) => return Err(error),
                }
            }
        };
        match Object::new(api, &object.name).metadata().await {
            Ok(meta) if meta.uid == object.uid || object.uid.is_empty() => {
                Ok(OwnerState::Present {
                    owner: meta.owner().cloned(),
                    namespaced,
                    deleting: meta.is_deleting(),
                })
            }
            Ok(_) | Err(Error::BuildRequest(_)) => Ok(OwnerState::Gone),
            Err(error) if error.is_not_found() => Ok(OwnerState::Gone),
            Err(Error::Api(status)) if status.code != 429 => Ok(OwnerState::Hidden { namespaced }),
            Err(error) => Err(error),
        }
    }
}
