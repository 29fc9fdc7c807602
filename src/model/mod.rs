//! Kubernetes objects, cut down to the fields that Plimsoll reads, and their arithmetic.
//!
//! Everything here is pure. Unknown fields are ignored, so newer API servers keep working.

pub mod cause;
pub mod demand;
pub mod document;
pub mod duration;
pub mod event;
pub mod map;
pub mod meta;
pub mod names;
pub mod namespace_rules;
pub mod node;
pub mod pod;
pub mod pod_spec;
pub mod pool;
pub mod quantity;
pub mod selector;
pub mod text;
pub mod workload;

/// A string that needs no allocation up to 24 bytes, which covers most names.
pub type Str = compact_str::CompactString;
