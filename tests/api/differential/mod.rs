//! Seeded random trials that compare Plimsoll's verdict with what the real controllers and scheduler
//! then do. `FULL=1` runs many more of them.

mod devices;
mod generate;
mod new_workloads;
mod running;
mod stage;
mod updates;
