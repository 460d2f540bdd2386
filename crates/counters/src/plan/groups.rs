//! Gives each event its slots, in groups that are counted at the same time.

use super::{LARGEST_GROUP, Plan, packing};
use crate::{Prober, Source};

impl Plan {
    pub(super) fn pack(&mut self, prober: &Prober) {
        let led = self.led_groups(&Vec::from_iter(self.counted()));
        let others = self.counted().filter(|event| !led.iter().any(|group| group.contains(event)));
        let (loners, sociable): (Vec<_>, Vec<_>) = others.partition(|&event| self.stands_alone(event));
        let (hardware, software): (Vec<_>, Vec<_>) =
            sociable.into_iter().partition(|&event| self.needs_counter(event));
        let ratios = self.ratios_among(&hardware);
        let fits = |events: &[usize]| {
            let events = events.iter().map(|&event| (&self.events[event].definition, self.modifiers(event)));
            prober.fits(&events.collect::<Vec<_>>())
        };
        let mut groups: Vec<Vec<usize>> = software.chunks(LARGEST_GROUP).map(<[usize]>::to_vec).collect();
        groups.resize(groups.len().max(1), Vec::new());
        groups.extend(packing::pack(
            &[self.braced_among(&hardware), ratios.clone()].concat(),
            &hardware,
            fits,
        ));
        groups.extend(led);
        groups.extend(loners.into_iter().map(|event| vec![event]));

        for (metric, events) in self.metrics.iter_mut().zip(ratios) {
            metric.group = groups.iter().position(|group| events.iter().all(|event| group.contains(event)));
        }
        self.home = vec![None; self.events.len()];
        for group in groups {
            self.groups.push(self.slots.len()..self.slots.len() + group.len());
            for event in group {
                self.home[event].get_or_insert(self.slots.len());
                self.slots.push(event);
            }
        }
    }

    /// Whether it is pinned or exclusive, or belongs to a unit of its own.
    fn stands_alone(&self, event: usize) -> bool {
        self.events[event].modifiers.has_any("De") || self.events[event].definition.source == Source::Device
    }

    /// For each metric, those of `events` that it needs.
    fn ratios_among(&self, events: &[usize]) -> Vec<Vec<usize>> {
        let inputs = self.metrics.iter().map(|metric| metric.inputs.iter().map(|&(_, event)| event));
        inputs.map(|inputs| inputs.filter(|event| events.contains(event)).collect()).collect()
    }

    /// The sets of `events` that the user put between braces.
    fn braced_among(&self, events: &[usize]) -> Vec<Vec<usize>> {
        let braces = |event: &usize| self.events[*event].braces;
        let sets = events.chunk_by(|a, b| braces(a).is_some() && braces(a) == braces(b));
        sets.filter(|set| set.len() > 1).map(<[usize]>::to_vec).collect()
    }
}
