//! Parser events to a tree: anchors, merge keys, YAML 1.1 scalars, and the limits on all of them.
//!
//! A YAML library's own tree has no lines, and every finding is reported with one.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::located::{Content, DocumentError, Located};
use crate::model::Str;

const MAX_DEPTH: usize = 100;
/// What anchors and aliases may add to one input, in values; 32 bytes of text count as one.
const MAX_COPIED: usize = 1_000_000;

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    repeated: RepeatedKeys,
    anchors: HashMap<usize, Located>,
    copied: usize,
}

pub fn read(
    text: &str,
    lines_before: usize,
    repeated: RepeatedKeys,
    into: &mut Vec<Located>,
) -> Result<(), DocumentError> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader {
        parser,
        lines_before,
        repeated,
        anchors: HashMap::new(),
        copied: 0,
    };
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (event, line) if event.is_node() => {
                let document = reader.value(event, line, 0)?;
                if !matches!(document.content, Content::Scalar(Value::Null)) {
                    into.push(document);
                }
            }
            _ => {}
        }
    }
}

/// How much a value weighs against `MAX_COPIED`, and how deep it is.
fn extent(value: &Located) -> (usize, usize) {
    let fold = |(size, depth): (usize, usize), (s, d): (usize, usize)| (size + s, depth.max(d + 1));
    match &value.content {
        Content::Scalar(scalar) => (1 + scalar.as_str().map_or(0, |text| text.len() / 32), 0),
        Content::List(items) => items.iter().map(extent).fold((1, 0), fold),
        Content::Map(entries) => entries
            .iter()
            .map(|(key, value)| fold((key.len() / 32, 0), extent(value)))
            .fold((1, 0), |a, b| (a.0 + b.0, a.1.max(b.1))),
    }
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), DocumentError> {
        loop {
            match self.parser.next() {
                None => return Ok((Event::StreamEnd, self.lines_before)),
                Some(Err(error)) => {
                    let line = self.lines_before + error.marker().line();
                    return Err(DocumentError::new(
                        line,
                        format!("not valid YAML: {}", error.info()),
                    ));
                }
                Some(Ok((event, span))) => {
                    if event.is_node()
                        || matches!(
                            event,
                            Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd
                        )
                    {
                        return Ok((event, self.lines_before + span.start.line()));
                    }
                }
            }
        }
    }

    fn charge(
        &mut self,
        (size, height): (usize, usize),
        line: usize,
        depth: usize,
    ) -> Result<(), DocumentError> {
        self.copied += size;
        if self.copied > MAX_COPIED {
            return Err(DocumentError::new(
                line,
                format!("aliases expand to more than {MAX_COPIED} values"),
            ));
        }
        if depth + height > MAX_DEPTH {
            return Err(DocumentError::new(
                line,
                format!("nested more than {MAX_DEPTH} levels deep"),
            ));
        }
        Ok(())
    }

    fn value(
        &mut self,
        event: Event<'a>,
        line: usize,
        depth: usize,
    ) -> Result<Located, DocumentError> {
        self.charge((0, 0), line, depth)?;
        let anchor = event.anchor_id();
        let content = match event {
            Event::Scalar(text, ScalarStyle::Plain, _, tag)
                if tag.as_ref().is_none_or(|tag| tag.suffix() != "str") =>
            {
                Content::Scalar(plain(&text))
            }
            Event::Scalar(text, ..) => Content::Scalar(text.into_owned().into()),
            Event::SequenceStart(..) => {
                let mut items = Vec::new();
                while let Some((event, line)) =
                    Some(self.next()?).filter(|(event, _)| event.is_node())
                {
                    items.push(self.value(event, line, depth + 1)?);
                }
                items.shrink_to_fit();
                Content::List(items)
            }
            Event::MappingStart(..) => Content::Map(self.entries(depth + 1)?),
            other => {
                let unknown =
                    || DocumentError::new(line, "this alias has no finished anchor before it");
                let id = other.alias_id().ok_or_else(unknown)?;
                self.charge(
                    extent(self.anchors.get(&id).ok_or_else(unknown)?),
                    line,
                    depth,
                )?;
                self.anchors[&id].content.clone()
            }
        };
        let value = Located { line, content };
        if let Some(id) = anchor {
            self.charge(extent(&value), line, 0)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Str, Located)>, DocumentError> {
        let (mut own, mut merged) = (Vec::new(), Vec::new());
        while let Some((event, line)) = Some(self.next()?).filter(|(event, _)| event.is_node()) {
            let written = event.scalar().map(|(text, _)| Str::from(text));
            let key = self.value(event, line, depth)?;
            let key = written
                .or(key.text().map(Str::from))
                .ok_or_else(|| DocumentError::new(line, "a key must be text"))?;
            let (event, value_line) = self.next()?;
            let value = Located {
                line,
                ..self.value(event, value_line, depth)?
            };
            if key != "<<" {
                own.push((key, value));
                continue;
            }
            for source in if value.is_map() {
                vec![value]
            } else {
                value.into_items()
            } {
                match source.content {
                    Content::Map(entries) => merged.extend(entries),
                    _ => return Err(DocumentError::new(line, "<< can merge only maps")),
                }
            }
        }
        let mut seen = HashSet::new();
        if self.repeated == RepeatedKeys::Refused
            && let Some((key, value)) = own.iter().find(|(key, _)| !seen.insert(key))
        {
            return Err(DocumentError::new(
                value.line,
                format!("the key \"{key}\" is given twice"),
            ));
        }
        // The first of each key is kept: own keys from last to first, then merged ones in order.
        own.reverse();
        own.append(&mut merged);
        own.sort_by(|a, b| a.0.cmp(&b.0));
        own.dedup_by(|a, b| a.0 == b.0);
        own.shrink_to_fit();
        Ok(own)
    }
}

/// An unquoted scalar, by the YAML 1.1 rules that Kubernetes' tools follow.
fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.'))
        .then_some(())?;
    let text = text.replace('_', "");
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = prefixed
        .iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(text.strip_prefix(prefix)?, *radix).ok());
    whole.map(Value::from).or_else(|| {
        let float = text.parse::<f64>().ok().filter(|n| n.is_finite())?;
        Some(if float.fract() == 0.0 && float.abs() < 1e15 {
            (float as i64).into()
        } else {
            float.into()
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum RepeatedKeys {
    /// As kubectl and Helm do.
    LastWins,
    Refused,
}
