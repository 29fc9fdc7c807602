//! Pod sets that have to run together.

/// How one pod set stands to the others of its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Role {
    /// How many of its pods are enough, if not all.
    pub least: Option<u32>,
    /// It may run when the others do not.
    pub is_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gang {
    pub runs_to_completion: bool,
    /// So many pods of the sets that run together are needed, whichever they are.
    pub enough: u32,
}
