//! Which screen is up, and how the keys and the passing of time change it.

use super::keys::Key;
use super::list::List;
use super::opened::Opened;
use crate::output::Outputs;
use crate::sampling::Sampled;
use anyhow::{Result, ensure};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use whycpu_linux::process::Identity;
use whycpu_linux::signals::{Interrupts, Wake};
use whycpu_linux::target::Selector;
use whycpu_profile::Corrections;
use whycpu_render::live::Window;
use whycpu_sampler::{Options, Pause, Scope};

/// A new screen gets its first reading this soon, however long the interval.
const FIRST_READING: Duration = Duration::from_millis(250);

pub struct View {
    interrupts: Interrupts,
    options: Options,
    corrections: Corrections,
    interval: Duration,
    /// When the next reading is due.
    pub due: Instant,
    /// There is none while a target is open.
    list: Option<List>,
    pub opened: Option<Opened>,
    is_paused: bool,
    /// The answer to the last key.
    notice: Option<String>,
    pub saved: Vec<PathBuf>,
}

impl View {
    /// Starts at the threads of `sampled`, or else at the list of processes.
    pub fn new(
        sampled: Option<Sampled>,
        options: Options,
        corrections: Corrections,
        interval: Duration,
    ) -> Result<Self> {
        Ok(Self {
            interrupts: Interrupts::catch()?,
            options,
            interval,
            due: Instant::now() + interval.min(FIRST_READING),
            list: sampled.is_none().then(List::start).transpose()?,
            opened: sampled.map(|sampled| Opened::new(sampled, &corrections)),
            corrections,
            is_paused: false,
            notice: None,
            saved: Vec::new(),
        })
    }

    /// Measures until `deadline`, until one of `sources` is ready, or until the target has gone.
    pub fn wait(&mut self, sources: &[BorrowedFd], deadline: Instant) -> Result<Pause> {
        let Some(opened) = self.opened.as_mut().filter(|opened| !opened.has_ended()) else {
            return Ok(match self.interrupts.wait(sources, Some(deadline))? {
                Wake::Interrupted => Pause::Interrupted,
                Wake::Ready(index) => Pause::Ready(index),
                Wake::Deadline => Pause::Deadline,
            });
        };
        let left_ns = deadline.saturating_duration_since(Instant::now()).as_nanos() as u64;
        let pause = opened.sampled.wait(sources, Some(opened.sampled.session.elapsed_ns() + left_ns))?;
        if pause == Pause::Gone {
            opened.end()?;
        }
        Ok(pause)
    }

    /// Takes the reading that is due.
    pub fn refresh(&mut self, window: Window) -> Result<()> {
        self.due = Instant::now() + self.interval;
        if let Some(opened) = &mut self.opened {
            opened.forget_old_samples();
        }
        match (&mut self.opened, &mut self.list) {
            _ if self.is_paused => Ok(()),
            (Some(opened), _) => opened.refresh(self.interval),
            (None, Some(list)) => list.refresh(window),
            (None, None) => Ok(()),
        }
    }

    /// Does what `key` asks. What cannot be done is told on the screen.
    pub fn press(&mut self, key: Key, outputs: &Outputs) {
        self.notice = self.obey(key, outputs).unwrap_or_else(|error| Some(format!("{error:#}")));
    }

    fn obey(&mut self, key: Key, outputs: &Outputs) -> Result<Option<String>> {
        match (key, &mut self.opened) {
            (Key::Pause, _) => self.is_paused = !self.is_paused,
            (Key::Move(rows), None) => self.list.iter_mut().for_each(|list| list.move_by(rows)),
            (Key::Move(rows), Some(opened)) => opened.move_by(rows),
            (Key::Open, None) => self.open_selected()?,
            (Key::Open, Some(opened)) => opened.show_code(true),
            (Key::Back, Some(opened)) if opened.shows_code() => opened.show_code(false),
            (Key::Back, Some(opened)) if !opened.sampled.is_launched() => {
                self.switch(Some(List::start()?), None)
            }
            (Key::Save, None) => return Ok(Some("Open a process first, with Enter.".to_owned())),
            (Key::Save, Some(opened)) => {
                let path = opened.save(outputs)?;
                self.saved.push(path.clone());
                return Ok(Some(format!("Saved {}", path.display())));
            }
            _ => {}
        }
        Ok(None)
    }

    fn open_selected(&mut self) -> Result<()> {
        let Some(process) = self.list.as_ref().and_then(List::selected) else { return Ok(()) };
        let identity = Identity { pid: process.pid, started_ns: process.started_ns };
        ensure!(identity.pid != std::process::id(), "That is whycpu itself.");
        ensure!(identity.open().is_some(), "Process {} has ended.", identity.pid);
        let sampled = Sampled::observe(Scope::Live(Selector::Pid(identity.pid)), self.options)?;
        self.switch(None, Some(Opened::new(sampled, &self.corrections)));
        Ok(())
    }

    fn switch(&mut self, list: Option<List>, opened: Option<Opened>) {
        (self.list, self.opened, self.is_paused) = (list, opened, false);
        self.due = Instant::now() + self.interval.min(FIRST_READING);
    }

    /// The screen without its last line.
    pub fn lines(&mut self, window: Window, has_keys: bool) -> Vec<String> {
        match &mut self.opened {
            Some(opened) => opened.lines(window),
            None => self.list.iter().flat_map(|list| list.lines(window, has_keys)).collect(),
        }
    }

    /// The whole screen.
    pub fn frame(&mut self, window: Window) -> Vec<String> {
        let keys = match &self.opened {
            None => "↑↓ select   Enter threads",
            Some(opened) if opened.shows_code() => "↑↓ scroll   Esc back   s save",
            Some(opened) if opened.sampled.is_launched() => "↑↓ select   Enter paths   s save",
            Some(_) => "↑↓ select   Enter paths   Esc back   s save",
        };
        let keys = match &self.opened {
            Some(opened) if opened.has_ended() => format!("ENDED   {keys}   q quit"),
            _ if self.is_paused => format!("PAUSED   {keys}   Space go on   q quit"),
            _ => format!("{keys}   Space pause   q quit"),
        };
        window.frame(self.lines(window, true), self.notice.as_deref(), &keys)
    }
}
