//! How a command ends.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Fine,
    Failed,
    BadInput,
    TimedOut,
    /// By a signal, as a shell reports Ctrl-C.
    Interrupted,
    /// As the deploy tool that `wait` ran did.
    Like(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::TimedOut => 3,
            Self::Interrupted => 130,
            Self::Like(code) => code,
        }
    }
}
