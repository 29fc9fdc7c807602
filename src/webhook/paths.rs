//! The paths that the API server calls. Each is a route followed by a secret, as in `/validate/5c1f...`.

/// The webhook that protects new pods.
pub const PODS_WEBHOOK: &str = "pods.plimsoll.dev";

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Validate,
    Mutate,
    MutateStatus,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Validate, Self::Mutate, Self::MutateStatus];

    /// The route of one of the chart's webhooks, by its name.
    pub fn of_webhook(name: &str) -> Self {
        match name {
            PODS_WEBHOOK => Self::Mutate,
            "status.plimsoll.dev" => Self::MutateStatus,
            _ => Self::Validate,
        }
    }

    /// The route and the secret in a request's path.
    pub fn parse(path: &str) -> Option<(Self, &str)> {
        let (start, secret) = path.rsplit_once('/')?;
        let route = Self::ALL.into_iter().find(|route| route.path() == start)?;
        Some((route, secret))
    }

    pub fn path(self) -> &'static str {
        ["/validate", "/mutate", "/mutate-status"][self as usize]
    }
}
