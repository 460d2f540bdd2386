//! Asking the kernel what can be counted, by trying.

use crate::catalog::generic::KERNEL_ONLY;
use crate::event::{Encoding, EventSpec, Modifiers, Source};
use crate::{Catalog, Definition};
use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::num::NonZeroU64;
use whycpu_linux::machine;
use whycpu_linux::perf::{Event, OpenError, Scope};

const OWN_THREAD: Scope = Scope::Thread { tid: 0, cpu: None };
const LOOP_ROUNDS: NonZeroU64 = NonZeroU64::new(50_000).unwrap();
/// The instructions of the known loop.
pub(crate) const LOOP_INSTRUCTIONS: u64 = 2 * LOOP_ROUNDS.get();

/// What events will be opened on, which decides the rights that they need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Threads.
    Threads,
    /// Whole CPUs, or a cgroup on them.
    Cpus,
}

/// Whether an event can be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// As it was asked for.
    Full,
    /// In user mode only, for lack of rights.
    UserOnly,
    /// Not at all.
    None(Obstacle),
}

/// Why an event cannot be counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The machine has no hardware counters.
    NoPmu,
    /// It has some, and they stand still.
    DeadPmu,
    /// The unit belongs to a whole socket, and cannot follow a thread.
    MachineOnly,
    /// The event happens in kernel mode, which this refusal keeps from us.
    KernelOnly(OpenError),
    /// The kernel refused it.
    Refused(OpenError),
}

/// How the instruction counter did on a loop of known length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PmuHealth {
    /// It could not be tried.
    Unknown,
    /// It was right.
    Sound,
    /// Its closest count was this one, for 100,000 instructions.
    Wrong(u64),
}

/// Tries events on whycpu itself.
#[derive(Debug)]
pub struct Prober<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) reach: Reach,
    health: OnceCell<PmuHealth>,
    /// Closing the last user of a tracepoint or software event patches the kernel's code, which takes long.
    kept: RefCell<Vec<Event>>,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instead = "`whycpu exact` counts instructions without one";
        match self {
            Self::NoPmu => write!(f, "this machine has no PMU (hardware counters); {instead}"),
            Self::DeadPmu => write!(f, "this machine's PMU counts nothing; {instead}"),
            Self::MachineOnly => f.write_str("its unit serves the whole machine; add -a"),
            Self::KernelOnly(cause) => write!(f, "only kernel mode has such events, and {cause}"),
            Self::Refused(cause) => cause.fmt(f),
        }
    }
}

impl Access {
    /// Whether anything is counted.
    pub fn counts(self) -> bool {
        !matches!(self, Self::None(_))
    }

    pub(crate) fn restrict(self, modifiers: Modifiers) -> Modifiers {
        if self == Self::UserOnly { modifiers.with(Modifiers::USER) } else { modifiers }
    }
}

impl PmuHealth {
    /// Interrupts and the calls around the loop add a little, and nothing may be missing.
    fn judge(counts: impl Iterator<Item = u64>) -> Self {
        let mut closest = None;
        for count in counts {
            if (LOOP_INSTRUCTIONS * 99 / 100..=LOOP_INSTRUCTIONS * 11 / 10).contains(&count) {
                return Self::Sound;
            }
            closest =
                closest.into_iter().chain([count]).min_by_key(|count| count.abs_diff(LOOP_INSTRUCTIONS));
        }
        closest.map_or(Self::Unknown, Self::Wrong)
    }
}

impl<'a> Prober<'a> {
    /// A prober for events that will have this reach.
    pub fn new(catalog: &'a Catalog, reach: Reach) -> Self {
        machine::raise_file_limit();
        Self { catalog, reach, health: OnceCell::new(), kept: RefCell::default() }
    }

    /// Whether an entry of the catalogue can be counted. No tracepoint is switched on to find out.
    pub fn survey(&self, definition: &Definition) -> Access {
        let mut event = EventSpec::from(definition.clone());
        if definition.source == Source::Tracepoint {
            event.definition.encodings = vec![Encoding::dummy()];
        }
        let access = self.access(&event, None);
        self.kept.borrow_mut().clear();
        access
    }

    /// Checks the instruction counter on a known loop. Some virtual machines offer one that counts nonsense.
    pub fn health(&self) -> PmuHealth {
        let count = |encoding: &Encoding| {
            let mut attributes = encoding.attributes(Modifiers::USER);
            attributes.set_pinned(1);
            let event = Event::open(&attributes, OWN_THREAD, None).ok()?;
            event.enable().ok()?;
            machine::run_known_loop(LOOP_ROUNDS);
            match event.read(&mut [0; 3]).ok()? {
                &[count, enabled, running] if running == enabled => Some(count),
                _ => None,
            }
        };
        *self.health.get_or_init(|| {
            let encodings = self.catalog.find("instructions").ok().flatten().map(|event| event.encodings);
            PmuHealth::judge((0..3).flat_map(|_| encodings.iter().flatten()).filter_map(count))
        })
    }

