//! Reads the tail of a failed container's log for signs of what caused the failure.
//!
//! A log is evidence against a deploy only if it shows a specific error in the program or its settings, such as an
//! unknown flag. Any sign that the program waits for something else cancels that, because ending a good deploy is
//! far worse than letting a doomed one run. Words such as "Error" or "panic" show nothing by themselves. Neither
//! does a nil pointer or a `TypeError`, which is how a careless program fails when a service gives it no answer.
//! The phrases are in [`super::signs`].

use super::dependency::Dependency;
use super::signs::{Meaning, SIGNS};

/// How many of the last messages may show the error that ended the program. It evidently survived
/// an error that it printed before these.
const LAST_MESSAGES: usize = 8;

/// Why a container failed, according to its log. This holds none of the log's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Nothing,
    OwnError,
    Waiting(Dependency),
}

/// Reads a log. A sign of waiting anywhere in it overrides an error in the program.
pub fn read(log: &str) -> Reading {
    let messages = messages(log);
    if let Some(dependency) = awaited(&messages) {
        return Reading::Waiting(dependency);
    }
    let in_doubt = messages.iter().any(|message| message.has(Meaning::Doubt));
    if !in_doubt && ends_in_own_error(&messages) {
        Reading::OwnError
    } else {
        Reading::Nothing
    }
}

/// The first dependency in `SIGNS` that any message shows.
fn awaited(messages: &[Message]) -> Option<Dependency> {
    let by_phrase = SIGNS.iter().find_map(|&(meaning, phrases)| {
        messages
            .iter()
            .find_map(|message| message.awaits(meaning, phrases))
    });
    by_phrase.or_else(|| messages.iter().find_map(Message::http_refusal))
}

fn ends_in_own_error(messages: &[Message]) -> bool {
    let last_first = messages.iter().rev().take(LAST_MESSAGES);
    last_first.enumerate().any(|(later_messages, message)| {
        // Healthy programs print "SENTRY_DSN is not set" too, and then carry on.
        let is_fatal = later_messages == 0 || message.has(Meaning::Severe);
        let shown = message.has(Meaning::OwnError) || (is_fatal && message.has_bad_setting());
        shown && !message.has(Meaning::Survived)
    })
}

/// The lines of a log without its help text, stack frames and quoted source code. Those mention
/// time-outs, locks and required settings whatever went wrong.
fn messages(log: &str) -> Vec<Message> {
    let mut messages = Vec::new();
    // The indentation of a flag or a Python frame. What is indented further belongs to it.
    let mut entry_indent = None;
    let mut in_usage = false;
    let mut lines = log.lines().map(without_colours).peekable();
    while let Some(line) = lines.next() {
        let text = line.trim();
        // Node quotes the line of source code that threw, and underlines it.
        let is_source = lines.next_if(|next| is_underline(next)).is_some();
        if text.is_empty() || is_source {
            continue;
        }
        let indent = indentation(&line);
        if entry_indent.is_some_and(|entry| indent > entry) {
            continue;
        }
        let is_entry = describes_flag(text) || text.starts_with("File \"");
        entry_indent = is_entry.then_some(indent);
        if is_entry || is_stack_frame(text, indent) {
            continue;
        }
        let message = Message::new(text);
        let is_heading = text.ends_with(':') && !message.has(Meaning::Failure);
        in_usage = message.words.starts_with("usage:")
            || message.words.starts_with("usage of ")
            || (in_usage && (indent > 0 || is_heading));
        if !in_usage {
            messages.push(message);
        }
    }
    messages
}

/// Removes a terminal's escape sequences, which would join the word that follows them.
fn without_colours(line: &str) -> String {
    let mut parts = line.split('\x1b');
    let first = parts.next().unwrap_or_default();
    let rest = parts.filter_map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()));
    rest.fold(first.to_owned(), |line, (_, text)| line + text)
}

fn is_underline(line: &str) -> bool {
    line.contains('^') && line.chars().all(|c| c == '^' || c.is_whitespace())
}

fn indentation(line: &str) -> usize {
    line.chars()
        .take_while(|c| c.is_whitespace())
        .map(|c| if c == '\t' { 8 } else { 1 })
        .sum()
}

/// Whether the text starts as `--timeout duration` or `-v, --verbose` does. A message such as
/// `-bash: foo: command not found` has a colon after its first word.
fn describes_flag(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let name = first.strip_prefix("--").or_else(|| first.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '['))
        && !first.ends_with(':')
}

