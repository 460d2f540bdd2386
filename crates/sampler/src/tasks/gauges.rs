//! The gauges that a program publishes with `whycpu.h` or the markers crate.
//!
//! They lie side by side in one section of each executable or library: a 64-bit float, then a name.

use crate::code::Mappings;
use crate::series::forget_readings;
use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::ops::Range;
use whycpu_address::RunAddress;
use whycpu_linux::process::Identity;

const SECTION: &str = "whycpu_gauges";
const SLOT_BYTES: usize = 64;
const MAX_GAUGES: usize = 256;

/// One process's gauges.
#[derive(Default)]
pub struct Gauges {
    sections: Vec<Range<RunAddress>>,
    are_denied: bool,
    /// By name, each new value and when it was read.
    pub values: BTreeMap<String, VecDeque<(u64, f64)>>,
}

impl Gauges {
    /// Finds the sections in the files that have been opened.
    pub fn discover(&mut self, mappings: &Mappings) {
        let sections = mappings.open_images().filter_map(|(image, bias)| {
            let section = image.section_addresses(SECTION)?;
            Some(bias.loaded(section.start)..bias.loaded(section.end))
        });
        self.sections = sections.collect();
        self.sections.dedup();
    }

    /// Why some are missing.
    pub fn shortcoming(&self) -> Option<String> {
        if self.are_denied && self.values.is_empty() {
            return Some("The program's gauges cannot be read without the right to attach to it.".into());
        }
        let bytes = self.sections.iter().map(|section| section.end.0.saturating_sub(section.start.0));
        (bytes.fold(0, u64::saturating_add) > (MAX_GAUGES * SLOT_BYTES) as u64)
            .then(|| format!("At most {MAX_GAUGES} of a process's gauges are shown."))
    }

    /// Stops reading, because the program has been replaced.
    pub fn detach(&mut self) {
        self.sections.clear();
    }

    pub fn forget(&mut self, before_ns: u64) {
        for values in self.values.values_mut() {
            forget_readings(values, before_ns, |&(time_ns, _)| time_ns);
        }
    }

    /// Adds the values in `section`. `met` counts the names of one reading, over all sections.
    fn note(&mut self, time_ns: u64, section: &[u8], met: &mut BTreeMap<String, u32>) {
        for slot in section.as_chunks::<SLOT_BYTES>().0 {
            let Some((value, name)) = slot.split_first_chunk() else { continue };
            let name = String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default());
            // Two gauges of one name are two series.
            let name = match met.entry(name.to_string()).and_modify(|count| *count += 1).or_insert(1) {
                count @ 2.. if !name.is_empty() => format!("{name} ({count})").into(),
                _ => name,
            };
            let value = f64::from_ne_bytes(*value);
            let has_room = self.values.len() < MAX_GAUGES || self.values.contains_key(&*name);
            // A gauge holds no number until it is first set.
            if !name.is_empty() && value.is_finite() && has_room {
                let values = self.values.entry(name.into_owned()).or_default();
                if values.back().is_none_or(|&(_, last)| last != value) {
                    values.push_back((time_ns, value));
                }
            }
        }
    }

    /// Reads their values from the memory of `process`.
    pub fn read(&mut self, process: Option<Identity>, time_ns: u64) {
        if self.sections.is_empty() {
            return;
        }
        let Some(memory) = process.and_then(Identity::open).map(|process| process.memory()) else { return };
        self.are_denied |= memory.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        let Ok(memory) = memory else { return };
        let mut met = BTreeMap::new();
        for section in self.sections.clone() {
            let mut bytes = vec![
                0;
                (section.end.0.saturating_sub(section.start.0) as usize)
                    .min(MAX_GAUGES * SLOT_BYTES)
            ];
            self.note(time_ns, memory.read_some(section.start.0, &mut bytes), &mut met);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gauges_of_one_name_are_kept_apart() {
        let slot = |value: f64| [&value.to_ne_bytes()[..], b"depth", &[0; 51]].concat();
        let mut gauges = Gauges::default();
        gauges.note(7, &[slot(1.0), slot(2.0)].concat(), &mut BTreeMap::new());
        assert_eq!([&gauges.values["depth"], &gauges.values["depth (2)"]], [&[(7, 1.0)], &[(7, 2.0)]]);
    }
}
