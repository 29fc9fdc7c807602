//! What Plimsoll costs. `docs/performance.md` has the method; `scripts/bench` runs this.

mod check;
mod churn;
mod fixtures;
mod floor;
mod generated;
mod load;
mod memory;
mod peer;
mod reaction;
mod reviews;
mod risks;
mod table;
mod tenants;

use std::cell::LazyCell;

pub const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [mode, port, certificate, key] = &arguments[..]
        && mode == "floor"
    {
        return floor::serve(port, certificate, key);
    }
    let usual = [
        "reviews", "create", "tenants", "memory", "reaction", "storm", "risks", "check", "churn",
    ]
    .map(String::from);
    let large = LazyCell::new(fixtures::Cluster::large);
    let mut table = table::Table::default();
    for part in if arguments.is_empty() {
        &usual[..]
    } else {
        &arguments
    } {
        eprintln!("Measuring: {part}");
        match part.as_str() {
            "reviews" => reviews::direct(&mut table, &large),
            "create" => reviews::through_the_api_server(&mut table),
            "tenants" => tenants::measure(&mut table),
            "memory" => memory::measure(&mut table, &large),
            "reaction" => reaction::one_at_a_time(&mut table),
            "storm" => reaction::storm(&mut table),
            "risks" => risks::measure(&mut table),
            "check" => check::measure(&mut table),
            "churn" => churn::measure(&mut table),
            other => panic!("there is no part called {other}"),
        }
    }
    table.print();
}
