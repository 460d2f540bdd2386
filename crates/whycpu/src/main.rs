//! Arguments and wiring, one file a command.

fn main() {}