    /// Whether `event` can be counted: alone, under the leader that it needs, or under the user's `leader`.
    pub(crate) fn access(&self, event: &EventSpec, leader: Option<&EventSpec>) -> Access {
        let definition = &event.definition;
        match definition.source {
            source if source.needs_counter() && !self.catalog.has_pmu() => {
                return Access::None(Obstacle::NoPmu);
            }
            source if source.needs_counter() && self.health() == PmuHealth::Wrong(0) => {
                return Access::None(Obstacle::DeadPmu);
            }
            Source::Device if self.reach == Reach::Threads && definition.encodings[0].cpus.is_some() => {
                return Access::None(Obstacle::MachineOnly);
            }
            _ => {}
        }
        let needed = self.catalog.leader_of(event);
        let leader = needed.as_ref().or(leader);
        let attempt = |extra: Modifiers| {
            let tries =
                definition.encodings.iter().map(|encoding| self.attempt(event, encoding, leader, extra));
            tries.reduce(Result::or).unwrap_or(Err(OpenError::Unsupported))
        };
        let kernel_only = definition.source == Source::Tracepoint || KERNEL_ONLY.contains(&&*definition.name);
        match attempt(Modifiers::default()) {
            Ok(()) => Access::Full,
            Err(cause) if !cause.is_permission() || event.modifiers.has_any("ukh") => {
                Access::None(Obstacle::Refused(cause))
            }
            Err(cause) => match attempt(Modifiers::USER) {
                Ok(()) if kernel_only => Access::None(Obstacle::KernelOnly(cause)),
                Ok(()) => Access::UserOnly,
                Err(OpenError::Unsupported) if definition.source == Source::Device => {
                    Access::None(Obstacle::Refused(cause))
                }
                Err(cause) => Access::None(Obstacle::Refused(cause)),
            },
        }
    }

    fn attempt(
        &self,
        event: &EventSpec,
        encoding: &Encoding,
        leader: Option<&EventSpec>,
        extra: Modifiers,
    ) -> Result<(), OpenError> {
        let scope = match self.reach {
            Reach::Threads => OWN_THREAD,
            Reach::Cpus => {
                let cpus = encoding.cpus.clone().or_else(|| machine::online_cpus().ok()).unwrap_or_default();
                Scope::Cpu(cpus.first().copied().unwrap_or(0))
            }
        };
        let leader = leader.and_then(|leader| {
            let encoding = leader.definition.encodings.iter().find(|own| own.cpus == encoding.cpus)?;
            Event::open(&encoding.attributes(leader.modifiers.with(extra)), scope, None).ok()
        });
        let attributes = encoding.attributes(event.modifiers.with(extra));
        let alone = Event::open(&attributes, scope, None);
        let opened =
            alone.or_else(|cause| Event::open(&attributes, scope, Some(leader.as_ref().ok_or(cause)?)))?;
        if matches!(event.definition.source, Source::Software | Source::Tracepoint) {
            self.kept.borrow_mut().push(opened);
        }
        Ok(())
    }

    /// Whether the events can be on the hardware at the same time, on every kind of core.
    ///
    /// The kernel accepts a group that fits an empty PMU, and never runs it if the NMI watchdog holds a
    /// counter. A pinned group shows that at once, as it can no longer be read.
    pub(crate) fn fits(&self, events: &[(&Definition, Modifiers)]) -> bool {
        self.catalog.cores().iter().all(|core| {
            let mut group: Vec<Event> = Vec::new();
            for (definition, modifiers) in events {
                let Some(encoding) = definition.encodings.iter().find(|own| own.cpus == core.cpus) else {
                    continue;
                };
                let mut attributes = encoding.attributes(*modifiers);
                attributes.set_pinned(group.is_empty().into());
                attributes.set_disabled(group.is_empty().into());
                let Ok(event) = Event::open(&attributes, OWN_THREAD, group.first()) else { return false };
                group.push(event);
            }
            group.first().is_none_or(|leader| {
                leader.enable().is_ok() && leader.read(&mut [0; 3]).is_ok_and(|words| !words.is_empty())
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pmu_is_trusted_only_if_it_counts_the_known_loop() {
        let judge = |counts: &[u64]| PmuHealth::judge(counts.iter().copied());
        assert_eq!(judge(&[100_040]), PmuHealth::Sound);
        assert_eq!(judge(&[900_000, 100_300]), PmuHealth::Sound);
        assert_eq!(judge(&[0, 0, 0]), PmuHealth::Wrong(0));
        assert_eq!(judge(&[1 << 47, 50_000, 200_000]), PmuHealth::Wrong(50_000));
        assert_eq!(judge(&[]), PmuHealth::Unknown);
    }
}
