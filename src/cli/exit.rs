//! How a command ends.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Fine = 0,
    Failed = 1,
    BadInput = 2,
    TimedOut = 3,
}
