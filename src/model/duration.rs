//! Durations as people write them: `90s`, `1h30m`, `7d`.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::text::one_line;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(SignedDuration);

const LONGEST: Duration = Duration::seconds(100 * 365 * 86_400);

impl Duration {
    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self(end.duration_since(start))
    }

    pub fn as_secs(self) -> i64 {
        self.0.as_secs()
    }

    pub fn has_passed(self, start: Timestamp, now: Timestamp) -> bool {
        Self::between(start, now) >= self
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.saturating_add(self.0).unwrap_or(Timestamp::MAX)
    }

    pub fn std(self) -> std::time::Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = if text == "0" {
            Ok(Span::new())
        } else {
            text.parse::<Span>()
        };
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .map(Self)
            .filter(|duration| (Self::default()..=LONGEST).contains(duration))
            .ok_or_else(|| {
                format!(
                    "\"{}\" is not a duration; write it like 30s, 10m, 2h or 7d",
                    one_line(text, 60)
                )
            })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_secs() {
            seconds if seconds > 0 && seconds % 86_400 == 0 => write!(f, "{}d", seconds / 86_400),
            _ => f.write_str(&format!("{:#}", self.0).replace(' ', "")),
        }
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

/// Parses a number as if it were a string, so that a bare `30` gets the error that shows how to write a duration.
pub(super) fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    value
        .as_str()
        .map_or_else(|| value.to_string().parse(), str::parse)
        .map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_print_as_written() {
        for (text, seconds) in [("0s", 0), ("45s", 45), ("1h30m", 5400), ("7d", 604_800)] {
            assert_eq!(text.parse(), Ok(Duration::seconds(seconds)));
            assert_eq!(Duration::seconds(seconds).to_string(), text);
        }
        for text in ["", "10", "-5m", "soon", "1mo", "999999d"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
