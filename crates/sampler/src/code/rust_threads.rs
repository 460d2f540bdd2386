//! The whole names of Rust's threads.
//!
//! A thread-local variable of the standard library points to a structure that holds the name as a `CString`. Neither
//! has a fixed place, so both are searched for: the name is the one that begins with the bytes that the kernel has kept.

use whycpu_address::RunAddress;
use whycpu_linux::process::Memory;

/// The executable's thread-local variables lie within this many words of a thread's descriptor: below it on x86-64,
/// and above it on AArch64.
const LOCAL_WORDS: i64 = 768;
const STRUCTURE_WORDS: usize = 8;
const MAX_NAME_BYTES: u64 = 256;
/// A process is taken to have no such names after so many searches in vain.
const MAX_FAILURES: u8 = 4;

/// What has been learnt of the threads of one process.
#[derive(Default)]
pub struct RustThreads {
    /// How many words the variable lies from a descriptor.
    distance: Option<i64>,
    failures: u8,
}

impl RustThreads {
    pub fn may_have_names(&self) -> bool {
        self.distance.is_some() || self.failures < MAX_FAILURES
    }

    /// The name that the kernel has `cut`, of the thread that has the `descriptor` in `memory`.
    pub fn name(&mut self, memory: &Memory, descriptor: RunAddress, cut: &str) -> Option<String> {
        // The cut may have split a character.
        let start = cut.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let name_at = |distance: i64| {
            name_in(memory, memory.word(descriptor.0.wrapping_add_signed(8 * distance)).ok()?, start)
        };
        if let Some(distance) = self.distance {
            return name_at(distance);
        }
        self.may_have_names().then_some(())?;
        // The nearest comes first, since the thread's stack lies beyond its variables.
        let distances =
            (1..LOCAL_WORDS).map(|words| if cfg!(target_arch = "aarch64") { words } else { -words });
        let mut found = distances.filter_map(|distance| Some((distance, name_at(distance)?)));
        // Another variable may hold the handle of a thread whose name begins in the same way.
        let only = found.next().filter(|(_, first)| found.all(|(_, other)| other == *first));
        self.failures += u8::from(only.is_none());
        let (distance, name) = only?;
        self.distance = Some(distance);
        Some(name)
    }
}

/// The `CString` that begins with `start` in the structure at `address`: a pointer, and a length that counts its NUL.
fn name_in(memory: &Memory, address: u64, start: &str) -> Option<String> {
    let mut words = [[0; 8]; STRUCTURE_WORDS];
    (address != 0).then(|| memory.read(address, words.as_flattened_mut()))?.ok()?;
    words.map(u64::from_ne_bytes).windows(2).find_map(|pair| {
        let mut bytes = (start.len() as u64 + 1..=MAX_NAME_BYTES)
            .contains(&pair[1])
            .then(|| vec![0; pair[1] as usize])?;
        memory.read(pair[0], &mut bytes).ok()?;
        let name = std::ffi::CString::from_vec_with_nul(bytes).ok()?.into_string().ok()?;
        name.starts_with(start).then_some(name)
    })
}
