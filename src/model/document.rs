//! YAML and JSON as people save them, read the way kubectl reads them, with the line of every key.

mod encoding;
mod tree;

use std::fmt;

use serde_json::Value;

use super::text::one_line;

pub const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct DocumentError {
    pub line: usize,
    pub cause: String,
}

impl DocumentError {
    pub fn new(line: usize, cause: impl fmt::Display) -> Self {
        Self {
            line,
            cause: one_line(&cause.to_string(), 600),
        }
    }
}

/// A value, and the line that it, or the key that holds it, is on.
#[derive(Clone, Debug)]
pub struct Located {
    pub line: usize,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Scalar(Value),
    List(Vec<Located>),
    Map(Vec<(super::Str, Located)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum RepeatedKeys {
    /// As kubectl and Helm do.
    LastWins,
    Refused,
}

impl Located {
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.content {
            Content::Map(entries) => entries
                .iter()
                .find(|(name, _)| name == key)
                .map(|(_, value)| value),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// The list under `items`, or else the document itself.
    pub fn into_items(self) -> Vec<Self> {
        match self.content {
            Content::List(items) => items,
            Content::Map(entries) => entries
                .into_iter()
                .filter(|(key, _)| key == "items")
                .flat_map(|(_, list)| list.into_items())
                .collect(),
            Content::Scalar(_) => Vec::new(),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.as_str(), value.to_json()))
                .collect(),
        }
    }

    /// The line of a path such as `spec.containers[0].limits.nvidia.com/gpu`, or of as much as exists.
    pub fn line_of(&self, path: &str) -> usize {
        let path = path.trim_start_matches('.');
        let step = match &self.content {
            Content::List(items) => path.strip_prefix('[').and_then(|rest| {
                let (index, rest) = rest.split_once(']')?;
                Some((items.get(index.parse::<usize>().ok()?)?, rest))
            }),
            Content::Map(entries) => entries
                .iter()
                .filter_map(|(key, value)| Some((value, path.strip_prefix(key.as_str())?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(_, rest)| rest.len()),
            Content::Scalar(_) => None,
        };
        step.map_or(self.line, |(child, rest)| child.line_of(rest))
    }
}

/// Removes `null`s, which to Kubernetes mean "not set".
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Every document that is not empty.
pub fn parse(bytes: &[u8], repeated: RepeatedKeys) -> Result<Vec<Located>, DocumentError> {
    if bytes.len() > MAX_BYTES {
        return Err(DocumentError::new(
            1,
            format!("the input is larger than {} MiB", MAX_BYTES >> 20),
        ));
    }
    let text = encoding::decode(bytes)?;
    let mut documents = Vec::new();
    let mut lines_before = 0;
    for part in json_values(&text).unwrap_or_else(|| vec![&text]) {
        tree::read(part, lines_before, repeated, &mut documents)
            .map_err(|error| blame_template(&text, error))?;
        lines_before += part.bytes().filter(|byte| *byte == b'\n').count();
    }
    Ok(documents)
}

/// JSON values one after another, as `jq` prints them, which is not YAML until it is split.
fn json_values(text: &str) -> Option<Vec<&str>> {
    text.trim_start().starts_with('{').then_some(())?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        parts.push(&text[start..stream.byte_offset()]);
        start = stream.byte_offset();
    }
    Some(parts)
}

pub const UNRENDERED: &str =
    "this is a template that has not been rendered; check the output of helm template instead";

/// A template's braces derail the parser on their line or just after it.
fn blame_template(text: &str, error: DocumentError) -> DocumentError {
    let mut near = (1..)
        .zip(text.lines())
        .take(error.line)
        .skip(error.line.saturating_sub(2));
    let is_action = |line: &str| {
        line.contains("{{") && line.contains("}}") && !line.trim_start().starts_with('#')
    };
    near.find(|(_, line)| is_action(line))
        .map_or(error, |(line, _)| DocumentError::new(line, UNRENDERED))
}

#[cfg(test)]
mod tests;
