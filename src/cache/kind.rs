//! The `Watched` trait, which says where a kind is served and which of its fields are stored.

use std::fmt;

use serde::de::DeserializeOwned;

pub trait Watched: 'static {
    const RESOURCE: Resource;
    /// The fields that are parsed.
    type Object: DeserializeOwned;
    /// The form in which an object is stored.
    type Row: Clone + fmt::Debug + PartialEq + Send + Sync;

    /// `None` leaves the object out.
    fn trim(object: Self::Object) -> Option<Self::Row>;

    /// The object's name, if the row holds it. The store then keeps no second copy.
    fn name(_row: &Self::Row) -> &str {
        ""
    }

    /// Whether this change requires rebuilding the index that is made from these rows.
    fn affects_index(_old: &Self::Row, _new: &Self::Row) -> bool {
        true
    }
}

/// Declares a watched kind whose parsed objects are stored unchanged, as `Name: Row = resource`.
macro_rules! stored_whole {
    ($name:ident: $row:ty = $resource:expr) => {
        pub struct $name;

        impl $crate::cache::kind::Watched for $name {
            const RESOURCE: Resource = $resource;
            type Object = $row;
            type Row = $row;

            fn trim(object: $row) -> Option<$row> {
                Some(object)
            }
        }
    };
}
pub(super) use stored_whole;

/// Which of a resource's objects matter to a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// All objects of a cluster-scoped resource.
    Cluster,
    /// The Namespace of the workload itself.
    Namespace,
    /// The objects in the workload's namespace. A recheck reads them again before a denial.
    WorkloadNamespace,
    AllNamespaces,
    /// The objects in Plimsoll's namespace.
    OwnNamespace,
}

#[derive(Clone, Copy, Debug)]
pub struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub scope: Scope,
    pub name: Option<&'static str>,
    /// A field selector that saves traffic. `trim` must leave out the same objects, since files are not filtered.
    pub fields: Option<&'static str>,
    pub metadata_only: bool,
    /// The webhook and the watcher become ready even if they cannot read this resource.
    pub optional: bool,
    /// The resource is looked up by discovery, since it may be absent or served at another version.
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

    /// The namespace and the name to request, for the workloads of `namespace`, or with `""` of all namespaces.
    pub fn namespace_and_name<'a>(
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

    /// Whether tenants create these objects, so that their memory must be limited.
    pub fn is_made_by_tenants(&self) -> bool {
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
