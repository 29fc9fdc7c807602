//! Prints results, notes and errors. Text from files, objects and logs must go through `safe` first.

use clap::builder::styling::{AnsiColor, Style};
use serde_json::Value;

use crate::client::ApiFailure;
use crate::model::text::one_line;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// Turns text into one line that neither a terminal nor a CI runner will take for a command.
pub fn safe(text: &str) -> String {
    let line = one_line(text, 2000)
        .replace("##", "# #")
        .replace("##", "# #");
    if line.starts_with("::") {
        format!("'{line}")
    } else {
        line
    }
}

/// Colours text. `anstream` drops the colour when the output is not a terminal, or `NO_COLOR` is set.
pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn describe(error: &anyhow::Error) -> String {
    let of_api = error
        .downcast_ref::<kube::Error>()
        .map(ApiFailure::describe);
    of_api.unwrap_or_else(|| format!("{error:#}"))
}

pub fn error(message: &str) {
    anstream::eprintln!("{} {}", paint(BAD, "error:"), safe(message));
}

pub fn note(message: &str) {
    anstream::eprintln!("{} {}", paint(DOUBTFUL, "note:"), safe(message));
}

/// Lays out columns as kubectl does.
pub fn table<'a, Row: IntoIterator<Item = String>>(
    heads: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(heads);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| safe(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

/// Prints one line of JSON, with every string in it made safe.
pub fn json(mut value: Value) {
    fn clean(value: &mut Value) {
        match value {
            Value::String(text) => *text = safe(text),
            Value::Array(items) => items.iter_mut().for_each(clean),
            Value::Object(entries) => {
                let old = std::mem::take(entries).into_iter();
                *entries = old.map(|(key, value)| (safe(&key), value)).collect();
                entries.values_mut().for_each(clean);
            }
            _ => {}
        }
    }
    clean(&mut value);
    anstream::println!("{value}");
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_to_terminals_and_runners_are_disarmed() {
        for text in [
            "\u{1b}]0;x\u{7}",
            " ::error::x",
            "a\n::stop-commands::x",
            "a ###[group]x",
            "##vso[task.complete]",
            "\u{9b}2J",
        ] {
            let line = super::safe(text);
            assert!(
                !line.starts_with("::") && !line.contains("##") && !line.contains(char::is_control),
                "{line:?}"
            );
        }
    }
}
