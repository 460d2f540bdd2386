//! Chooses the machine code that a capture keeps.

use crate::elf::flow;
use crate::image::Image;
use std::ops::Range;
use whycpu_address::LinkAddress;
use whycpu_profile::{CodeRun, Cost, Function};

/// A function with at least one part in this many of the cost is kept whole, so that its loops can be read.
const HOT_SHARE: u64 = 200;
const MAX_WHOLE_BYTES: u64 = 128 << 10;
/// Sites this close share a run.
const MAX_GAP_BYTES: u64 = 64;

pub(super) fn around_sites(image: &Image, function: &Function, total_cost: u64) -> Vec<CodeRun> {
    let cost = function.cost_of_sites(Cost::DEFAULT);
    let whole = match (function.address, function.size) {
        (Some(start), Some(size @ ..=MAX_WHOLE_BYTES)) if cost >= total_cost / HOT_SHARE => {
            start..start + size
        }
        _ => LinkAddress(0)..LinkAddress(0),
    };
    let addresses: Vec<_> = function.sites.iter().filter_map(|site| site.position.address()).collect();
    let (before, after) = addresses.split_at(addresses.partition_point(|&address| address < whole.start));
    let after = &after[after.partition_point(|&address| address < whole.end)..];
    let near = |addresses: &[LinkAddress]| -> Vec<Range<LinkAddress>> {
        let clusters = addresses.chunk_by(|&a, &b| b - a <= MAX_GAP_BYTES);
        clusters
            .filter_map(|cluster| {
                let last = *cluster.last()?;
                Some(cluster[0]..last + flow::at(image.elf(), last)?.0)
            })
            .collect()
    };
    let runs = near(before).into_iter().chain([whole]).chain(near(after)).filter(|run| !run.is_empty());
    runs.filter_map(|run| {
        let bytes = image.bytes_at(run.start)?.get(..(run.end - run.start) as usize)?;
        Some(CodeRun { address: run.start, bytes: bytes.to_vec() })
    })
    .collect()
}
