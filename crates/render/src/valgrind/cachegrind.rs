//! Cachegrind's format, as its manual gives it: the events of each line, by file and function.

use super::{Events, command, describe_caches};
use crate::export::callgrind::{UNKNOWN_FILE, own_sites};
use crate::term::neutralise;
use std::collections::BTreeMap;
use std::io::{self, Write};
use whycpu_profile::{Costs, Part, Profile};

/// Writes the file of a `part`, whose counts are `profile`.
///
/// # Errors
/// `out` fails.
pub fn write_cachegrind(
    profile: &Profile,
    part: &Part,
    events: Events,
    out: &mut dyn Write,
) -> io::Result<()> {
    describe_caches(events.caches, out)?;
    writeln!(out, "cmd: {}\nevents: {}", command(profile, part), Vec::from_iter(events.names()).join(" "))?;

    let mut own = vec![Costs::default(); profile.functions.len()];
    profile.contexts.iter().for_each(|context| own[context.function.index()] += &context.costs);
    let mut lines: BTreeMap<(&str, &str, u32), Costs> = BTreeMap::new();
    for (function, own) in profile.functions.iter().zip(own) {
        let (sites, unplaced) = own_sites(function, own);
        let placed = sites.iter().map(|site| (site.location.map(|at| &profile.locations[at]), &site.costs));
        for (location, costs) in placed.chain([(None, &unplaced)]).filter(|(_, costs)| !costs.is_zero()) {
            let file = location.map_or(UNKNOWN_FILE, |at| &profile.source_files[at.file].path);
            *lines.entry((file, &function.name, location.map_or(0, |at| at.line))).or_default() += costs;
        }
    }

    let row = |costs: &Costs| profile.costs.ids().map(|cost| format!(" {}", costs[cost])).collect::<String>();
    let (mut total, mut last) = (Costs::default(), None);
    for ((file, function, line), costs) in lines {
        let before = last.replace((file, function));
        if before.is_none_or(|(before, _)| before != file) {
            writeln!(out, "fl={}", neutralise(file))?;
        }
        if before != last {
            writeln!(out, "fn={}", neutralise(function))?;
        }
        writeln!(out, "{line}{}", row(&costs))?;
        total += &costs;
    }
    writeln!(out, "summary:{}", row(&total))
}
