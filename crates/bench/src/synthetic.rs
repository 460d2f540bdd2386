//! Profiles of any size, for measuring how `report` scales. Their shape is random but always the same.

use whycpu_profile::*;

/// How much a profile holds.
#[derive(Clone, Copy)]
pub struct Size {
    pub threads: usize,
    pub functions: usize,
    /// Contexts, samples or calls.
    pub events: usize,
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    /// Mostly small, as real costs are.
    fn cost(&mut self) -> u64 {
        let bits = self.below(20);
        1 + self.below(1 << bits) as u64
    }

    /// One of the few functions that `caller` calls.
    fn callee(&mut self, caller: Id<Function>, size: Size) -> Id<Function> {
        Id::new((caller.index() * 7 + 1 + self.below(6)) % size.functions)
    }
}

fn program(kind: Kind, size: Size) -> Profile {
    let run = Run { kind, target: "synthetic".into(), architecture: "x86_64".into(), ..Run::default() };
    let mut profile = Profile { run, ..Profile::default() };
    let module = profile.modules.add(Module { name: "synthetic".into(), ..Module::default() });
    let process = profile.processes.add(Process {
        pid: 1,
        name: "synthetic".into(),
        executable: Some(module),
        ..Process::default()
    });
    for tid in 1..=size.threads as u32 {
        profile.threads.add(Thread { process, tid, name: format!("worker-{tid}") });
    }
    for index in 0..size.functions {
        let name = format!("synthetic::part_{}::Handler<std::string>::step_{index}(int)", index % 97);
        profile.functions.add(Function::new(name, module, Some(LinkAddress(index as u64 * 0x100))));
    }
    profile
}

/// Calling contexts that grow depth first, as a program's do.
fn grow_contexts(profile: &mut Profile, size: Size, count: usize, random: &mut Random) {
    for thread in (0..size.threads).map(Id::new) {
        let root = Context::new(None, thread, Id::new(0));
        let mut stack = vec![profile.contexts.add(root)];
        for _ in 1..count / size.threads {
            stack.truncate(stack.len().saturating_sub(random.below(2 + stack.len() / 12)).max(1));
            let parent = stack[stack.len() - 1];
            let function = random.callee(profile.contexts[parent].function, size);
            stack.push(profile.contexts.add(Context::new(Some(parent), thread, function)));
        }
    }
}

pub fn counted(size: Size) -> Profile {
    let (mut profile, mut random) = (program(Kind::Exact, size), Random(1));
    grow_contexts(&mut profile, size, size.events, &mut random);
    for context in profile.contexts.iter_mut() {
        (context.costs, context.calls) = (random.cost().into(), random.cost() / 32 + 1);
    }
    profile.exact = Some(Exact { complete: true, ..Exact::default() });
    profile
}

pub fn sampled(size: Size) -> Profile {
    let (mut profile, mut random) = (program(Kind::Inspect, size), Random(2));
    profile.costs = CostTable::new(Cost::samples());
    grow_contexts(&mut profile, size, size.events / 10, &mut random);
    let samples = (0..size.events as u64).map(|index| {
        let context = Id::new(random.below(profile.contexts.len()));
        profile.contexts[context].costs += &1.into();
        Sample::in_context(index * 1000 / size.threads as u64, context)
    });
    let samples: Vec<Sample> = samples.collect();
    let duration_ns = (size.events / size.threads) as u64 * 1_000_000;
    let activity =
        |thread| ThreadActivity { last_seen_ns: duration_ns, ..ThreadActivity::new(Id::new(thread)) };
    let threads = (0..size.threads).map(activity).collect();
    profile.run.duration_ns = Some(duration_ns);
    profile.sampling = Some(Sampling { rate_hz: 1000, samples, threads, ..Sampling::default() });
    profile
}

pub fn traced(size: Size) -> Profile {
    let (mut profile, mut random) = (program(Kind::Trace, size), Random(3));
    let tracks = (0..size.threads).map(|thread| {
        let (mut track, mut time, mut stack) = (TrackBuilder::new(Id::new(thread), false), 0, Vec::new());
        for _ in 0..size.events / size.threads {
            let function = stack.last().map_or(Id::new(0), |&caller| random.callee(caller, size));
            time += 10 + random.below(30) as u64;
            track.push(time, Event::Enter { function, site: Some(16), tail: false });
            stack.push(function);
            for _ in 0..random.below(1 + stack.len() / 2).min(stack.len() - 1) {
                time += 10 + random.below(30) as u64;
                track.push(time, Event::Leave);
                stack.pop();
            }
        }
        track.finish(time)
    });
    profile.timeline = Some(Timeline { tracks: tracks.collect(), ..Timeline::default() });
    profile.derive_contexts_from_timeline();
    profile
}
