//! The screen that lists the machine's processes.

use anyhow::Result;
use whycpu_profile::{MachineLoad, ProcessLoad};
use whycpu_render::live::{self, Window};
use whycpu_sampler::Ranking;

pub struct List {
    ranking: Ranking,
    load: MachineLoad,
    row: usize,
    /// The process that the user has moved to, which stays selected as it changes places.
    followed: Option<u32>,
}

impl List {
    pub fn start() -> Result<Self> {
        Ok(Self { ranking: Ranking::start()?, load: MachineLoad::default(), row: 0, followed: None })
    }

    pub fn refresh(&mut self, window: Window) -> Result<()> {
        // One page more than is in view can be scrolled to before the next reading.
        let rows = window.height + if self.followed.is_some() { self.row + window.height } else { 0 };
        self.load = self.ranking.read(rows)?;
        let found = self.load.processes.iter().position(|process| Some(process.pid) == self.followed);
        self.select(found.unwrap_or(self.row));
        Ok(())
    }

    pub fn move_by(&mut self, rows: isize) {
        self.select(self.row.saturating_add_signed(rows));
        self.followed = self.selected().filter(|_| rows != isize::MIN).map(|process| process.pid);
    }

    fn select(&mut self, row: usize) {
        self.row = row.min(self.load.processes.len().saturating_sub(1));
    }

    pub fn selected(&self) -> Option<&ProcessLoad> {
        self.load.processes.get(self.row)
    }

    pub fn lines(&self, window: Window, has_keys: bool) -> Vec<String> {
        // Before the first reading, nothing is known.
        if self.load.cpus == 0 {
            Vec::new()
        } else {
            live::machine(&self.load, has_keys.then_some(self.row), window)
        }
    }
}
