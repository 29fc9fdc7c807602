//! What it takes to watch a kind.

use std::fmt;

use serde::de::DeserializeOwned;

pub trait Watched: 'static {
    const RESOURCE: Resource;
    /// The fields that are parsed.
    type Object: DeserializeOwned;
    /// What is kept.
    type Row: Clone + fmt::Debug + PartialEq + Send + Sync;

    /// `None` leaves the object out.
    fn trim(object: Self::Object) -> Option<Self::Row>;

    /// Whether an index made from these rows has to be made again for this change.
    fn is_news(_old: &Self::Row, _new: &Self::Row) -> bool {
        true
    }
}

/// Which of a resource's objects bear on a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// It has no namespaces, and all count.
    Cluster,
    /// The Namespace of the workload itself.
    Namespace,
    /// Those in the workload's namespace. They are read again before a denial that rests on them.
    WorkloadNamespace,
    AllNamespaces,
    /// Those in Plimsoll's namespace.
    OwnNamespace,
}

#[derive(Clone, Copy, Debug)]
pub struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub scope: Scope,
    pub name: Option<&'static str>,
    /// A field selector, which only spares the reading of objects that `trim` leaves out.
    pub fields: Option<&'static str>,
    pub metadata_only: bool,
    /// A server becomes ready without it.
    pub optional: bool,
    /// It may be absent, or served at another version than `api_version`.
    pub discovered: bool,
}

impl Resource {
    pub const fn new(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
        scope: Scope,
    ) -> Self {
        Self {
            api_version,
            kind,
            plural,
            scope,
            name: None,
            fields: None,
            metadata_only: false,
            optional: false,
            discovered: false,
        }
    }

    /// The namespace and the name to ask for. `namespace` is the workloads'; empty, they are anywhere.
    pub fn narrowing<'a>(
        &self,
        own_namespace: &'a str,
        namespace: &'a str,
    ) -> (&'a str, Option<&'a str>) {
        match self.scope {
            Scope::Cluster | Scope::AllNamespaces => ("", self.name),
            Scope::Namespace => ("", Some(namespace).filter(|name| !name.is_empty())),
            Scope::WorkloadNamespace => (namespace, self.name),
            Scope::OwnNamespace => (own_namespace, self.name),
        }
    }

    pub const fn named(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    pub const fn having(mut self, fields: &'static str) -> Self {
        self.fields = Some(fields);
        self
    }

    /// Whether tenants make its objects, so that what is kept of them needs a bound.
    pub fn is_tenants(&self) -> bool {
        matches!(self.scope, Scope::WorkloadNamespace | Scope::AllNamespaces)
    }

    pub const fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    pub const fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    pub const fn discovered(mut self) -> Self {
        self.discovered = true;
        self.optional()
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => write!(f, "{}/{name}", self.plural),
            None => f.write_str(self.plural),
        }
    }
}
