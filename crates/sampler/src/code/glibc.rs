//! What glibc keeps for each of its threads, by the offsets that it publishes for debuggers.

use super::mappings::Mappings;
use rustc_hash::FxHashMap;
use whycpu_address::RunAddress;
use whycpu_linux::process::Process;

/// Ends the walk of a list that changes while it is read, or that is no list.
const MAX_THREADS: usize = 1 << 17;
const MAX_DESCRIPTOR_BYTES: usize = 1 << 14;

/// A thread that glibc has started.
#[derive(Clone, Copy)]
pub struct Pthread {
    /// Its `struct pthread`, beside which lie its thread-local variables.
    pub descriptor: RunAddress,
    pub start_routine: RunAddress,
}

/// The threads of `process`, by the ids that whycpu knows them by. No thread stops.
pub fn pthreads(process: &Process, mappings: &Mappings) -> FxHashMap<u32, Pthread> {
    let threads = by_own_id(process, mappings).unwrap_or_default();
    if threads.is_empty() || !process.status().is_ok_and(|status| status.inner_id != status.pid) {
        return threads;
    }
    let thread = |tid| Some((tid, *threads.get(&process.thread_status(tid).ok()?.inner_id)?));
    process.threads().into_iter().flatten().filter_map(thread).collect()
}

/// The same by the ids that the threads know themselves by, which differ in a container.
fn by_own_id(process: &Process, mappings: &Mappings) -> Option<FxHashMap<u32, Pthread>> {
    const START_ROUTINE: &str = "_thread_db_pthread_start_routine";
    let libc = mappings.open_images().find(|(image, _)| image.module_name().starts_with("libc.so"));
    let (image, bias) = libc.or_else(|| mappings.open_images().next())?;
    let symbol = |name| if libc.is_some() { image.exported_symbol(name) } else { image.symbol(name) };
    // Each describes a field by its size, its count and its offset.
    let offset =
        |name| Some(u32::from_ne_bytes(*image.bytes_at(symbol(name)?)?.get(8..)?.first_chunk()?) as usize);
    let (routine, tid, link) =
        (offset(START_ROUTINE)?, offset("_thread_db_pthread_tid")?, offset("_thread_db_pthread_list")?);
    let memory = process.memory().ok()?;
    let list = |field, variable| match symbol("__nptl_rtld_global") {
        Some(pointer) => memory.word(bias.loaded(pointer).0).ok()?.checked_add(offset(field)? as u64),
        None => Some(bias.loaded(symbol(variable)?).0),
    };
    let heads = [
        list("_thread_db_rtld_global__dl_stack_used", "_dl_stack_used")?,
        list("_thread_db_rtld_global__dl_stack_user", "_dl_stack_user")?,
    ];
    let mut descriptor = vec![0; (routine.max(tid).max(link) + 8).min(MAX_DESCRIPTOR_BYTES)];
    let mut threads = FxHashMap::default();
    for head in heads {
        let mut node = memory.word(head).ok()?;
        for _ in 0..MAX_THREADS {
            let start = node.wrapping_sub(link as u64);
            if node == head || memory.read(start, &mut descriptor).is_err() {
                break;
            }
            let word = |offset: usize| Some(u64::from_ne_bytes(*descriptor.get(offset..)?.first_chunk()?));
            let (id, address) = (word(tid)? as u32, word(routine)?);
            let thread = Pthread { descriptor: RunAddress(start), start_routine: RunAddress(address) };
            // A thread that ends meanwhile moves to another list, which never leads back to this head.
            if id.cast_signed() > 0 && address != 0 && threads.insert(id, thread).is_some() {
                break;
            }
            node = word(link)?;
        }
    }
    Some(threads)
}
