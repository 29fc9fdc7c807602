//! Refusing a bad edit of the policy ConfigMap.

use super::answer::Answer;
use super::request::{Request, Unclear};
use crate::cache::kinds::settings::ConfigMap;
use crate::fit::checks;
use crate::model::names;
use crate::model::text::one_line;
use crate::policy::Slip;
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
    // A mistake that is already there must not block an upgrade, a label, or `mode: warn` in an emergency.
    let (added, kept): (Vec<_>, Vec<_>) = mistakes(&new, &old)
        .into_iter()
        .partition(|(is_new, _)| *is_new);
    let sentence = |(_, mistake): (bool, String)| format!("the policy is not valid: {mistake}");
    if let Some(first) = added.into_iter().next() {
        return Ok(Answer::denied("InvalidPolicy", sentence(first)));
    }
    let warning = |mistake| one_line(&format!("[policy] {}", sentence(mistake)), 1000);
    Ok(Answer {
        verdict: if kept.is_empty() { "allowed" } else { "warned" },
        warnings: kept.into_iter().take(3).map(warning).collect(),
        ..Answer::allowed()
    })
}

/// Each mistake in `new`, after whether this edit adds it.
fn mistakes(new: &ConfigMap, old: &ConfigMap) -> Vec<(bool, String)> {
    let load = |map: &ConfigMap| load::from_config_map(&map.data, &checks::names());
    let mut all = match load(new) {
        Ok(policy) => {
            let known = load(old).unwrap_or_default().slips;
            let mistake = |slip: &Slip| (!known.contains(slip), slip.to_string());
            policy.slips.iter().map(mistake).collect()
        }
        Err(error) => {
            let (PolicyError::In(key, _) | PolicyError::MisspeltKey(key, _)) = &error;
            vec![(old.data.get(key) != new.data.get(key), error.to_string())]
        }
    };
    // `kubectl create configmap --from-file` puts a file that is not UTF-8 there.
    for key in load::KEYS
        .into_iter()
        .filter(|key| new.binary_data.contains_key(*key))
    {
        let mistake = format!(
            "{key} is under binaryData, which Plimsoll does not read; save the file as UTF-8"
        );
        all.push((
            old.binary_data.get(key) != new.binary_data.get(key),
            mistake,
        ));
    }
    all
}
