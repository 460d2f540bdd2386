//! What one scrape is answered with.

use whycpu_counters::Monitor;
use whycpu_counters::metrics::{GROUPS, OTHER_GROUP, group_of};
use whycpu_profile::{Counters, Readings};
use whycpu_render::prometheus::{self, Dialect, Section};

/// The monitors of the CPUs and of the chosen cgroups.
pub struct Exporter {
    cpus: Published,
    cgroups: Vec<(String, Published)>,
}

struct Published {
    monitor: Monitor,
    counters: Counters,
}

impl Published {
    fn new(monitor: Monitor) -> Self {
        Self { counters: monitor.plan().describe(), monitor }
    }

    fn section<'a>(
        &'a self,
        [prefix, label]: [&'a str; 2],
        groups: &[&str],
        rows: Vec<(String, Readings)>,
    ) -> Section<'a> {
        let chosen = |of_each: &mut dyn Iterator<Item = &str>| {
            let wanted = |(_, group): &(usize, &str)| groups.is_empty() || groups.contains(group);
            of_each.enumerate().filter(wanted).map(|(index, _)| index).collect()
        };
        let plan = self.monitor.plan();
        let events = chosen(&mut plan.events.iter().map(|event| group_of(&event.definition)));
        let metrics = chosen(&mut plan.recipes().map(|recipe| recipe.group));
        Section { prefix, label, counters: &self.counters, events, metrics, rows }
    }
}

impl Exporter {
    pub fn new(cpus: Monitor) -> Self {
        Self { cpus: Published::new(cpus), cgroups: Vec::new() }
    }

    /// Adds a cgroup, unless it is there already. All cgroups have the same plan.
    pub fn add_cgroup(&mut self, name: String, monitor: Monitor) {
        if self.cgroups.iter().all(|(known, _)| *known != name) {
            self.cgroups.push((name, Published::new(monitor)));
        }
    }

    /// Moves the window of the derived metrics on.
    pub fn turn_window(&mut self) {
        let cgroups = self.cgroups.iter_mut().map(|(_, cgroup)| cgroup);
        cgroups.chain([&mut self.cpus]).for_each(|published| published.monitor.turn_window());
    }

    /// The text for the groups in `query`, such as `group=cache,tlb` or `collect[]=core`, or what is wrong
    /// with the query.
    pub fn scrape(&mut self, query: &str, dialect: Dialect) -> Result<String, String> {
        let query = query.to_ascii_lowercase();
        let pairs = form_urlencoded::parse(query.as_bytes());
        let lists: Vec<_> = pairs.filter(|(key, _)| key == "group" || key == "collect[]").collect();
        let groups: Vec<&str> = lists.iter().flat_map(|(_, list)| list.split(',')).collect();
        if !groups.iter().all(|group| GROUPS.contains(group) || *group == OTHER_GROUP) {
            return Err(format!("Unknown group. The groups are {}, {OTHER_GROUP}.\n", GROUPS.join(", ")));
        }
        let cpus = self
            .cpus
            .monitor
            .read()
            .into_iter()
            .filter_map(|row| Some((row.place.cpu()?.to_string(), row)))
            .collect();
        let total =
            |(name, cgroup): &mut (String, Published)| (name.clone(), cgroup.monitor.read().swap_remove(0));
        let cgroups = self.cgroups.iter_mut().map(total).collect();
        let mut sections = vec![self.cpus.section(["whycpu", "cpu"], &groups, cpus)];
        sections.extend(
            self.cgroups.first().map(|(_, any)| any.section(["whycpu_cgroup", "cgroup"], &groups, cgroups)),
        );
        Ok(prometheus::exposition(self.cpus.counters.pmu, &sections, dialect))
    }
}
