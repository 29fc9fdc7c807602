//! The grammar of image names. A kubelet refuses a name that breaks it, without trying to pull.

const LONGEST_NAME: usize = 255;
const LONGEST_TAG: usize = 128;

/// Why the name certainly cannot be parsed as `[HOST/]PATH[:TAG][@DIGEST]`.
pub fn mistake(image: &str) -> Option<&'static str> {
    if image.contains(char::is_whitespace) {
        return Some("it has a space in it");
    }
    if image.contains("://") {
        return Some("it starts with a URL scheme");
    }
    let (rest, digest) = split(image, image.find('@'));
    let last_part = rest.rfind('/').unwrap_or(0);
    let (name, tag) = split(rest, rest.rfind(':').filter(|colon| *colon >= last_part));
    let path = match name.split_once('/') {
        Some((host, path)) if is_host(host) => path,
        _ => name,
    };
    if path.contains(|c: char| c.is_ascii_uppercase()) && is_path(&path.to_ascii_lowercase()) {
        Some("its repository has a capital letter")
    } else if !is_path(path) || path.len() > LONGEST_NAME {
        Some("its repository must be lowercase letters and digits, separated by . _ - or /")
    } else if tag == Some("") {
        Some("its tag is empty")
    } else if tag.is_some_and(|tag| !is_tag(tag)) {
        Some(
            "its tag must be at most 128 letters, digits and _ . -, and must not start with . or -",
        )
    } else if digest.is_some_and(|digest| !is_digest(digest)) {
        Some("its digest must be like sha256: followed by 64 hexadecimal digits")
    } else {
        None
    }
}

fn split(text: &str, at: Option<usize>) -> (&str, Option<&str>) {
    at.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn is_host(text: &str) -> bool {
    let (name, port) = split(text, text.rfind(':').filter(|_| !text.ends_with(']')));
    let is_number = |port: &str| !port.is_empty() && port.bytes().all(|b| b.is_ascii_digit());
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    port.is_none_or(is_number) && (name.starts_with('[') || name.split('.').all(is_label))
}

fn is_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|b| b == b'-');
    path.split('/').all(|part| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.split(is_plain).all(is_separator)
    })
}

fn is_tag(tag: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"_.-".contains(&b);
    tag.len() <= LONGEST_TAG && !tag.starts_with(['.', '-']) && tag.bytes().all(is_allowed)
}

fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hex)| {
        hex.bytes().all(|b| b.is_ascii_hexdigit())
            && if algorithm == "sha256" {
                hex.len() == 64
            } else {
                hex.len() >= 32
            }
    })
}

/// An image's name without its tag or digest.
pub fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    tagged.map_or(name, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_name_passes() {
        let digest = format!("sha256:{}", "a1".repeat(32));
        for image in [
            "x",
            "auto",
            "app:1.2.3-RC_1",
            "team/app__b--c.d:_x",
            "localhost:5000/app",
            "Example.TEST/team/app:v1",
            "Team/app",
            "my_host.test/app",
            "[::1]:5000/app:1",
            "[::1]/app",
            "app:5000",
            &format!("app@{digest}"),
            &format!("example.test:1/app:1@{digest}"),
        ] {
            assert_eq!(mistake(image), None, "{image}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (image, word) in [
            ("app:", "empty"),
            ("App:1", "capital"),
            ("example.test/Team/app", "capital"),
            ("app:1.0+build", "tag"),
            ("app:${TAG}", "tag"),
            ("app:1:2", "repository"),
            ("/app", "repository"),
            ("example.test//app", "repository"),
            ("example.test/app/", "repository"),
            ("${REGISTRY}/app", "repository"),
            (":1", "repository"),
            ("a..b", "repository"),
            ("é", "repository"),
            ("app:1 ", "space"),
            ("https://example.test/app", "scheme"),
            ("app@sha256:abc", "digest"),
            ("app@", "digest"),
        ] {
            assert!(
                mistake(image).is_some_and(|why| why.contains(word)),
                "{image}"
            );
        }
    }
}
