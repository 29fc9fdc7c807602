//! The AdmissionReview wire format. The objects stay as text until a route wants them.

use std::fmt::Display;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::Str;
use crate::model::text::one_line;

/// Each value can take a hundred times its length once parsed, so their number is limited too.
const MAX_VALUES: usize = 100_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Str,
    kind: Str,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub uid: Str,
    #[serde(default)]
    pub kind: GroupKind,
    #[serde(default)]
    pub resource: GroupResource,
    #[serde(default)]
    pub sub_resource: Str,
    #[serde(default)]
    pub name: Str,
    #[serde(default)]
    pub namespace: Str,
    #[serde(default)]
    pub operation: Str,
    #[serde(default)]
    pub user_info: User,
    #[serde(default)]
    pub dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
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

fn bounded(object: &RawValue) -> Result<&str, Unclear> {
    let json = object.get();
    let is_crowded =
        json.len() > 2 * MAX_VALUES && json.bytes().filter(|byte| *byte == b',').count() > MAX_VALUES;
    if is_crowded { Err(format!("it has more than {MAX_VALUES} values").into()) } else { Ok(json) }
}

impl<'a> Request<'a> {
    /// Also gives the API version to answer in.
    pub fn parse(body: &'a [u8]) -> Result<(Self, Str), String> {
        let text = std::str::from_utf8(body).map_err(|error| error.to_string())?;
        let review: Review<'a> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if review.kind != "AdmissionReview" || !review.api_version.starts_with("admission.k8s.io/") {
            return Err(format!("it is a {} of {}", review.kind, review.api_version));
        }
        Ok((review.request, review.api_version))
    }

    pub fn object(&self) -> Result<&'a str, Unclear> {
        bounded(self.object.ok_or("the review has no object")?)
    }

    pub fn old_object(&self) -> Result<Option<&'a str>, Unclear> {
        self.old_object.map(bounded).transpose()
    }

    pub fn not_understood(&self, Unclear(cause): &Unclear) -> Answer {
        let (kind, namespace, name) = (self.kind.kind.as_str(), self.namespace.as_str(), self.name.as_str());
        tracing::warn!(
            kind,
            namespace,
            name = one_line(name, 253),
            cause = one_line(cause, 500),
            "allowing an object that cannot be understood"
        );
        let warning =
            one_line(&format!("[plimsoll] {kind} \"{}\" was not checked: {cause}", one_line(name, 64)), 256);
        Answer { verdict: "not-understood", warnings: vec![warning], ..Answer::allowed() }
    }
}

pub struct Answer {
    /// The label of the metric.
    pub verdict: &'static str,
    /// The status reason and the message.
    pub denial: Option<(&'static str, String)>,
    pub warnings: Vec<String>,
    pub patch: Option<json_patch::Patch>,
}

impl Answer {
    pub fn allowed() -> Self {
        Self { verdict: "allowed", denial: None, warnings: Vec::new(), patch: None }
    }

    pub fn not_judged() -> Self {
        Self { verdict: "not-judged", ..Self::allowed() }
    }

    pub fn denied(reason: &'static str, message: String) -> Self {
        Self { verdict: "denied", denial: Some((reason, message)), ..Self::allowed() }
    }

    pub fn patched(operations: Vec<json_patch::PatchOperation>) -> Self {
        Self { verdict: "patched", patch: Some(json_patch::Patch(operations)), ..Self::allowed() }
    }

    pub fn to_json(&self, api_version: Str, uid: &str) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: Str,
            kind: &'a str,
            response: Response<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<Status<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
        }
        #[derive(Serialize)]
        struct Status<'a> {
            code: u16,
            reason: &'a str,
            message: &'a str,
        }
        // Never 422 or 409: `kubectl apply --force` answers those by deleting the live object.
        let status = self.denial.as_ref().map(|(reason, message)| Status { code: 400, reason, message });
        let patch = self
            .patch
            .as_ref()
            .map(|patch| base64::engine::general_purpose::STANDARD.encode(patch.to_string()));
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response =
            Response { uid, allowed: status.is_none(), status, warnings: &self.warnings, patch_type, patch };
        serde_json::to_vec(&Review { api_version, kind: "AdmissionReview", response }).unwrap_or_default()
    }
}
