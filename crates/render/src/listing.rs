//! The listing of the calls that a profile holds, thread after thread.

pub use whycpu_text::listing::Choices;

use crate::annotate::short_position;
use crate::term::{duration, neutralise};
use rustc_hash::FxHashSet;
use std::io::{self, Write};
use whycpu_profile::{
    Clock, Event, Function, Id, Moment, Profile, Selection, Span, SpanKind, Timeline, Track,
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
#[derive(Clone, Copy)]
struct End {
    function: Option<Id<Function>>,
    /// The offset that follows its name.
    offset: Option<u32>,
    /// The offset whose source line stands for it.
    line_of: Option<u32>,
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

    fn push(&self, text: &mut Vec<u8>, End { function, offset, line_of }: End) {
        let Some(id) = function else { return text.push(b'?') };
        let function = &self.profile.functions[id];
        text.extend_from_slice(self.of(id).label.as_bytes());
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
struct Open {
    function: Id<Function>,
    site: Option<u32>,
    level: Level,
    is_tail: bool,
}

/// Lists one track.
struct Lister<'a, 'out> {
    timeline: &'a Timeline,
    track: &'a Track,
    names: &'a Names<'a>,
    listing: &'a mut Listing<'out>,
    open: Vec<Open>,
}

impl Lister<'_, '_> {
    fn list(mut self) -> io::Result<()> {
        let mut spans = self.track.spans.iter().peekable();
        // A chain of tail jumps ends with one return, from its last function.
        let mut last_of_chain = None;
        let mut now = Moment::default();
        for (at, event) in self.track.events() {
            while let Some(span) = spans.next_if(|span| span.start < at.time) {
                self.span(now, span);
            }
            now = at;
            let returning = last_of_chain.take();
            match event {
                Event::Enter { function, site, tail } => self.enter(at, function, site, tail),
                Event::Inside(function) => self.find_inside(at, function),
                Event::Leave => match self.open.pop() {
                    Some(left) if left.is_tail && !self.open.is_empty() => {
                        last_of_chain = returning.or(Some(left))
                    }
                    Some(left) => self.leave(at, Open { site: left.site, ..returning.unwrap_or(left) }),
                    None => {}
                },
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

    fn enter(&mut self, at: Moment, function: Id<Function>, site: Option<u32>, is_tail: bool) {
        let (before, from) = (self.level(), End { function: self.running(), offset: site, line_of: site });
        let level = before.inside(!is_tail, self.names.of(function).is_chosen);
        self.open.push(Open { function, site, level, is_tail });
        let row = self.row(at, if is_tail { "jump" } else { "call" }, before.of_line(level, is_tail));
        if self.names.of(function).is_listed {
            self.branch(&row, from, End { function: Some(function), offset: None, line_of: Some(0) });
        }
    }

    fn find_inside(&mut self, at: Moment, function: Id<Function>) {
        let (before, known) = (self.level(), self.names.of(function));
        let level = before.inside(!self.open.is_empty(), known.is_chosen);
        self.open.push(Open { function, site: None, level, is_tail: false });
        if known.is_listed {
            let row = self.row(at, "-", before.of_line(level, false));
            self.listing.line(&row, |text| _ = write!(text, "inside {}", known.label));
        }
    }

    fn leave(&mut self, at: Moment, left: Open) {
        if self.names.of(left.function).is_listed {
            let row = self.row(at, "return", left.level.of_line(self.level(), false));
            let from = End { function: Some(left.function), offset: None, line_of: None };
            self.branch(&row, from, End { function: self.running(), offset: None, line_of: left.site });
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
        self.listing.line(&row, |text| {
            let _ = write!(text, "{what}{}", neutralise(label));
            if row.time.is_some() {
                let _ = write!(text, " ({})", duration(span.end - span.start));
            }
        });
    }

    fn branch(&mut self, row: &Row, from: End, to: End) {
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
