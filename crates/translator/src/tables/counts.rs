//! Derives the count of every instruction of a fragment from the few counts that are kept.

use super::fragment::{Fragment, FragmentBlock, Point};
use super::sites::SiteId;
use crate::plan::FlowNode;
use whycpu_address::LinkAddress;
use whycpu_simulator::{BlockTable, Instruction};

/// Where in a thread area a count is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountSource {
    /// In this one of the `COUNTERS`, which translated code adds to.
    Counter(u32),
    /// In this one of the `SITE_COUNTS`, which whycpu adds to as it reads the log and the tree.
    Site(SiteId),
}

/// An edge that is not in the spanning tree, and so is counted.
#[derive(Clone, Copy, Debug)]
pub struct Chord {
    pub source: CountSource,
    pub from: FlowNode,
    pub to: FlowNode,
    pub is_block: bool,
}

impl Fragment {
    /// Where its counted edges keep their counts.
    #[inline]
    pub fn edge_counts(&self) -> impl Iterator<Item = CountSource> + Clone {
        self.chords.iter().map(|chord| chord.source)
    }

    /// What each run of the instruction at `point` does, if it is simulated.
    #[inline]
    pub fn simulated_at(&self, table: &BlockTable, point: Point) -> Option<Instruction> {
        let block = table.get(self.simulated.get(usize::from(point.block))?.0)?;
        table.instructions(block).get(usize::from(point.done)).copied()
    }

    /// Reports each instruction that ran, how often, and unless it is a system call, where in the fragment it lies. `uncounted` are the entries that no counter saw, because
    /// whycpu put a thread there, or if negative the exits.
    pub fn count_instructions(
        &self,
        read: impl Fn(CountSource) -> u64,
        uncounted: &[(Point, i64)],
        mut report: impl FnMut(LinkAddress, u64, Option<Point>),
    ) {
        let counted = self.inflows.iter().map(|&(source, point)| (point, read(source).cast_signed()));
        let entries = counted.chain(uncounted.iter().copied()).filter(|&(_, count)| count != 0);
        let system_calls =
            self.system_calls.iter().map(|&(site, address)| (address, read(CountSource::Site(site))));
        let is_untouched = entries.clone().next().is_none()
            && self.edge_counts().all(|source| read(source) == 0)
            && system_calls.clone().all(|(_, count)| count == 0);
        if is_untouched || !self.is_counted {
            return;
        }
        let mut surplus = vec![0i64; 2 * self.blocks.len() + 1];
        let mut counts = vec![0i64; self.blocks.len()];
        // An entry in the middle of a block makes its instructions differ from the block's count. These are the
        // changes in that difference, from each instruction on.
        let mut steps = vec![0i64; self.lengths.len() + 1];
        let add = |total: &mut i64, count: i64| *total = total.wrapping_add(count);
        for (point, count) in entries {
            add(&mut surplus[usize::from(point.node())], count);
            let FragmentBlock { first, instructions, .. } = self.blocks[usize::from(point.block)];
            let boundary = if point.is_past_probe { first + instructions } else { first };
            add(&mut steps[usize::from(first + point.done)], count);
            add(&mut steps[usize::from(boundary)], count.wrapping_neg());
        }
        for chord in &self.chords {
            let count = read(chord.source).cast_signed();
            add(&mut surplus[usize::from(chord.from)], count.wrapping_neg());
            add(&mut surplus[usize::from(chord.to)], count);
            if chord.is_block {
                counts[usize::from(chord.from / 2)] = count;
            }
        }
        self.tree.solve(&mut surplus, &mut counts);
        let mut correction = 0i64;
        for (index, (&block, count)) in self.blocks.iter().zip(counts).enumerate() {
            let mut point = Point::start_of(index);
            let mut address = self.bias.linked(block.address);
            for (&length, step) in self.lengths_of(block).iter().zip(&steps[usize::from(block.first)..]) {
                add(&mut correction, *step);
                // A thread that vanished without a last stop can leave a path one short, and so below zero.
                if count.wrapping_add(correction) > 0 {
                    report(address, count.wrapping_add(correction).cast_unsigned(), Some(point));
                }
                address += length.into();
                point.done += 1;
            }
        }
        for (address, count) in system_calls.filter(|&(_, count)| count > 0) {
            report(self.bias.linked(address), count, None);
        }
    }
}
