//! Keeps `docs/policy.schema.json` equal to the Rust types. `UPDATE_SCHEMA=1` rewrites it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::Policy;
use super::strict::{
    Amounts, CheckedExpression, DeclaredShape, Expression, LabelSelector, NodeShape, StrictSelector,
};
use crate::fit::checks::names;
use crate::model::api::patience::Patience;
use crate::model::duration::Duration;

macro_rules! described {
    ($($kind:ty => $schema:expr;)*) => {$(
        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).into()
            }
            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                $schema(generator)
            }
        }
    )*};
}

described! {
    Duration => |_| json_schema!({"type": "string", "examples": ["30s", "10m", "1h30m", "7d"]});
    Patience => |_| json_schema!({"type": "string", "examples": ["90s", "10m", "never"]});
    Amounts => |_| json_schema!({"type": "object", "additionalProperties": {"type": ["string", "number", "null"]}});
    StrictSelector => LabelSelector::json_schema;
    CheckedExpression => Expression::json_schema;
    NodeShape => DeclaredShape::json_schema;
}

#[test]
fn the_shipped_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy.schema.json");
    let mut schema = schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Policy>();
    for place in [
        "/properties/checks",
        "/definitions/Override/properties/checks",
    ] {
        schema.pointer_mut(place).unwrap()["propertyNames"] = serde_json::json!({"enum": names()});
    }
    let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == current,
        "run this test with UPDATE_SCHEMA=1"
    );
}

#[test]
fn the_reference_shows_the_real_defaults_and_only_valid_examples() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy.md")).unwrap();
    let blocks: Vec<&str> = page
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    let load =
        |text: &str| super::load::from_layers([("docs", text.as_bytes())], &names()).unwrap();
    let shown = crate::input::yaml::parse(
        blocks[0].as_bytes(),
        crate::input::yaml::RepeatedKeys::Refused,
    );
    let keys = |policy: &serde_json::Value| -> Vec<String> {
        let inner = |(key, value): (&String, &serde_json::Value)| {
            format!("{key} {:?}", value.as_object().map(|m| m.len()))
        };
        policy.as_object().unwrap().iter().map(inner).collect()
    };
    assert_eq!(
        keys(&shown.unwrap()[0].to_json()),
        keys(&serde_json::to_value(Policy::default()).unwrap())
    );
    let as_json = |policy: Policy| serde_json::to_value(policy).unwrap();
    assert_eq!(as_json(load(blocks[0])), as_json(Policy::default()));
    assert!(
        blocks.len() > 1
            && blocks[1..]
                .iter()
                .all(|example| load(example) != Policy::default())
    );
}
