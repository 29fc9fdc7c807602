//! Taking rights away from Plimsoll for the length of one test.

use serde_json::{Value, json};

use super::Case;

pub const WATCHER_CLUSTER_ROLE: &str =
    "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-watcher";
pub const WATCHER_ROLE: &str =
    "/apis/rbac.authorization.k8s.io/v1/namespaces/plimsoll/roles/plimsoll-watcher";
pub const WEBHOOK_ROLE: &str =
    "/apis/rbac.authorization.k8s.io/v1/namespaces/plimsoll/roles/plimsoll-webhook";

impl Case {
    /// Changes the rules of a role until `restore_rules` is called or the test ends.
    pub fn edit_rules(&mut self, role: &'static str, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut rules = self.api.get(role).ok()["rules"].take();
        self.edited_roles.push((role, rules.clone()));
        edit(rules.as_array_mut().unwrap());
        self.api.patch(role, &json!({"rules": rules})).ok();
    }

    pub fn restore_rules(&mut self) {
        while let Some((role, rules)) = self.edited_roles.pop() {
            let restored = self.api.patch(role, &json!({"rules": rules}));
            assert!(restored.is_ok() || std::thread::panicking(), "{restored:?}");
        }
    }
}
