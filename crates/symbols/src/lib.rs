//! Names, source lines, disassembly and unwinding for addresses.
