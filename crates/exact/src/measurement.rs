//! One measurement, from the target's start or the attach to its profile.

use crate::accounting::record::OffCpu;
use crate::api::{Error, Options, Valgrind};
use crate::instruction;
use crate::program::Run;
use crate::tracer::{End, Tracer};
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;
use whycpu_linux::guardian::Guardian;
use whycpu_linux::launch::{self, Child, Held, Launch, Status};
use whycpu_linux::machine;
use whycpu_linux::process::Process;
use whycpu_linux::ptrace::{self, FOLLOW_ALL, Tracee};
use whycpu_profile::{Ending, Engine, Exact, Kind, Profile, Simulation};

/// A target that whycpu has taken hold of.
pub struct Measurement<'a> {
    guardian: &'a Guardian,
    run: Arc<Run>,
    tracer: Tracer,
    child: Option<Child>,
    pid: u32,
    facts: whycpu_profile::Run,
    caveats: Vec<String>,
}

/// Starts `command`, held before its first instruction.
pub fn launch<'a>(
    guardian: &'a Guardian,
    command: &[OsString],
    options: Options,
) -> Result<Measurement<'a>, Error> {
    check_engine(&options)?;
    let held = Held::spawn(&Launch { command, fixed_addresses: true })?;
    guardian.lend_group(held.pid());
    let obstacle = launch::Obstacle::of(held.program());
    let is_passable = |obstacle| {
        obstacle == launch::Obstacle::ChangesIdentity && whycpu_linux::identity::may_trace_anyone()
    };
    if let Some(obstacle) = obstacle.filter(|&obstacle| !is_passable(obstacle)) {
        return Err(Error::Program { program: held.program().display().to_string(), obstacle });
    }
    let pid = held.pid();
    Tracee(pid).seize(FOLLOW_ALL).map_err(|error| {
        let error = if let ptrace::Error::Refused(error) = error {
            error
        } else {
            std::io::ErrorKind::NotFound.into()
        };
        Error::Attach { pid, why: ptrace::explain_refusal(pid, &error) }
    })?;
    let mut words = command.iter().map(|word| word.to_string_lossy().into_owned());
    let mut measurement = Measurement::new(guardian, options, pid, words.next().unwrap_or_default(), true);
    measurement.facts.arguments = words.collect();
    let randomised = if held.addresses_fixed() { "off" } else { "on" };
    measurement.facts.settings.push(("address randomisation".to_owned(), randomised.to_owned()));
    if !held.addresses_fixed() {
        measurement.caveats.push(
            "Address randomisation could not be turned off, as in a default container, so counts may differ a little \
             between runs. A seccomp profile that allows `personality` fixes that."
                .to_owned(),
        );
    }
    measurement.watch_switches(&[pid]);
    measurement.child = Some(held.release());
    Ok(measurement)
}

/// Takes hold of a running process.
pub fn attach<'a>(
    guardian: &'a Guardian,
    process: &Process,
    options: Options,
) -> Result<Measurement<'a>, Error> {
    check_engine(&options)?;
    let name = process.name().unwrap_or_default();
    let mut measurement = Measurement::new(guardian, options, process.pid(), name, false);
    measurement.facts.arguments = process
        .arguments()
        .unwrap_or_default()
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    if measurement.run.recording.is_some() {
        let family = process.descendants().into_iter().chain([process.pid()]).flat_map(Process::open);
        measurement.watch_switches(
            &family.flat_map(|member| member.threads().unwrap_or_default()).collect::<Vec<_>>(),
        );
    }
    measurement.tracer.attach(process)?;
    Ok(measurement)
}

fn check_engine(options: &Options) -> Result<(), Error> {
    if options.engine == Engine::Translate && cfg!(not(target_arch = "x86_64")) {
        Err(Error::NoTranslator)
    } else if options.simulation.is_some() && cfg!(not(target_arch = "x86_64")) {
        Err(Error::NoSimulator)
    } else {
        Ok(())
    }
}

