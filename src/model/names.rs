//! The names that Plimsoll writes into a cluster or reads from it. They are all public, so none may change.

/// The name of both the validating and the mutating webhook configuration.
pub const REGISTRATION: &str = "plimsoll";
pub const POLICY_CONFIG_MAP: &str = "plimsoll-policy";
pub const KINDS_CONFIG_MAP: &str = "plimsoll-kinds";
pub const SHAPES_CONFIG_MAP: &str = "plimsoll-shapes";
pub const CERTIFICATE_SECRET: &str = "plimsoll-tls";
/// The webhook's Deployment, Service and service account.
pub const WEBHOOK: &str = "plimsoll-webhook";
/// The watcher's Deployment, Lease and service account.
pub const WATCHER: &str = "plimsoll-watcher";
pub const DRAIN_BUDGET: &str = "plimsoll-protected";

/// The name under which `managedFields` lists what Plimsoll has patched.
pub const FIELD_MANAGER: &str = "plimsoll";
/// On the registration: the namespace that Plimsoll is installed in.
pub const OWN_NAMESPACE: &str = "plimsoll.dev/namespace";
/// On the registration, it asks the replicas to write secret paths. On a replica's pod, it says that it answers them.
pub const SECRET_PATHS: &str = "plimsoll.dev/secret-paths";
/// On the registration: the secrets that the replicas accept.
pub const PATH_SECRETS: &str = "plimsoll.dev/path-secrets";
pub const SKIP: &str = "plimsoll.dev/skip";
/// On a workload or its pod template: how long a problem may last before the deploy is ended.
pub const PATIENCE: &str = "plimsoll.dev/patience";
/// On the dry run that `plimsoll status` sends.
pub const PROBE: &str = "plimsoll.dev/probe";
/// The pod that `plimsoll check` sends as a dry run, to see what other admission controllers do with it.
pub const TRIAL_POD: &str = "plimsoll-check";
/// What the webhook answers to the dry run of `plimsoll status`.
pub const PROBE_ANSWER: &str = "Plimsoll answered the status probe";

/// Starts each warning in which the webhook reports one dependency to `plimsoll status`, as `NAME STATE: DETAIL`.
pub const PROBE_LINK: &str = "[plimsoll] link ";
/// The one of those that says whether the sender's own applies are judged.
pub const APPLIES_LINK: &str = "applies";

pub const PROTECTED: &str = "plimsoll.dev/protected";
pub const INTERRUPTIBLE: &str = "plimsoll.dev/interruptible";
/// On a pod: a JSON map of the keys that Plimsoll added, with their values.
pub const ADDED: &str = "plimsoll.dev/added";
pub const RELEASED: &str = "plimsoll.dev/released";
pub const SIDECARS: &str = "plimsoll.dev/sidecars";
/// The label that Plimsoll's disruption budget selects.
pub const BLOCK_DRAIN: &str = "plimsoll.dev/block-drain";

pub const RETIRE: &str = "plimsoll.dev/retire";
/// On a node: when its retirement began.
pub const RETIRING: &str = "plimsoll.dev/retiring";
/// On a node: Plimsoll cordoned it, and so may uncordon it.
pub const CORDONED: &str = "plimsoll.dev/cordoned";

/// Starts the message of each condition that Plimsoll sets, to distinguish it from a controller's.
pub const CONDITION_PREFIX: &str = "Plimsoll: ";

/// The condition that saves a Deployment's real `Progressing` condition while a signal replaces it.
pub const SAVED_PROGRESS: &str = "ProgressingBeforePlimsoll";

/// Whether Plimsoll leaves a namespace alone, whatever the policy says.
pub fn is_off_limits(namespace: &str, own_namespace: &str) -> bool {
    namespace == "kube-system" || namespace == own_namespace
}
