//! A plan's events, opened on one thread, one CPU, or a cgroup on one CPU.

use crate::Plan;
use crate::event::{Encoding, Modifiers};
use crate::plan::LARGEST_GROUP;
use crate::tally::{Meter, Raw, Tally};
use whycpu_linux::perf::{Attributes, Event, OpenError, Scope, sys};

/// How the events of a thread follow it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Following {
    /// Into the threads and processes that it starts.
    pub children: bool,
    /// From its next `execve` on.
    pub from_exec: bool,
}

#[derive(Debug)]
struct OpenEvent {
    event: Event,
    /// `None` for padding.
    slot: Option<usize>,
    meter: Meter,
}

/// Open events. The first group is the plan's first.
#[derive(Debug)]
pub(super) struct EventSet {
    groups: Vec<Vec<OpenEvent>>,
    /// The kernel cannot reliably read a whole group while children that inherited it come and go.
    whole_groups: bool,
    /// On a thread that is followed on one CPU, the time on other CPUs counts as enabled. The time for which
    /// the first group ran is the true figure.
    first_group_is_clock: bool,
    from_exec: bool,
}

impl EventSet {
    /// Opens the events, stopped. One that cannot be opened here stays uncounted.
    pub fn open(plan: &Plan, scope: Scope, following: Following) -> Result<Self, OpenError> {
        // A CPU that goes offline breaks up its groups, so a group of two shows when that has happened.
        let (cpu, least_members) = match scope {
            Scope::Thread { cpu, .. } => (cpu, usize::from(cpu.is_some())),
            Scope::Cpu(cpu) | Scope::Cgroup { cpu, .. } => (Some(cpu), 2),
        };
        let mut set = Self {
            groups: Vec::new(),
            whole_groups: !following.children,
            first_group_is_clock: least_members == 1,
            from_exec: following.from_exec,
        };
        for (index, slots) in plan.groups.iter().enumerate() {
            for instance in 0.. {
                let member = |slot: usize| {
                    let event = plan.slots[slot];
                    let mut here =
                        plan.events[event].definition.encodings.iter().filter(|own| own.exists_on(cpu));
                    Some((here.nth(instance)?.attributes(plan.modifiers(event)), Some(slot)))
                };
                let mut members: Vec<_> = slots.clone().filter_map(member).collect();
                if (index, instance) == (0, 0) && members.len() < least_members {
                    members.resize(least_members, (Encoding::dummy().attributes(Modifiers::USER), None));
                }
                if members.is_empty() {
                    break;
                }
                set.add(members, scope, following)?;
            }
        }
        Ok(set)
    }

    fn add(
        &mut self,
        members: Vec<(Attributes, Option<usize>)>,
        scope: Scope,
        following: Following,
    ) -> Result<(), OpenError> {
        let first = self.groups.len();
        for (mut attributes, slot) in members {
            attributes.set_inherit(following.children.into());
            if self.whole_groups {
                attributes.read_format |= u64::from(sys::PERF_FORMAT_GROUP);
            }
            let member = |event| OpenEvent { event, slot, meter: Meter::default() };
            if let Some(group) = self.groups.get_mut(first) {
                let mut follower = attributes;
                follower.set_disabled(0);
                if let Ok(event) = Event::open(&follower, scope, Some(&group[0].event)) {
                    group.push(member(event));
                    continue;
                }
            }
            attributes.set_enable_on_exec(following.from_exec.into());
            match Event::open(&attributes, scope, None) {
                Ok(event) => self.groups.push(vec![member(event)]),
                Err(OpenError::Unsupported | OpenError::Other(_)) if slot.is_some() => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }

    /// Starts counting, unless an `execve` will.
    pub fn start(&self) -> std::io::Result<()> {
        self.groups.iter().filter(|_| !self.from_exec).try_for_each(|group| group[0].event.enable())
    }

    /// Adds what was counted since the last time to each slot's tally. `false` if the CPU has been offline
    /// since, after which these events never count again.
    pub fn collect(&mut self, tallies: &mut [Tally]) -> bool {
        let mut buffer = [0; 3 + LARGEST_GROUP];
        let (mut intact, mut clock_ns) = (true, None);
        for (index, group) in self.groups.iter_mut().enumerate() {
            let mut next = 0;
            while let Some(reader) = group.get(next) {
                let (enabled_ns, running_ns, values) = match reader.event.read(&mut buffer) {
                    Ok([_, enabled, running, values @ ..]) if self.whole_groups => {
                        (*enabled, *running, values)
                    }
                    Ok([value, enabled, running]) => (*enabled, *running, std::slice::from_ref(value)),
                    _ => break,
                };
                intact &= !self.whole_groups || values.len() == group.len();
                if self.first_group_is_clock && index == 0 {
                    clock_ns = Some(running_ns);
                }
                let enabled_ns = clock_ns.unwrap_or(enabled_ns);
                for (member, &value) in group[next..].iter_mut().zip(values) {
                    let step = member.meter.advance(Raw { value, enabled_ns, running_ns });
                    if let Some(tally) = member.slot.map(|slot| &mut tallies[slot]) {
                        *tally = tally.plus(step);
                    }
                }
                next += values.len().max(1);
            }
        }
        intact
    }
}
