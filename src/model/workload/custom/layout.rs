//! Where an object keeps its pod sets, and how many pods each has.

use serde::Deserialize;
use serde_json::Value;

use super::path;
use crate::model::Str;
use crate::model::text::one_line;
use crate::model::workload::gang::Role;

/// Describes one pod set, or with `for_each`, one for each item of a list or map. The other paths then start at the
/// item.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetLayout {
    pub name: Str,
    pub for_each: Str,
    pub name_path: Str,
    pub template_path: Str,
    /// If the template is missing, the set is left out instead of being an error.
    pub optional: bool,
    #[serde(flatten)]
    pub replicas: Count,
    /// The pods of each replica.
    pub times: Count,
    /// If this field is set, the set has no pods.
    pub none_if: Str,
    /// The field that says how many of its pods must run at once.
    pub needed_path: Str,
    /// Its pods do not need each other, so they can run one at a time.
    pub in_turns: bool,
    /// If this field is set, the set waits for other sets, which may have finished by then.
    pub alone_if: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Count {
    pub replicas_path: Str,
    /// One, if not given.
    pub default: Option<i64>,
    pub min_path: Str,
    pub max_path: Str,
    /// A Job's `completions`. It caps the count, and if it exceeds the count, the pods can run one at a time.
    pub completions_path: Str,
    /// If this field is set, one of the pods belongs to another set.
    pub less_one_if: Str,
    /// A value that is not a number counts as missing, instead of being an error.
    #[serde(skip)]
    pub is_lenient: bool,
}

/// The part of an object that the paths of one pod set start from.
pub struct Place<'a> {
    pub value: &'a Value,
    pub path: String,
    pub name: Str,
}

impl Place<'_> {
    fn number(&self, field: &str) -> Result<Option<i64>, String> {
        let Some(found) = path::find(self.value, field) else {
            return Ok(None);
        };
        let number = path::number(found)
            .ok_or_else(|| format!("{} is not a whole number", path::join(&self.path, field)))?;
        Ok(Some(number.clamp(0, i32::MAX.into())))
    }
}

pub struct Size {
    pub count: i64,
    pub count_path: Str,
    pub role: Role,
}

struct Counted {
    count: i64,
    minimum: i64,
    takes_turns: bool,
}

impl Count {
    fn at(&self, place: &Place<'_>) -> Result<Counted, String> {
        let written = match place.number(&self.replicas_path) {
            Err(_) if self.is_lenient => None,
            other => other?,
        };
        let minimum = place.number(&self.min_path)?.unwrap_or(0);
        let maximum = place.number(&self.max_path)?.unwrap_or(i64::MAX);
        let completions = place.number(&self.completions_path)?;
        let elsewhere = i64::from(path::is_set(place.value, &self.less_one_if));
        let wanted = written.or(self.default).unwrap_or(1) - elsewhere;
        let count = wanted.max(minimum).min(maximum);
        Ok(Counted {
            count: count.min(completions.unwrap_or(i64::MAX)),
            minimum,
            takes_turns: completions.is_some_and(|completions| completions > count),
        })
    }
}

impl SetLayout {
    /// Finds the set's places in the object, up to `most` of them.
    pub fn places<'a>(
        &self,
        root: &'a Value,
        root_path: &str,
        most: usize,
    ) -> Result<Vec<Place<'a>>, String> {
        let place = |value, path: String, name: &str| Place {
            value,
            name: one_line(name, 63).into(),
            path,
        };
        if self.for_each.is_empty() {
            return Ok(vec![place(root, root_path.into(), &self.name)]);
        }
        let base = path::join(root_path, &self.for_each);
        match path::find(root, &self.for_each) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => {
                let places = items.iter().enumerate().map(|(index, item)| {
                    let name = path::text(item, &self.name_path);
                    place(item, format!("{base}[{index}]"), name)
                });
                Ok(places.take(most).collect())
            }
            Some(Value::Object(items)) => {
                let places = items
                    .iter()
                    .map(|(key, item)| place(item, format!("{base}.{}", one_line(key, 63)), key));
                Ok(places.take(most).collect())
            }
            Some(_) => Err(format!("{base} is neither a list nor a map")),
        }
    }

    pub fn size(&self, place: &Place<'_>, is_autoscaled: bool) -> Result<Size, String> {
        let (replicas, times) = (self.replicas.at(place)?, self.times.at(place)?);
        let has_count = !self.replicas.replicas_path.is_empty();
        let least = if self.in_turns || replicas.takes_turns || times.takes_turns {
            Some(1)
        } else if is_autoscaled && has_count {
            Some(replicas.minimum * times.count)
        } else {
            place.number(&self.needed_path)?
        };
        let is_off = path::is_set(place.value, &self.none_if);
        let count = if is_off {
            0
        } else {
            replicas.count * times.count
        };
        let count_path =
            has_count.then(|| path::join(&place.path, self.count_field(&replicas, &times)));
        Ok(Size {
            count_path: count_path.unwrap_or_default().into(),
            count: count.min(i32::MAX.into()),
            role: Role {
                least: least.map(|least| least.try_into().unwrap_or(u32::MAX)),
                is_alone: path::is_set(place.value, &self.alone_if),
            },
        })
    }

    /// The field that a user should lower to get fewer pods.
    fn count_field(&self, replicas: &Counted, times: &Counted) -> &str {
        if replicas.count == 1 && times.count > 1 {
            &self.times.replicas_path
        } else if replicas.count > 0 && replicas.count == replicas.minimum {
            &self.replicas.min_path
        } else {
            &self.replicas.replicas_path
        }
    }
}
