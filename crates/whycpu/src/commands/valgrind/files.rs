//! Writes a tool's files under the names that it gives them, and whycpu's own beside them.

use super::file_name::FileName;
use crate::console;
use crate::output::Destination;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use whycpu_profile::{Costs, Kind, Part, PartEnd, Profile};
use whycpu_render::Format;
use whycpu_render::valgrind::{Events, Layout, write_cachegrind, write_callgrind};

/// What a tool's files look like.
#[derive(Clone, Copy, Debug)]
pub enum ToolFormat {
    Callgrind { layout: Layout, combines_dumps: bool },
    Cachegrind,
}

/// The files of one run.
#[derive(Debug)]
pub struct Files {
    name: FileName,
    format: ToolFormat,
    events: Events,
    own: Vec<(Format, FileName)>,
}

impl Files {
    /// Checks that the tool's files and whycpu's `own` can be written.
    pub fn check(name: FileName, format: ToolFormat, events: Events, own: Vec<FileName>) -> Result<Self> {
        let pid = std::process::id();
        Destination::check(&name.of(pid))?;
        let with_format = |name: FileName| {
            let path = name.of(pid);
            let format = Format::of_file(&path).with_context(|| {
                format!("the name {} picks no format; end it in .whycpu, .json or .html", path.display())
            })?;
            format.check(Kind::Exact)?;
            Destination::check(&path).map(|_| (format, name))
        };
        Ok(Self { name, format, events, own: own.into_iter().map(with_format).collect::<Result<_>>()? })
    }

    /// Writes them all, and gives the events of each process that has ended under its id, the first process last.
    pub fn write(&self, mut profile: Profile) -> Result<Vec<(u32, Costs)>> {
        if !self.own.is_empty() {
            self.write_own(profile.clone())?;
        }
        self.events.convert(&mut profile);
        // Where processes share a name, the file is that of the last to end, which as a rule is the first to start.
        let pids: Vec<u32> = profile.processes.iter().map(|process| process.pid).collect();
        let rank = |part: &Part| pids.first() == pids.get(part.process.index());
        profile.exact.iter_mut().for_each(|exact| exact.parts.sort_by_key(rank));

        let (mut totals, mut ended) = (vec![Costs::default(); pids.len()], Vec::new());
        let mut open: Option<(_, Vec<u8>)> = None;
        profile.for_each_part(|part, profile| {
            profile.contexts.iter().for_each(|context| totals[part.process.index()] += &context.costs);
            ended.extend((part.end == PartEnd::Exit).then_some(part.process.index()));
            let file = (part.process, self.path_of(part, pids[part.process.index()]));
            open.take_if(|(open, _)| *open != file).map_or(Ok(()), |((_, path), text)| save(&path, &text))?;
            let (_, text) = open.get_or_insert((file, Vec::new()));
            anyhow::Ok(match self.format {
                ToolFormat::Callgrind { layout, .. } => {
                    write_callgrind(profile, part, (self.events, layout), text.is_empty(), text)
                }
                ToolFormat::Cachegrind => write_cachegrind(profile, part, self.events, text),
            }?)
        })?;
        open.map_or(Ok(()), |((_, path), text)| save(&path, &text))?;
        ended.dedup();
        Ok(ended.into_iter().map(|process| (pids[process], std::mem::take(&mut totals[process]))).collect())
    }

    /// `NAME.PART-THREAD`, where the last part has no number.
    fn path_of(&self, part: &Part, pid: u32) -> PathBuf {
        let mut path = self.name.of(pid).into_os_string();
        let is_device = std::fs::metadata(&path).is_ok_and(|file| !file.is_file());
        if matches!(self.format, ToolFormat::Callgrind { combines_dumps: false, .. }) && !is_device {
            if part.end != PartEnd::Exit {
                path.push(format!(".{}", part.number));
            }
            part.thread.into_iter().for_each(|thread| path.push(format!("-{thread:02}")));
        }
        path.into()
    }

    fn write_own(&self, mut profile: Profile) -> Result<()> {
        profile.join_parts();
        // Arguments may hold secrets, and captures get shared.
        profile.run.arguments.clear();
        profile.processes.iter_mut().for_each(|process| process.title = None);
        let pid = profile.processes.first().map_or(0, |process| process.pid);
        self.own.iter().try_for_each(|&(format, ref name)| {
            Destination::check(&name.of(pid))?.write(format, |out| {
                whycpu_render::write(format, &profile, &Default::default(), out)?
                    .inspect(|note| console::warn(note));
                Ok(())
            })
        })
    }
}

fn save(path: &Path, text: &[u8]) -> Result<()> {
    Destination::check(path)?.write(Format::Callgrind, |out| Ok(out.write_all(text)?))
}