fn is_stack_frame(text: &str, indent: usize) -> bool {
    let jvm_node_or_dotnet = indent > 0 && text.starts_with("at ");
    let ruby = text.starts_with("from ") && text.contains(":in ");
    let go_file = indent > 0 && text.contains(".go:") && text.split(' ').count() <= 2;
    let go_function = text.ends_with(')')
        && text
            .split_once('(')
            .is_some_and(|(name, _)| name.contains('.') && !name.contains([' ', ':']))
        && !text.contains(['\'', '"']);
    jvm_node_or_dotnet || ruby || go_file || go_function
}

/// One line that the program printed.
struct Message {
    /// The line in the form that phrases have: split at camel case, and in lower case.
    words: String,
    /// Whether it holds a name such as `DATABASE_URL`.
    names_variable: bool,
}

impl Message {
    fn new(text: &str) -> Self {
        let mut words = String::with_capacity(text.len());
        let mut previous = ' ';
        for c in text.chars() {
            if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
                words.push(' ');
            }
            words.push(c.to_ascii_lowercase());
            previous = c;
        }
        for harmless in phrases(Meaning::Harmless) {
            words = words.replace(harmless, "");
        }
        let names_variable = text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .any(is_variable);
        Self {
            words,
            names_variable,
        }
    }

    fn has(&self, meaning: Meaning) -> bool {
        phrases(meaning).any(|phrase| holds(&self.words, phrase))
    }

    /// The dependency that this message shows, according to one group of `SIGNS`.
    fn awaits(&self, meaning: Meaning, phrases: &[&str]) -> Option<Dependency> {
        let found = || phrases.iter().any(|phrase| holds(&self.words, phrase));
        match meaning {
            Meaning::Waiting(dependency) => found().then_some(dependency),
            Meaning::Topic(dependency) => {
                let raised = phrases.iter().any(|word| stands_alone(&self.words, word));
                (raised && self.has(Meaning::Failure)).then_some(dependency)
            }
            _ => None,
        }
    }

    /// The dependency that an HTTP error shows, as in "request failed with status code 503".
    fn http_refusal(&self) -> Option<Dependency> {
        let words: Vec<&str> = self
            .words
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        words
            .windows(2)
            .filter(|pair| phrases(Meaning::BeforeStatus).any(|word| word == pair[0]))
            .find_map(|pair| match pair[1].parse::<u16>().ok()? {
                401 | 403 | 407 => Some(Dependency::Credentials),
                400..=599 => Some(Dependency::FailingServer),
                _ => None,
            })
    }

    /// Whether it names a setting and says what is wrong with it. An error code such as
    /// `MISSING_REPLICA` only seems to do both.
    fn has_bad_setting(&self) -> bool {
        (self.names_variable || self.has(Meaning::Setting))
            && phrases(Meaning::BadSetting).any(|phrase| stands_alone(&self.words, phrase))
    }
}

fn is_variable(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
        && word.contains('_')
        && !word.contains(|c: char| c.is_ascii_lowercase())
}

fn phrases(meaning: Meaning) -> impl Iterator<Item = &'static str> {
    SIGNS
        .iter()
        .filter(move |(group, _)| *group == meaning)
        .flat_map(|(_, phrases)| phrases.iter().copied())
}

/// Whether the text holds the phrase as whole words. A `*` in the phrase stands for any text.
fn holds(text: &str, phrase: &str) -> bool {
    phrase
        .split('*')
        .try_fold(text, |rest, part| {
            occurrences(rest, part).next().map(|(_, after)| after)
        })
        .is_some()
}

/// Whether the word occurs other than within a flag, a path, a longer name or an assignment, such
/// as `--timeout`, `/lib/timeout.rb`, `READ_TIMEOUT`, `timeout=30s` or `timeout: 30s`.
fn stands_alone(text: &str, word: &str) -> bool {
    occurrences(text, word).any(|(before, after)| {
        let value = after.trim_start_matches(['"', ':', ' ']);
        let has_duration = word == "timeout" && value.starts_with(|c: char| c.is_ascii_digit());
        !before.ends_with(['-', '_', '/'])
            && !after.starts_with(['-', '_', '/', '='])
            && !has_duration
    })
}

/// The text before and after each place where the words occur and are no part of longer words.
fn occurrences<'a>(text: &'a str, words: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let in_word = |c: char| c.is_ascii_alphanumeric();
    text.match_indices(words)
        .map(|(at, found)| (&text[..at], &text[at + found.len()..]))
        .filter(move |(before, after)| {
            let joins_before = before.ends_with(in_word) && words.starts_with(in_word);
            let joins_after = after.starts_with(in_word) && words.ends_with(in_word);
            !joins_before && !joins_after
        })
}
