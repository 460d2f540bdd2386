//! `whycpu exact`: exactly how many instructions and calls, and where.

use crate::counting::{guarded, measure};
use crate::debuginfod::DebuginfodArgs;
use crate::filter::parse_function;
use crate::output::OutputArgs;
use crate::target::TargetArgs;
use anyhow::{Result, ensure};
use std::io::Write;
use std::sync::Arc;
use whycpu_exact::{AddressRange, Options, TranslationDump};
use whycpu_profile::{Ending, Engine, Geometry, Kind, LinkAddress, Profile, Simulation};

const EXAMPLES: &str = "\
Examples:
  whycpu exact -- gzip -k data                     the whole run, with its children
  whycpu exact --only parse -- ./myapp             only parse and what it calls
  whycpu exact --simulate -- ./myapp               cache misses and mispredictions too
  whycpu exact --repeatable -o new.whycpu -- ./t   the same count on every run, to compare with `diff`
  whycpu exact 4242 --for 2s                       two seconds of a live process";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,

    /// How to count
    #[arg(long, value_enum, default_value_t = EngineName::Translate)]
    engine: EngineName,

    /// Count only inside this function and its callees; may be repeated
    #[arg(long, value_name = "FUNCTION", value_parser = parse_function)]
    only: Vec<String>,

    /// Count only these addresses of the executable or a library, in hexadecimal as objdump shows them
    #[arg(long, value_name = "[MODULE:]FROM-TO", value_parser = parse_range)]
    range: Option<AddressRange>,

    /// Leave Python's functions out, and show only the interpreter's own
    #[arg(long)]
    native: bool,

    /// Count nothing until a marker in the program switches the counting on
    #[arg(long)]
    start_off: bool,

    /// Fix the CPU features, random bytes and stack address that the program gets; its keys become predictable
    #[arg(long)]
    repeatable: bool,

    #[command(flatten)]
    simulation: SimulationArgs,

    /// For tests: translate each function again, from its counts, as soon as it has run
    #[arg(long, hide = true)]
    promote_at_once: bool,

    /// For work on the translator: print this function's translations, and the exits from the code cache
    #[arg(long, hide = true, value_name = "FUNCTION", value_parser = parse_function)]
    dump_translation: Option<String>,

    /// Run the command N times, and report the spread of the totals with the first run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeat: Option<u32>,

    #[command(flatten)]
    debuginfod: DebuginfodArgs,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Debug, clap::Args)]
struct SimulationArgs {
    /// Also simulate caches and a branch predictor, for misses, mispredictions and truer estimated cycles
    #[arg(long, conflicts_with = "range")]
    simulate: bool,

    /// The first-level instruction cache to simulate
    #[arg(long, alias = "I1", value_name = "BYTES,WAYS,LINE", requires = "simulate", default_value_t = Simulation::default().i1)]
    i1: Geometry,

    /// The first-level data cache to simulate
    #[arg(long, alias = "D1", value_name = "BYTES,WAYS,LINE", requires = "simulate", default_value_t = Simulation::default().d1)]
    d1: Geometry,

    /// The last-level cache to simulate
    #[arg(long, alias = "LL", value_name = "BYTES,WAYS,LINE", requires = "simulate", default_value_t = Simulation::default().ll)]
    ll: Geometry,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum EngineName {
    /// Run a translated copy of the code
    Translate,
    /// Single-step: thousands of times slower, and the check on the other
    Step,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let target = self.target.required()?;
        ensure!(
            self.target.launches() || !self.repeatable && self.repeat.is_none(),
            "`--repeatable` and `--repeat` act as a program starts; give it as `-- COMMAND`"
        );
        ensure!(
            self.dump_translation.is_none() || matches!(self.engine, EngineName::Translate),
            "`--engine step` translates nothing, so `--dump-translation` has nothing to show"
        );
        self.debuginfod.apply()?;
        let outputs = self.output.prepare(Kind::Exact, target.source())?;
        let SimulationArgs { simulate, i1, d1, ll } = self.simulation;
        let simulation = simulate.then_some(Simulation { i1, d1, ll, is_detailed: false });
        if let Some(cost) = &outputs.cost {
            let is_counted = whycpu_exact::cost_table(simulation).find(cost).is_ok();
            ensure!(is_counted, "the cost `{cost}` comes from the simulator; add `--simulate`");
        }
        let options = Options {
            engine: match self.engine {
                EngineName::Translate => Engine::Translate,
                EngineName::Step => Engine::Step,
            },
            only: self.only,
            range: self.range,
            is_native_only: self.native,
            simulation,
            start_off: self.start_off,
            repeatable: self.repeatable,
            promotes_at_once: self.promote_at_once,
            dump: self.dump_translation.map(|function| Arc::new(TranslationDump::new(&function))),
            time_limit: self.target.time_limit(),
            ..Options::default()
        };
        let runs = self.repeat.unwrap_or(1) as usize;
        guarded(|guardian| {
            let (mut first, mut totals) = (None::<Profile>, Vec::new());
            loop {
                let mut is_last = true;
                let status = measure(guardian, &target, options.clone(), |profile| {
                    totals.push(profile.total_cost());
                    let ending = profile.run.ending;
                    is_last = totals.len() == runs || !matches!(ending, Ending::Exited(0) | Ending::Elapsed);
                    let is_complete = profile.exact.as_ref().is_some_and(|exact| exact.complete);
                    let shown = first.get_or_insert(profile);
                    if let Some(exact) = shown.exact.as_mut().filter(|_| runs > 1) {
                        exact.repeats.clone_from(&totals);
                        exact.complete &= is_complete;
                    }
                    if is_last && totals.len() < runs {
                        shown.caveats.push(format!(
                            "Run {} of {runs} did not end well, so no more were made.",
                            totals.len()
                        ));
                    }
                    if is_last { outputs.deliver(shown).map(drop) } else { Ok(()) }
                })?;
                if is_last {
                    if let Some(dump) = &options.dump {
                        let _ = write!(std::io::stderr().lock(), "{dump}");
                    }
                    // Freeing a large profile takes time, and the process ends here.
                    std::mem::forget(first);
                    return Ok(status);
                }
            }
        })
    }
}

/// Parses an address in hexadecimal, with or without `0x`.
pub fn parse_address(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16)
        .map_err(|_| format!("`{text}` is no address in hexadecimal, such as 0x401000"))
}

fn parse_range(text: &str) -> Result<AddressRange, String> {
    let (module, bounds) =
        text.rsplit_once(':').map_or((None, text), |(module, bounds)| (Some(module), bounds));
    let (from, to) = bounds.split_once('-').ok_or("expected two addresses, as in 0x1130-0x11a0")?;
    let addresses = LinkAddress(parse_address(from)?)..LinkAddress(parse_address(to)?);
    if addresses.is_empty() {
        return Err("the second address is the first one past the range, so it must be the higher".to_owned());
    }
    Ok(AddressRange { module: module.map(|module| module.trim().to_owned()), addresses })
}
