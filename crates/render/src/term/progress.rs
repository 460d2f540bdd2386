//! A line on the terminal for work that lasts over a second.

use super::cut;
use super::{Style, neutralise, percent};
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

/// Shows on stderr, if that is a terminal, what is going on. Dropping it erases the line.
#[derive(Debug)]
pub struct Progress {
    done: Arc<AtomicU64>,
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Starts work of `total` steps, where that is known.
    pub fn start(label: &str, total: Option<u64>) -> Self {
        let done = Arc::new(AtomicU64::new(0));
        let painter = io::stderr().is_terminal().then(|| {
            let (stop, stopped) = mpsc::channel();
            let (label, done) = (neutralise(label).into_owned(), Arc::clone(&done));
            let painter = thread::Builder::new().spawn(move || paint(&label, &done, total, &stopped));
            Some((stop, painter.ok()?))
        });
        Self { done, painter: painter.flatten() }
    }

    /// Notes that `steps` more are done.
    pub fn advance(&self, steps: u64) {
        self.done.fetch_add(steps, Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, painter)) = self.painter.take() {
            drop(stop);
            let _ = painter.join();
        }
    }
}

fn paint(label: &str, done: &AtomicU64, total: Option<u64>, stopped: &Receiver<()>) {
    let started = Instant::now();
    let mut wait = PATIENCE;
    while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        wait = REFRESH;
        let share = total.map(|total| format!("{}, ", percent(done.load(Relaxed) as f64 / total as f64)));
        let line = format!("{label} ({}{} s)", share.unwrap_or_default(), started.elapsed().as_secs());
        let width = Style::of(&io::stderr()).width.map_or(usize::MAX, |width| width - 1);
        let _ = write!(io::stderr(), "{ERASE_LINE}{}", cut(&line, width));
    }
    if wait == REFRESH {
        let _ = write!(io::stderr(), "{ERASE_LINE}");
    }
}
