//! Inlined functions. They have no contexts of their own, and are known by the source positions of sites and call sites.

mod inclusive;
mod split;
mod spread;
#[cfg(test)]
mod tests;

use crate::{Function, Id, Location, Profile};

/// Compilers inline far less deeply. The limit bounds the work on a damaged capture.
const DEEPEST_INLINING: usize = 256;

impl Profile {
    /// `location`, then each place where its code was inlined.
    pub fn inline_chain(&self, location: Option<Id<Location>>) -> impl Iterator<Item = &Location> {
        let innermost = location.map(|id| &self.locations[id]);
        std::iter::successors(innermost, |inner| Some(&self.locations[inner.inlined.as_ref()?.call]))
            .take(DEEPEST_INLINING)
    }

    /// The part of [`Self::inline_chain`] that lies in `function`. For an inlined function it ends with its own line.
    pub fn chain_in<'a>(
        &'a self,
        function: &Function,
        location: Option<Id<Location>>,
    ) -> impl Iterator<Item = &'a Location> {
        let mut has_ended = false;
        self.inline_chain(location).take_while(move |at| {
            let is_last =
                function.is_inlined && at.inlined.as_ref().is_some_and(|it| it.name == function.name);
            !std::mem::replace(&mut has_ended, is_last)
        })
    }

    /// The line of `function` itself that `location` lies on or is inlined at.
    pub fn line_in(&self, function: &Function, location: Option<Id<Location>>) -> Option<&Location> {
        self.chain_in(function, location).last()
    }

    /// Whether calls are known by where they were made, so that a line's or an inlined function's callees are known.
    /// Version 1 of the capture did not keep that.
    pub fn knows_call_sites(&self) -> bool {
        self.has_stacks() || self.functions.iter().any(|function| !function.call_sites.is_empty())
    }

    /// For each location, whether it or a place where it was inlined is `wanted`.
    pub(crate) fn locations_within(&self, wanted: impl Fn(&Location) -> bool) -> Vec<bool> {
        let mut within: Vec<bool> = Vec::with_capacity(self.locations.len());
        for location in self.locations.iter() {
            within.push(
                location.inlined.as_ref().is_some_and(|it| within[it.call.index()]) || wanted(location),
            );
        }
        within
    }
}
