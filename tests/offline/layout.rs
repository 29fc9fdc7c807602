//! No module imports in a cycle, between folders or within one.

use std::collections::{BTreeMap, BTreeSet};

use testbed::repository;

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

fn imports() -> BTreeMap<Module, Vec<Module>> {
    let root = repository("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
    let mut imports = BTreeMap::new();
    for file in files.filter(|file| file.file_type().is_file()) {
        let name = file.path().strip_prefix(&root).unwrap().with_extension("");
        let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: Module = parts.filter(|part| part != "mod").collect();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let parent = &module[..module.len() - 1];
        let starts = [
            ("crate::", &[][..]),
            ("super::", parent),
            ("self::", &module),
        ];
        let used = starts.iter().flat_map(|(start, base)| {
            let paths = paths(code, start).into_iter();
            paths.map(|path| [base, &path[1..]].concat())
        });
        imports.insert(module.clone(), used.collect());
    }
    imports.retain(|module, _| !["tests", "schema"].contains(&module.last().unwrap().as_str()));
    imports
}

#[test]
fn no_modules_import_each_other() {
    let imports = imports();
    // An import is an edge between the two siblings that hold its ends, and else between its files.
    let mut edges = BTreeSet::new();
    for (from, used) in &imports {
        for path in used {
            let mut files = (1..=path.len()).rev().map(|length| &path[..length]);
            let Some(to) = files.find(|file| imports.contains_key(*file)) else {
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
    for _ in 0..imports.len() {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        edges.retain(|(from, to)| importers.contains(to) && imported.contains(from));
    }
    assert_eq!(edges, BTreeSet::new());
}
