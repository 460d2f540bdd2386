//! One unit's line table.

use super::spans::Spans;
use crate::elf::Reader;
use gimli::{IncompleteLineProgram, UnitRef};
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct FileLine {
    /// The file's number in its unit.
    pub file: u32,
    pub line: u32,
}

impl FileLine {
    /// `None` for line 0, which marks code that belongs to no line.
    pub fn new(file: u64, line: u64) -> Option<Self> {
        Some(Self { file: file.try_into().ok()?, line: line.try_into().ok().filter(|&line| line > 0)? })
    }
}

pub(super) struct Rows<'a> {
    header: Option<gimli::LineProgramHeader<Reader<'a>>>,
    /// An address, and the file and line from there on.
    rows: Vec<(u64, FileLine)>,
    /// Runs of code, each with its rows.
    sequences: Spans<Range<usize>>,
}

impl<'a> Rows<'a> {
    pub fn read(program: Option<IncompleteLineProgram<Reader<'a>>>, lowest_code: u64) -> Self {
        let mut program = program.map(IncompleteLineProgram::rows);
        let (mut rows, mut sequences, mut first) = (Vec::<(u64, FileLine)>::new(), Vec::new(), 0);
        while let Some(Ok(Some((_, row)))) = program.as_mut().map(gimli::LineRows::next_row) {
            if row.end_sequence() {
                sequences.extend(rows.get(first).map(|start| (start.0..row.address(), first..rows.len())));
                first = rows.len();
                continue;
            }
            // Of several rows at one address, the last describes the instruction.
            if rows[first..].last().is_some_and(|last| last.0 == row.address()) {
                rows.pop();
            }
            let position = FileLine::new(row.file_index(), row.line().map_or(0, u64::from));
            rows.push((row.address(), position.unwrap_or(FileLine { file: 0, line: 0 })));
        }
        let header = program.map(|program| program.header().clone());
        Self { header, rows, sequences: Spans::new(sequences, lowest_code) }
    }

    /// Each address within `bounds` at which the position changes, in order, and the position from there on.
    pub fn within(&self, bounds: &Range<u64>) -> Vec<(u64, Option<FileLine>)> {
        let (mut runs, mut reached) = (Vec::new(), bounds.start);
        for (code, rows) in self.sequences.overlapping(bounds) {
            let (start, end) = (code.start.max(reached), code.end.min(bounds.end));
            if start >= end {
                continue;
            }
            let rows = &self.rows[rows.clone()];
            let first = rows.partition_point(|row| row.0 <= start).saturating_sub(1);
            let inside = rows[first..].iter().take_while(|row| row.0 < end);
            runs.extend(
                inside.map(|row| (row.0.max(start), Some(row.1).filter(|position| position.line > 0))),
            );
            runs.push((end, None));
            reached = end;
        }
        runs
    }

    /// The path of the file with this number.
    pub fn path(&self, unit: UnitRef<'_, Reader<'a>>, file: u32) -> Option<String> {
        let header = self.header.as_ref()?;
        let file = header.file(file.into())?;
        // Folder 0 is the one that the compiler ran in.
        let folder = file.directory(header).filter(|_| file.directory_index() != 0);
        let folder = folder.map(|folder| unit.attr_string(folder)).transpose().ok()?;
        let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
        let path: std::path::PathBuf =
            parts.iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
        Some(path.components().collect::<std::path::PathBuf>().to_string_lossy().into_owned())
    }
}
