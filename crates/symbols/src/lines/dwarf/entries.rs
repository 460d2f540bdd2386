//! Reads debugging information entries, the nodes of a unit's tree.

use super::spans::RangeBudget;
use crate::elf::Reader;
use gimli::{Abbreviation, DwAt, DwTag, EntriesRaw, UnitOffset, UnitRef};
use std::ops::Range;

pub(super) type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// An attribute may take no room, so a small file could hold billions.
const MAX_ATTRIBUTES: usize = 64;

/// Reads into `entry` the next entry that lies deeper than `depth` and is wanted, and skips the others' attributes.
///
/// `is_wanted` sees an entry's offset and depth, and its abbreviation. Returns the least depth on the way.
pub(super) fn read_next<'a>(
    entries: &mut EntriesRaw<'_, Reader<'a>>,
    depth: isize,
    entry: &mut Entry<'a>,
    mut is_wanted: impl FnMut(&Entry<'a>, &Abbreviation) -> bool,
) -> Option<isize> {
    let mut least_depth = isize::MAX;
    while entries.next_depth() > depth {
        (entry.depth, entry.offset) = (entries.next_depth(), entries.next_offset());
        least_depth = least_depth.min(entry.depth);
        let Some(form) = entries.read_abbreviation().ok()? else { continue };
        if form.attributes().len() > MAX_ATTRIBUTES {
            return None;
        }
        if is_wanted(entry, form) {
            entry.tag = form.tag();
            return entries.read_attributes(form.attributes(), &mut entry.attrs).ok().and(Some(least_depth));
        }
        entries.skip_attributes(form.attributes()).ok()?;
    }
    None
}

/// Whether the entries of this `form` have any of the attributes `names`.
pub(super) fn has_any(form: &Abbreviation, names: &[DwAt]) -> bool {
    form.attributes().iter().any(|attribute| names.contains(&attribute.name()))
}

/// Reads the next entry that lies deeper than `depth`, and has one of `tags` and addresses. Returns the least
/// depth on the way there.
pub(super) fn next_with_code<'a>(
    entries: &mut EntriesRaw<'_, Reader<'a>>,
    tags: &[DwTag],
    depth: isize,
    entry: &mut Entry<'a>,
) -> Option<isize> {
    read_next(entries, depth, entry, |_, form| {
        tags.contains(&form.tag()) && has_any(form, &[gimli::DW_AT_low_pc, gimli::DW_AT_ranges])
    })
}

/// The code and the entry of each function in `unit`.
pub(super) fn functions(unit: UnitRef<'_, Reader<'_>>) -> Vec<(Range<u64>, UnitOffset)> {
    let mut functions = Vec::new();
    let Ok(mut entries) = unit.entries_raw(None) else { return functions };
    let (mut entry, mut budget) = (Entry::null(), RangeBudget::default());
    while next_with_code(&mut entries, &[gimli::DW_TAG_subprogram], isize::MIN, &mut entry).is_some() {
        functions.extend(budget.read(unit.die_ranges(&entry)).map(|range| (range, entry.offset())));
    }
    functions
}
