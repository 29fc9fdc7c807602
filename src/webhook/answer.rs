//! The response of an AdmissionReview.

use base64::Engine;
use serde::Serialize;

use super::request::{Request, Unclear};
use crate::model::text::one_line;

pub struct Answer {
    /// The `verdict` label of the reviews metric.
    pub verdict: &'static str,
    /// The status reason and the message.
    pub denial: Option<(&'static str, String)>,
    pub warnings: Vec<String>,
    pub patch: Option<json_patch::Patch>,
}

impl Answer {
    pub fn allowed() -> Self {
        Self {
            verdict: "allowed",
            denial: None,
            warnings: Vec::new(),
            patch: None,
        }
    }

    pub fn not_judged() -> Self {
        Self {
            verdict: "not-judged",
            ..Self::allowed()
        }
    }

    pub fn not_understood(request: &Request<'_>, Unclear(cause): &Unclear) -> Self {
        let (kind, namespace, name) = (
            request.kind.kind.as_str(),
            request.namespace.as_str(),
            request.name.as_str(),
        );
        tracing::warn!(
            kind,
            namespace,
            name = one_line(name, 253),
            cause = one_line(cause, 500),
            "allowing an object that cannot be understood"
        );
        let warning = one_line(
            &format!(
                "[plimsoll] {kind} \"{}\" was not checked: {cause}",
                one_line(name, 64)
            ),
            256,
        );
        Answer {
            verdict: "not-understood",
            warnings: vec![warning],
            ..Answer::allowed()
        }
    }

    pub fn denied(reason: &'static str, message: String) -> Self {
        Self {
            verdict: "denied",
            denial: Some((reason, message)),
            ..Self::allowed()
        }
    }

    pub fn patched(operations: Vec<json_patch::PatchOperation>) -> Self {
        Self {
            verdict: "patched",
            patch: Some(json_patch::Patch(operations)),
            ..Self::allowed()
        }
    }

    pub fn to_json(
        &self,
        Request {
            api_version, uid, ..
        }: &Request<'_>,
    ) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct ReviewResponse<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Response<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<ResponseStatus<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
        }
        #[derive(Serialize)]
        struct ResponseStatus<'a> {
            code: u16,
            reason: &'a str,
            message: &'a str,
        }
        // Never 422 or 409: `kubectl apply --force` answers those by deleting the live object.
        let status = self
            .denial
            .as_ref()
            .map(|(reason, message)| ResponseStatus {
                code: 400,
                reason,
                message,
            });
        let patch = self
            .patch
            .as_ref()
            .map(|patch| base64::engine::general_purpose::STANDARD.encode(patch.to_string()));
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response = Response {
            uid,
            allowed: status.is_none(),
            status,
            warnings: &self.warnings,
            patch_type,
            patch,
        };
        let mut json = Vec::with_capacity(1000);
        let _ = serde_json::to_writer(
            &mut json,
            &ReviewResponse {
                api_version,
                kind: "AdmissionReview",
                response,
            },
        );
        json
    }
}
