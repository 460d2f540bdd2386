//! Chooses the machine code that a capture keeps.

use crate::Image;
use crate::disassembly::instruction_length;
use std::ops::Range;
use whycpu_profile::{CodeRun, Function};

/// A function with at least one part in this many of the cost is kept whole, so that its loops can be read.
const HOT_SHARE: u64 = 200;
const MAX_WHOLE_BYTES: u64 = 128 << 10;
/// Sites this close share a run.
const MAX_GAP_BYTES: u64 = 64;

pub(super) fn around_sites(image: &Image, function: &Function, total_cost: u64) -> Vec<CodeRun> {
    let cost = function.sites.iter().fold(0u64, |cost, site| cost.saturating_add(site.cost));
    let whole = match (function.address, function.size) {
        (Some(start), Some(size @ ..=MAX_WHOLE_BYTES)) if cost >= total_cost / HOT_SHARE => {
            start..start + size
        }
        _ => 0..0,
    };
    let (before, after) =
        function.sites.split_at(function.sites.partition_point(|site| site.address < whole.start));
    let after = &after[after.partition_point(|site| site.address < whole.end)..];
    let near = |sites: &[whycpu_profile::Site]| -> Vec<Range<u64>> {
        let clusters = sites.chunk_by(|a, b| b.address - a.address <= MAX_GAP_BYTES);
        clusters
            .filter_map(|cluster| {
                let last = cluster.last()?.address;
                Some(cluster[0].address..last.checked_add(instruction_length(image, last)?)?)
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
