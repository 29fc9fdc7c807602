//! The rules for the source tree that `CONTRIBUTING.md` lists.

use std::collections::{BTreeMap, BTreeSet};

use testbed::repository;
use walkdir::WalkDir;

type Module = Vec<String>;

/// The paths in `use a::{b, c::{d}}`, and in any other expression that starts with `start`.
fn paths(code: &str, start: &str) -> Vec<Module> {
    let mut found = Vec::new();
    for (at, _) in code.match_indices(start) {
        let (mut open, mut path, mut word) = (Vec::new(), Module::new(), String::new());
        for c in code[at..].chars() {
            if c.is_alphanumeric() || c == '_' {
                word.push(c);
                continue;
            }
            path.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
            match (c, open.last()) {
                (':', _) => {}
                ('{', _) => open.push(path.len()),
                (',' | '}', Some(&depth)) => {
                    found.extend((path.len() > depth).then(|| path.clone()));
                    if c == '}' {
                        open.pop();
                    }
                    path.truncate(open.last().copied().unwrap_or(0));
                }
                (_, Some(_)) => {}
                (_, None) => break,
            }
        }
        found.extend((!path.is_empty()).then_some(path));
    }
    found
}

/// The code of each module in `src`, without its tests and comments.
fn sources() -> BTreeMap<Module, String> {
    let root = repository("src");
    let mut sources = BTreeMap::new();
    for file in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = path.strip_suffix(".rs") else {
            continue;
        };
        if name.contains("tests") || name == "policy/schema" {
            continue;
        }
        let parts = name.split('/').filter(|part| *part != "mod");
        let text = std::fs::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code.split_inclusive('\n');
        let code = lines.filter(|line| !line.trim_start().starts_with("//"));
        sources.insert(parts.map(String::from).collect(), code.collect());
    }
    sources
}

/// What a module's code names in this crate, as paths from the crate's root.
fn imports_of(module: &Module, code: &str) -> Vec<Module> {
    let parent = &module[..module.len() - 1];
    let starts = [
        ("crate::", &[][..]),
        ("super::", parent),
        ("self::", module),
    ];
    let used = starts.iter().flat_map(|(start, base)| {
        let paths = paths(code, start).into_iter();
        paths.map(|path| [base, &path[1..]].concat())
    });
    used.collect()
}

/// The modules that decide, and the ones below them.
const PURE: [&str; 8] = [
    "model",
    "input::yaml",
    "input::custom_kinds",
    "policy",
    "cache",
    "fit",
    "protect",
    "diagnose",
];

fn is_pure(path: &Module) -> bool {
    let path = format!("{}::", path.join("::"));
    PURE.iter()
        .any(|pure| path.starts_with(&format!("{pure}::")))
}

/// The ways in which this code could reach the network, a file, a process or a timer.
fn io_in(module: &Module, code: &str) -> Vec<String> {
    const IO: [&str; 12] = [
        "kube::",
        "hyper::",
        "axum::",
        "walkdir::",
        "tokio::",
        "std::fs",
        "std::io",
        "std::env",
        "std::process",
        "std::thread",
        "TcpStream",
        "println!",
    ];
    // A store wakes its readers through `Notify`, which does no I/O.
    let code = code.replace("tokio::sync::Notify", "");
    let ours = imports_of(module, &code)
        .into_iter()
        .filter(|path| !is_pure(path));
    let others = IO.into_iter().filter(|name| code.contains(name));
    ours.map(|path| path.join("::"))
        .chain(others.map(String::from))
        .collect()
}

#[test]
fn the_modules_that_decide_import_no_io() {
    let (pure, others): (Vec<_>, Vec<_>) = sources()
        .into_iter()
        .partition(|(module, _)| is_pure(module));
    assert!(pure.len() > 100);
    for (module, code) in &pure {
        assert_eq!(io_in(module, code), [""; 0], "{}", module.join("::"));
    }
    // The same search does find the I/O of the watch loop.
    let (watch, code) = others
        .iter()
        .find(|(module, _)| module == &["reflector", "watch"])
        .unwrap();
    let found = io_in(watch, code);
    assert!(
        found.contains(&"kube::".into()) && found.iter().any(|path| path.starts_with("client"))
    );
}

#[test]
fn no_two_types_have_the_same_name() {
    let mut declared = BTreeMap::new();
    for (module, code) in sources() {
        for line in code.lines().filter(|line| !line.starts_with(' ')) {
            let mut words = line.split([' ', '<', '(', ';', ':']);
            let mut words = words
                .by_ref()
                .skip_while(|word| word.starts_with("pub") || word.ends_with(')'));
            if let (Some("struct" | "enum" | "trait" | "type"), Some(name)) =
                (words.next(), words.next())
            {
                let other = declared.insert(name.to_owned(), module.clone());
                assert_eq!(other, None, "{name} is also declared in {module:?}");
            }
        }
    }
    assert!(declared.contains_key("Workload"));
}

#[test]
fn each_source_folder_is_small_and_explains_itself() {
    let entries = ["src", "tests"]
        .into_iter()
        .flat_map(|root| WalkDir::new(repository(root)));
    let mut modules = BTreeMap::new();
    for entry in entries.map(Result::unwrap) {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            *modules
                .entry(path.parent().unwrap().to_owned())
                .or_insert(0) += 1;
        }
        if path.starts_with(repository("src")) && path.ends_with("mod.rs") {
            let text = std::fs::read_to_string(path).unwrap();
            let opening = text.lines().take_while(|line| line.starts_with("//!"));
            assert!(
                opening.flat_map(str::split_whitespace).count() > 8,
                "{path:?}"
            );
        }
    }
    modules.retain(|_, files| *files > 16);
    assert_eq!(modules, BTreeMap::new());
}

#[test]
fn no_modules_import_each_other() {
    let sources = sources();
    // An import is an edge between the two siblings that hold its ends, and else between its files.
    let mut edges = BTreeSet::new();
    for (from, code) in &sources {
        for path in imports_of(from, code) {
            let mut files = (1..=path.len()).rev().map(|length| &path[..length]);
            let Some(to) = files.find(|file| sources.contains_key(*file)) else {
                continue;
            };
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let end = |module: &[String]| module[..module.len().min(shared + 1)].join("::");
            edges.insert((end(from), end(to)));
        }
    }
    edges.retain(|(from, to)| from != to);
    assert!(edges.contains(&("fit".into(), "model".into())));
    // What imports nothing, or is imported by nothing, is in no cycle.
    for _ in 0..sources.len() {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        edges.retain(|(from, to)| importers.contains(to) && imported.contains(from));
    }
    assert_eq!(edges, BTreeSet::new());
}
