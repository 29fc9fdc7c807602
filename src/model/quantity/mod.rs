//! Resource quantities, with the meaning that the API server gives them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::text::one_line;

/// An exact number of thousandths, the precision to which the API server rounds a resource list.
///
/// Arithmetic saturates at 10^30 units, far past anything that a cluster can hold.
#[derive(Clone, Copy, Debug, Default)]
// The alignment of an `i128` would make each entry of a resource list a third larger.
#[repr(Rust, packed(8))]
pub struct Quantity {
    milli: i128,
    /// Written with `Ki`, `Mi` and so on. Affects only how it prints.
    binary: bool,
}

const MAX_MILLI: i128 = 10_i128.pow(33);
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Debug, thiserror::Error)]
#[error(
    "\"{0}\" is not a quantity; write a number with an optional suffix, such as 500m, 2 or 512Mi"
)]
pub struct BadQuantity(String);

impl Quantity {
    pub const ZERO: Self = Self {
        milli: 0,
        binary: false,
    };
    pub const MEBIBYTE: Self = Self {
        milli: 1000 << 20,
        binary: true,
    };

    pub fn from_milli(milli: i128) -> Self {
        Self {
            milli: milli.clamp(-MAX_MILLI, MAX_MILLI),
            binary: false,
        }
    }

    pub fn whole(units: i64) -> Self {
        Self::from_milli(i128::from(units) * 1000)
    }

    pub fn milli(self) -> i128 {
        self.milli
    }

    pub fn is_positive(self) -> bool {
        self.milli > 0
    }

    /// The integer that the scheduler compares: millicores for cpu, else whole units, rounded up.
    pub fn scheduler_units(self, resource: &str) -> i64 {
        let units = if resource == "cpu" {
            self.milli
        } else {
            (self.milli + 999).div_euclid(1000)
        };
        i64::try_from(units).unwrap_or(if units < 0 { i64::MIN } else { i64::MAX })
    }

    pub fn from_scheduler_units(resource: &str, units: i64) -> Self {
        match resource {
            "cpu" => Self::from_milli(units.into()),
            _ => Self {
                binary: units % 1024 == 0,
                ..Self::whole(units)
            },
        }
    }

    /// The shortest exact spelling, as a number and a suffix.
    pub fn parts(self) -> (i128, &'static str) {
        let (mut number, base, suffixes): (i128, i128, &[&'static str]) = match self.milli() {
            0 => return (0, ""),
            milli if self.binary && milli % 1_024_000 == 0 => (milli / 1000, 1024, &BINARY),
            milli => (milli, 1000, &DECIMAL),
        };
        let mut step = 0;
        while number % base == 0 && step + 1 < suffixes.len() {
            number /= base;
            step += 1;
        }
        (number, suffixes[step])
    }

    /// The plain decimal number: `10,000,000` or `0.01`.
    pub fn spelled_out(self) -> String {
        let digits = (self.milli.abs() / 1000).to_string();
        let mut out = String::from(if self.milli < 0 { "-" } else { "" });
        for (i, digit) in digits.chars().enumerate() {
            if i > 0 && (digits.len() - i).is_multiple_of(3) {
                out.push(',');
            }
            out.push(digit);
        }
        if self.milli % 1000 != 0 {
            out.push_str(format!(".{:03}", self.milli.abs() % 1000).trim_end_matches('0'));
        }
        out
    }

    fn combined(self, other: Self, milli: i128) -> Self {
        Self {
            binary: if self.milli == 0 {
                other.binary
            } else {
                self.binary
            },
            ..Self::from_milli(milli)
        }
    }
}

/// The powers of ten and of two that a suffix stands for.
fn scale(suffix: &str) -> Option<(i64, u32)> {
    if let Some(step) = DECIMAL.iter().position(|s| *s == suffix) {
        return Some((step as i64 * 3 - 3, 0));
    }
    if let Some(step) = BINARY.iter().position(|s| *s == suffix) {
        return Some((0, step as u32 * 10));
    }
    match suffix {
        "n" => Some((-9, 0)),
        "u" => Some((-6, 0)),
        // The API server reads 64 bits of exponent and keeps 32.
        _ => Some((
            i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32),
            0,
        )),
    }
}

/// `digits * 2^twos * 10^place`, rounded up, by long multiplication so that no digit is lost.
fn magnitude(mut digits: impl Iterator<Item = u8>, twos: u32, mut place: i64) -> i128 {
    let (mut total, mut carry, mut inexact) = (0_i128, 0_u64, false);
    loop {
        match digits.next() {
            Some(digit) => carry += u64::from(digit - b'0') << twos,
            None if carry == 0 => return (total + i128::from(inexact)).min(MAX_MILLI),
            None => {}
        }
        match (carry % 10, place) {
            (0, _) => {}
            (_, ..0) => inexact = true,
            (digit, 0..33) => total += i128::from(digit) * 10_i128.pow(place as u32),
            _ => return MAX_MILLI,
        }
        carry /= 10;
        place += 1;
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(spelling: &str) -> Result<Self, BadQuantity> {
        let bad = || BadQuantity(one_line(spelling, 60));
        let text = spelling.trim_matches(' ');
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let (tens, twos) = scale(suffix).ok_or_else(bad)?;
        // A suffix with no digits, such as "Mi", is zero to the API server, except at these extremes.
        if text.is_empty() || (whole.is_empty() && fraction.is_empty() && (tens < -9 || twos > 40))
        {
            return Err(bad());
        }
        let digits = whole.bytes().chain(fraction.bytes()).rev();
        let mut milli = magnitude(digits, twos, tens + 3 - fraction.len() as i64);
        if twos > 0 {
            milli = milli.min(i128::from(i64::MAX) * 1000);
        }
        Ok(Self {
            milli: if text.starts_with('-') { -milli } else { milli },
            binary: twos > 0,
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, suffix) = self.parts();
        write!(f, "{number}{suffix}")
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.milli == other.milli
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.milli().cmp(&other.milli())
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combined(other, self.milli + other.milli)
    }
}

impl Sub for Quantity {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combined(other, self.milli - other.milli)
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;
    fn mul(self, times: i64) -> Self {
        self.combined(self, self.milli.saturating_mul(times.into()))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Spelling;
        impl Visitor<'_> for Spelling {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 500m, 2 or 512Mi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_i64<E: de::Error>(self, n: i64) -> Result<Quantity, E> {
                Ok(Quantity::whole(n))
            }
            fn visit_u64<E: de::Error>(self, n: u64) -> Result<Quantity, E> {
                Ok(Quantity::from_milli(i128::from(n) * 1000))
            }
            // A bare `0.1` arrives as a float, for kubectl too. Its shortest decimal form is what was typed.
            fn visit_f64<E: de::Error>(self, n: f64) -> Result<Quantity, E> {
                self.visit_str(&n.to_string())
            }
        }
        deserializer.deserialize_any(Spelling)
    }
}

#[cfg(test)]
mod tests;
