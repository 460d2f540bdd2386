//! The listing of the calls that a profile holds, thread after thread.

pub use whycpu_text::listing::Choices;

use crate::annotate::short_position;
use crate::term::{duration, neutralise};
use crate::text::call_with;
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use whycpu_profile::{
    Clock, Event, Function, Id, Moment, Profile, Selection, Span, SpanKind, Timeline, Track, Values,
};
use whycpu_text::listing::{Class, Level, Listing, Row, Scale, push_hex};

/// Lists the timeline of `profile`, if it has one. Of `selection`, the threads and the modules narrow it.
///
/// # Errors
/// `out` fails.
pub fn write_timeline(
    profile: &Profile,
    choices: &Choices,
    selection: &Selection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Some(timeline) = &profile.timeline else { return Ok(()) };
    let chosen: FxHashSet<_> =
        choices.functions.iter().flat_map(|name| profile.find_functions(name)).collect();
    let functions = profile.functions.rows().map(|(id, function)| Known {
        label: choices.label(&function.name),
        is_chosen: chosen.contains(&id),
        is_listed: selection.modules.as_ref().is_none_or(|modules| modules.contains(&function.module)),
    });
    let names = Names { profile, choices, functions: functions.collect() };
    let mut has_lines = vec![choices.functions.is_empty(); profile.threads.len()];
    for context in profile.contexts.iter() {
        has_lines[context.thread.index()] |= names.of(context.function).is_chosen;
    }
    let scale = profile.run.started_unix_ns.map_or(Scale::Nanoseconds(0), Scale::WallClock);
    let mut listing = Listing::new(choices, out);
    for track in timeline.tracks.iter().filter(|track| has_lines[track.thread.index()]) {
        let thread = &profile.threads[track.thread];
        let is_selected = selection.threads.as_ref().is_none_or(|threads| threads.contains(&track.thread));
        if is_selected && choices.admits_thread(thread.tid, &thread.name) {
            listing.begin(
                format!("{}, thread {} {}", profile.run.target, thread.tid, thread.name).trim_end(),
                scale,
            );
            let narrowed = choices.shortest.map(|shortest| track.without_shorter_than(shortest));
            let track = narrowed.as_ref().unwrap_or(track);
            Lister { timeline, track, names: &names, listing: &mut listing, open: Vec::new() }.list()?;
        }
    }
    listing.finish()
}

/// What the listing makes of a function.
struct Known {
    label: String,
    is_chosen: bool,
    /// Whether its calls and returns get a line.
    is_listed: bool,
}

/// One end of a call or a return.
#[derive(Clone, Copy, Default)]
struct End<'a> {
    function: Option<Id<Function>>,
    /// The offset that follows its name.
    offset: Option<u32>,
    /// The offset whose source line stands for it.
    line_of: Option<u32>,
    arguments: Option<Values<'a>>,
    result: Option<Values<'a>>,
}

struct Names<'a> {
    profile: &'a Profile,
    choices: &'a Choices,
    functions: Vec<Known>,
}

impl Names<'_> {
    fn of(&self, function: Id<Function>) -> &Known {
        &self.functions[function.index()]
    }

    fn push(&self, text: &mut Vec<u8>, End { function, offset, line_of, arguments, result }: End<'_>) {
        let Some(id) = function else { return text.push(b'?') };
        let function = &self.profile.functions[id];
        if arguments.is_some() || result.is_some() {
            let [arguments, result] =
                [arguments, result].map(|values| values.map(|values| values.to_string()));
            let call = call_with(&self.of(id).label, arguments.as_deref(), result.as_deref());
            text.extend_from_slice(neutralise(&call).as_bytes());
        } else {
            text.extend_from_slice(self.of(id).label.as_bytes());
        }
        if let Some(offset @ 1..) = offset {
            text.extend_from_slice(b"+0x");
            push_hex(text, offset.into(), 1);
        }
        if let Some(address) = function.address.filter(|_| self.choices.addresses) {
            let _ = write!(text, " [{:x}]", address + offset.unwrap_or(0).into());
        }
        if self.choices.lines
            && let Some(location) = line_of.and_then(|offset| function.location_at(offset.into()))
        {
            let _ = write!(
                text,
                " ({})",
                neutralise(&short_position(self.profile, &self.profile.locations[location]))
            );
        }
    }
}

#[derive(Clone, Copy)]
struct Open<'a> {
    function: Id<Function>,
    site: Option<u32>,
    level: Level,
    is_tail: bool,
    arguments: Option<Values<'a>>,
    /// Set once it has been left.
    result: Option<Values<'a>>,
}

/// Lists one track.
struct Lister<'a, 'out> {
    timeline: &'a Timeline,
    track: &'a Track,
    names: &'a Names<'a>,
    listing: &'a mut Listing<'out>,
    open: Vec<Open<'a>>,
}