impl<'a> Measurement<'a> {
    fn new(guardian: &'a Guardian, options: Options, pid: u32, target: String, is_starting: bool) -> Self {
        guardian.take_cover();
        machine::raise_file_limit();
        if options.engine == Engine::Translate {
            guardian.try_injected_calls();
        }
        let run = Arc::new(Run::new(options));
        let mut facts =
            machine::start_run(if run.recording.is_some() { Kind::Trace } else { Kind::Exact }, target);
        facts.settings = settings(&run.options);
        let tracer = Tracer::new(run.clone(), pid, is_starting);
        Self { guardian, run, tracer, child: None, pid, facts, caveats: Vec::new() }
    }

    fn watch_switches(&mut self, tids: &[u32]) {
        self.tracer.off_cpu = self.run.recording.is_some().then(|| OffCpu::watch(tids));
    }

    /// Counts until the target ends or is to be let go. `None` if the whycpu that the user started is gone.
    pub fn count(&mut self) -> Option<Result<Profile, Error>> {
        let began = Instant::now();
        let End::Measured(mut ending) = self.tracer.follow(self.guardian) else { return None };
        if ending == Ending::Gone && self.child.is_some() {
            ending = self.wait()?.into();
        }
        self.facts.duration_ns = Some(began.elapsed().as_nanos() as u64);
        self.facts.ending = ending;
        Some(
            self.child
                .as_ref()
                .and_then(Child::exec_error)
                .map_or_else(|| self.profile(), |error| Err(error.into())),
        )
    }

    /// Waits for a launched command, which goes on natively. `None` for an attached one, or as above.
    pub fn wait(&mut self) -> Option<Status> {
        self.child.as_ref()?;
        self.tracer.wait_for_root(self.guardian)
    }

    fn profile(&mut self) -> Result<Profile, Error> {
        let options = &self.run.options;
        let mut collector = std::mem::take(&mut *self.run.collector());
        let allocators = std::mem::take(&mut collector.allocators);
        let (obstacle, met_marker) = (collector.first_obstacle().cloned(), collector.met_marker);
        let routines = self.run.registry.routines();
        let (mut profile, mut catalog) =
            collector.into_profile(&routines, self.run.recording.is_some(), options.simulation);
        if let Some(recording) = &self.run.recording {
            let trigger = options.tracing.as_ref().and_then(|tracing| tracing.trigger.as_ref());
            match (trigger, recording.ending()) {
                (Some(_), Some(ending @ Ending::Triggered)) => self.facts.ending = ending,
                (Some(name), _) if recording.met_trigger() || routines.known_names.contains(name) => {
                    self.caveats.push(format!(
                        "The trigger `{name}` did not fire, so this is the end of the recording."
                    ));
                }
                (Some(name), _) => return Err(Error::NoTrigger(name.clone())),
                (None, _) => {}
            }
            if let Some(name) = options.recorded().iter().find(|name| !routines.known_names.contains(name)) {
                return Err(Error::NothingToRecord(name.clone()));
            }
            recording.complete(&mut profile, self.tracer.off_cpu.take(), !options.only.is_empty());
        }
        catalog.finish(&mut profile);
        let fits = |cost| {
            profile.contexts.iter().try_fold(0u64, |total, it| total.checked_add(it.costs[cost])).is_some()
        };
        if !profile.costs.ids().all(fits) {
            return Err(Error::Obstacle { pid: self.pid, obstacle: crate::api::Obstacle::Lost });
        }
        if let Some(obstacle) = obstacle.filter(|_| profile.total_cost() == 0) {
            return Err(Error::Obstacle { pid: self.pid, obstacle });
        }
        if let Some(name) = options.only.iter().find(|name| !routines.known_names.contains(name)) {
            return Err(Error::NothingSelected(format!(
                "no function is called `{name}` in the code that ran. Check the name against a run without `--only`; a \
                 function that was inlined everywhere needs `noinline` or a marker"
            )));
        }
        let cause = match &options.range {
            _ if profile.total_cost() > 0 => None,
            _ if options.start_off && !met_marker => {
                Some("counting started off, and no marker was reached".to_owned())
            }
            _ if !options.only.is_empty() => Some(format!(
                "`{}` never ran; it may have been inlined into its callers",
                options.only.join("`, `")
            )),
            Some(range) if !routines.range_was_loaded => {
                Some(format!("no code of the module `{}` ran", range.module.as_deref().unwrap_or_default()))
            }
            Some(range) => Some(format!(
                "no instruction ran from {:#x} up to {:#x}; give addresses as `objdump -d` shows them",
                range.addresses.start, range.addresses.end
            )),
            None => options.start_off.then(|| "no marker switched the counting on".to_owned()),
        };
        if let Some(cause) = cause {
            return Err(Error::NothingSelected(cause));
        }
        profile.caveats.append(&mut self.caveats);
        let uncounted = routines.uncounted_interpreter.iter();
        profile
            .caveats
            .extend(uncounted.map(|reason| format!("Python's own functions are not shown: {reason}.")));
        if options.repeatable {
            profile.caveats.push(Exact::PREDICTABLE_KEYS.to_owned());
        }
        let unmatched = options.toggles().iter().filter(|name| !routines.known_names.contains(name));
        profile
            .caveats
            .extend(unmatched.map(|name| format!("No function that ran matches --toggle-collect={name}.")));
        if let Some(exact) = &mut profile.exact {
            exact.engine = options.engine;
            exact.arguments_digest = Some(digest(&self.facts.arguments));
            exact.complete &= self.facts.ending == Ending::Exited(0);
            allocators.apply(&mut profile);
        }
        profile.run = std::mem::take(&mut self.facts);
        Ok(profile)
    }
}

