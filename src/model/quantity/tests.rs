use super::*;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn spellings_have_their_kubernetes_value() {
    for (text, milli) in [
        ("8", 8000),
        ("0.008k", 8000),
        ("8e0", 8000),
        ("+.5", 500),
        ("1.", 1000),
        ("1n", 1),
        ("1001u", 2),
        ("-1001u", -2),
        ("1.5Ki", 1_536_000),
        ("1E", 10_i128.pow(21)),
        ("1E3", 1_000_000),
        ("1e-2000000000", 1),
        ("1e2000000000", MAX_MILLI),
        ("16Ei", i128::from(i64::MAX) * 1000),
        ("0.00000000000000000000000000000000000000000000000001Ei", 1),
        ("Mi", 0),
    ] {
        assert_eq!(q(text).milli(), milli, "{text}");
    }
    for text in [
        "", "1K", "1mi", "1GB", "1 Gi", "1,5", "1e", "1e1.5", "0x10", "--1", "１", "Ei",
    ] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn printing_then_parsing_changes_nothing() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let suffix = rng
            .choice(DECIMAL.iter().chain(&BINARY).collect::<Vec<_>>())
            .unwrap();
        let quantity = q(&format!("{}.{}{suffix}", rng.u32(..5000), rng.u16(..3)));
        assert_eq!(q(&quantity.to_string()), quantity);
        assert_eq!(q(&quantity.spelled_out().replace(',', "")), quantity);
    }
}

#[test]
fn parsing_agrees_with_integer_arithmetic() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let (whole, fraction, step) = (rng.u128(..4000), rng.u128(..10_000_000), rng.usize(..6));
        let exact = ((whole * 10_000_000 + fraction) << (10 * step)).div_ceil(10_000);
        assert_eq!(
            q(&format!("{whole}.{fraction:07}{}", BINARY[step])).milli() as u128,
            exact
        );
    }
}

#[test]
fn arithmetic_saturates() {
    let huge = q("1e99");
    assert_eq!(huge * i64::MAX + huge, huge);
    assert_eq!(huge.scheduler_units("cpu"), i64::MAX);
}

#[test]
fn the_api_server_agrees_on_generated_spellings() {
    let cluster = testbed::ControlPlane::start();
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..2000 {
        let mut digits = |most: usize| {
            (0..rng.usize(..=most))
                .map(|_| rng.digit(10))
                .collect::<String>()
        };
        let (short, long, fraction, exponent) = (digits(3), digits(11), digits(22), digits(1));
        let mut pick = |options: &[&str]| options[rng.usize(..options.len())].to_owned();
        let spelling = [
            pick(&["", "", "", "", "+", " ", "0"]),
            pick(&[&short, &short, &long]),
            pick(&["", "", ".", ".5", &format!(".{fraction}")]),
            pick(
                &[
                    &DECIMAL[..],
                    &BINARY,
                    &["n", "u", "K", "ki", "MB", " m", "e", "e-12", "i", ".1"],
                ]
                .concat(),
            ),
            pick(&[
                "",
                "",
                "",
                "",
                "",
                "",
                "",
                " ",
                &exponent,
                &format!("e-{exponent}"),
                &format!("E+{exponent}"),
            ]),
        ]
        .concat();
        // Numbers past 10^18 units are left out: the API server prints some of them wrongly.
        let parsed = spelling.parse::<Quantity>().ok();
        if parsed.is_some_and(|q| !q.binary && q.milli() >= 10_i128.pow(21)) {
            continue;
        }
        let quota =
            serde_json::json!({"metadata": {"name": "q"}, "spec": {"hard": {"cpu": spelling}}});
        let reply = cluster.api.post(
            "/api/v1/namespaces/default/resourcequotas?dryRun=All",
            &quota,
        );
        let stored = reply.body["spec"]["hard"]["cpu"].as_str().map(q);
        assert_eq!(parsed, stored, "{spelling:?}: {}", reply.body);
        accepted += usize::from(stored.is_some());
        refused += usize::from(stored.is_none());
    }
    assert!(
        accepted >= 800 && refused >= 200,
        "{accepted} accepted, {refused} refused"
    );
}
