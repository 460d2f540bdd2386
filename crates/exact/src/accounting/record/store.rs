//! Where one thread's packed events wait for the end of the recording: on disk, or the last of them in a ring.

use super::Recording;
use bytes::Bytes;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use whycpu_os::mapped::MappedFile;

/// Events that lie together, with what is needed to start reading at them.
pub struct Chunk {
    /// Events that open the calls which were open before `events`.
    pub prelude: Vec<u8>,
    pub events: Vec<u8>,
    pub end: u64,
}

#[derive(Default)]
pub struct Store {
    /// The oldest events, and how many bytes of them were written.
    spool: Option<(File, u64)>,
    chunks: VecDeque<Chunk>,
    /// The time up to which events were dropped.
    pub dropped_until: u64,
}

impl Store {
    /// The events from `watched_since` on may turn out to be those of the trigger's call, and do not expire.
    pub fn add(&mut self, chunk: Chunk, recording: &Recording, watched_since: u64) {
        recording.grow(chunk.events.len());
        let end = chunk.end;
        self.chunks.push_back(chunk);
        if !recording.options.is_ring {
            return self.spill().unwrap_or_else(|error| {
                recording
                    .stop(format!("its temporary file failed ({error}); set TMPDIR to a folder with room"))
            });
        }
        let is_spare = |oldest: &Chunk| {
            oldest.end < watched_since && recording.has_expired(oldest.end, end) || recording.is_full()
        };
        while let Some(oldest) =
            self.chunks.front().filter(|oldest| self.chunks.len() > 1 && is_spare(oldest))
        {
            recording.shrink(oldest.events.len());
            self.dropped_until = oldest.end;
            self.chunks.pop_front();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let (file, written) = match &mut self.spool {
            Some(spool) => spool,
            None => self.spool.insert((tempfile::tempfile()?, 0)),
        };
        while let Some(chunk) = self.chunks.front() {
            file.write_all_at(&chunk.events, *written)?;
            *written += chunk.events.len() as u64;
            self.chunks.pop_front();
        }
        file.flush()
    }

    /// All that is kept, ending with `last`.
    pub fn finish(mut self, last: Chunk, recording: &Recording) -> io::Result<Bytes> {
        recording.grow(last.events.len());
        self.chunks.push_back(last);
        let is_on_disk = self.spool.is_some() && self.spill().is_ok();
        let mut bytes = match &self.spool {
            Some((file, _)) if is_on_disk => return Ok(Bytes::from_owner(Mapped(MappedFile::new(file)?))),
            Some((file, written)) => MappedFile::new(file)?.iter().copied().take(*written as usize).collect(),
            None => {
                self.chunks.front_mut().map(|first| std::mem::take(&mut first.prelude)).unwrap_or_default()
            }
        };
        self.chunks.into_iter().for_each(|chunk| bytes.extend(chunk.events));
        Ok(bytes.into())
    }
}

struct Mapped(MappedFile);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
