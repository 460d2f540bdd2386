//! The gauges that a program publishes with `whycpu.h` or the markers crate.
//!
//! They lie side by side in one section of each executable or library: a 64-bit float, then a name.

use crate::code::Space;
use crate::series::forget_readings;
use crate::tasks::Member;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const SECTION: &str = "whycpu_gauges";
const SLOT_BYTES: usize = 64;
const MAX_GAUGES: usize = 256;

/// One process's gauges.
#[derive(Default)]
pub struct Gauges {
    sections: Vec<Range<u64>>,
    /// By name, each new value and when it was read.
    pub values: BTreeMap<String, VecDeque<(u64, f64)>>,
}

impl Gauges {
    pub fn discover(&mut self, space: &Space) {
        let sections = space.images().filter_map(|(image, bias)| {
            let section = image.section_addresses(SECTION)?;
            Some(section.start.wrapping_add(bias)..section.end.wrapping_add(bias))
        });
        self.sections = sections.collect();
        self.sections.dedup();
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

    fn note(&mut self, time_ns: u64, section: &[u8]) {
        for slot in section.as_chunks::<SLOT_BYTES>().0 {
            let Some((value, name)) = slot.split_first_chunk() else { continue };
            let name = String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default());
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
}

impl Member {
    pub(super) fn read_gauges(&mut self, time_ns: u64) {
        if self.gauges.sections.is_empty() {
            return;
        }
        let Some(memory) = self.open().and_then(|process| process.memory().ok()) else { return };
        for section in self.gauges.sections.clone() {
            let mut bytes =
                vec![0; (section.end.saturating_sub(section.start) as usize).min(MAX_GAUGES * SLOT_BYTES)];
            self.gauges.note(time_ns, memory.read_some(section.start, &mut bytes));
        }
    }
}
