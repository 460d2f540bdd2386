//! Whether whycpu is about to run out of memory, which would end it with no chance to let its target go.
#![allow(unsafe_code)]

use crate::cgroup::{Cgroup, Mounts, Version};
use crate::keyed::keyed;
use crate::process::Process;
use nix::sys::resource::{Resource, getrlimit};
use std::{fs, io};

/// The memory to keep free: more than whycpu allocates between two checks.
const MARGIN_BYTES: u64 = 12 << 20;
/// The address space to keep free. Mapping a library and its debug file takes much of it at once.
const MARGIN_OF_ADDRESSES: u64 = 128 << 20;

/// The limits on whycpu's memory.
pub struct Headroom {
    address_space: u64,
    /// The cgroups around it that have a cap, and that cap.
    capped: Vec<(Cgroup, u64)>,
}

impl Headroom {
    /// Finds the limits.
    pub fn find() -> Self {
        let own = Process::open(std::process::id()).ok();
        let group = own.and_then(|own| Mounts::read().of_thread(&own, own.pid(), "memory"));
        let with_cap = |group: Cgroup| {
            let file = if group.version == Version::V1 { "memory.limit_in_bytes" } else { "memory.max" };
            // Version 1 spells "none" as a huge number.
            let cap = group.read(file)?.parse().ok().filter(|&cap| cap < 1 << 62)?;
            Some((group, cap))
        };
        Self {
            address_space: cap_on_addresses().unwrap_or(u64::MAX),
            capped: group.iter().flat_map(Cgroup::lineage).filter_map(with_cap).collect(),
        }
    }

    /// Whether less is left than whycpu holds already, which is about what ending a measurement takes.
    pub fn is_short(&self) -> bool {
        let [own, machine] =
            ["/proc/self/status", "/proc/meminfo"].map(|file| fs::read_to_string(file).unwrap_or_default());
        let bytes = |text: &str, key: &str| keyed(text, key).map(|kibibytes| kibibytes << 10);
        let needed = MARGIN_BYTES + bytes(&own, "RssAnon:").unwrap_or(0);
        let addresses = bytes(&own, "VmSize:")
            .map(|size| self.address_space.saturating_sub(size + MARGIN_OF_ADDRESSES / 2));
        let memory =
            bytes(&machine, "MemAvailable:").map(|ram| ram + bytes(&machine, "SwapFree:").unwrap_or(0));
        [addresses, memory].into_iter().flatten().any(|left| left < needed)
            || self
                .capped
                .iter()
                .any(|(group, cap)| holds_more(group, cap.saturating_sub(needed)) == Some(true))
    }
}

/// What `ulimit -v` has set.
fn cap_on_addresses() -> Option<u64> {
    getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft).filter(|&soft| soft != libc::RLIM_INFINITY)
}

/// Under `ulimit -v`, has all threads share one heap. glibc would reserve 64 MiB for each, and failing that,
/// take a page for every allocation.
pub(crate) fn spare_addresses() {
    #[cfg(target_env = "gnu")]
    if cap_on_addresses().is_some() {
        // SAFETY: the call takes no pointers.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// Fails if a mapping has left too little under `ulimit -v` to last until the next look.
pub(crate) fn check_addresses() -> io::Result<()> {
    cap_on_addresses().map_or(Ok(()), |_| memmap2::MmapMut::map_anon(MARGIN_OF_ADDRESSES as usize).map(drop))
}

/// Whether `group` holds more than `bytes`, beside the cached files that the kernel can drop.
fn holds_more(group: &Cgroup, bytes: u64) -> Option<bool> {
    let (usage, droppable) = match group.version {
        Version::V1 => ("memory.usage_in_bytes", &["total_active_file", "total_inactive_file"][..]),
        Version::V2 => ("memory.current", &["active_file", "inactive_file", "slab_reclaimable"][..]),
    };
    let Some(excess) = group.read(usage)?.parse::<u64>().ok()?.checked_sub(bytes) else { return Some(false) };
    let details = group.read("memory.stat")?;
    Some(excess > droppable.iter().filter_map(|key| keyed(&details, key)).sum())
}
