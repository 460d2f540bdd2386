//! The screens of a target that is being sampled.

use crate::output::{Outputs, history, sources};
use crate::sampling::Sampled;
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;
use whycpu_profile::{Corrections, Ending, Profile};
use whycpu_render::Options;
use whycpu_render::live::{self, Window};

/// The screens show at least this much of the recent past.
const SHOWN: Duration = Duration::from_secs(2);
/// A capture holds at most this much.
const KEPT_NS: u64 = 60_000_000_000;

pub struct Opened {
    pub sampled: Sampled,
    shown: Option<Profile>,
    /// All that was kept, once the target has ended.
    last: Option<Profile>,
    /// The selected thread, or `None` for all.
    focus: Option<u32>,
    /// On the screen of code, how far it is scrolled.
    scroll: Option<usize>,
}

impl Opened {
    pub fn new(mut sampled: Sampled, corrections: &Corrections) -> Self {
        sampled.session.corrections = corrections.clone();
        Self { sampled, shown: None, last: None, focus: None, scroll: None }
    }

    pub fn has_ended(&self) -> bool {
        self.last.is_some()
    }

    pub fn shows_code(&self) -> bool {
        self.scroll.is_some()
    }

    pub fn show_code(&mut self, is_wanted: bool) {
        self.scroll = is_wanted.then_some(self.scroll.unwrap_or(0));
    }

    fn profile(&mut self, span_ns: u64, ending: Ending) -> Result<Profile> {
        let since_ns = self.sampled.session.elapsed_ns().saturating_sub(span_ns);
        let mut profile = self.sampled.session.profile(since_ns);
        self.sampled.complete(&mut profile, ending)?;
        Ok(profile)
    }

    pub fn refresh(&mut self, interval: Duration) -> Result<()> {
        if !self.has_ended() {
            self.shown = Some(self.profile(interval.max(SHOWN).as_nanos() as u64, Ending::Elapsed)?);
        }
        Ok(())
    }

    pub fn forget_old_samples(&mut self) {
        self.sampled.session.forget(self.sampled.session.elapsed_ns().saturating_sub(KEPT_NS));
    }

    /// Notes that the target has gone. The screens then show all that was kept.
    pub fn end(&mut self) -> Result<()> {
        self.last = Some(self.profile(KEPT_NS, Ending::Gone)?);
        self.shown = self.last.clone();
        Ok(())
    }

    /// All that was kept.
    pub fn capture(&mut self) -> Result<Profile> {
        self.last.clone().map_or_else(|| self.profile(KEPT_NS, Ending::Elapsed), Ok)
    }

    /// Saves to the history, where no capture replaces another.
    pub fn save(&mut self, outputs: &Outputs) -> Result<PathBuf> {
        let mut capture = self.capture()?;
        outputs.complete(&mut capture);
        history::save(&capture)
    }

    pub fn move_by(&mut self, rows: isize) {
        if let Some(scroll) = &mut self.scroll {
            *scroll = scroll.saturating_add_signed(rows);
        } else if let Some(profile) = &self.shown {
            let choices: Vec<_> =
                [None].into_iter().chain(live::thread_ids(profile).into_iter().map(Some)).collect();
            let row = choices.iter().position(|&choice| choice == self.focus).unwrap_or(0);
            self.focus = choices[row.saturating_add_signed(rows).min(choices.len() - 1)];
        }
    }

    pub fn lines(&mut self, window: Window) -> Vec<String> {
        let Some(profile) = &self.shown else { return vec!["Sampling…".to_owned()] };
        let Some(scroll) = &mut self.scroll else {
            self.focus = self.focus.filter(|&tid| profile.threads.iter().any(|thread| thread.tid == tid));
            return live::threads(profile, self.focus, window);
        };
        let options = Options { style: window.style, read_source: Some(sources::read), ..Options::default() };
        let mut lines = live::code(profile, self.focus, &options);
        *scroll = (*scroll).min(lines.len().saturating_sub(window.height));
        lines.split_off(*scroll)
    }
}
