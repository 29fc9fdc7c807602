//! The paths that the API server calls.

#[derive(Clone, Copy)]
pub enum Route {
    Validate,
    Mutate,
    MutateStatus,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Validate, Self::Mutate, Self::MutateStatus];

    pub fn path(self) -> &'static str {
        ["/validate", "/mutate", "/mutate-status"][self as usize]
    }
}
