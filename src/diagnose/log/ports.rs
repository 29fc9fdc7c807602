//! Finds the port on which a program says that it listens.

/// The first port on which the log says that the program listens, unless it also names the probed port.
pub fn other_port(log: &str, probed: i32) -> Option<u16> {
    let mut ports = Vec::new();
    for line in log.lines().map(str::to_lowercase).filter(|line| {
        ["listen", "serving", "running", "started", "bound", "port"]
            .iter()
            .any(|word| line.contains(word))
    }) {
        let is_start = |at: &usize| !line[..*at].ends_with(|c: char| c.is_ascii_digit());
        for at in line
            .match_indices(|c: char| c.is_ascii_digit())
            .map(|(at, _)| at)
            .filter(is_start)
        {
            let (before, rest) = line.split_at(at);
            let (digits, after) =
                rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let host = before
                .strip_suffix(':')
                .and_then(|host| host.rsplit([' ', '/', '"', '=', '(']).next());
            let is_address = host.is_some_and(|host| {
                matches!(host, "" | "*" | "localhost" | "::")
                    || host.ends_with(']')
                    || host.parse::<std::net::Ipv4Addr>().is_ok()
            });
            let word = before
                .trim_end_matches([' ', ':', '=', '"'])
                .trim_end_matches("(s)");
            let is_named = word.ends_with("listening on")
                || word
                    .strip_suffix("port")
                    .is_some_and(|stem| !stem.ends_with(char::is_alphabetic));
            if (is_address || is_named)
                && !after.starts_with([':', '-'])
                && !after
                    .strip_prefix('.')
                    .is_some_and(|more| more.starts_with(|c: char| c.is_ascii_digit()))
            {
                ports.extend(digits.parse::<u16>().ok().filter(|port| *port > 0));
            }
        }
    }
    ports
        .first()
        .copied()
        .filter(|_| ports.iter().all(|port| i32::from(*port) != probed))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ports_are_told_from_times_and_other_numbers() {
        for (log, port) in [
            ("2026-01-02T12:30:45.123Z Listening on :7070", Some(7070)),
            (
                "12:30:45 Running on http://0.0.0.0:5000/ (pid 12)",
                Some(5000),
            ),
            ("Tomcat started on port(s): 9090 (http)", Some(9090)),
            (r#"{"msg":"ready","port":3000}"#, Some(3000)),
            ("listening on 10.0.0.1:81", Some(81)),
            ("listening on [::]:8080 and port 9000", None),
            ("12:30:45 started in 42 ms, import 7", None),
        ] {
            assert_eq!(super::other_port(log, 8080), port, "{log}");
        }
    }
}
