use serde_json::{Value, json};

use super::*;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, DocumentError> {
    Ok(parse(bytes.as_ref(), RepeatedKeys::LastWins)?
        .iter()
        .map(Located::to_json)
        .collect())
}

#[test]
fn every_way_of_saving_gives_the_same_value() {
    let clean = "a: é\nb: [1, 0.5]\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    for saved in [
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        format!("---\n# nothing\n---\n{clean}...\n---\n").into_bytes(),
        utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
        clean.replace('\n', "\r").into_bytes(),
        format!("\u{feff}# joined\n\u{feff}{clean}").into_bytes(),
        "{\n\t\"a\": \"\\u00e9\",\n\t\"b\":[1,0.5]\n}".into(),
        "<<: [{a: é}, {a: x, b: 2}]\nb: [1, .5]".into(),
    ] {
        assert_eq!(
            read(&saved),
            Ok(vec![json!({"a": "é", "b": [1, 0.5]})]),
            "{saved:?}"
        );
    }
    assert_eq!(
        read("{\"a\":\"\\ud83d\\ude00\"}\n{\"a\":2}"),
        Ok(vec![json!({"a": "😀"}), json!({"a": 2})])
    );
}

#[test]
fn paths_lead_to_lines_through_dotted_keys() {
    let documents = parse(
        b"x: 1\n---\na:\n- b: 1\n- b:\n    nvidia.com/gpu: 1\n",
        RepeatedKeys::LastWins,
    )
    .unwrap();
    assert_eq!(documents[1].line_of("a[1].b.nvidia.com/gpu"), 6);
    assert_eq!(documents[1].line_of("a[1].b.absent"), 5);
}

#[test]
fn limits_and_templates_are_named() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    assert!(
        read(format!("a0: &a0 x\n{bomb}"))
            .unwrap_err()
            .cause
            .contains("aliases expand")
    );
    assert!(
        read("- ".repeat(5000))
            .unwrap_err()
            .cause
            .contains("nested more than")
    );
    assert!(read("[".repeat(100_000)).is_err());
    assert!(read("a: &a [*a]").is_err());
    assert_eq!(
        read("a: 1\nb: {{ .Values.b }}\n"),
        Err(DocumentError::new(2, UNRENDERED))
    );
    assert_eq!(read(b"a: 1\nb: \xe9\n").unwrap_err().line, 2);
}

#[test]
fn damaged_input_is_an_error_or_a_value_and_never_a_panic() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut refused = 0;
    for _ in 0..5000 {
        let mut bytes =
            b"a: &x {b: [1, 'c']}\nd:\n  <<: *x\n  e: |\n    f\n---\n- \"g\"\n".to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..130);
        }
        refused += usize::from(read(bytes).is_err());
    }
    assert!((500..5000).contains(&refused), "{refused}");
}
