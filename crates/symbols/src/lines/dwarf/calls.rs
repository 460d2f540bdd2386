//! The functions of a unit, and the calls that were inlined into them.

use super::entries::{Entry, next_with_code};
use super::names::{InlinedName, Names, SymbolAt};
use super::rows::FileLine;
use super::spans::RangeBudget;
use super::units::{CompileUnit, Units};
use crate::elf::Reader;
use crate::lines::table::MAX_INLINE_DEPTH;
use gimli::{AttributeValue, UnitOffset, UnitRef};
use rustc_hash::FxHashSet;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

pub(super) struct InlinedCall {
    pub name: Option<InlinedName>,
    pub site: Option<FileLine>,
    /// The earlier call that holds this one.
    pub parent: Option<usize>,
}

#[derive(Default)]
pub(super) struct InlinedCalls {
    pub list: Vec<InlinedCall>,
    /// The code of each call.
    spans: Vec<(Range<u64>, usize)>,
    budget: RangeBudget,
}

impl InlinedCalls {
    /// The calls that have code within `bounds`.
    pub fn within<'a>(
        units: &mut Units<'a>,
        names: &mut Names,
        unit: &Arc<CompileUnit<'a>>,
        bounds: &Range<u64>,
        symbol_at: SymbolAt,
    ) -> Self {
        let (mut calls, mut origins, mut reached) = (Self::default(), Vec::new(), 0);
        let mut read = FxHashSet::default();
        for (code, function) in unit.functions(units).overlapping(bounds) {
            // Aliases and folded functions describe the same code again.
            if code.start >= reached && read.insert(*function) {
                calls.read(unit.reader(units), *function, bounds, &mut origins);
            }
            reached = reached.max(code.end);
        }
        for (call, origin) in calls.list.iter_mut().zip(origins) {
            call.name = origin.and_then(|origin| names.of_inlined(units, unit, origin, symbol_at));
        }
        calls
    }

    fn read<'a>(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        function: UnitOffset,
        bounds: &Range<u64>,
        origins: &mut Vec<Option<AttributeValue<Reader<'a>>>>,
    ) -> Option<()> {
        let mut entries = unit.entries_raw(Some(function)).ok()?;
        let mut entry = Entry::null();
        entries.read_entry(&mut entry).ok()?;
        // The depth of each entry that holds the next, and its call. A nested function has none.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        loop {
            let tags = [gimli::DW_TAG_inlined_subroutine, gimli::DW_TAG_subprogram];
            let least_depth = next_with_code(&mut entries, &tags, 0, &mut entry)?;
            open.truncate(open.partition_point(|holder| holder.0 < least_depth));
            let (index, spans) = (self.list.len(), self.spans.len());
            if entry.tag() == gimli::DW_TAG_subprogram
                || open.len() >= MAX_INLINE_DEPTH
                || open.last().is_some_and(|holder| holder.1.is_none())
            {
                open.push((entry.depth(), None));
                continue;
            }
            let code = self.budget.read(unit.die_ranges(&entry));
            let inside = code.map(|code| code.start.max(bounds.start)..code.end.min(bounds.end));
            self.spans.extend(inside.filter(|code| !code.is_empty()).map(|code| (code, index)));
            if self.spans.len() == spans {
                open.push((entry.depth(), None));
                continue;
            }
            let number = |name| entry.attr(name)?.udata_value();
            let site = number(gimli::DW_AT_call_file).zip(number(gimli::DW_AT_call_line));
            self.list.push(InlinedCall {
                name: None,
                site: site.and_then(|(file, line)| FileLine::new(file, line)),
                parent: open.last().and_then(|holder| holder.1),
            });
            origins.push(entry.attr_value(gimli::DW_AT_abstract_origin));
            open.push((entry.depth(), Some(index)));
        }
    }

    /// The source file of each call's function, or nothing if every name has its scopes.
    ///
    /// Debug information of lines only does not tell, and an optimiser may leave a caller's line in an inlined call.
    /// So this takes the file of the function's own calls, or else that of most of its `rows`.
    pub fn source_files(&self, rows: impl Iterator<Item = (usize, FileLine)>) -> Vec<Option<u32>> {
        if !self.list.iter().flat_map(|call| &call.name).any(|name| name.lacks_scope) {
            return Vec::new();
        }
        let mut rows: Vec<_> = rows.map(|(call, position)| (call, position.file)).collect();
        rows.sort_unstable();
        let mut groups: Vec<_> = rows.chunk_by(|a, b| a == b).collect();
        groups.sort_by_key(|group| group.len());
        let by_rows = groups.into_iter().map(|group| group[0]);
        let by_calls = self.list.iter().filter_map(|call| Some((call.parent?, call.site?.file)));
        let mut files = vec![None; self.list.len()];
        by_rows.chain(by_calls).for_each(|(call, file)| files[call] = Some(file));
        files
    }

    /// Each address at which the innermost call changes, in order, and that call.
    pub fn innermost(&self) -> Vec<(u64, Option<usize>)> {
        let mut edges: Vec<_> = self
            .spans
            .iter()
            .flat_map(|(code, call)| [(code.start, *call, code.end), (code.end, 0, 0)])
            .collect();
        edges.sort_unstable();
        // A call comes after those that hold it, so the latest that is still open is the innermost.
        let mut open = BinaryHeap::new();
        let step = |edges: &[(u64, usize, u64)]| {
            let address = edges[0].0;
            open.extend(edges.iter().filter(|edge| edge.2 > address).map(|&(_, call, end)| (call, end)));
            while open.peek().is_some_and(|&(_, end)| end <= address) {
                open.pop();
            }
            (address, open.peek().map(|&(call, _)| call))
        };
        edges.chunk_by(|a, b| a.0 == b.0).map(step).collect()
    }
}
