//! A loop of a few instructions in which hardly a register changes. Number crunching has tight loops too, but busy registers.

use crate::findings::attribution::file_name;
use crate::findings::evidence::{Evidence, commonest};
use crate::findings::wording::percent;
use whycpu_profile::{Function, Site, is_jvm_source};

/// Nine in ten samples of a tight loop fall on no more instructions than this, or lines of a script.
const TIGHT_SITES: usize = 24;
const TIGHT_LINES: usize = 2;
/// The instruction pointer, a counter, and a few values.
const FEW_REGISTERS: u8 = 5;

/// The evidence, as a clause, if the `all` samples of a thread fall on few of its `sites`, apart from the `polled` ones.
pub fn of(
    evidence: &Evidence,
    mut sites: Vec<(&Function, &Site)>,
    polled: u64,
    all: u64,
    changed_registers: u8,
) -> Option<String> {
    sites.sort_by_key(|(_, site)| std::cmp::Reverse(site.costs.default_cost()));
    let is_script = sites.first()?.0.address.is_none();
    let mut covered = 0;
    let count =
        1 + sites.iter().take(if is_script { TIGHT_LINES } else { TIGHT_SITES }).position(|(_, site)| {
            covered += site.costs.default_cost();
            10 * covered >= 9 * all.saturating_sub(polled)
        })?;
    // An interpreter's own registers change with each of its instructions. The JVM compiles a busy loop.
    let is_interpreted = is_script && !is_jvm_source(&evidence.profile.modules[sites[0].0.module].name);
    if changed_registers > FEW_REGISTERS * if is_interpreted { 2 } else { 1 } {
        return None;
    }
    sites.truncate(count);
    let (name, own) =
        commonest(sites.iter().map(|(function, site)| (&function.name, site.costs.default_cost())))?;
    let profile = evidence.profile;
    let lines = sites.iter().filter(|(function, _)| function.name == *name).filter_map(|(_, site)| {
        let location = &profile.locations[site.location?];
        Some(((location.file, location.line), site.costs.default_cost()))
    });
    let position = commonest(lines).map_or(String::new(), |((file, line), samples)| {
        let part = if 10 * samples < 9 * own { "around " } else { "" };
        format!(" ({part}{}:{line})", file_name(profile, file))
    });
    let place = if own == covered {
        format!(" of {name}{position}")
    } else {
        format!(", {} on those of {name}{position}", percent(own, all))
    };
    let unit = if is_script { "line" } else { "instruction" };
    let state = if is_script {
        ""
    } else if changed_registers <= 1 {
        ", with its registers standing still"
    } else {
        ", with hardly a register changing"
    };
    Some(format!(
        "{} of its samples fall on {count} {unit}{}{place}{state}",
        percent(covered, all),
        if count == 1 { "" } else { "s" },
    ))
}
