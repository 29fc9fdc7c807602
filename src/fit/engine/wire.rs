//! A verdict as data, which the webhook sends in place of its text to a dry run by `plimsoll check`.
//!
//! The data is a stream of JSON values: the number of findings, and then one array for each. A
//! denial carries it in its message. An allowed request can answer only through warnings. Once a
//! response's warnings pass 4096 characters, the API server cuts each to 256 and drops any further
//! ones. So the data is sent in numbered pieces, and the reader keeps the findings that arrive whole.

use serde::Deserialize;
use serde_json::json;

use super::bounds;
use super::verdict::{Ruling, Severity, Verdict};
use crate::fit::checks;
use crate::model::Str;

/// The field manager by which a dry run asks for data, and the first word of each piece.
pub const FORMAT: &str = "plimsoll-findings-v1";
const PIECE_BYTES: usize = 230;
/// More than this many would not get through the API server.
const MOST_PIECES: usize = 20;
const MOST_SENT: usize = 80;

/// A finding as `plimsoll check` reports it, whether it was made there or by the webhook. The
/// fields are in the order of the array that is sent.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReportedFinding {
    pub check: Str,
    pub severity: Severity,
    pub message: String,
    pub at: String,
    pub fix: String,
    /// Why a finding that is normally denied is not.
    pub excuse: Option<String>,
}

impl From<&Ruling> for ReportedFinding {
    fn from(ruling: &Ruling) -> Self {
        let finding = &ruling.found.finding;
        Self {
            check: ruling.found.check.name.into(),
            severity: ruling.severity,
            message: finding.message.clone(),
            at: finding.at.clone(),
            fix: finding.fix.clone(),
            excuse: ruling.remark(),
        }
    }
}

/// The denial's message and the warnings that carry the verdict. Only one of the two is used.
pub fn encode(verdict: &Verdict) -> (Option<String>, Vec<String>) {
    let mut data = verdict.rulings.len().to_string();
    for ruling in verdict.rulings.iter().take(MOST_SENT) {
        let (check, finding) = (ruling.found.check.name, &ruling.found.finding);
        // The API server drops a warning that has a control character.
        let [message, at, fix] = finding.one_line_parts();
        data += &json!([check, ruling.severity, message, at, fix, ruling.remark()]).to_string();
    }
    if verdict.worst() == Some(Severity::Deny) {
        return (Some(prefix(0) + &data), Vec::new());
    }
    let (mut warnings, mut rest) = (Vec::new(), data.as_str());
    while !rest.is_empty() && warnings.len() < MOST_PIECES {
        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        warnings.push(prefix(warnings.len()) + piece);
        rest = after;
    }
    (None, warnings)
}

fn prefix(index: usize) -> String {
    format!("{FORMAT} {index} ")
}

/// The findings that arrived whole, and how many did not. `None` if the response has no data.
pub fn decode(refusal: Option<&str>, warnings: &[String]) -> Option<(Vec<ReportedFinding>, usize)> {
    let piece = |index| {
        let prefix = prefix(index);
        warnings.iter().find_map(|it| it.strip_prefix(&prefix))
    };
    let data: String = match refusal {
        Some(refusal) => refusal.split_once(&prefix(0))?.1.into(),
        None => (0..).map_while(piece).collect(),
    };
    let (count, arrays) = data.split_at(data.find('[')?);
    let stream = serde_json::Deserializer::from_str(arrays).into_iter();
    let findings: Vec<ReportedFinding> = stream.map_while(Result::ok).collect();
    let lost = count.parse::<usize>().ok()?.saturating_sub(findings.len());
    Some((findings, lost))
}

/// Whether a warning starts with a check's name in brackets, as those that Plimsoll writes for people do.
pub fn is_finding_as_text(warning: &str) -> bool {
    let mut names = checks::names().into_iter().chain([bounds::LIMITS.name]);
    names.any(|name| warning.starts_with(&format!("[{name}] ")))
}
