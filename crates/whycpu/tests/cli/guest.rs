//! An aarch64 guest under QEMU, with two CPUs, a PMU and cgroup v2. `.ci/run guest` prepares it.

use crate::support::{Outcome, Sandbox, checkout};
use std::fs;

impl Sandbox {
    /// Compiles `tests/programs/SOURCE` for the guest, where it is on `PATH` under the name of the source.
    pub fn compile_for_guest(&self, source: &str, flags: &[&str]) {
        self.compile_with("aarch64-linux-gnu-gcc", source, &[&["-static"], flags].concat());
    }

    /// Boots the guest, and runs `script` there with BusyBox's `sh -e`, as root, in a copy of this folder.
    /// The files that it writes come back. `su user -c COMMAND` gives up root.
    pub fn in_guest(&self, script: &str) -> Outcome {
        fs::write(self.path("script.sh"), script).unwrap();
        Outcome::of(self.command(checkout("scripts/guest.sh")).args(["run", "."]))
    }
}
