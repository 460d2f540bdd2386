//! The listing of the calls that a profile holds, thread after thread.

use super::{Choices, Class, Level, Listing, Row, Scale, push_hex};
use crate::Error;
use crate::term::{duration, neutralise};
use std::io::Write;
use whycpu_profile::{Clock, Event, Function, Id, Moment, Profile, Span, SpanKind, Timeline, Track};

/// Lists the timeline of `profile`.
///
/// # Errors
/// It has none, or `out` fails.
pub fn write_timeline(profile: &Profile, choices: &Choices, out: &mut dyn Write) -> Result<(), Error> {
    let lacking =
        || Error::Unsuited("this result has no calls in order; `trace` and `decode` record them".into());
    let timeline = profile.timeline.as_ref().ok_or_else(lacking)?;
    let names = profile
        .functions
        .iter()
        .map(|function| (choices.label(&function.name), choices.chooses(&function.name)));
    let mut lister = Lister {
        profile,
        timeline,
        choices,
        names: names.collect(),
        listing: Listing::new(choices, out),
        open: Vec::new(),
    };
    for track in &timeline.tracks {
        let thread = &profile.threads[track.thread];
        if choices.admits_thread(thread.tid, &thread.name) {
            let title = format!("{}, thread {} {}", profile.run.target, thread.tid, thread.name);
            let scale = profile.run.started_unix_ns.map_or(Scale::Nanoseconds(0), Scale::WallClock);
            lister.listing.begin(title.trim_end(), scale);
            lister.list(track)?;
        }
    }
    Ok(lister.listing.finish()?)
}

#[derive(Clone, Copy)]
struct Open {
    function: Id<Function>,
    level: Level,
    is_tail: bool,
}

struct Lister<'a> {
    profile: &'a Profile,
    timeline: &'a Timeline,
    choices: &'a Choices,
    /// Each function's label, and whether it was asked for.
    names: Vec<(String, bool)>,
    listing: Listing<'a>,
    open: Vec<Open>,
}

impl Lister<'_> {
    fn list(&mut self, track: &Track) -> std::io::Result<()> {
        let mut spans = track.spans.iter().peekable();
        // A chain of tail jumps ends with one return, from its last function.
        let mut returning = None;
        let mut now = Moment::default();
        self.open.clear();
        for (at, event) in track.events() {
            while let Some(span) = spans.next_if(|span| span.start < at.time) {
                self.span(track, now, span);
            }
            now = at;
            let (before, running) = (self.level(), self.open.last().map(|open| open.function));
            match event {
                Event::Enter { function, site, tail } => {
                    self.push(function, !tail, tail);
                    let class = if tail { "jump" } else { "call" };
                    let row = self.row(track, at, class, before.of_line(self.level(), tail));
                    self.branch(&row, (running, site), Some(function));
                }
                Event::Inside(function) => {
                    self.push(function, running.is_some(), false);
                    let row = self.row(track, at, "-", before.of_line(self.level(), false));
                    let name = &self.names[function.index()].0;
                    self.listing.line(&row, |text| _ = write!(text, "inside {name}"));
                }
                Event::Leave if self.open.pop().is_some_and(|open| open.is_tail) && !self.open.is_empty() => {
                    returning = returning.or(running.map(|function| (function, before)));
                }
                Event::Leave => {
                    let (left, level) =
                        returning.take().map_or((running, before), |(last, level)| (Some(last), level));
                    let row = self.row(track, at, "return", level.of_line(self.level(), false));
                    self.branch(&row, (left, None), self.open.last().map(|open| open.function));
                }
                Event::Gap => {
                    self.open.clear();
                    let row = Row { level: None, address: None, ..self.row(track, at, "-", before) };
                    self.listing.line(&row, |text| text.extend_from_slice(b"resynced: events are missing"));
                }
            }
            returning = returning.filter(|_| event == Event::Leave);
            self.listing.check()?;
        }
        spans.for_each(|span| self.span(track, now, span));
        Ok(())
    }

    fn level(&self) -> Level {
        self.open.last().map_or(self.choices.root(), |open| open.level)
    }

    fn push(&mut self, function: Id<Function>, deeper: bool, is_tail: bool) {
        let level = self.level().inside(deeper, self.names[function.index()].1);
        self.open.push(Open { function, level, is_tail });
    }

    fn row(&self, track: &Track, at: Moment, class: &str, level: Level) -> Row {
        let running = self.open.last().and_then(|open| self.profile.functions[open.function].address);
        Row {
            instructions: track.counts_instructions.then_some(at.instructions),
            time: (self.timeline.clock == Clock::Nanoseconds).then_some(at.time),
            address: Some(running.unwrap_or(0)),
            class: Class::of(class),
            level: Some(level),
        }
    }

    fn branch(&mut self, row: &Row, from: (Option<Id<Function>>, Option<u32>), to: Option<Id<Function>>) {
        let (profile, names, addresses) = (self.profile, &self.names, self.choices.addresses);
        let place = |text: &mut Vec<u8>, function: Option<Id<Function>>, offset: Option<u32>| {
            let Some(function) = function else { return text.push(b'?') };
            text.extend_from_slice(names[function.index()].0.as_bytes());
            if let Some(offset @ 1..) = offset {
                text.extend_from_slice(b"+0x");
                push_hex(text, offset.into(), 1);
            }
            if let Some(address) = profile.functions[function].address.filter(|_| addresses) {
                let _ = write!(text, " [{:x}]", address.wrapping_add(offset.unwrap_or(0).into()));
            }
        };
        self.listing.line(row, |text| {
            place(text, from.0, from.1);
            text.extend_from_slice(b" -> ");
            place(text, to, None);
        });
    }

    fn span(&mut self, track: &Track, now: Moment, span: &Span) {
        let (class, what) = match span.kind {
            SpanKind::SystemCall => ("fcall", "system call "),
            SpanKind::OffCpu => ("-", "off the CPU "),
            SpanKind::Pause => ("-", "paused by whycpu: "),
            SpanKind::Region => ("-", "region "),
            SpanKind::Error => ("-", "error: "),
        };
        let row = self.row(track, Moment { time: span.start, ..now }, class, self.level());
        let label = &self.timeline.labels[span.label];
        self.listing.line(&row, |text| {
            let _ = write!(text, "{what}{}", neutralise(label));
            if row.time.is_some() {
                let _ = write!(text, " ({})", duration(span.end - span.start));
            }
        });
    }
}
