//! The kinds of things that a program may be waiting for.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dependency {
    Connection,
    NameLookup,
    Timeout,
    Credentials,
    Lock,
    Leader,
    Peers,
    StartingServer,
    FailingServer,
    UnservedKind,
    Schema,
    Other,
}

impl Dependency {
    /// Words that fit after "it is waiting for ".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Connection => "a connection",
            Self::NameLookup => "a name lookup",
            Self::Timeout => "an answer that timed out",
            Self::Credentials => "credentials or a permission",
            Self::Lock => "a lock",
            Self::Leader => "a leader",
            Self::Peers => "its peers",
            Self::StartingServer => "a server that is starting",
            Self::FailingServer => "a server that answers with errors",
            Self::UnservedKind => "a kind that is not served",
            Self::Schema => "a table or a migration",
            Self::Other => "something else",
        }
    }
}
