//! The host names in a template's environment that could be those of Services.

use serde_json::Value;

use crate::model::Str;

const MOST_HOSTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub service: Str,
    /// Empty for the pod's namespace.
    pub namespace: Str,
}

fn is_label(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    text.len() <= 63 && text.starts_with(char::is_alphabetic) && text.chars().all(is_allowed)
}

/// Reads `db`, `db.shop`, `db.shop.svc.cluster.local`, and a StatefulSet's `db-0.db.shop.svc`.
fn host(word: &str) -> Option<Host> {
    let labels: Vec<&str> = word.split('.').collect();
    let own = match labels.iter().position(|label| *label == "svc") {
        Some(end) => &labels[end.saturating_sub(2)..end],
        None => &labels[..],
    };
    let (service, namespace) = match *own {
        [service] => (service, ""),
        [service, namespace] if is_label(namespace) => (service, namespace),
        _ => return None,
    };
    is_label(service).then(|| Host {
        service: service.into(),
        namespace: namespace.into(),
    })
}

pub fn of(template: &Value) -> Vec<Host> {
    let lists = ["initContainers", "containers"].map(|list| template["spec"][list].as_array());
    let containers = lists.into_iter().flatten().flatten();
    let variables = containers.filter_map(|container| container["env"].as_array());
    let values = variables.flatten().filter_map(|it| it["value"].as_str());
    // In a URL, what comes before `://` or `@` is no host.
    let addresses = values
        .flat_map(|value| value.split([',', ';', ' ']))
        .filter_map(|part| part.rsplit("://").next()?.rsplit(['@', '=']).next());
    let words = addresses.filter_map(|address| address.split([':', '/']).next());
    words.filter_map(host).take(MOST_HOSTS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn hosts_are_found_in_addresses_and_passwords_are_not_taken_for_them() {
        for (value, expected) in [
            ("db", "db/"),
            ("db.shop:5432", "db/shop"),
            (
                "postgres://me:secret@db.shop.svc.cluster.local/x",
                "db/shop",
            ),
            ("db-0.db.shop.svc:1,cache:2", "db/shop cache/"),
            ("Host=db;Port=5432", "db/"),
            ("https://api.example.com", ""),
            ("10.0.0.1", ""),
        ] {
            let template = json!({"spec": {"containers": [{"env": [{"value": value}]}]}});
            let hosts = super::of(&template).into_iter();
            let hosts = hosts.map(|host| format!("{}/{}", host.service, host.namespace));
            assert_eq!(hosts.collect::<Vec<_>>().join(" "), expected, "{value}");
        }
    }
}
