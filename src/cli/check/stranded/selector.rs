//! Parses a label selector as kubectl's `-l` takes it.

use crate::model::Str;
use crate::model::k8s::selector::{Operator, Requirement};

pub fn parse(text: &str) -> Result<Vec<Requirement>, String> {
    let mut is_in_list = false;
    let terms = text.split(|c| {
        is_in_list = c == '(' || (is_in_list && c != ')');
        c == ',' && !is_in_list
    });
    let parsed = terms.map(|term| {
        requirement(term.trim()).ok_or_else(|| {
            format!("\"{term}\" is not part of a label selector; write key=value, key!=value, key, !key or key in (a,b)")
        })
    });
    parsed.collect()
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((start, list)) = term.split_once('(') {
        let (key, word) = start.trim().rsplit_once(' ')?;
        let operator = [("in", Operator::In), ("notin", Operator::NotIn)]
            .into_iter()
            .find(|(name, _)| *name == word)?;
        (
            key,
            operator.1,
            list.strip_suffix(')')?.split(',').collect(),
        )
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = term.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    let word = |text: &str| {
        let is_plain = text
            .trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        is_plain.then(|| Str::from(text.trim()))
    };
    Some(Requirement {
        key: word(key).filter(|key| !key.is_empty())?,
        operator,
        values: values.into_iter().map(word).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_and_anything_else_is_refused() {
        let all = parse("a=1, b==2,c != 3,d,!e,f in (4, 5),g notin (6),h=").unwrap();
        assert_eq!(
            Vec::from_iter(all.iter().map(Requirement::to_string)).join("; "),
            "a=1; b=2; c NotIn [3]; d Exists; e DoesNotExist; f In [4, 5]; g NotIn [6]; h="
        );
        for wrong in [
            "", "a,", "=1", "a b", "a in (1", "a of (1)", "a=1=2", "a: 1",
        ] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
