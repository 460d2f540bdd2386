//! Every event that has a name on this machine. Each source is read when it is first needed.

mod files;
pub(crate) mod generic;
mod tracepoints;
pub(crate) mod units;
mod vendor;

use crate::Error;
use crate::event::Definition;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use units::Unit;
use whycpu_linux::perf::Tracefs;

/// The events of one machine.
#[derive(Debug)]
pub struct Catalog {
    root: PathBuf,
    tables: Vec<PathBuf>,
    units: OnceCell<Vec<Unit>>,
    design: OnceCell<&'static str>,
    vendor: OnceCell<Vec<Definition>>,
    tracefs: OnceCell<Option<Tracefs>>,
}

impl Catalog {
    /// This machine's events, with the vendor tables that `WHYCPU_EVENTS` names.
    pub fn of_machine() -> Self {
        let tables = std::env::var_os("WHYCPU_EVENTS").unwrap_or_default();
        Self::at(
            Path::new("/"),
            std::env::split_paths(&tables).filter(|path| path != Path::new("")).collect(),
        )
    }

    fn at(root: &Path, tables: Vec<PathBuf>) -> Self {
        let (units, design, vendor, tracefs) = Default::default();
        Self { root: root.to_owned(), tables, units, design, vendor, tracefs }
    }

    /// Whether the kernel has a driver for the cores' hardware counters.
    pub fn has_pmu(&self) -> bool {
        !self.cores().is_empty()
    }

    /// Every event but the tracepoints.
    ///
    /// # Errors
    /// A vendor table cannot be read.
    pub fn events(&self) -> Result<Vec<Definition>, Error> {
        let mut events = generic::all_hardware(&self.cores());
        events.extend(generic::all_software());
        events.extend_from_slice(self.vendor_events()?);
        let mut seen = HashSet::new();
        let names = self.units().iter().flat_map(Unit::event_names).filter(|name| seen.insert(name.clone()));
        let listed = names.filter(|name| generic::find_hardware(name, &[]).is_none());
        events.extend(listed.flat_map(|name| self.in_sysfs(&name)));
        let mut seen = HashSet::new();
        events.retain(|event| seen.insert(event.name.clone()));
        Ok(events)
    }

    /// The tracepoints that match two patterns. `None` where tracefs cannot be read.
    pub fn tracepoints(&self, subsystems: &str, names: &str) -> Option<Vec<Definition>> {
        let tracefs = self.tracefs.get_or_init(|| Tracefs::open().ok()).as_ref()?;
        Some(tracepoints::matching(&tracefs.events, subsystems, names))
    }

    /// The error for a name that is not here, with the names that were likely meant.
    pub fn unknown(&self, name: &str) -> Error {
        let wanted: String = name.to_lowercase().chars().take(80).collect();
        let tracepoints = self.tracepoints("*", "*").unwrap_or_default();
        let likeness = |event: Definition| {
            let known = event.name.to_lowercase();
            let last = known.split([':', '/']).rfind(|part| !part.is_empty()).unwrap_or_default();
            let score = [&known, last].map(|known| strsim::normalized_damerau_levenshtein(known, &wanted));
            let floor = if wanted.len() > 2 && known.starts_with(&wanted) { 0.6 } else { 0.0 };
            (score[0].max(score[1] - 0.01).max(floor), event.name)
        };
        let mut scored: Vec<_> =
            self.events().into_iter().flatten().chain(tracepoints).map(likeness).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let least = scored.first().map_or(0.0, |best| best.0 - 0.1).max(0.55);
        let similar = scored.into_iter().take(3).filter(|(score, _)| *score >= least).map(|(_, name)| name);
        Error::UnknownEvent { name: name.to_owned(), similar: similar.collect() }
    }

    /// The event with a plain name, in any case.
    pub(crate) fn find(&self, name: &str) -> Result<Option<Definition>, Error> {
        let generic = generic::find_software(name).or_else(|| generic::find_hardware(name, &self.cores()));
        if generic.is_some() {
            return Ok(generic);
        }
        let vendor = self.vendor_events()?.iter().find(|event| event.name.eq_ignore_ascii_case(name));
        Ok(vendor.cloned().or_else(|| self.in_sysfs(name).into_iter().next()))
    }

    /// The event that one unit knows by `name`.
    pub(crate) fn find_on(&self, unit: &Unit, name: &str) -> Result<Option<Definition>, Error> {
        let on_cores = if unit.is_core { self.find(name)? } else { None };
        let narrowed = on_cores.filter(|event| event.source.needs_counter()).and_then(|mut event| {
            event.encodings.retain(|encoding| encoding.cpus == unit.cpus);
            (!event.encodings.is_empty()).then_some(event)
        });
        let own = unit.event(name).map(|own| Definition {
            name: narrowed.as_ref().map_or(own.name.clone(), |generic| generic.name.clone()),
            ..own
        });
        Ok(own.or(narrowed))
    }

    pub(crate) fn units(&self) -> &[Unit] {
        self.units.get_or_init(|| units::all(&self.root))
    }

    pub(crate) fn cores(&self) -> Vec<&Unit> {
        self.units().iter().filter(|unit| unit.is_core).collect()
    }

    /// The design of the cores, as the tables and the metrics name it.
    pub(crate) fn design(&self) -> &'static str {
        self.design.get_or_init(|| {
            // The first CPUs tell enough, and the kernel is slow to describe hundreds.
            let (mut cpuinfo, file) = (String::new(), std::fs::File::open(self.root.join("proc/cpuinfo")));
            let _ = file.and_then(|file| file.take(4096).read_to_string(&mut cpuinfo));
            vendor::core_design(cpuinfo.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines))
        })
    }

    fn vendor_events(&self) -> Result<&[Definition], Error> {
        if let Some(events) = self.vendor.get() {
            return Ok(events);
        }
        let mut events = vendor::events(self.design(), &self.cores());
        events.extend(files::load(&self.tables, &self.cores())?);
        Ok(self.vendor.get_or_init(|| events))
    }

    /// The events that sysfs calls `name`. All cores count as one unit, and so do the instances of a device.
    fn in_sysfs(&self, name: &str) -> Vec<Definition> {
        let mut events: Vec<Definition> = Vec::new();
        for mut event in self.units().iter().filter_map(|unit| unit.event(name)) {
            if let Some(words) = vendor::describe(self.design(), &event.name) {
                words.clone_into(&mut event.description);
            }
            match events.iter_mut().find(|earlier| earlier.name == event.name) {
                Some(earlier) => earlier.encodings.extend(event.encodings),
                None => events.push(event),
            }
        }
        events
    }
}

#[cfg(test)]
mod tests;
