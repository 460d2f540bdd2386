//! Tests of the translator as a whole. `UPDATE_EXPECT=1 cargo test -p whycpu-translator` rewrites the snapshots,
//! and the listings in `docs/translator.md`.

mod counting;
mod emulator;
mod harness;
mod layout;
mod planning;
mod recovery;
mod relocation;
mod scenarios;
