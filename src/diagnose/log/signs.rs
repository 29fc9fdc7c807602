//! The phrases that programs print when they fail, grouped by what they mean.
//!
//! A phrase is in lower case and matches whole words only, so "lock" is not found in "block". A `*`
//! stands for any text within the line. A name in camel case is split before it is compared, so
//! `UnknownHostException` is found by "unknown host".
//!
//! A phrase too many under [`Meaning::Waiting`] lets a doomed deploy run to its timeout. A phrase
//! too many under [`Meaning::OwnError`] may end a good deploy, so those must be specific.

use super::dependency::Dependency;

/// What it means that a line holds a phrase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// The program waits for the dependency.
    Waiting(Dependency),
    /// The program waits for the dependency if the line also has a [`Meaning::Failure`]. The word
    /// must stand alone: "connect" counts in "cannot connect", but not in "unknown flag --connect".
    Topic(Dependency),
    /// Something went wrong. This alone does not show why.
    Failure,
    /// The phrase looks like waiting, but healthy programs print it. It is left out of the line.
    Harmless,
    /// A number that follows the word is an HTTP status.
    BeforeStatus,
    /// The program, its arguments or its configuration are wrong.
    OwnError,
    /// Counts as `OwnError` if the line also names a setting, and is the last line or is `Severe`.
    BadSetting,
    /// The line names a setting. A name such as `DATABASE_URL` does so too.
    Setting,
    /// The program itself calls the line an error.
    Severe,
    /// The program carried on, so the line is never an `OwnError`.
    Survived,
    /// The cause may be the program or something else, so no line of the log counts as an `OwnError`.
    Doubt,
}

