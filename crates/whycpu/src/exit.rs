//! Exit statuses, and the last word on an error.

use crate::console;
use std::io;
use whycpu_linux::launch::LaunchError;

/// The command did its work.
pub const SUCCESS: u8 = 0;
/// Something grew by more than `diff --fail-above` allows.
pub const GATE_FAILED: u8 = 1;
/// whycpu failed, and was not asked to launch a command.
pub const ERROR: u8 = 2;
/// whycpu failed, where the lower statuses belong to a launched command.
pub const OWN_FAILURE: u8 = 125;

/// Prints `error` and gives `status`. A reader that left early is no error.
pub fn report(error: &anyhow::Error, status: u8) -> u8 {
    if is_closed_pipe(error) {
        return SUCCESS;
    }
    console::error(&format!("{error:#}"));
    error.downcast_ref().map_or(status, LaunchError::exit_code)
}

/// Whether `error` only says that the reader of our output went away.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| match cause.downcast_ref() {
        Some(whycpu_render::Error::Io(cause)) => Some(cause),
        _ => cause.downcast_ref::<io::Error>(),
    });
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
