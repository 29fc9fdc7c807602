//! Reads and writes the `Report` object.

use jiff::Timestamp;
use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde::Deserialize;
use serde_json::json;

use crate::cache::{Resource, Scope};
use crate::client::{self, Object};
use crate::model::api::report::{KEPT_FOR, ReportRecord};
use crate::model::k8s::meta::Meta;
use crate::model::names;

const NAME: &str = "plimsoll";
pub const RESOURCE: Resource = Resource::new(
    "plimsoll.dev/v1alpha1",
    "Report",
    "reports",
    Scope::AllNamespaces,
)
.named(NAME)
.discovered();

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Report {
    pub metadata: Meta,
    pub status: ReportRecord,
}

/// Applies `change` to a namespace's Report and drops expired entries. Fails with 409 if another replica wrote first.
pub async fn edit(
    client: &Client,
    namespace: &str,
    now: Timestamp,
    change: impl FnOnce(&mut ReportRecord),
) -> kube::Result<()> {
    let resource = client::resource_of(&RESOURCE);
    let object = Object::new(client::api(client, &resource, namespace), NAME);
    let stored: Option<Report> = object.get_opt().await?;
    let mut record = stored.clone().unwrap_or_default().status;
    change(&mut record);
    record.keep_last(KEPT_FOR, now);
    let mut new = DynamicObject::new(NAME, &resource).data(json!({"status": record}));
    let params = PostParams {
        field_manager: Some(names::FIELD_MANAGER.into()),
        ..PostParams::default()
    };
    match stored {
        None if record.entries.is_empty() => Ok(()),
        None => object.api.create(&params, &new).await.map(drop),
        Some(stored) if record.entries.is_empty() => {
            object
                .delete(None, Some(&stored.metadata.resource_version))
                .await
        }
        Some(stored) if stored.status == record => Ok(()),
        Some(stored) => {
            new.metadata.resource_version = Some(stored.metadata.resource_version.into());
            object.api.replace(NAME, &params, &new).await.map(drop)
        }
    }
}