/// See [`Exact::arguments_digest`].
fn digest(arguments: &[String]) -> u16 {
    crc32fast::hash(arguments.join("\0").as_bytes()) as u16
}

/// The options that change the result.
fn settings(options: &Options) -> Vec<(String, String)> {
    let range = options.range.as_ref().map(|range| {
        let module = range.module.as_ref().map(|module| format!("{module}:")).unwrap_or_default();
        format!("{module}{:#x}-{:#x}", range.addresses.start, range.addresses.end)
    });
    let settings = [
        ("only", (!options.only.is_empty()).then(|| options.only.join(", "))),
        ("range", range),
        ("start off", options.start_off.then(|| "yes".to_owned())),
        (
            "caches",
            options.simulation.map(|Simulation { i1, d1, ll, .. }| format!("I1={i1} D1={d1} LL={ll}")),
        ),
        ("threads", options.main_threads_only.then(|| "main".to_owned())),
        ("repeatable", options.repeatable.then(|| instruction::cpu_level().to_owned())),
        ("valgrind", options.valgrind.as_ref().map(valgrind_settings)),
        ("CPU features", (!options.fixes_cpu()).then(machine::cpu_features)),
        ("GLIBC_TUNABLES", std::env::var("GLIBC_TUNABLES").ok()),
    ];
    settings.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn valgrind_settings(valgrind: &Valgrind) -> String {
    let flags = [
        (!valgrind.instruments_at_start, "--instr-atstart=no"),
        (!valgrind.collects_at_start, "--collect-atstart=no"),
        (valgrind.traces_children, "--trace-children=yes"),
    ];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned());
    let toggles = valgrind.toggles.iter().map(|name| format!("--toggle-collect={name}"));
    let tool = format!("{:?} on {}", valgrind.tool, instruction::cpu_level()).to_lowercase();
    Vec::from_iter([tool].into_iter().chain(flags).chain(toggles)).join(" ")
}
