//! The address space: the `maps` file.

use super::Process;
use std::io;
use whycpu_os::process::Mapping;

impl Process {
    /// Its mappings, sorted by address.
    pub fn maps(&self) -> io::Result<Vec<Mapping>> {
        Ok(Mapping::parse_all(&self.read_bytes(&self.live_entry("maps"))?))
    }
}
