//! The flags of the call listing, which `decode`, `trace` and `report` share.

use crate::console;
use crate::filter::{find_functions, parse_function};
use crate::output::{Destination, Outputs};
use crate::target::{parse_duration, parse_time};
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use whycpu_profile::{Clock, Profile, Selection};
use whycpu_render::Format;
use whycpu_render::listing::{Choices, write_timeline};
use whycpu_render::term::duration;

/// Narrower names tell too little, however narrow the window.
const MIN_NAME_WIDTH: usize = 40;
/// A file or a pipe has no window, but millions of lines.
const MAX_NAME_WIDTH: usize = 120;
/// The columns before a line's two names.
const FIXED_WIDTH: usize = 90;

// The filters of a listing.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "filters", multiple = true)]
#[command(next_help_heading = "Listing")]
pub struct FilterArgs {
    /// List from this time since the start, such as 1.5ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<u64>,
    /// List up to this time since the start
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<u64>,
    /// List only this thread, by id, name or pattern. May repeat
    #[arg(long, value_name = "THREAD")]
    thread: Vec<String>,
    /// List only the calls of this function, and what they call. May repeat
    #[arg(short, long, value_name = "NAME", value_parser = parse_function)]
    function: Vec<String>,
}

// The form of a listing.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "form", multiple = true)]
#[command(next_help_heading = "Listing")]
pub struct FormArgs {
    /// List only N levels of calls
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// List times on the recording's own clock, and not since its start
    #[arg(long)]
    absolute: bool,
    /// List addresses beside the names
    #[arg(long)]
    addresses: bool,
    /// List source lines beside the names
    #[arg(long)]
    lines: bool,
}

// The filters of a listing that need a call's end, and so a whole recording.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "durations", multiple = true, requires = "calls")]
#[command(next_help_heading = "Listing")]
pub struct DurationArgs {
    /// Leave out the calls that took less than this, such as 10us
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    longer_than: Option<Duration>,
    /// List only the call or region that fired the trigger
    #[arg(long, conflicts_with_all = ["from", "to"])]
    pub triggering_call: bool,
}

impl DurationArgs {
    /// `filters`, narrowed by these for `profile`.
    pub fn narrow(&self, profile: &Profile, mut filters: Choices) -> Result<Choices> {
        let timeline = profile.timeline.as_ref();
        filters.shortest = self.longer_than.map(|shortest| shortest.as_nanos() as u64);
        ensure!(
            filters.shortest.is_none()
                || timeline.is_none_or(|timeline| timeline.clock == Clock::Nanoseconds),
            "this recording has no times, so leave out --longer-than"
        );
        if self.triggering_call {
            let trigger = timeline.and_then(|timeline| timeline.trigger.as_ref());
            let trigger =
                trigger.context("no trigger has fired in this recording, so leave out --triggering-call")?;
            let start = trigger.start.or(trigger.time.checked_sub(trigger.duration.unwrap_or(0)));
            (filters.from, filters.to) = (start, Some(trigger.time));
            filters.threads = trigger.tid.iter().map(u32::to_string).collect();
            // Its lines then begin at the margin, however deep it lay.
            if filters.functions.is_empty() && !profile.find_functions(&trigger.name).is_empty() {
                filters.functions.push(trigger.name.clone());
            }
        }
        Ok(filters)
    }
}

impl FilterArgs {
    /// The choices that these make.
    pub fn choices(self) -> Result<Choices> {
        let Self { from, to, thread: threads, function: functions } = self;
        ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "--to must be later than --from");
        Ok(Choices { from, to, threads, functions, ..Choices::default() })
    }
}

impl FormArgs {
    /// `filters` with the form of a listing that goes to `destination`.
    pub fn choices(&self, destination: &Destination, filters: Choices) -> Choices {
        let Self { depth, absolute, addresses, lines } = *self;
        let name_width = destination.style().width.unwrap_or(usize::MAX).saturating_sub(FIXED_WIDTH) / 2;
        let name_width = Some(name_width.clamp(MIN_NAME_WIDTH, MAX_NAME_WIDTH));
        Choices { depth, absolute, addresses, lines, name_width, ..filters }
    }
}

impl Outputs {
    /// Writes the listing of `profile`'s timeline wherever the text report would go, and warns of what it lacks.
    pub fn list_calls(
        &mut self,
        profile: &Profile,
        form: &FormArgs,
        filters: Choices,
        selection: &Selection,
    ) -> Result<()> {
        let timeline = profile.timeline.as_ref();
        let timeline =
            timeline.context("this result has no calls in order; `trace` and `decode` record them")?;
        let files = self.files.extract_if(.., |(format, _)| *format == Format::Text).map(|(_, file)| file);
        let destinations: Vec<_> = self.console.take().into_iter().chain(files).collect();
        find_functions(profile, &filters.functions)?;
        for destination in &destinations {
            let choices = form.choices(destination, filters.clone());
            destination.write(Format::Text, |out| Ok(write_timeline(profile, &choices, selection, out)?))?;
        }
        let is_timed = timeline.clock == Clock::Nanoseconds;
        let mut warnings = filters.unmatched(profile, is_timed);
        if let Some((_, end)) = timeline.extent().filter(|&(_, end)| filters.from > Some(end) && is_timed) {
            warnings.push(format!("The recording ends at {}, before --from.", duration(end)));
        }
        if form.lines && profile.locations.is_empty() {
            warnings
                .push("No source lines are known. Build the program with -g, and record it again.".into());
        }
        if !destinations.is_empty() {
            profile.caveats.iter().chain(&warnings).for_each(|warning| console::warn(warning));
        }
        Ok(())
    }
}
