//! What an unquoted or tagged scalar is, by the YAML 1.1 rules that Kubernetes' tools follow.

use base64::Engine;
use serde_json::Value;

pub fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

/// `tag` names one of YAML's standard tags, such as `int`. With any other tag the scalar is a string.
pub fn tagged(text: &str, tag: Option<&str>) -> Value {
    match tag {
        Some("int" | "float" | "bool" | "null") => plain(text),
        Some("binary") => {
            let digits: String = text.split_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD.decode(digits);
            bytes.map_or_else(
                |_| text.into(),
                |bytes| String::from_utf8_lossy(&bytes).into(),
            )
        }
        _ => text.into(),
    }
}

fn number(text: &str) -> Option<Value> {
    let text = match text.bytes().next()? {
        b'.' => text.to_owned(),
        b'+' | b'-' | b'0'..=b'9' => text.replace('_', ""),
        _ => return None,
    };
    whole(&text).or_else(|| {
        let float = text.parse::<f64>().ok().filter(|n| n.is_finite())?;
        Some(if float.fract() == 0.0 && float.abs() < 1e15 {
            (float as i64).into()
        } else {
            float.into()
        })
    })
}

fn whole(text: &str) -> Option<Value> {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes
        .into_iter()
        .find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))
        .filter(|(digits, _)| !digits.starts_with(['+', '-']))?;
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}
