//! A `Located` value as JSON text and a list of lines, which takes about as much memory as its source did.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::located::{Content, Located};

pub struct Packed {
    json: Box<str>,
    /// The line of each value, parents before children. Both kinds of map keep their keys sorted.
    lines: Box<[u32]>,
}

impl Serialize for Located {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Scalar(value) => value.serialize(serializer),
            Content::Boolean(value, _) => value.serialize(serializer),
            Content::List(items) => serializer.collect_seq(items),
            Content::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

fn add_lines(value: &Located, lines: &mut Vec<u32>) {
    lines.push(value.line as u32);
    let entries = value.entries().map(|(_, child)| child);
    for child in value.items().into_iter().flatten().chain(entries) {
        add_lines(child, lines);
    }
}

fn locate(value: Value, lines: &mut impl Iterator<Item = u32>) -> Located {
    let line = lines.next().unwrap_or_default() as usize;
    let content = match value {
        Value::Array(items) => {
            Content::List(items.into_iter().map(|it| locate(it, lines)).collect())
        }
        Value::Object(entries) => Content::Map(
            entries
                .into_iter()
                .map(|(key, it)| (key.into(), locate(it, lines)))
                .collect(),
        ),
        scalar => Content::Scalar(scalar),
    };
    Located { line, content }
}

impl Packed {
    pub fn new(value: &Located) -> Self {
        let mut lines = Vec::new();
        add_lines(value, &mut lines);
        Self {
            json: serde_json::to_string(value)
                .unwrap_or_default()
                .as_str()
                .into(),
            lines: lines.as_slice().into(),
        }
    }

    pub fn values(&self) -> usize {
        self.lines.len()
    }

    pub fn to_json(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub fn unpack(&self) -> Located {
        locate(self.to_json(), &mut self.lines.iter().copied())
    }
}
