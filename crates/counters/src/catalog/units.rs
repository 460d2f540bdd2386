//! The counting units in sysfs, with their named events and the layout of their codes.

use crate::event::{Definition, Encoding, Source};
use std::fs;
use std::path::{Path, PathBuf};
use whycpu_linux::machine::parse_cpu_list;
use whycpu_linux::perf::sys;

/// Terms that perf takes for any event, and that matter only to sampling.
const SAMPLING_TERMS: [&str; 6] = ["period", "freq", "time", "call-graph", "stack-size", "max-stack"];
const NOTES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// One folder of `/sys/bus/event_source/devices`.
#[derive(Clone, Debug)]
pub(crate) struct Unit {
    pub name: String,
    /// `perf_event_attr.type`.
    pub number: u32,
    /// Whether it is the PMU of a kind of core.
    pub is_core: bool,
    /// The CPUs to open it on, unless any will do.
    pub cpus: Option<Vec<u32>>,
    folder: PathBuf,
}

/// The names in a folder, sorted.
pub(super) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// A number as perf writes one, in decimal or with `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

/// The code in a raw event such as `r1a8`.
pub(crate) fn parse_raw(text: &str) -> Option<u64> {
    let digits = text.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(super) fn all(root: &Path) -> Vec<Unit> {
    let devices = root.join("sys/bus/event_source/devices");
    let open = |name: String| {
        let folder = devices.join(&name);
        let list = |file| parse_cpu_list(&read(&folder.join(file))?);
        let (number, cores) = (read(&folder.join("type"))?.parse().ok()?, list("cpus"));
        let is_core = name == "cpu" || cores.is_some();
        Some(Unit { name, number, is_core, cpus: cores.or_else(|| list("cpumask")), folder })
    };
    let mut units: Vec<Unit> = names_in(&devices).into_iter().filter_map(open).collect();
    // Intel's large cores come before its small ones.
    units.sort_by_key(|unit| unit.number != sys::PERF_TYPE_RAW);
    if let [only] = &mut units.iter_mut().filter(|unit| unit.is_core).collect::<Vec<_>>()[..] {
        only.cpus = None;
    }
    units
}

impl Unit {
    /// Its name without the number of its instance, as in `uncore_imc` for `uncore_imc_2`.
    pub fn family(&self) -> &str {
        let numbered = self.name.rsplit_once('_').filter(|(_, last)| last.parse::<u32>().is_ok());
        numbered.map_or(&self.name, |(family, _)| family)
    }

    pub fn is_sampling_term(term: &str) -> bool {
        term.split('=').next().is_some_and(|key| SAMPLING_TERMS.contains(&key.trim()))
    }

    pub fn answers_to(&self, name: &str) -> bool {
        [&self.name, self.family()]
            .iter()
            .any(|own| [*own, own.trim_start_matches("uncore_")].contains(&name))
    }

    pub fn source(&self) -> Source {
        match self.number {
            _ if self.is_core => Source::Vendor,
            sys::PERF_TYPE_SOFTWARE => Source::Software,
            sys::PERF_TYPE_TRACEPOINT => Source::Tracepoint,
            _ => Source::Device,
        }
    }

    pub fn encoding(&self, config: u64) -> Encoding {
        Encoding { cpus: self.cpus.clone(), ..Encoding::new(self.number, config) }
    }

    pub fn event_names(&self) -> Vec<String> {
        let mut names = names_in(&self.folder.join("events"));
        names.retain(|name| !NOTES.iter().any(|note| name.ends_with(note)));
        names
    }

    /// The event that the unit calls `name`. One that still needs a parameter has it at 0.
    pub fn event(&self, name: &str) -> Option<Definition> {
        let name = self.event_names().into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        let file = |suffix| read(&self.folder.join("events").join(format!("{name}{suffix}")));
        let (terms, mut encoding) = (file("")?, self.encoding(0));
        for term in terms.split(',').filter(|term| !term.ends_with('?')) {
            self.apply(term, &mut encoding).ok()?;
        }
        let listed = if self.is_core { name.clone() } else { format!("{}/{name}/", self.family()) };
        let description = format!("{}/{terms}/", self.name);
        Some(Definition {
            unit: file(".unit").unwrap_or_default(),
            scale: file(".scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0),
            ..Definition::new(&listed, &description, self.source(), vec![encoding])
        })
    }

    /// Puts a term such as `umask=0x41` into the bits that the unit's format gives it.
    pub fn apply(&self, term: &str, encoding: &mut Encoding) -> Result<(), String> {
        let (key, value) = term.split_once('=').map_or((term, "1"), |(key, value)| (key.trim(), value));
        if Self::is_sampling_term(term) {
            return Ok(());
        }
        let formats = self.folder.join("format");
        let whole = config_index(key).map(|_| format!("{key}:0-63"));
        let format = whole.or_else(|| read(&formats.join(key))).ok_or_else(|| {
            let known = [names_in(&formats), vec!["config".into()]].concat().join(", ");
            format!("{} has no event or term {key:?}; its terms are {known}", self.name)
        })?;
        let field = format.split_once(':').and_then(|(word, bits)| {
            Some((config_index(word)?, parse_cpu_list(bits).filter(|bits| bits.iter().all(|&bit| bit < 64))?))
        });
        let (word, bits) = field.ok_or_else(|| format!("sysfs gives {key} the unknown layout {format:?}"))?;
        let mut number = parse_number(value).ok_or_else(|| format!("{value:?} is not a number"))?;
        for &bit in &bits {
            encoding.config[word] = encoding.config[word] & !(1 << bit) | (number & 1) << bit;
            number >>= 1;
        }
        if number == 0 {
            Ok(())
        } else {
            Err(format!("{value} does not fit the {} bits of {key}", bits.len()))
        }
    }
}

fn config_index(word: &str) -> Option<usize> {
    ["config", "config1", "config2", "config3"].iter().position(|known| *known == word)
}
