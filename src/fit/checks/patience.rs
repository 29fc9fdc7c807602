//! `patience`: the annotation `plimsoll.dev/patience` cannot be read.

use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::Finding;
use crate::fit::inputs::object::JudgedObject;
use crate::model::api::patience::Patience;
use crate::model::names;
use crate::model::text::one_line;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "patience",
    default: Action::Warn,
    needs: &[],
    runs_on: &[RunsOn::Object(find)],
    traits: &[],
};

fn find(object: &JudgedObject<'_>, found: &mut Vec<Finding>) {
    let written = object.annotation(names::PATIENCE);
    if let Some(text) = written.filter(|text| text.parse::<Patience>().is_err()) {
        let finding = Finding::new(
            format!(
                "{} is \"{}\", which is not a duration, so it means never",
                names::PATIENCE,
                one_line(text, 40)
            ),
            format!("metadata.annotations.{}", names::PATIENCE),
            "write it like 30s or 10m, or never",
        );
        found.push(finding.unproved());
    }
}
