//! The files and the summary of callgrind and cachegrind, from a profile in [parts](whycpu_profile::Part).

mod cachegrind;
mod events;
mod summary;

pub use crate::export::callgrind::Layout;
pub use cachegrind::write_cachegrind;
pub use events::Events;

use crate::export::callgrind;
use crate::term::neutralise;
use std::io::{self, Write};
use whycpu_profile::{Geometry, Part, PartEnd, Profile, Simulation};

/// Writes a part of a callgrind file, whose counts are `profile`. Only a file's first part has its `header`.
///
/// # Errors
/// `out` fails.
pub fn write_callgrind(
    profile: &Profile,
    part: &Part,
    (events, layout): (Events, Layout),
    header: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    if header {
        callgrind::write_format_lines(out)?;
        writeln!(out, "pid: {}\ncmd:  {}", profile.processes[part.process].pid, command(profile, part))?;
    }
    writeln!(out, "\npart: {}", part.number)?;
    part.thread.map_or(Ok(()), |thread| writeln!(out, "thread: {thread}"))?;
    if header {
        describe_caches(events.caches, out)?;
    }
    let trigger = match &part.end {
        PartEnd::Dump(Some(name)) => format!("Client Request: {}", neutralise(name)),
        PartEnd::Dump(None) => "Client Request".into(),
        PartEnd::Exit => "Program termination".into(),
    };
    writeln!(out, "desc: Trigger: {trigger}\n")?;
    callgrind::write_costs(profile, layout, out)
}

fn command(profile: &Profile, part: &Part) -> String {
    neutralise(profile.processes[part.process].title.as_deref().unwrap_or_default()).into_owned()
}

fn describe_caches(caches: Option<Simulation>, out: &mut dyn Write) -> io::Result<()> {
    let describe = |Geometry { bytes, ways, line_bytes }| match ways {
        1 => format!("{bytes} B, {line_bytes} B, direct-mapped"),
        _ => format!("{bytes} B, {line_bytes} B, {ways}-way associative"),
    };
    let descriptions = caches.map(|it| [it.i1, it.d1, it.ll].map(describe)).unwrap_or_default();
    let mut lines = ["I1", "D1", "LL"].into_iter().zip(descriptions);
    lines.try_for_each(|(name, description)| writeln!(out, "desc: {name} cache: {description}"))
}
