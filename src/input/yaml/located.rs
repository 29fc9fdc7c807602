//! A YAML or JSON value that knows the line of each of its parts.

use std::fmt;

use serde_json::Value;

use crate::model::Str;
use crate::model::text::one_line;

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

/// A value with its line. For a value in a map, that is the line of its key.
#[derive(Clone, Debug)]
pub struct Located {
    pub line: usize,
    pub(super) content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Scalar(Value),
    /// An unquoted boolean, with its spelling, such as `yes`.
    Boolean(bool, Str),
    List(Vec<Located>),
    Map(Vec<(Str, Located)>),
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

    pub fn items(&self) -> Option<&[Self]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries of a map. Any other value has none.
    pub fn entries(&self) -> impl Iterator<Item = &(Str, Self)> {
        match &self.content {
            Content::Map(entries) => entries.iter(),
            _ => [].iter(),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// Whether any map within has a list of maps under this key.
    pub fn has_list_of_maps(&self, key: &str) -> bool {
        match &self.content {
            Content::Scalar(_) | Content::Boolean(..) => false,
            Content::List(items) => items.iter().any(|item| item.has_list_of_maps(key)),
            Content::Map(entries) => entries.iter().any(|(name, value)| match &value.content {
                Content::List(items) if name == key => items.iter().any(Self::is_map),
                _ => value.has_list_of_maps(key),
            }),
        }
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
            Content::Scalar(_) | Content::Boolean(..) => Vec::new(),
        }
    }

    pub fn to_json(&self) -> Value {
        self.to_json_quoting(&[])
    }

    /// The value as it would be if the booleans that are spelt like one of `words` were in quotes.
    pub fn to_json_quoting(&self, words: &[&str]) -> Value {
        match &self.content {
            Content::Boolean(_, word) if words.contains(&word.as_str()) => word.as_str().into(),
            Content::Boolean(value, _) => (*value).into(),
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items
                .iter()
                .map(|item| item.to_json_quoting(words))
                .collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.as_str(), value.to_json_quoting(words)))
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
            Content::Scalar(_) | Content::Boolean(..) => None,
        };
        step.map_or(self.line, |(child, rest)| child.line_of(rest))
    }
}
