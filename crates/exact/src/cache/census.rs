//! The calls that a running thread's nodes have counted, by site.

use super::fields::Fields;
use super::layout::{NODE_BYTES, NODE_CALLS, NODE_KEY, NODES};
use super::tree::Tree;
use super::tree_code::site_of;
use std::sync::atomic::Ordering::Relaxed;

/// The nodes that there were at one moment.
#[derive(Default)]
pub struct Census {
    /// Each site's calls, and its last node or 0.
    sites: Vec<(u64, u32)>,
    /// For each node in turn, the one before it of its site.
    earlier: Vec<u32>,
}

impl Census {
    pub fn take(fields: &Fields, site_count: usize) -> Self {
        let mut sites = vec![(0u64, 0); site_count];
        let earlier = (NODES..Tree::free(fields)).step_by(NODE_BYTES as usize).map(|node| {
            let site = site_of(fields.half((node + NODE_KEY).cast_signed()).load(Relaxed));
            sites.get_mut(site as usize).map_or(0, |(calls, last)| {
                *calls = calls.wrapping_add(calls_of(fields, node));
                std::mem::replace(last, node)
            })
        });
        Self { earlier: earlier.collect(), sites }
    }

    pub fn calls_then(&self, site: u32) -> u64 {
        self.sites.get(site as usize).map_or(0, |site| site.0)
    }

    pub fn calls_now(&self, fields: &Fields, site: u32) -> u64 {
        let earlier =
            |node: &u32| self.earlier.get((node.checked_sub(NODES)? / NODE_BYTES) as usize).copied();
        let nodes = std::iter::successors(self.sites.get(site as usize).map(|site| site.1), earlier);
        nodes.take_while(|&node| node != 0).map(|node| calls_of(fields, node)).fold(0, u64::wrapping_add)
    }
}

fn calls_of(fields: &Fields, node: u32) -> u64 {
    fields.get((node + NODE_CALLS).cast_signed())
}
