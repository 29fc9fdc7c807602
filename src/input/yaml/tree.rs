//! Builds a tree from the parser's events, expanding aliases and merge keys within limits.
//!
//! A YAML library's tree would not do, because it has no line numbers and every finding needs one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, StrInput};
use serde_json::Value;

use super::located::{Content, DocumentError, Located};
use super::scalar;
use crate::model::Str;

const MAX_DEPTH: usize = 100;
/// How many values anchors and aliases may add to one input. 32 bytes of text count as one value.
const MAX_COPIED: usize = 1_000_000;

/// A value takes up to 100 bytes of memory. So a document may have more than this only if it has `BYTES_EACH` for each.
pub const MANY_VALUES: usize = 250_000;
const BYTES_EACH: usize = 10;

/// How many comments with no space before them are accepted. Each costs one more pass over the document.
const MAX_GLUED_COMMENTS: usize = 20;

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    repeated: RepeatedKeys,
    anchors: HashMap<usize, Located>,
    copied: &'a mut usize,
    values_left: usize,
    /// Where a `#` with no space before it stopped the parser.
    glued_comment: Option<usize>,
}

/// kubectl reads the `#b` of `"a"#b` as a comment and the parser refuses it, so this inserts a space and retries.
pub fn read(
    text: &str,
    lines_before: usize,
    repeated: RepeatedKeys,
    copied: &mut usize,
) -> Result<Vec<Located>, DocumentError> {
    let (mut text, mut spaces_left) = (Cow::Borrowed(text), MAX_GLUED_COMMENTS);
    loop {
        let mut options = Options::default();
        options.emit_comments = false;
        let mut reader = Reader {
            parser: Parser::new_from_str_with_options(&text, options),
            lines_before,
            repeated,
            anchors: HashMap::new(),
            copied,
            values_left: MANY_VALUES.max(text.len() / BYTES_EACH),
            glued_comment: None,
        };
        let documents = reader.documents();
        let glued = reader
            .glued_comment
            .filter(|at| spaces_left > 0 && text.is_char_boundary(*at));
        drop(reader);
        let Some(at) = glued else { return documents };
        text.to_mut().insert(at, ' ');
        spaces_left -= 1;
    }
}

/// A value's size as `MAX_COPIED` counts it, and its depth.
fn extent(value: &Located) -> (usize, usize) {
    let fold = |(size, depth): (usize, usize), (s, d): (usize, usize)| (size + s, depth.max(d + 1));
    match &value.content {
        Content::Scalar(scalar) => (1 + scalar.as_str().map_or(0, |text| text.len() / 32), 0),
        Content::Boolean(..) => (1, 0),
        Content::List(items) => items.iter().map(extent).fold((1, 0), fold),
        Content::Map(entries) => entries
            .iter()
            .map(|(key, value)| fold((key.len() / 32, 0), extent(value)))
            .fold((1, 0), |a, b| (a.0 + b.0, a.1.max(b.1))),
    }
}

impl<'a> Reader<'a> {
    fn documents(&mut self) -> Result<Vec<Located>, DocumentError> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (event, line) if event.is_node() => {
                    self.count_value(line)?;
                    let document = self.value(event, line, 0)?;
                    if !matches!(document.content, Content::Scalar(Value::Null)) {
                        documents.push(document);
                    }
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), DocumentError> {
        loop {
            match self.parser.next() {
                None => return Ok((Event::StreamEnd, self.lines_before)),
                Some(Err(error)) => {
                    if matches!(error.kind(), ErrorKind::CommentNotSeparated) {
                        self.glued_comment = error.marker().byte_offset();
                    }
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

    fn count_value(&mut self, line: usize) -> Result<(), DocumentError> {
        let cause = || {
            format!(
                "this document has over {MANY_VALUES} values, and more than one for each {BYTES_EACH} bytes"
            )
        };
        let left = self.values_left.checked_sub(1);
        self.values_left = left.ok_or_else(|| DocumentError::new(line, cause()))?;
        Ok(())
    }

    fn charge(
        &mut self,
        (size, height): (usize, usize),
        line: usize,
        depth: usize,
    ) -> Result<(), DocumentError> {
        *self.copied += size;
        if *self.copied > MAX_COPIED {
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
            Event::Scalar(text, _, _, Some(tag)) => Content::Scalar(scalar::tagged(
                &text,
                tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(),
            )),
            Event::Scalar(text, ScalarStyle::Plain, ..) => match scalar::plain(&text) {
                Value::Bool(value) => Content::Boolean(value, text.into()),
                other => Content::Scalar(other),
            },
            Event::Scalar(text, ..) => Content::Scalar(text.into_owned().into()),
            Event::SequenceStart(..) => {
                let mut items = Vec::new();
                while let Some((event, line)) =
                    Some(self.next()?).filter(|(event, _)| event.is_node())
                {
                    self.count_value(line)?;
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

    /// `None` is the merge key. To kubectl, the key `on` is "true" and `0x10` is "16".
    fn key(
        &mut self,
        event: Event<'a>,
        line: usize,
        depth: usize,
    ) -> Result<Option<Str>, DocumentError> {
        let written = event.scalar().map(|(text, style)| (Str::from(text), style));
        match (self.value(event, line, depth)?.content, written) {
            (_, Some((text, ScalarStyle::Plain))) if text == "<<" => Ok(None),
            (_, Some((text, _))) if self.repeated == RepeatedKeys::Refused => Ok(Some(text)),
            (Content::Scalar(Value::String(text)), _) => Ok(Some(text.into())),
            (Content::Boolean(value, _), _) => Ok(Some(value.to_string().into())),
            (Content::Scalar(other), _) if !other.is_null() => Ok(Some(other.to_string().into())),
            _ => Err(DocumentError::new(line, "a key must be text")),
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Str, Located)>, DocumentError> {
        // If a key is repeated, its last entry in this list wins.
        let (mut entries, mut own_keys) = (Vec::new(), HashSet::new());
        let is_strict = self.repeated == RepeatedKeys::Refused;
        while let Some((event, line)) = Some(self.next()?).filter(|(event, _)| event.is_node()) {
            self.count_value(line)?;
            let key = self.key(event, line, depth)?;
            let (event, value_line) = self.next()?;
            let value = Located {
                line,
                ..self.value(event, value_line, depth)?
            };
            match key {
                Some(key) if is_strict && !own_keys.insert(key.clone()) => {
                    return Err(DocumentError::new(
                        line,
                        format!("the key \"{key}\" is given twice"),
                    ));
                }
                Some(key) => entries.push((key, value)),
                // In YAML a map's keys win over merged ones. In kubectl a merge replaces earlier keys.
                None => entries.extend(
                    merged(value)?
                        .into_iter()
                        .filter(|(key, _)| !own_keys.contains(key)),
                ),
            }
        }
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.shrink_to_fit();
        Ok(entries)
    }
}

/// The entries that `<<` brings, ordered so that later ones win.
fn merged(value: Located) -> Result<Vec<(Str, Located)>, DocumentError> {
    let (line, mut entries) = (value.line, Vec::new());
    let sources = match value.content {
        Content::List(sources) => sources,
        _ => vec![value],
    };
    for source in sources.into_iter().rev() {
        match source.content {
            Content::Map(more) => entries.extend(more),
            _ => return Err(DocumentError::new(line, "<< can merge only maps")),
        }
    }
    Ok(entries)
}

#[derive(Clone, Copy, PartialEq)]
pub enum RepeatedKeys {
    /// For manifests, which are read as kubectl reads them, with its departures from YAML.
    LastWins,
    /// For the policy, where a repeated key is a mistake and keys are always text.
    Refused,
}
