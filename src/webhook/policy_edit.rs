//! Refusing a bad edit of the policy ConfigMap.

use super::answer::Answer;
use super::request::{Request, Unclear};
use crate::cache::kinds::settings::ConfigMap;
use crate::fit::checks;
use crate::model::names;
use crate::model::text::one_line;
use crate::policy::load::{self, PolicyError};

/// `request` is about a ConfigMap in Plimsoll's namespace.
pub fn review(request: &Request<'_>) -> Result<Answer, Unclear> {
    if request.name != names::POLICY_CONFIG_MAP || request.operation == "DELETE" {
        return Ok(Answer::not_judged());
    }
    let (new, old) = request.objects()?;
    let new: ConfigMap = serde_json::from_str(new)?;
    let old: ConfigMap = old
        .map(serde_json::from_str)
        .transpose()?
        .unwrap_or_default();
    let Err(error) = load::from_config_map(&new.data, &checks::names()) else {
        return Ok(Answer::allowed());
    };
    // A mistake that is already there must not block an upgrade or a label.
    let (PolicyError::In(key, _) | PolicyError::MisspeltKey(key, _)) = &error;
    let message = format!("the policy is not valid: {error}");
    Ok(if old.data.get(key) == new.data.get(key) {
        Answer {
            verdict: "warned",
            warnings: vec![one_line(&format!("[policy] {message}"), 1000)],
            ..Answer::allowed()
        }
    } else {
        Answer::denied("InvalidPolicy", message)
    })
}
