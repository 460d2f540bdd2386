//! A command line to measure.

use crate::usage::{self, Usage};
use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

/// A command line that runs in the suite's scratch folder, and must succeed.
#[derive(Clone, Debug)]
pub struct Job {
    words: Vec<OsString>,
    folder: PathBuf,
    is_cold: bool,
}

/// A job that runs beside the measured ones, until this is dropped.
pub struct Background(Child);

impl Job {
    pub fn new(folder: &Path) -> Job {
        Job { words: Vec::new(), folder: folder.to_owned(), is_cold: false }
    }

    /// Appends words.
    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Job {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Appends the whole of `inner`, for this job to launch.
    pub fn around(self, inner: &Job) -> Job {
        self.args(&inner.words)
    }

    /// Has each run start with an empty cache of names.
    pub fn cold(self) -> Job {
        Job { is_cold: true, ..self }
    }

    /// Runs it once, undisturbed. Its peak memory is that of its largest process.
    pub fn run(&self) -> Result<Usage> {
        self.measure(false).map(|(usage, _)| usage)
    }

    /// Runs it once, and watches the memory of all its processes together.
    pub fn run_watched(&self) -> Result<Usage> {
        let (usage, mut output) = self.measure(true)?;
        let (mut hasher, mut block) = (DefaultHasher::new(), [0; 1 << 14]);
        while let length @ 1.. = output.read(&mut block)? {
            hasher.write(&block[..length]);
        }
        Ok(Usage { output_hash: Some(hasher.finish()), ..usage })
    }

    /// Runs it once for its standard output.
    pub fn output(&self) -> Result<String> {
        Ok(std::io::read_to_string(self.measure(false)?.1)?)
    }

    /// Starts it, with its output discarded.
    pub fn background(&self) -> Result<Background> {
        Ok(Background(self.spawn(Stdio::null(), Stdio::null())?))
    }

    fn cache(&self) -> PathBuf {
        self.folder.join(if self.is_cold { "cold-cache" } else { "cache" })
    }

    fn spawn(&self, output: Stdio, errors: Stdio) -> Result<Child> {
        let (program, arguments) = self.words.split_first().context("a job has no program")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null()).stdout(output).stderr(errors);
        command.env("XDG_STATE_HOME", self.folder.join("state"));
        command.env("XDG_CACHE_HOME", self.cache());
        // Cargo's library path would lengthen every search of the dynamic loader.
        command.env_remove("LD_LIBRARY_PATH");
        usage::spawn(command).with_context(|| format!("cannot run {}; install it", program.display()))
    }

    fn measure(&self, watch_memory: bool) -> Result<(Usage, File)> {
        let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let streams = (output.try_clone()?.into(), errors.try_clone()?.into());
        if self.is_cold && self.cache().exists() {
            std::fs::remove_dir_all(self.cache())?;
        }
        let started = Instant::now();
        let (status, usage) = usage::wait(self.spawn(streams.0, streams.1)?, started, watch_memory)?;
        output.rewind()?;
        errors.rewind()?;
        let line = || self.words.join(OsStr::new(" "));
        ensure!(status.success(), "{:?} ended with {status}\n{}", line(), std::io::read_to_string(errors)?);
        Ok((usage, output))
    }
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
