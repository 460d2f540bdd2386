//! Opens version 1, which had one cost, no call sites, and the whole profile as one MessagePack value with its fields
//! by position. This module has the records that have changed since; the others still begin with the same fields.

use super::columns::optional_id;
use super::{Error, Events, corrupt, frames, hand_out};
use crate::{self as model, Cost, CostTable, Id, Kind, LinkAddress, Position, Site, Table, leb128};
use serde::Deserialize;

#[derive(Deserialize)]
struct Profile<'a> {
    run: model::Run,
    processes: Table<model::Process>,
    threads: Table<model::Thread>,
    modules: Table<model::Module>,
    #[serde(borrow)]
    functions: Vec<Function<'a>>,
    source_files: Table<model::SourceFile>,
    locations: Table<model::Location>,
    contexts: Vec<Context>,
    folded_calls: Vec<FoldedCall>,
    findings: Vec<model::Finding>,
    caveats: Vec<String>,
    exact: Option<Exact>,
    sampling: Option<Sampling>,
    timeline: Option<model::Timeline>,
    counters: Option<model::Counters>,
    decoding: Option<model::Decoding>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: String,
    module: Id<model::Module>,
    address: Option<LinkAddress>,
    size: Option<u64>,
    /// For each site its address or line, cost, thread and location, as zigzag steps from the site before.
    sites: &'a [u8],
    code: Vec<model::CodeRun>,
}

#[derive(Deserialize)]
struct Context {
    parent: Option<Id<model::Context>>,
    thread: Id<model::Thread>,
    function: Id<model::Function>,
    cost: u64,
    calls: u64,
}

#[derive(Deserialize)]
struct FoldedCall {
    from: Id<model::Context>,
    to: Id<model::Context>,
    calls: u64,
    #[serde(default)]
    inclusive: u64,
    #[serde(default)]
    outermost: u64,
}

#[derive(Deserialize)]
struct Exact {
    engine: model::Engine,
    complete: bool,
    /// Name, entries and instructions.
    regions: Vec<(String, u64, u64)>,
    system_calls: Vec<(String, u64)>,
    rep_iterations: Vec<(Id<model::Function>, u64)>,
    repeats: Vec<u64>,
    #[serde(default)]
    side_work: Vec<model::SideWork>,
}

#[derive(Deserialize)]
struct Sampling {
    rate_hz: u32,
    /// Time in microseconds, and context.
    samples: Vec<(u64, Id<model::Context>)>,
    lost_samples: Option<u64>,
    complete_stacks: u64,
    threads: Vec<model::ThreadActivity>,
    step_ns: u64,
    throttled: Vec<f32>,
    sampler: model::Sampler,
    machine_cpus: Option<u32>,
    quota_cpus: Option<f64>,
    cpu_ns: Option<u64>,
    gauges: Vec<model::Gauge>,
    triggered_ns: Option<u64>,
    overhead: Option<model::Overhead>,
}

/// The profile in `payload`, which is yet to be validated. Its first frame is the profile, and the rest its events.
pub(super) fn read(payload: &[u8], expanded: u64, events: Events) -> Result<model::Profile, Error> {
    let (first, others) = frames::split_first(payload)?;
    let packed = frames::expand(first, expanded)?;
    let old: Profile = rmp_serde::from_slice(&packed).map_err(corrupt)?;
    let mut profile = old.migrate().ok_or_else(|| corrupt("a site is cut short"))?;
    let event_bytes = expanded - packed.len() as u64;
    drop(packed);
    match &mut profile.timeline {
        Some(timeline) if events == Events::Needed => {
            hand_out(frames::expand(others, event_bytes)?.into(), &mut timeline.tracks)?;
        }
        None if event_bytes > 0 => return Err(corrupt("it has events and no timeline")),
        _ => {}
    }
    Ok(profile)
}

impl Profile<'_> {
    fn migrate(self) -> Option<model::Profile> {
        let cost = match self.run.kind {
            Kind::Inspect | Kind::Watch => Cost::samples(),
            Kind::Trace => Cost::wall_time(),
            _ => Cost::instructions(),
        };
        let context = |Context { parent, thread, function, cost, calls }| model::Context {
            costs: cost.into(),
            calls,
            ..model::Context::new(parent, thread, function)
        };
        let folded_call = |FoldedCall { from, to, calls, inclusive, outermost }| model::FoldedCall {
            inclusive: inclusive.into(),
            outermost: outermost.into(),
            ..model::FoldedCall::new(from, to, calls)
        };
        Some(model::Profile {
            run: self.run,
            costs: CostTable::new(cost),
            processes: self.processes,
            threads: self.threads,
            modules: self.modules,
            functions: self.functions.into_iter().map(Function::migrate).collect::<Option<_>>()?,
            source_files: self.source_files,
            locations: self.locations,
            contexts: self.contexts.into_iter().map(context).collect(),
            folded_calls: self.folded_calls.into_iter().map(folded_call).collect(),
            findings: self.findings,
            caveats: self.caveats,
            corrections: Default::default(),
            exact: self.exact.map(Exact::migrate),
            sampling: self.sampling.map(Sampling::migrate),
            timeline: self.timeline,
            counters: self.counters,
            decoding: self.decoding,
        })
    }
}

impl Function<'_> {
    fn migrate(self) -> Option<model::Function> {
        let (mut bytes, mut fields, mut sites) = (self.sites, [0u64; 4], Vec::new());
        sites.reserve_exact(leb128::count(bytes) / fields.len());
        while !bytes.is_empty() {
            for field in &mut fields {
                *field = field.wrapping_add(leb128::unzigzag(leb128::take(&mut bytes)?));
            }
            let [address, cost, thread, location] = fields;
            // An interpreted function has no entry point, and had its lines in place of addresses.
            let line = address.try_into().ok().filter(|_| self.address.is_none());
            let position = line.map_or(Position::at(LinkAddress(address)), Position::on_line);
            let (thread, location) = (optional_id(thread), optional_id(location));
            sites.push(Site { position, costs: cost.into(), thread, location });
        }
        let blank = model::Function::new(self.name, self.module, self.address);
        Some(model::Function { size: self.size, sites, code: self.code, ..blank })
    }
}

impl Exact {
    fn migrate(self) -> model::Exact {
        let Self { engine, complete, regions, system_calls, rep_iterations, repeats, side_work } = self;
        let region = |(name, entries, cost): (_, _, u64)| model::Region {
            name,
            entries,
            costs: cost.into(),
            ..Default::default()
        };
        let regions = regions.into_iter().map(region).collect();
        model::Exact {
            engine,
            complete,
            regions,
            system_calls,
            rep_iterations,
            repeats,
            side_work,
            ..Default::default()
        }
    }
}

impl Sampling {
    fn migrate(self) -> model::Sampling {
        let sample = |(time_us, context)| model::Sample::in_context(time_us, context);
        model::Sampling {
            rate_hz: self.rate_hz,
            samples: self.samples.into_iter().map(sample).collect(),
            stacks: Table::default(),
            lost_samples: self.lost_samples,
            complete_stacks: self.complete_stacks,
            threads: self.threads,
            step_ns: self.step_ns,
            throttled: self.throttled,
            sampler: self.sampler,
            machine_cpus: self.machine_cpus,
            quota_cpus: self.quota_cpus,
            cpu_ns: self.cpu_ns,
            gauges: self.gauges,
            triggered_ns: self.triggered_ns,
            overhead: self.overhead,
        }
    }
}
