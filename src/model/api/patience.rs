//! How long a problem may last before the deploy is ended, while nothing is seen to be fixing it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::duration::{self, Duration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    For(Duration),
    Never,
}

impl Patience {
    /// Parses the annotation `plimsoll.dev/patience`. An invalid value means `never`.
    pub fn annotated(text: &str) -> Self {
        text.parse().unwrap_or(Self::Never)
    }

    pub fn limit(self) -> Option<Duration> {
        match self {
            Self::For(limit) => Some(limit),
            Self::Never => None,
        }
    }
}

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "never" => Ok(Self::Never),
            _ => text
                .parse()
                .map(Self::For)
                .map_err(|error| format!("{error}, or never")),
        }
    }
}

impl fmt::Display for Patience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(limit) => limit.fmt(f),
            Self::Never => f.write_str("never"),
        }
    }
}

impl Serialize for Patience {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Patience {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        duration::parse_scalar(deserializer)
    }
}
