//! `whycpu top`: the machine's processes, and then one's threads and code, live in the terminal.

mod keys;
mod list;
mod opened;
mod view;

use crate::output::{Destination, OutputArgs, Outputs, Source};
use crate::sampling::{Sampled, SamplingArgs};
use crate::target::{GroupArgs, Target, TargetArgs, parse_duration};
use crate::{console, exit};
use anyhow::{Result, ensure};
use keys::Key;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};
use view::View;
use whycpu_linux::terminal::Terminal;
use whycpu_profile::Kind;
use whycpu_render::Format;
use whycpu_render::live::Window;
use whycpu_render::term::Style;
use whycpu_sampler::Pause;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Keys:
  ↑ ↓ PgUp PgDn  select or scroll    Enter  threads, then call paths and the hot loop    Esc  back
  s  save a capture                  Space  pause the screen                             q    quit

Without a terminal it prints one screen, or one each interval until --for or a launched command ends.

Examples:
  whycpu top                      every process, with its throttling
  whycpu top 4242                 straight to the threads of process 4242
  whycpu top --container 3f2a9c   the threads of a container
  whycpu top --for 1m > load.txt  a minute of screens, in a file";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("duration", |flag| flag.help("Quit after this long, such as 30s or 2m")))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    group: GroupArgs,
    /// The time from one screen to the next
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    interval: Duration,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ensure!(self.interval >= SHORTEST_INTERVAL, "--interval must be at least {SHORTEST_INTERVAL:?}");
        let target = self.group.optional(&self.target)?;
        let mut outputs =
            self.output.prepare(Kind::Inspect, target.as_ref().map_or(Source::Observed, Target::source))?;
        let stream = outputs.console.take();
        outputs.history = false;
        let is_terminal = match stream {
            Some(Destination::Stdout) => io::stdout().is_terminal(),
            Some(_) => io::stderr().is_terminal(),
            None => false,
        };
        let can_draw = is_terminal && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
        let terminal = can_draw.then(Terminal::open).and_then(Result::ok);
        ensure!(
            outputs.files.is_empty() || target.is_some() || terminal.is_some(),
            "-o saves the samples of a target; give a PID, a process name, or `-- COMMAND`"
        );

        let options = self.sampling.options()?;
        let sampled = target.map(|target| Sampled::start(target, options)).transpose()?;
        let mut view = View::new(sampled, options, outputs.corrections.clone(), self.interval)?;
        match terminal {
            Some(terminal) => interact(&mut view, terminal, &outputs, self.target.duration)?,
            None => {
                let once = (!self.target.launches()).then_some(self.interval);
                print(&mut view, stream, self.interval, self.target.duration.or(once))?;
            }
        }

        view.saved.iter().for_each(|path| console::note(&format!("Saved {}", path.display())));
        let Some(mut opened) = view.opened.take() else {
            ensure!(outputs.files.is_empty(), "-o was not written, because no process was open");
            return Ok(exit::SUCCESS);
        };
        drop(view);
        let delivered = (!outputs.files.is_empty()).then(|| outputs.deliver(&mut opened.capture()?));
        if self.target.launches() && !opened.has_ended() {
            console::note("The command goes on, and whycpu waits for its status.");
        }
        let status = opened.sampled.finish()?;
        delivered.transpose().map(|_| status)
    }
}

/// Runs the screens until the user or the clock ends them, or a launched command exits.
fn interact(
    view: &mut View,
    mut terminal: Terminal,
    outputs: &Outputs,
    limit: Option<Duration>,
) -> Result<()> {
    let end = limit.map(|limit| Instant::now() + limit);
    let is_launched = view.opened.as_ref().is_some_and(|opened| opened.sampled.is_launched());
    let mut window = Window::of(terminal.device());
    // A terminal that has hung up ends the screens, and is no reason to lose the result.
    while terminal.draw(view.frame(window)).is_ok() {
        match view.wait(&terminal.sources(), end.map_or(view.due, |end| end.min(view.due)))? {
            Pause::Interrupted => break,
            Pause::Gone if is_launched => break,
            Pause::Deadline if end.is_some_and(|end| Instant::now() >= end) => break,
            Pause::Deadline => view.refresh(window)?,
            Pause::Gone => {}
            Pause::Ready(_) => {
                let Some(typed) = terminal.input()? else { break };
                window = Window::of(terminal.device());
                for key in keys::parse(&typed, window.height.cast_signed() / 2) {
                    match key {
                        Key::Quit => return Ok(()),
                        Key::Redraw => terminal.invalidate(),
                        key => view.press(key, outputs),
                    }
                }
            }
        }
        // The command shares the terminal, and may have written over the screen.
        if is_launched {
            terminal.invalidate();
        }
    }
    Ok(())
}

/// Prints a screen each interval, for `limit` or until the target has gone.
fn print(
    view: &mut View,
    stream: Option<Destination>,
    interval: Duration,
    limit: Option<Duration>,
) -> Result<()> {
    let style = stream.as_ref().map_or(Style::PLAIN, Destination::style);
    let window = Window { style, ..Window::of(&io::stdout()) };
    if view.opened.is_none() {
        // Throttling shows from a busy process's second reading on.
        view.wait(&[], view.due)?;
        view.refresh(window)?;
    }
    let mut due = Instant::now();
    let end = limit.map(|limit| due + limit);
    loop {
        due = (due + interval).max(Instant::now());
        let deadline = end.map_or(due, |end| end.min(due));
        let pause = view.wait(&[], deadline)?;
        view.refresh(window)?;
        if let Some(stream) = &stream {
            let screen = view.lines(window, false).join("\n");
            stream.write(Format::Text, |out| Ok(writeln!(out, "{}\n", screen.trim_end())?))?;
        }
        // What is left of the time may be too short to tell anything.
        if pause != Pause::Deadline || end.is_some_and(|end| end < deadline + SHORTEST_INTERVAL) {
            return Ok(());
        }
    }
}
