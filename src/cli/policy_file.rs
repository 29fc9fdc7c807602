//! Reads a policy from a file or the ConfigMap, and keeps the line of each key.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail};

use crate::fit::checks;
use crate::input::files;
use crate::input::yaml::{self, Located, RepeatedKeys};
use crate::policy::{Policy, load};

#[derive(Default)]
pub struct WrittenPolicy {
    pub policy: Policy,
    /// Each source file with its name. A later one overrides an earlier one.
    pub layers: Vec<(String, Located)>,
}

impl WrittenPolicy {
    pub fn of_config_map(data: &BTreeMap<String, String>) -> Result<Self, load::PolicyError> {
        let texts = load::KEYS
            .iter()
            .filter_map(|key| Some((*key, data.get(*key)?.as_bytes())));
        let policy = load::from_config_map(data, &checks::names())?;
        Ok(Self::new(policy, texts))
    }

    fn new<'a>(policy: Policy, texts: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let layers = texts.into_iter().filter_map(|(name, text)| {
            let document = yaml::parse(text, RepeatedKeys::Refused).ok()?.pop()?;
            Some((name.into(), document))
        });
        Self {
            policy,
            layers: layers.collect(),
        }
    }
}

pub fn read(path: &Path) -> anyhow::Result<WrittenPolicy> {
    let name = path.to_string_lossy();
    let bytes = files::read_bytes(path).with_context(|| format!("cannot read {name}"))?;
    let documents = yaml::parse(&bytes, RepeatedKeys::LastWins).unwrap_or_default();
    let is_config_map =
        |first: &&Located| first.get("kind").and_then(Located::text) == Some("ConfigMap");
    let Some(map) = documents.first().filter(is_config_map) else {
        let texts = [(&*name, &bytes[..])];
        let policy = load::from_layers(texts, &checks::names())?;
        return Ok(WrittenPolicy::new(policy, texts));
    };
    if let Some((key, line)) = key_without_bar(map) {
        bail!("{name}, line {line}: {}", missing_bar(key));
    }
    let mut data = map.get("data").map(Located::to_json).unwrap_or_default();
    crate::model::drop_nulls(&mut data);
    let data: Option<_> =
        serde_json::from_value(data).with_context(|| format!("{name}: the ConfigMap's data"))?;
    WrittenPolicy::of_config_map(&data.unwrap_or_default()).context(name.to_string())
}

/// A note about each setting that does not do what it says.
pub fn slips(policy: &Policy) -> impl Iterator<Item = String> {
    let all = policy.slips.iter();
    all.map(|slip| format!("the webhook refuses an edit that adds this to the policy: {slip}"))
}

/// Finds a key of the policy ConfigMap that holds a map instead of a string, and its line.
pub fn key_without_bar(config_map: &Located) -> Option<(&'static str, usize)> {
    load::KEYS.into_iter().find_map(|key| {
        let value = config_map.get("data")?.get(key)?;
        value.is_map().then_some((key, value.line))
    })
}

pub fn missing_bar(key: &str) -> String {
    format!(
        "a ConfigMap's values must be strings, but this is a map; the | is missing after \"{key}:\""
    )
}
