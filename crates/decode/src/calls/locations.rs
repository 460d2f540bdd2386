//! Writes addresses as the listing shows them: `name+offset`, with the source line if asked.

use super::lister::MAX_CACHED;
use crate::code::{CodeMap, Routine};
use rustc_hash::FxHashMap;
use std::io::Write;
use whycpu_address::RunAddress;
use whycpu_pt::flow::Point;
use whycpu_text::listing::{Choices, push_hex};
use whycpu_text::neutralise;

pub(super) struct LocationWriter<'a> {
    pub code: &'a CodeMap,
    choices: &'a Choices,
    /// By routine.
    labels: Vec<Option<RoutineLabel>>,
    lines: FxHashMap<Point, String>,
}

#[derive(Clone)]
struct RoutineLabel {
    name: Option<Box<str>>,
    start: u64,
}

impl<'a> LocationWriter<'a> {
    pub fn new(code: &'a CodeMap, choices: &'a Choices) -> Self {
        Self { code, choices, labels: Vec::new(), lines: FxHashMap::default() }
    }

    /// Appends `name+offset`, or `cr3:address`.
    #[inline]
    pub fn push(&mut self, text: &mut Vec<u8>, point: Point, cr3: u64) {
        let shows_addresses = self.choices.addresses;
        let RoutineLabel { name, start } = match self.labels.get(point.routine as usize) {
            Some(Some(label)) => label,
            _ => self.label(point.routine),
        };
        match name {
            Some(name) => {
                text.extend_from_slice(name.as_bytes());
                if point.address != *start {
                    text.extend_from_slice(b"+0x");
                    push_hex(text, point.address.wrapping_sub(*start), 1);
                }
                if shows_addresses {
                    let _ = write!(text, " [{:x}]", point.address);
                }
            }
            None if point.address == 0 => text.push(b'?'),
            None => {
                push_hex(text, cr3, 1);
                text.push(b':');
                push_hex(text, point.address, 1);
            }
        }
        if self.choices.lines {
            text.extend_from_slice(self.line(point).as_bytes());
        }
    }

    #[cold]
    fn label(&mut self, routine: u32) -> &RoutineLabel {
        let Routine { mapping, bounds } = self.code.routine(routine);
        let start = bounds.map(|bounds| bounds.start);
        let name = mapping.zip(start).and_then(|(mapping, start)| self.code.known_name(mapping, start));
        let label = RoutineLabel {
            name: name.map(|name| self.choices.label(&name).into()),
            start: start.unwrap_or_default().0,
        };
        self.labels.resize(self.labels.len().max(routine as usize + 1), None);
        self.labels[routine as usize].insert(label)
    }

    fn line(&mut self, point: Point) -> &str {
        if self.lines.len() > MAX_CACHED {
            self.lines.clear();
        }
        let find = || {
            let source = self.code.source(self.code.routine(point.routine).mapping?);
            let (path, line) = source.image?.line(source.bias.linked(RunAddress(point.address)))?;
            Some(format!(" ({}:{line})", neutralise(path.rsplit('/').next()?)))
        };
        self.lines.entry(point).or_insert_with(|| find().unwrap_or_default())
    }
}
