//! YAML and JSON as people save them, read the way kubectl reads them, with the line of every key.
//!
//! `tree` builds a `Located` value from the parser's events, and `scalar` decides what an unquoted word means. A value
//! that is kept for long is `Packed`.

mod located;
mod packed;
mod scalar;
mod tree;

use std::borrow::Cow;

pub use self::located::{DocumentError, Located};
pub use self::packed::Packed;
pub use self::tree::{MANY_VALUES, RepeatedKeys};

pub const MAX_BYTES: usize = 64 << 20;

/// Reads every document that is not empty.
pub fn parse(bytes: &[u8], repeated: RepeatedKeys) -> Result<Vec<Located>, DocumentError> {
    let mut documents = Vec::new();
    for_each_document(bytes, repeated, |document| {
        documents.push(document);
        Ok(())
    })?;
    Ok(documents)
}

/// Like `parse`, but holds only one document at a time.
pub fn for_each_document(
    bytes: &[u8],
    repeated: RepeatedKeys,
    mut each: impl FnMut(Located) -> Result<(), DocumentError>,
) -> Result<(), DocumentError> {
    if bytes.len() > MAX_BYTES {
        return Err(DocumentError::new(
            1,
            format!("the input is larger than {} MiB", MAX_BYTES >> 20),
        ));
    }
    let text = decode(bytes)?;
    let (mut lines_before, mut copied) = (0, 0);
    let json = json_values(&text);
    let is_json = json.is_some();
    let parts = json.unwrap_or_else(|| match repeated {
        RepeatedKeys::LastWins => yaml_documents(&text),
        RepeatedKeys::Refused => vec![&text],
    });
    for part in parts {
        let yaml = if is_json {
            json_as_yaml(part)
        } else {
            part.into()
        };
        let read = tree::read(&yaml, lines_before, repeated, &mut copied);
        for document in read.map_err(|error| point_at_template(&text, error))? {
            each(document)?;
        }
        lines_before += part.bytes().filter(|byte| *byte == b'\n').count();
    }
    Ok(())
}

/// Like kubectl, this reads UTF-8 unless a byte order mark says UTF-16.
fn decode(bytes: &[u8]) -> Result<String, DocumentError> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = text
            .lines()
            .take_while(|line| !line.contains('\u{fffd}'))
            .count()
            + 1;
        let cause = format!(
            "this is not valid {}; save the file as UTF-8",
            encoding.name()
        );
        return Err(DocumentError::new(line, cause));
    }
    // Files joined with `cat` keep their byte order marks. YAML allows that, but the parser does not.
    Ok(text.replace("\n\u{feff}", "\n"))
}

/// Splits JSON values that follow one another, as `jq` prints them. kubectl accepts that; YAML does not.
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

/// Escapes the few characters that a JSON string may hold and a YAML string may not.
fn json_as_yaml(json: &str) -> Cow<'_, str> {
    let is_banned = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if !json.contains(is_banned) {
        return json.into();
    }
    let escaped = |c: char| {
        if is_banned(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    json.chars().map(escaped).collect()
}

/// kubectl cuts a file at its `---` lines before it parses anything, so `---#` separates documents too.
fn yaml_documents(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        let rest = line.strip_prefix("---").map(str::trim);
        if rest
            .is_some_and(|rest| rest.is_empty() || (rest.starts_with('#') && !rest.contains('\r')))
        {
            parts.push(&text[start..at]);
            start = at + line.trim_end_matches('\n').len();
        }
        at += line.len();
    }
    parts.push(&text[start..]);
    parts
}

pub const UNRENDERED: &str =
    "this is a template that has not been rendered; check the output of helm template instead";

/// If the error is on a line with `{{ }}`, or just after one, the likely cause is an unrendered template.
fn point_at_template(text: &str, error: DocumentError) -> DocumentError {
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
