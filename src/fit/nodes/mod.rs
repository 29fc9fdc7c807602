//! Which nodes a pod could run on. Three things count as nodes: the existing Nodes, the remembered shapes of Nodes that
//! have been removed, and the pools from which an autoscaler can add more. `growth` gathers them into the index
//! `Capacity` whenever one changes. A review then builds `Candidates`, which compares one pod's selector, tolerations
//! and requests with that index.

mod by_size;
pub mod candidates;
pub mod capacity;
pub mod constraints;
pub mod daemons;
pub mod growth;
pub mod inventory;
pub mod remembered;
pub mod signs;
