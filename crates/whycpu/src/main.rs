//! Arguments and wiring, one file a command.

mod target;

fn main() {}