impl<'a> Lister<'a, '_> {
    fn list(mut self) -> io::Result<()> {
        let mut spans = self.track.spans.iter().peekable();
        // A chain of tail jumps ends with one return, from its last function, or from the first whose values
        // were recorded.
        let mut last_of_chain = None;
        let mut now = Moment::default();
        for (at, event, values) in self.track.events_with_values() {
            while let Some(span) = spans.next_if(|span| span.start < at.time) {
                self.span(now, span);
            }
            now = at;
            let returning = last_of_chain.take();
            match event {
                Event::Enter { function, site, tail } => self.enter(at, function, site, tail, values),
                Event::Inside(function) => self.find_inside(at, function),
                Event::Leave => {
                    let Some(left) = self.open.pop().map(|left| Open { result: values, ..left }) else {
                        continue;
                    };
                    let named = returning.filter(|_| left.arguments.is_none()).unwrap_or(left);
                    if left.is_tail && !self.open.is_empty() {
                        last_of_chain = Some(named);
                    } else {
                        self.leave(at, Open { site: left.site, ..named });
                    }
                }
                Event::Gap => {
                    let row = Row { address: None, ..self.row(at, "-", self.level()) };
                    let words = b"resynced: the thread changed stacks, or events are missing";
                    self.listing.line(&row, |text| text.extend_from_slice(words));
                    self.open.clear();
                }
            }
            self.listing.check()?;
        }
        spans.for_each(|span| self.span(now, span));
        Ok(())
    }

    fn enter(
        &mut self,
        at: Moment,
        function: Id<Function>,
        site: Option<u32>,
        is_tail: bool,
        arguments: Option<Values<'a>>,
    ) {
        let (before, from) =
            (self.level(), End { function: self.running(), offset: site, line_of: site, ..End::default() });
        let level = before.inside(!is_tail, self.names.of(function).is_chosen);
        self.open.push(Open { function, site, level, is_tail, arguments, result: None });
        let row = self.row(at, if is_tail { "jump" } else { "call" }, before.of_line(level, is_tail));
        if self.names.of(function).is_listed {
            self.branch(
                &row,
                from,
                End { function: Some(function), line_of: Some(0), arguments, ..End::default() },
            );
        }
    }

    fn find_inside(&mut self, at: Moment, function: Id<Function>) {
        let (before, known) = (self.level(), self.names.of(function));
        let level = before.inside(!self.open.is_empty(), known.is_chosen);
        self.open.push(Open { function, site: None, level, is_tail: false, arguments: None, result: None });
        if known.is_listed {
            let row = self.row(at, "-", before.of_line(level, false));
            self.listing.line(&row, |text| _ = write!(text, "inside {}", known.label));
        }
    }

    fn leave(&mut self, at: Moment, left: Open<'_>) {
        if self.names.of(left.function).is_listed {
            let row = self.row(at, "return", left.level.of_line(self.level(), false));
            let from = End {
                function: Some(left.function),
                arguments: left.arguments,
                result: left.result,
                ..End::default()
            };
            self.branch(&row, from, End { function: self.running(), line_of: left.site, ..End::default() });
        }
    }

    fn span(&mut self, now: Moment, span: &Span) {
        if self.running().is_some_and(|function| !self.names.of(function).is_listed) {
            return;
        }
        let (class, what) = match span.kind {
            SpanKind::SystemCall => ("fcall", "system call "),
            SpanKind::OffCpu => ("-", "off the CPU "),
            SpanKind::Pause => ("-", "paused by whycpu: "),
            SpanKind::Region => ("-", "region "),
            SpanKind::Error => ("-", "error: "),
        };
        let row = self.row(Moment { time: span.start, ..now }, class, self.level());
        let label = &self.timeline.labels[span.label];
        let details = self.track.details_of(span);
        self.listing.line(&row, |text| {
            let arguments =
                details.map(|details| details.arguments.as_str()).filter(|arguments| !arguments.is_empty());
            let call = call_with(label, arguments, details.map(|details| details.result.as_str()));
            let _ = write!(text, "{what}{}", neutralise(&call));
            if row.time.is_some() {
                let _ = write!(text, " ({})", duration(span.end - span.start));
            }
        });
    }

    fn branch(&mut self, row: &Row, from: End<'_>, to: End<'_>) {
        self.listing.line(row, |text| {
            self.names.push(text, from);
            text.extend_from_slice(b" -> ");
            self.names.push(text, to);
        });
    }

    fn running(&self) -> Option<Id<Function>> {
        self.open.last().map(|open| open.function)
    }

    fn level(&self) -> Level {
        self.open.last().map_or(self.names.choices.root(), |open| open.level)
    }

    fn row(&self, at: Moment, class: &str, level: Level) -> Row {
        let entry = self.running().and_then(|function| self.names.profile.functions[function].address);
        Row {
            instructions: self.track.counts_instructions.then_some(at.instructions),
            time: (self.timeline.clock == Clock::Nanoseconds).then_some(at.time),
            address: Some(entry.unwrap_or_default().0),
            class: Class::of(class),
            level: Some(level),
        }
    }
}
