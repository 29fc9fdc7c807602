//! The two reconcilers that change Nodes, both off by default. One cordons and drains a node that is due to be
//! replaced, and the other deletes a Node whose kubelet never reported.

pub mod never_joined;
pub mod retirement;
