//! The names of events, as perf gives them, and the one name of an event that runs on several kinds of core.

use crate::perf::RecordedEvent;
use linux_perf_event_reader::AttrFlags;
use linux_perf_event_reader::constants::{
    PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_REF_CPU_CYCLES, PERF_TYPE_HARDWARE, PERF_TYPE_RAW,
    PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

/// By `config`.
const HARDWARE: &str = "cycles instructions cache-references cache-misses branches branch-misses bus-cycles \
    stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const SOFTWARE: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults \
    alignment-faults emulation-faults dummy bpf-output cgroup-switches";
/// How the names of the PMUs start that each serve one kind of core.
const CORE_PMUS: [&str; 6] = ["cpu_core", "cpu_atom", "cpu_lowpower", "armv", "apple_", "arm_pmu"];
/// How the names of the events start that count a core's cycles.
const CYCLES: [&str; 5] =
    ["cycles", "cpu-cycles", "cpu_cycles", "cpu_clk_unhalted.thread", "cpu_clk_unhalted.core"];

/// An event's name in its parts: `PMU/EVENT,TERMS/MODIFIERS`, `EVENT/TERMS/MODIFIERS` or `EVENT:MODIFIERS`.
pub(super) struct EventName {
    pub whole: String,
    /// The PMU, where it is one that serves a kind of core.
    pub core_pmu: Option<String>,
    event: String,
    /// Those that change what is counted, and not only how often it is sampled.
    terms: Vec<String>,
    modifiers: String,
}

impl EventName {
    pub fn of(event: &RecordedEvent) -> Self {
        Self::parse(
            event.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| from_attributes(event)),
        )
    }

    fn parse(whole: String) -> Self {
        let mut parts = whole.splitn(3, '/');
        let [first, inside, after] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let mut terms = inside.split(',').filter(|term| !term.is_empty());
        // A raw code such as `event=0x3c` means something else on each kind of core.
        let is_named = terms.clone().next().is_some_and(|term| !term.contains('='));
        let core_pmu =
            (is_named && CORE_PMUS.iter().any(|start| first.starts_with(start))).then(|| first.to_owned());
        let event = if core_pmu.is_some() || (first == "cpu" && is_named) { terms.next() } else { None };
        let event = event.unwrap_or(first);
        let (event, modifiers) = event.split_once(':').unwrap_or((event, ""));
        let terms = terms.filter(|term| !term.starts_with("period=") && !term.starts_with("freq="));
        let (event, terms) = (event.to_owned(), terms.map(String::from).collect());
        let modifiers = [modifiers, after.trim_start_matches(':')].concat();
        Self { core_pmu, event, terms, modifiers, whole }
    }

    /// The name with no PMU, for the sum over all kinds of core.
    pub fn on_all_cores(&self) -> String {
        let Self { event, terms, modifiers, .. } = self;
        match (terms.is_empty(), modifiers.is_empty()) {
            (true, true) => event.clone(),
            (true, false) => format!("{event}:{modifiers}"),
            (false, _) => format!("{event}/{}/{modifiers}", terms.join(",")),
        }
    }

    /// What is counted. Two kinds of core may count the same with different precision, which `p` and `P` ask for.
    pub fn subject(&self) -> String {
        format!("{}/{}/{}", self.event, self.terms.join(","), self.modifiers.replace(['p', 'P'], ""))
    }
}

/// Whether `event` counts the cycles for which a core runs.
pub(super) fn counts_cycles(event: &RecordedEvent) -> bool {
    match event.kind {
        PERF_TYPE_HARDWARE => [PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_REF_CPU_CYCLES]
            .map(u32::from)
            .contains(&(event.config as u32)),
        PERF_TYPE_SOFTWARE | PERF_TYPE_TRACEPOINT => false,
        _ => CYCLES.contains(&EventName::of(event).event.to_lowercase().trim_end_matches("_p")),
    }
}

/// The name of an event whose recording has none, as after perf was killed.
fn from_attributes(event: &RecordedEvent) -> String {
    // The upper half of a hardware event's `config` tells the kind of core.
    let listed = |names: &str| names.split(' ').nth(event.config as u32 as usize).map(String::from);
    let name = match event.kind {
        PERF_TYPE_HARDWARE => listed(HARDWARE),
        PERF_TYPE_SOFTWARE => listed(SOFTWARE),
        PERF_TYPE_TRACEPOINT => Some(format!("tracepoint {}", event.config)),
        PERF_TYPE_RAW => Some(format!("raw {:#x}", event.config)),
        _ => None,
    };
    let name = name.unwrap_or_else(|| format!("type {} config {:#x}", event.kind, event.config));
    let levels =
        [(AttrFlags::EXCLUDE_KERNEL, 'k'), (AttrFlags::EXCLUDE_USER, 'u'), (AttrFlags::EXCLUDE_HV, 'h')];
    let counted: String =
        levels.iter().filter(|(flag, _)| !event.has_flag(*flag)).map(|level| level.1).collect();
    let levels = if counted.len() < levels.len() { counted } else { String::new() };
    let modifiers = levels + &"p".repeat(event.attributes.flags.ip_skid_constraint() as usize);
    if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_event_of_a_core_pmu_has_a_name_for_all_cores() {
        for (whole, expected) in [
            ("cpu_core/cycles/", Some("cycles")),
            ("cpu_atom/cycles:ppp/", Some("cycles:ppp")),
            ("cpu_core/cycles/Pu", Some("cycles:Pu")),
            ("armv8_cortex_a53/instructions,period=1000/u", Some("instructions:u")),
            ("cpu_core/mem-loads,ldlat=30/P", Some("mem-loads/ldlat=30/P")),
            ("cpu_core/event=0x3c/", None),
            ("uncore_imc_0/cas_count_read/", None),
            ("cpu-clock/freq=499/", None),
            ("sched:sched_switch", None),
        ] {
            let name = EventName::parse(whole.into());
            assert_eq!(name.core_pmu.as_ref().map(|_| name.on_all_cores()).as_deref(), expected, "{whole}");
        }
    }
}