/// Every phrase. Where a log shows several dependencies, the one listed first is reported.
#[rustfmt::skip]
pub(super) const SIGNS: &[(Meaning, &[&str])] = &[
    (Meaning::Waiting(Dependency::Lock), &[
        "is locked", "are locked", "locked by", "already locked", "lock is held", "lock held",
        "held by", "holds the lock", "lock*already exists", "lock wait", "lock timeout",
        "waiting*lock", "address already in use", "address in use", "eaddrinuse", "addr in use",
        "already in use", "in use by", "used by another", "already running", "another instance",
        "another process", "resource temporarily unavailable", "resource busy",
    ]),
    (Meaning::Topic(Dependency::Lock), &[
        "lock", "locks", "locked", "locking", "lockfile", "flock",
    ]),
    (Meaning::Waiting(Dependency::Leader), &[
        "waiting*leader", "waiting*leadership", "waiting*lease", "attempting to acquire*lease",
        "trying to acquire*lease", "no leader", "not leader", "not the leader", "not a leader",
        "leader election lost", "leaderelection lost", "lost leadership", "leader changed",
        "leader not available", "not primary", "no primary", "read-only transaction",
        "read only replica",
    ]),
    (Meaning::Topic(Dependency::Leader), &["leader", "leadership", "lease", "election"]),
    (Meaning::Waiting(Dependency::Peers), &[
        "waiting*quorum", "waiting*peer", "waiting*peers", "waiting*members", "waiting*replicas",
        "no quorum", "no peers", "not enough*peers", "not enough*members", "not enough*replicas",
        "master not discovered", "clusterdown",
    ]),
    (Meaning::Topic(Dependency::Peers), &["quorum", "peers"]),
    (Meaning::Waiting(Dependency::UnservedKind), &[
        "no matches for kind", "no matches for*resource", "could not find the requested resource",
        "doesn't have a resource type", "resource mapping not found", "ensure crds are installed",
        "is a crd", "unable to retrieve the complete list of server",
    ]),
    (Meaning::Topic(Dependency::UnservedKind), &["crd", "crds", "custom resource definition"]),
    (Meaning::Waiting(Dependency::Schema), &[
        "relation*does not exist", "column*does not exist", "database*does not exist",
        "schema*does not exist", "table*does not exist", "table*doesn't exist", "table*not found",
        "no such table", "no such column", "unknown column", "unknown database", "undefined table",
        "missing table", "missing column", "invalid object name", "pending migration",
        "pending migrations", "migrations are pending", "unapplied migration", "waiting*migration",
        "waiting*migrations", "unknown topic", "no such bucket", "no such index",
        "index_not_found_exception", "keyspace*does not exist", "queue*does not exist",
    ]),
    (Meaning::Waiting(Dependency::StartingServer), &[
        "system is starting up", "server is starting up", "system is shutting down",
        "in recovery mode", "not yet accepting", "not accepting", "loading the dataset",
        "still starting", "still initializing", "is sealed", "not ready", "not yet ready",
        "isn't ready", "not_serving",
    ]),
    (Meaning::Waiting(Dependency::NameLookup), &[
        "no such host", "unknown host", "unknown*server host", "host not found",
        "name or service not known", "name resolution", "could not translate host name",
        "resolve host", "resolve hostname", "resolve address", "unresolved address", "getaddrinfo",
        "gaierror", "enotfound", "eai_again", "nxdomain", "servfail", "server misbehaving",
        "bad address", "no address associated", "failed to lookup", "no resolvable",
        "name does not resolve",
    ]),
    (Meaning::Topic(Dependency::NameLookup), &["dns", "lookup"]),
    (Meaning::Waiting(Dependency::Connection), &[
        "refused", "econnrefused", "econnreset", "econnaborted", "ehostunreach", "enetunreach",
        "epipe", "broken pipe", "connection reset", "connection closed", "connection lost",
        "lost connection", "connection terminated", "connection aborted", "closed the connection",
        "no route to host", "unreachable", "not reachable", "dial tcp", "dial udp", "dial unix",
        "socket hang up", "fetch failed", "failed to fetch", "communications link failure",
        "no brokers available", "no reachable servers", "server selection", "reconnecting",
        "too many connections", "too many clients", "error sending request", "empty reply",
        "\": eof",
    ]),
    (Meaning::Waiting(Dependency::Credentials), &[
        "unauthorized", "unauthenticated", "forbidden", "not authorized", "access denied",
        "permission_denied", "permission denied for", "does not have*permission",
        "authentication required", "authentication is required", "noauth", "wrongpass",
        "no credentials", "role*does not exist", "token*expired", "expired token", "invalid_grant",
        "invalid_client", "assume role", "managed identity", "metadata server", "metadata service",
        "x509:", "certificate verify failed", "pkix path", "invalid api key", "invalid token",
        "code = permission denied", "permission denied (publickey",
        // The platform or a sidecar supplies these variables and files.
        "aws_access_key_id*not set", "aws_web_identity_token_file", "azure_federated_token_file",
        "google_application_credentials", "secrets*no such file", "no such file*secrets",
        "token*no such file", "no such file*token", "identity*no such file",
        "no such file*identity",
    ]),
    (Meaning::Waiting(Dependency::FailingServer), &[
        "unavailable", "bad gateway", "gateway timeout", "internal server error",
        "too many requests", "rate limit exceeded", "rate limited", "rate exceeded", "throttled",
        "throttling", "resource exhausted", "no healthy upstream", "invalid character '<'",
        "unexpected token '<'", "unexpected token <",
    ]),
    (Meaning::Waiting(Dependency::Timeout), &[
        "timed out", "etimedout", "deadline exceeded", "deadline_exceeded", "deadline has elapsed",
        "i/o timeout", "timeout expired", "timeout exceeded", "timeout after", "timeout while",
        "timeout waiting", "timeout error", "timeout exception", "no response",
    ]),
    (Meaning::Topic(Dependency::Timeout), &["timeout"]),
    (Meaning::Topic(Dependency::Credentials), &[
        "credential", "credentials", "authentication", "authenticate", "authorization", "login",
        "identity", "access token", "vault", "secret", "certificate",
    ]),
    (Meaning::Topic(Dependency::Connection), &[
        "connect", "connected", "connecting", "connection", "connections", "disconnected", "dial",
        "dialing", "socket", "handshake", "network", "reach", "upstream", "broker", "rpc",
    ]),
    (Meaning::Waiting(Dependency::Other), &[
        "waiting", "awaiting", "retrying", "retry in", "will retry", "max retries", "try again",
        "trying again", "backing off", "not yet", "not available", "not up", "is down",
    ]),
    (Meaning::Topic(Dependency::Other), &["configmap", "config map"]),

    (Meaning::Failure, &[
        "error", "err", "exception", "fatal", "panic", "fail", "fails", "failed", "failure",
        "cannot", "can't", "could not", "couldn't", "unable", "not", "no", "lost", "denied",
        "rejected", "expired", "missing", "timeout", "timed out",
    ]),
    (Meaning::Harmless, &[
        "waiting for connections", "waiting for requests", "waiting for application startup",
        "waiting for application shutdown", "connection string", "--help' and try again",
        "path is correct and try again", "shared object file: no such file",
    ]),
    (Meaning::BeforeStatus, &[
        "http", "status", "code", "statuscode", "response", "responded", "returned", "got",
        "received", "error", "httperror",
    ]),

    // The arguments are wrong.
    (Meaning::OwnError, &[
        "unknown flag", "unknown shorthand flag", "unknown long flag", "unknown option",
        "unknown options", "unknown argument", "unknown arguments", "unknown command*for \"",
        "unrecognized option", "unrecognized vm option", "unrecognized argument",
        "unrecognized arguments", "unrecognised option", "invalid option", "illegal option",
        "bad option", "no such option", "no such command", "unexpected argument",
        "flag provided but not defined", "flag needs an argument", "requires an argument",
        "required flag", "arguments are required", "required arguments were not provided",
        "invalid choice", "invalid*for*flag", "parameter cannot be found",
        "does not accept an option",
    ]),
    // The configuration is wrong.
    (Meaning::OwnError, &[
        "parameter not set", "parameter null or not set", "unbound variable",
        "missing environment variables", "unknown directive", "unrecognized directive",
        "bad directive", "unknown keyword", "unknown setting", "unknown variable",
        "unrecognized configs", "improperly configured", "validation error for settings",
        "validation errors for settings", "region is missing", "missing region error",
        "no scheme supplied", "yaml: line", "yaml: unmarshal errors", "yamlexception",
        "yaml.scanner", "yaml.parser", "toml parse error",
    ]),
    // The code or the image is wrong.
    (Meaning::OwnError, &[
        "syntax error", "indentation error", "reference error:", "no module named",
        "no such module error", "cannot import name", "cannot find module", "cannot find package",
        "cannot load such file", "could not find or load main class", "unable to access jarfile",
        "no main manifest", "class not found exception", "no such method error",
        "unsupported class version", "could not load file or assembly",
        "error while loading shared libraries", "symbol lookup error", "exec format error",
        "command not found", "sh: *: not found", "executable file not found",
        "the module*was not found",
    ]),
    (Meaning::BadSetting, &[
        "not set", "unset", "must be set", "must be defined", "must be provided", "required",
        "missing", "not defined", "is empty", "not provided", "not present", "key error",
        "invalid value", "invalid config", "invalid configuration", "unknown field", "unknown key",
        "error parsing", "failed to parse", "cannot parse", "could not parse", "unable to parse",
        "parse error", "must provide",
    ]),
    (Meaning::Setting, &[
        "environment variable", "environment variables", "env", "config", "configuration",
        "setting", "settings", "flag", "option",
    ]),
    (Meaning::Severe, &["error", "exception", "fatal", "panic", "critical"]),
    (Meaning::Survived, &[
        "warn", "warning", "info", "debug", "notice", "deprecated", "deprecation", "ignoring",
        "ignored", "skipping", "optional", "using default", "using defaults", "using the default",
        "defaulting", "defaults to", "falling back", "continuing", "disabled", "disabling",
    ]),

    // A sidecar may yet write the file, or change its owner.
    (Meaning::Doubt, &[
        "no such file", "enoent", "file not found exception", "file not found error",
        "permission denied",
    ]),
    // What could not be parsed may be another service's answer, or a file that is half written.
    (Meaning::Doubt, &[
        "response", "json input", "not valid json", "in json at position", "json parse error",
        "jsondecode error", "invalid character", "unexpected eof", "xml*syntax error",
        "strict decoding error",
    ]),
    // This may be a host name. It may also be a placeholder of Spring's, which stays unresolved
    // while a configuration server is away.
    (Meaning::Doubt, &[
        "could not resolve", "couldn't resolve", "cannot resolve", "can't resolve",
        "unable to resolve", "failed to resolve",
    ]),
];
