//! Following owner references to the top, through kinds that Plimsoll knows nothing of.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::api::{Api, ApiError};
use super::resource::Resource;
use crate::model::Str;
use crate::model::meta::Reference;
use crate::model::workload::Kind;

const REMEMBERED: Duration = Duration::from_secs(300);
const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Top {
    pub reference: Reference,
    pub namespaced: bool,
}

#[derive(Clone)]
pub enum Sighting {
    Present {
        owner: Option<Reference>,
        namespaced: bool,
        deleting: bool,
    },
    /// It may not be read, so it can be named but not looked behind.
    Hidden {
        namespaced: bool,
    },
    Gone,
}

pub struct Owners {
    api: Api,
    seen: Mutex<HashMap<Str, (Instant, Sighting)>>,
}

impl Owners {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            seen: Mutex::default(),
        }
    }

    pub async fn top(
        &self,
        namespace: &str,
        start: &Reference,
        owner: Option<&Reference>,
    ) -> Result<Top, ApiError> {
        let mut top = Top {
            reference: start.clone(),
            namespaced: true,
        };
        let (mut next, mut visited) = (owner.cloned(), vec![start.uid.clone()]);
        while let Some(reference) = next.take() {
            if visited.contains(&reference.uid) || visited.len() > MAX_DEPTH {
                tracing::warn!(namespace, workload = %start, "its owners form a cycle; reporting on the workload itself");
                return Ok(Top {
                    reference: start.clone(),
                    namespaced: true,
                });
            }
            visited.push(reference.uid.clone());
            let reference = Reference {
                controller: false,
                ..reference
            };
            match self.recall(namespace, &reference).await? {
                Sighting::Present {
                    owner, namespaced, ..
                } => {
                    (top, next) = (
                        Top {
                            reference,
                            namespaced,
                        },
                        owner,
                    )
                }
                Sighting::Hidden { namespaced } => {
                    top = Top {
                        reference,
                        namespaced,
                    }
                }
                Sighting::Gone => {}
            }
        }
        Ok(top)
    }

    async fn recall(&self, namespace: &str, object: &Reference) -> Result<Sighting, ApiError> {
        if let Some((_, sighting)) = self
            .seen
            .lock()
            .get(&object.uid)
            .filter(|(at, _)| at.elapsed() < REMEMBERED)
        {
            return Ok(sighting.clone());
        }
        let sighting = self.look(namespace, object).await?;
        match sighting {
            Sighting::Gone => {
                tracing::warn!(namespace, owner = %object, "an owner does not exist; reporting on what it owned")
            }
            Sighting::Hidden { .. } => {
                tracing::info!(namespace, owner = %object, "an owner may not be read; reporting on it, and no higher")
            }
            Sighting::Present { .. } => {}
        }
        let mut seen = self.seen.lock();
        if seen.len() == seen.capacity() {
            seen.retain(|_, (at, _)| at.elapsed() < REMEMBERED);
        }
        seen.insert(object.uid.clone(), (Instant::now(), sighting.clone()));
        Ok(sighting)
    }

    pub async fn look(&self, namespace: &str, object: &Reference) -> Result<Sighting, ApiError> {
        let found = match Kind::named(object.group(), &object.kind) {
            Some(kind) => Some((Resource::of(kind), true)),
            None => match self
                .api
                .resource_of(&object.api_version, &object.kind)
                .await
            {
                // An aggregated API that is down must not keep its workloads from being reported.
                Err(ApiError::Refused { .. }) => return Ok(Sighting::Hidden { namespaced: true }),
                other => other?,
            },
        };
        let Some((resource, namespaced)) = found else {
            return Ok(Sighting::Gone);
        };
        match self
            .api
            .head(&resource.object(if namespaced { namespace } else { "" }, &object.name))
            .await
            .map(|head| head.metadata)
        {
            Ok(meta) if meta.uid == object.uid || object.uid.is_empty() => Ok(Sighting::Present {
                owner: meta.owner().cloned(),
                namespaced,
                deleting: meta.is_deleting(),
            }),
            Err(error) if error.is_forbidden() => Ok(Sighting::Hidden { namespaced }),
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(Sighting::Gone),
        }
    }
}
