//! Fields that are named by a path: `spec.template`, `.spec.template`, or a JSON pointer.

use serde_json::Value;

pub fn pointer(path: &str) -> String {
    if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{}", path.trim_start_matches('.').replace('.', "/"))
    }
}

/// An empty path names nothing.
pub fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return None;
    }
    value
        .pointer(&pointer(path))
        .filter(|found| !found.is_null())
}

pub fn text<'a>(value: &'a Value, path: &str) -> &'a str {
    let found = find(value, path).and_then(Value::as_str);
    found.unwrap_or_default()
}

/// A whole number, which some kinds write as a string.
pub fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Whether a field is there, and is neither false nor empty.
pub fn is_set(value: &Value, path: &str) -> bool {
    find(value, path).is_some_and(|found| match found {
        Value::Bool(is_on) => *is_on,
        Value::String(text) => !text.eq_ignore_ascii_case("false") && text != "0",
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    })
}

/// `path` below `base`, as a message shows it.
pub fn join(base: &str, path: &str) -> String {
    let dotted = pointer(path)[1..].replace('/', ".");
    if base.is_empty() {
        dotted
    } else {
        format!("{base}.{dotted}")
    }
}
