//! Reading an AdmissionReview. Its objects stay text until their kind is known.

use std::fmt::Display;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::fit::wire;
use crate::model::workload::limits;
use crate::model::{Str, drop_nulls};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest<'a> {
    api_version: Str,
    kind: Str,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request<'a> {
    /// The review's `apiVersion`, which the answer repeats.
    #[serde(skip)]
    pub api_version: Str,
    /// How long reading from the API server may take.
    #[serde(skip)]
    pub deadline: Duration,
    pub uid: Str,
    pub kind: GroupKind,
    pub resource: GroupResource,
    pub sub_resource: Str,
    pub name: Str,
    pub namespace: Str,
    pub operation: Str,
    pub user_info: User,
    #[serde(deserialize_with = "crate::model::or_default")]
    pub dry_run: bool,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(borrow)]
    options: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupKind {
    pub group: Str,
    pub kind: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GroupResource {
    pub group: Str,
    pub version: Str,
    pub resource: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: Str,
    pub groups: Vec<Str>,
}

/// Why the object in a valid review cannot be judged.
pub struct Unclear(pub String);

impl<E: Display> From<E> for Unclear {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8], deadline: Duration) -> Result<Self, String> {
        let text = std::str::from_utf8(body).map_err(|error| error.to_string())?;
        let ReviewRequest {
            api_version,
            kind,
            request,
        } = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if kind != "AdmissionReview" || !api_version.starts_with("admission.k8s.io/") {
            return Err(format!("it is a {kind} of {api_version}"));
        }
        if request.uid.is_empty() {
            return Err("missing field `request.uid`".into());
        }
        Ok(Self {
            api_version,
            deadline,
            ..request
        })
    }

    /// Whether this is a dry run by `plimsoll check`, which wants the findings as data.
    pub fn asks_for_data(&self) -> bool {
        self.dry_run && self.field_manager().as_deref() == Some(wire::FORMAT)
    }

    /// The name that the client gave itself for this write, such as `helm`.
    pub fn field_manager(&self) -> Option<String> {
        let options: Value = serde_json::from_str(self.options?.get()).ok()?;
        options["fieldManager"].as_str().map(String::from)
    }

    /// The old object and the object. A creation has no old object, and a deletion has only that.
    pub fn before_and_after(&self) -> Result<[Value; 2], Unclear> {
        let parse = |raw: Option<&RawValue>| -> Result<Value, Unclear> {
            let json = raw.map_or("null", RawValue::get);
            limits::check_values(json)?;
            let mut object = serde_json::from_str(json)?;
            drop_nulls(&mut object);
            Ok(object)
        };
        Ok([parse(self.old_object)?, parse(self.object)?])
    }

    /// The object and the old object, as text.
    pub fn objects(&self) -> Result<(&'a str, Option<&'a str>), Unclear> {
        let [new, old] = [self.object, self.old_object].map(|raw| raw.map(RawValue::get));
        new.into_iter()
            .chain(old)
            .try_for_each(limits::check_values)?;
        Ok((new.ok_or("the review has no object")?, old))
    }
}
