//! An event: what the catalogue knows of it, and how the user wants it counted.

use whycpu_linux::perf::{Attributes, sys};

/// Where an event comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A hardware event under the name that the kernel gives it on every processor.
    Hardware,
    /// An event of a cache, a TLB or the branch predictor, under the kernel's generic name for it.
    Cache,
    /// A hardware event under the name or code that the processor's vendor gives it.
    Vendor,
    /// Counted by the kernel.
    Software,
    /// A tracepoint of the kernel.
    Tracepoint,
    /// Another unit that sysfs lists, such as the memory controller, or a breakpoint.
    Device,
}

/// How one counting unit knows an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Encoding {
    /// `perf_event_attr.type`.
    pub unit_type: u32,
    pub config: [u64; 4],
    pub breakpoint_access: u32,
    /// The CPUs that have the unit, unless all do.
    pub cpus: Option<Vec<u32>>,
}

/// An entry of the catalogue.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// The name that `-e` takes.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Where it comes from.
    pub source: Source,
    pub(crate) unit: String,
    pub(crate) scale: f64,
    /// One for each kind of core or each instance of a device. None where the machine lacks the unit.
    pub(crate) encodings: Vec<Encoding>,
}

/// An event as it was asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    /// The name of its row.
    pub typed: String,
    /// What it is.
    pub definition: Definition,
    pub(crate) modifiers: Modifiers,
    /// Events with the same number stood between the same braces.
    pub(crate) braces: Option<usize>,
}

/// perf's modifiers, a bit for each of [`MODIFIERS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modifiers(u16);

/// The letters from `p` on shape samples or perf's own grouping, and change nothing in a count.
pub(crate) const MODIFIERS: &str = "ukhIGHDepPSWb";

impl Source {
    /// Whether it takes one of a core's few counters.
    pub fn needs_counter(self) -> bool {
        matches!(self, Self::Hardware | Self::Cache | Self::Vendor)
    }

    /// A word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Cache => "cache",
            Self::Vendor => "vendor",
            Self::Software => "software",
            Self::Tracepoint => "tracepoint",
            Self::Device => "device",
        }
    }
}

impl Encoding {
    pub fn new(unit_type: u32, config: u64) -> Self {
        Self { unit_type, config: [config, 0, 0, 0], ..Self::default() }
    }

    /// An event that counts nothing and is never multiplexed.
    pub fn dummy() -> Self {
        Self::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into())
    }

    pub fn exists_on(&self, cpu: Option<u32>) -> bool {
        self.cpus.as_ref().zip(cpu).is_none_or(|(cpus, cpu)| cpus.contains(&cpu))
    }

    /// Attributes that leave the event stopped, and read it with its times.
    pub fn attributes(&self, modifiers: Modifiers) -> Attributes {
        let mut attributes = Attributes {
            type_: self.unit_type,
            bp_type: self.breakpoint_access,
            read_format: (sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING).into(),
            ..Attributes::default()
        };
        [attributes.config, attributes.config1, attributes.config2, attributes.config3] = self.config;
        attributes.set_disabled(1);
        let left_out = |letter, among| u64::from(modifiers.has_any(among) && !modifiers.has_any(letter));
        attributes.set_exclude_user(left_out("u", "ukh"));
        attributes.set_exclude_kernel(left_out("k", "ukh"));
        attributes.set_exclude_hv(left_out("h", "ukh"));
        attributes.set_exclude_guest(left_out("G", "GH"));
        attributes.set_exclude_host(left_out("H", "GH"));
        attributes.set_exclude_idle(modifiers.has_any("I").into());
        attributes.set_pinned(modifiers.has_any("D").into());
        attributes.set_exclusive(modifiers.has_any("e").into());
        attributes
    }
}

impl Definition {
    pub(crate) fn new(name: &str, description: &str, source: Source, encodings: Vec<Encoding>) -> Self {
        let (name, description) = (name.to_owned(), description.to_owned());
        Self { name, description, source, unit: String::new(), scale: 1.0, encodings }
    }

    /// Whether it measures time, in which the kernel does not tell user mode from kernel mode.
    pub(crate) fn is_clock(&self) -> bool {
        self.source == Source::Software && self.unit == "ns"
    }
}

impl From<Definition> for EventSpec {
    fn from(definition: Definition) -> Self {
        Self { typed: definition.name.clone(), definition, modifiers: Modifiers::default(), braces: None }
    }
}

impl Modifiers {
    pub const USER: Self = Self(1);

    pub fn parse(letters: &str) -> Option<Self> {
        letters.chars().try_fold(Self(0), |all, letter| Some(Self(all.0 | 1 << MODIFIERS.find(letter)?)))
    }

    pub fn letters(self) -> String {
        MODIFIERS
            .chars()
            .enumerate()
            .filter(|(bit, _)| self.0 >> bit & 1 == 1)
            .map(|(_, letter)| letter)
            .collect()
    }

    pub fn has_any(self, letters: &str) -> bool {
        Self::parse(letters).is_some_and(|wanted| wanted.0 & self.0 != 0)
    }

    pub fn with(self, more: Self) -> Self {
        Self(self.0 | more.0)
    }

    /// Only the modifiers that choose what is counted.
    pub fn filters(self) -> Self {
        Self(self.0 & Self::parse("ukhIGH").unwrap_or_default().0)
    }
}
