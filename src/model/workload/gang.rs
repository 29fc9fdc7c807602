//! Pod sets that have to run together.

/// How one pod set depends on the other sets of its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Role {
    /// How many of its pods must run at once; `None` means all.
    pub least: Option<u32>,
    /// It may run at a different time from the other sets.
    pub is_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gang {
    pub runs_to_completion: bool,
    /// How many pods the sets that run together need in total, from whichever sets.
    pub enough: u32,
}
