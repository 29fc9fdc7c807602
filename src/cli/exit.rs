//! The exit codes of the commands.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success,
    Failed,
    BadInput,
    TimedOut,
    /// Reported as a shell reports Ctrl-C.
    Interrupted,
    /// The exit code of the command that `wait` ran.
    OfCommand(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::TimedOut => 3,
            Self::Interrupted => 130,
            Self::OfCommand(code) => code,
        }
    }
}
