//! Events that exist only in the group of another, as Intel's `topdown-*` do under `slots`.

use super::Plan;
use crate::event::Encoding;
use crate::{Catalog, Definition, EventSpec};
use whycpu_linux::perf::sys;

/// The code of `slots`: event 0, umask 4.
const SLOTS: u64 = 0x0400;

/// The event's code on Intel's large cores, which have the unit of the raw type.
fn raw_code(definition: &Definition) -> Option<u64> {
    let is_raw = |encoding: &&Encoding| encoding.unit_type == sys::PERF_TYPE_RAW;
    Some(definition.encodings.iter().find(is_raw)?.config[0])
}

/// Whether it is a share of `slots`: event 0, with a umask from 0x80 to 0x87.
fn is_share_of_slots(definition: &Definition) -> bool {
    raw_code(definition).is_some_and(|code| code & !0x0700 == 0x8000)
}

/// Whether `leader` is the one that `event` needs. The leader's modes are those of its whole group.
fn leads(leader: &EventSpec, event: &EventSpec) -> bool {
    raw_code(&leader.definition) == Some(SLOTS)
        && is_share_of_slots(&event.definition)
        && leader.modifiers.filters() == event.modifiers.filters()
}

impl Catalog {
    /// The event without which the kernel refuses `event`.
    pub(crate) fn leader_of(&self, event: &EventSpec) -> Option<EventSpec> {
        let slots = is_share_of_slots(&event.definition).then(|| self.find("slots").ok().flatten())??;
        let modifiers = event.modifiers.filters();
        let typed = format!("slots:{}", modifiers.letters()).trim_end_matches(':').to_owned();
        Some(EventSpec { typed, modifiers, ..slots.into() }).filter(|slots| leads(slots, event))
    }

    /// `events`, and after them the leaders that they lack.
    pub(super) fn with_leaders(&self, mut events: Vec<EventSpec>) -> Vec<EventSpec> {
        for index in 0..events.len() {
            let leader = self.leader_of(&events[index]);
            let missing = leader.filter(|_| !events.iter().any(|known| leads(known, &events[index])));
            events.extend(missing);
        }
        events
    }
}

impl Plan {
    /// The groups of those of `events` that need a leader, each with its leader first, and with what the user put
    /// between the same braces as that.
    pub(super) fn led_groups(&self, events: &[usize]) -> Vec<Vec<usize>> {
        let spec = |event: usize| &self.events[event];
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for &event in events {
            let Some(&leader) = events.iter().find(|&&leader| leads(spec(leader), spec(event))) else {
                continue;
            };
            // Each share has one counter.
            let is_twin =
                |&other: &usize| raw_code(&spec(other).definition) == raw_code(&spec(event).definition);
            match groups.iter_mut().find(|group| group[0] == leader && !group.iter().any(is_twin)) {
                Some(group) => group.push(event),
                None => groups.push(vec![leader, event]),
            }
        }
        for &event in
            events.iter().filter(|&&event| spec(event).braces.is_some() && self.needs_counter(event))
        {
            if !groups.iter().any(|group| group.contains(&event)) {
                let braced = groups.iter_mut().find(|group| spec(group[0]).braces == spec(event).braces);
                braced.into_iter().for_each(|group| group.push(event));
            }
        }
        groups
    }
}
