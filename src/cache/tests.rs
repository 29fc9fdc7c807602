//! Tests of the memory limits for one object and for one namespace.

use serde_json::{Value, json};
use testbed::objects::{Edit, quota};

use super::kinds::quotas::Quotas;
use super::store::StoreWriter;
use super::{Gap, Shares, Stores, watched};

fn put(stores: &Stores, namespace: &str, name: &str, object: &Value) -> bool {
    let key = (namespace.into(), name.into());
    stores
        .get::<Quotas>()
        .put(&key, &object.to_string())
        .is_ok()
}

fn wide(keys: usize) -> Value {
    let mut wide = quota("");
    wide["spec"]["hard"] = (0..keys)
        .map(|n| (format!("count/a{n}"), json!(1)))
        .collect();
    wide
}

#[test]
fn a_row_over_the_cap_leaves_a_gap_in_its_namespace_alone_until_it_shrinks() {
    let stores = Stores::new([watched::<Quotas>()]);
    let gap_in = |namespace| stores.gap_in(watched::<Quotas>(), namespace);
    assert!(put(&stores, "a", "q", &wide(100)) && put(&stores, "b", "q", &wide(100)));
    assert!(!put(&stores, "a", "q", &wide(10_000)));
    assert_eq!([gap_in("a"), gap_in("b")], [Some(Gap::Dropped), None]);
    assert_eq!(stores.get::<Quotas>().all().len(), 1);
    assert!(put(&stores, "a", "q", &wide(100)));
    assert!(!put(&stores, "b", "q", &quota("cpu: 1").with("spec: 7")));
    assert_eq!([gap_in("a"), gap_in("b")], [None, Some(Gap::Unreadable)]);
}

#[test]
fn a_namespace_keeps_only_its_share_and_gets_back_what_it_deletes() {
    let stores = Stores::sharing(Shares::of(100_000), [watched::<Quotas>()]);
    let (store, small) = (stores.get::<Quotas>(), quota("cpu: 1"));
    let fill = |count: usize| {
        let kept = (0..count).filter(|n| put(&stores, "a", &n.to_string(), &small));
        kept.count()
    };
    let kept = fill(500);
    assert!(
        (50..250).contains(&kept) && stores.has_dropped("a"),
        "{kept}"
    );
    assert!(put(&stores, "b", "q", &small) && !stores.has_dropped("b"));
    for n in 0..500 {
        store.remove(&("a".into(), n.to_string().into()));
    }
    assert!(!stores.has_dropped("a"));

    assert_eq!(fill(3000), kept);
    store.begin_listing();
    assert_eq!(fill(10), 10);
    store.end_listing();
    assert!(!stores.has_dropped("a") && store.all().len() == 10);
}
