//! The calls that a running thread's tree has counted, by site.

use super::area::ThreadArea;
use std::sync::atomic::Ordering::Relaxed;
use whycpu_translator::SiteId;
use whycpu_translator::layout::{NODE_BYTES, NODE_CALLS, NODE_KEY, NODES, site_of_key};

/// The nodes that a tree had at one moment, listed by site.
#[derive(Default)]
pub struct CallCounts {
    /// Each site's calls, and its last node or 0.
    sites: Vec<(u64, u32)>,
    /// For each node in turn, the node before it of the same site, or 0.
    earlier: Vec<u32>,
}

impl CallCounts {
    pub fn read(area: &ThreadArea, site_count: usize) -> Self {
        let mut sites = vec![(0u64, 0); site_count];
        let earlier = (NODES..area.free_node()).step_by(NODE_BYTES as usize).map(|node| {
            let site = site_of_key(area.half((node + NODE_KEY + 4).cast_signed()).load(Relaxed));
            sites.get_mut(site as usize).map_or(0, |(calls, last)| {
                *calls = calls.wrapping_add(calls_of(area, node));
                std::mem::replace(last, node)
            })
        });
        Self { earlier: earlier.collect(), sites }
    }

    /// The calls of `site` at the time of [`Self::read`].
    pub fn when_read(&self, site: SiteId) -> u64 {
        self.sites.get(site as usize).map_or(0, |site| site.0)
    }

    /// The calls that the same nodes of `site` have by now.
    pub fn now(&self, area: &ThreadArea, site: SiteId) -> u64 {
        let earlier =
            |node: &u32| self.earlier.get((node.checked_sub(NODES)? / NODE_BYTES) as usize).copied();
        let nodes = std::iter::successors(self.sites.get(site as usize).map(|site| site.1), earlier);
        nodes.take_while(|&node| node != 0).map(|node| calls_of(area, node)).fold(0, u64::wrapping_add)
    }
}

fn calls_of(area: &ThreadArea, node: u32) -> u64 {
    area.get((node + NODE_CALLS).cast_signed())
}
