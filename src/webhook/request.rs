//! Reading an AdmissionReview, in one pass over its bytes where that can be done.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::model::Str;
use crate::model::workload::{Kind, Workload};

/// Each value can take a hundred times its length once parsed, so their number is limited too.
const MAX_VALUES: usize = 100_000;
/// A text of this length cannot have too many.
const SURELY_FEW_VALUES: usize = 2 * MAX_VALUES;

#[derive(Default)]
pub struct Request<'a> {
    pub api_version: Str,
    pub uid: Str,
    pub kind: GroupKind,
    pub resource: GroupResource,
    pub sub_resource: Str,
    pub name: Str,
    pub namespace: Str,
    pub operation: Str,
    pub user_info: User,
    pub dry_run: bool,
    /// The object and the old object, if they were parsed on the way.
    pub workloads: [Option<Box<Workload>>; 2],
    /// The two as text, if they were not.
    texts: [Option<&'a str>; 2],
    body: &'a str,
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
    /// With `eager`, built-in workloads are parsed on the way. One that cannot be is left as text, so
    /// that a bad object is never mistaken for a bad review.
    pub fn parse(body: &'a [u8], eager: bool) -> Result<Self, String> {
        let body = std::str::from_utf8(body).map_err(|error| error.to_string())?;
        let at_once = (eager && body.len() <= SURELY_FEW_VALUES)
            .then(|| Self::read(body, true).ok())
            .flatten();
        at_once.map_or_else(|| Self::read(body, false), Ok)
    }

    fn read(body: &'a str, eager: bool) -> Result<Self, String> {
        let mut request = Self {
            body,
            ..Self::default()
        };
        let mut json = serde_json::Deserializer::from_str(body);
        let kind = json.deserialize_map(Review(Fields {
            request: &mut request,
            eager,
        }));
        let kind = kind
            .and_then(|kind| json.end().map(|()| kind))
            .map_err(|error| error.to_string())?;
        match () {
            () if kind.is_empty() => Err("missing field `kind`".into()),
            () if kind != "AdmissionReview"
                || !request.api_version.starts_with("admission.k8s.io/") =>
            {
                Err(format!("it is a {kind} of {}", request.api_version))
            }
            () if request.uid.is_empty() => Err("missing field `request.uid`".into()),
            () => Ok(request),
        }
    }

    /// The object and the old object, as text.
    pub fn objects(&self) -> Result<(&'a str, Option<&'a str>), Unclear> {
        let [new, old] = if self.workloads.iter().any(Option::is_some) {
            Self::read(self.body, false)?.texts
        } else {
            self.texts
        };
        let is_crowded = |json: &str| {
            json.len() > SURELY_FEW_VALUES
                && json.bytes().filter(|byte| *byte == b',').count() > MAX_VALUES
        };
        if new.into_iter().chain(old).any(is_crowded) {
            return Err(format!("it has more than {MAX_VALUES} values").into());
        }
        Ok((new.ok_or("the review has no object")?, old))
    }
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    ApiVersion,
    Request,
    Uid,
    Kind,
    Resource,
    SubResource,
    Name,
    Namespace,
    Operation,
    UserInfo,
    DryRun,
    Object,
    OldObject,
    #[serde(other)]
    Other,
}

/// Gives the review's `kind`.
struct Review<'r, 'a>(Fields<'r, 'a>);

impl<'a> Visitor<'a> for Review<'_, 'a> {
    type Value = Str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Str, A::Error> {
        let (Fields { request, eager }, mut kind) = (self.0, Str::default());
        while let Some(field) = map.next_key()? {
            match field {
                Field::ApiVersion => request.api_version = map.next_value()?,
                Field::Kind => kind = map.next_value()?,
                Field::Request => map.next_value_seed(Fields { request, eager })?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(kind)
    }
}

struct Fields<'r, 'a> {
    request: &'r mut Request<'a>,
    eager: bool,
}

impl<'a> DeserializeSeed<'a> for Fields<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Fields<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let request = self.request;
        while let Some(field) = map.next_key()? {
            match field {
                Field::Uid => request.uid = map.next_value()?,
                Field::Kind => request.kind = map.next_value()?,
                Field::Resource => request.resource = map.next_value()?,
                Field::SubResource => request.sub_resource = map.next_value()?,
                Field::Name => request.name = map.next_value()?,
                Field::Namespace => request.namespace = map.next_value()?,
                Field::Operation => request.operation = map.next_value()?,
                Field::UserInfo => request.user_info = map.next_value()?,
                Field::DryRun => {
                    request.dry_run = map.next_value::<Option<bool>>()?.unwrap_or(false)
                }
                Field::Object | Field::OldObject => {
                    let slot = usize::from(matches!(field, Field::OldObject));
                    // The API server sends the kind before the objects.
                    let is_eager = self.eager && request.texts.iter().all(Option::is_none);
                    match Kind::named(&request.kind.group, &request.kind.kind).filter(|_| is_eager)
                    {
                        Some(kind) => {
                            request.workloads[slot] = map.next_value_seed(Parsed(kind))?
                        }
                        None => {
                            request.texts[slot] =
                                map.next_value::<Option<&RawValue>>()?.map(RawValue::get)
                        }
                    }
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// A workload of a known kind, or `null`.
struct Parsed(Kind);

impl<'a> DeserializeSeed<'a> for Parsed {
    type Value = Option<Box<Workload>>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'a> Visitor<'a> for Parsed {
    type Value = Option<Box<Workload>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a workload")
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Workload::parse(self.0, deserializer).map(|workload| Some(Box::new(workload)))
    }
}
