//! Reads a function's lines from Go's own table.

use super::table::{FunctionLines, LinesBuilder, MAX_INLINE_DEPTH, SourceLocation};
use crate::elf::go::GoFunction;
use whycpu_address::LinkAddress;

/// The end of each run of instructions, with its value.
type Runs<T> = Vec<(LinkAddress, T)>;

struct Walk<'a> {
    function: &'a GoFunction<'a>,
    files: Runs<Option<&'a [u8]>>,
    lines: Runs<i64>,
    calls: Runs<i64>,
    builder: LinesBuilder,
}

/// The lines of `function`, by their distance from `base`.
pub(super) fn lines(function: &GoFunction<'_>, base: LinkAddress) -> FunctionLines {
    let mut walk = Walk {
        function,
        files: function.files().collect(),
        lines: function.lines().collect(),
        calls: function.inlined_calls().collect(),
        builder: LinesBuilder::default(),
    };
    let mut edges = vec![function.addresses.start];
    edges.extend(walk.files.iter().map(|run| run.0));
    edges.extend(walk.lines.iter().chain(&walk.calls).map(|run| run.0));
    edges.sort_unstable();
    edges.dedup();
    for address in edges {
        let place = walk.place(address, MAX_INLINE_DEPTH);
        walk.builder.row(address - base, place);
    }
    walk.builder.finish()
}

impl Walk<'_> {
    fn place(&mut self, address: LinkAddress, depth: usize) -> Option<u32> {
        let line = u32::try_from(value_at(&self.lines, address)?).ok().filter(|&line| line > 0)?;
        let file = self.string(value_at(&self.files, address)??);
        let call = value_at(&self.calls, address).and_then(|number| self.function.inlined_call(number));
        let inlined = match call {
            Some((name, site)) => Some((self.string(name), self.place(site, depth.checked_sub(1)?)?)),
            None => None,
        };
        Some(self.builder.place(SourceLocation { file, line, inlined }))
    }

    fn string(&mut self, text: &[u8]) -> u32 {
        self.builder.string(&String::from_utf8_lossy(text))
    }
}

fn value_at<T: Copy>(runs: &Runs<T>, address: LinkAddress) -> Option<T> {
    runs.get(runs.partition_point(|run| run.0 <= address)).map(|run| run.1)
}
