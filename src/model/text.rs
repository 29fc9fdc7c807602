//! Makes untrusted text safe to show, and suggests corrections for misspellings.

/// `text` as one line of at most `max` bytes, with nothing that a terminal would act on.
pub fn one_line(text: &str, max: usize) -> String {
    let text = text.trim();
    if text.len() <= max && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut line = String::with_capacity(text.len().min(max));
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let c = match c {
            _ if c.is_whitespace() => ' ',
            _ if c.is_control() || reorders => '?',
            _ => c,
        };
        if line.len() + c.len_utf8() > max {
            line.truncate(line.floor_char_boundary(max.saturating_sub(3)));
            line.push_str("...");
            break;
        }
        line.push(c);
    }
    line
}

/// The option that is the fewest edits from `word`, with the number of edits.
pub fn closest<'a>(
    word: &str,
    options: impl IntoIterator<Item = &'a str>,
) -> Option<(usize, &'a str)> {
    let word = one_line(word, 320).to_lowercase();
    options
        .into_iter()
        .map(|option| (strsim::osa_distance(&word, &option.to_lowercase()), option))
        .min()
}

/// The option of which `word` is probably a misspelling.
pub fn likely_meant<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The time to compare two words is the product of their lengths.
    const LONGEST: usize = 80;
    let most_edits = (word.len() / 4).clamp(1, 3);
    let is_near =
        |option: &&str| word.len() <= LONGEST && option.len().abs_diff(word.len()) <= most_edits;
    let (edits, option) = closest(word, options.into_iter().filter(is_near))?;
    (option != word && edits <= most_edits).then_some(option)
}

/// Like `likely_meant`, but names that differ only in their digits, such as `shard-1` and `shard-2`, are no typos.
pub fn misspelt<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let own = letters(word);
    likely_meant(word, options.into_iter().filter(|it| letters(it) != own))
}

/// `1 pod`, `2 pods`.
pub fn count(n: impl TryInto<i64>, noun: &str) -> String {
    match n.try_into().unwrap_or(i64::MAX) {
        1 => format!("1 {noun}"),
        n => format!("{n} {noun}s"),
    }
}

/// A hash that never changes between releases (FNV-1a), for names that are stored.
pub fn stable_hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash: u32, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

pub fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_one_bounded_line() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..rng.usize(..80))
                .map(|_| rng.char('\0'..'\u{2100}'))
                .collect();
            let max = rng.usize(3..60);
            let line = one_line(&text, max);
            assert!(
                line.len() <= max && !line.chars().any(char::is_control),
                "{line:?}"
            );
        }
        assert_eq!(one_line("a\n\u{1b}[2Jb", 20), "a ?[2Jb");
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(likely_meant("sdd", ["ssd", "nvme"]), Some("ssd"));
        assert_eq!(likely_meant("tape", ["ssd", "nvme"]), None);
    }

    #[test]
    fn the_hash_is_fnv_1a() {
        assert_eq!(stable_hash("foobar"), 0xbf9c_f968);
    }
}
