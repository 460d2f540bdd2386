//! Debug files from the servers in `DEBUGINFOD_URLS`, through elfutils' client and its cache.
//!
//! A request tells the server what runs here, so none is made until [`enable`] is called. A download runs beside
//! the measurement, and is awaited only at its end, and only while bytes keep coming.

use crate::elf::{Elf, hex};
use std::fs::File;
use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const CLIENT: &str = "debuginfod-find";
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A download that brings less than this within the patience stands still.
const PROGRESS_BYTES: u64 = 100 << 10;

/// How long a download may stand still. Set once downloads are allowed.
static PATIENCE: OnceLock<Duration> = OnceLock::new();
/// How many more times the measurement may pause for a new download. One from the client's cache is soon done.
static SPARE_POLLS: AtomicU32 = AtomicU32::new(100);
/// Whether a download has been given up. No later one is awaited for long.
static HAS_STALLED: AtomicBool = AtomicBool::new(false);

/// Why debuginfod cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// No server is set.
    #[error("no debuginfod server is set; put its address in DEBUGINFOD_URLS (sudo drops it without -E)")]
    NoServer,
    /// The client does not run.
    #[error("cannot run {CLIENT} ({0}); install the package debuginfod or elfutils-debuginfod-client")]
    NoClient(io::Error),
}

/// Why a download gave no file, although a server may have it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the server did not answer in time; try again, or raise --debuginfod-wait")]
    Stalled,
    #[error(
        "the server answered with HTTP status {0}, which its client remembers for ten minutes; try again then"
    )]
    Status(u16),
    #[error("the server sent something else")]
    WrongFile,
    #[error("{CLIENT} failed ({0}); check DEBUGINFOD_URLS")]
    Client(String),
}

/// From now on, a debug file that is not on this machine is downloaded. One that stands still for as long as
/// `patience` is given up.
pub fn enable(patience: Duration) -> Result<(), Unavailable> {
    if std::env::var_os("DEBUGINFOD_URLS").is_none_or(|urls| urls.as_encoded_bytes().trim_ascii().is_empty())
    {
        return Err(Unavailable::NoServer);
    }
    // A tracer that waits for any child may collect the status first.
    let _ = client(&["--version"]).map_err(Unavailable::NoClient)?.wait();
    PATIENCE.get_or_init(|| patience);
    Ok(())
}

/// Whether [`enable`] has been called.
pub fn is_enabled() -> bool {
    PATIENCE.get().is_some()
}

fn client(arguments: &[&str]) -> io::Result<Child> {
    Command::new(CLIENT)
        .args(arguments)
        .envs([("LC_ALL", "C"), ("DEBUGINFOD_VERBOSE", "1")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// The request for one debug file. Dropping it ends the client.
pub(crate) struct Download(Arc<Shared>);

struct Shared {
    started: Instant,
    /// `None` once it has ended.
    client: Mutex<Option<Child>>,
    /// Holds no file if no server has one.
    outcome: OnceLock<Result<Option<Arc<Elf>>, Failure>>,
}

impl Download {
    /// `None` unless downloads are allowed.
    pub fn start(build_id: &[u8]) -> Option<Self> {
        PATIENCE.get()?;
        let shared =
            Arc::new(Shared { started: Instant::now(), client: Mutex::new(None), outcome: OnceLock::new() });
        if let Err(error) = Arc::clone(&shared).run(build_id.to_owned()) {
            shared.end(Err(Failure::Client(error.to_string())));
        }
        let take_poll = || SPARE_POLLS.fetch_update(Relaxed, Relaxed, |polls| polls.checked_sub(1)).is_ok();
        while shared.outcome.get().is_none() && take_poll() {
            std::thread::sleep(POLL_INTERVAL);
        }
        Some(Self(shared))
    }

    /// The file, if it has come.
    pub fn file(&self) -> Option<&Arc<Elf>> {
        self.0.outcome.get()?.as_ref().ok()?.as_ref()
    }

    /// Waits until the download ends or stands still, and gives the file.
    pub fn wait(&self) -> Option<&Arc<Elf>> {
        let (mut moved, mut bytes) = (self.0.started, 0);
        while self.0.outcome.get().is_none() {
            if let Some(written) = self.0.written_bytes().filter(|&written| written >= bytes + PROGRESS_BYTES)
            {
                (moved, bytes) = (Instant::now(), written);
            }
            if moved.elapsed()
                > *PATIENCE.get()? / if HAS_STALLED.load(Relaxed) && bytes == 0 { 16 } else { 1 }
            {
                HAS_STALLED.store(true, Relaxed);
                self.0.end(Err(Failure::Stalled));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        self.file()
    }

    /// Waits until the download ends or stands still, and tells what went wrong.
    pub fn failure(&self) -> Option<&Failure> {
        self.wait();
        self.0.outcome.get()?.as_ref().err()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.0.end(Ok(None));
    }
}

impl Shared {
    fn run(self: Arc<Self>, build_id: Vec<u8>) -> io::Result<()> {
        let mut child = client(&["debuginfo", &hex(&build_id)])?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        *self.client() = Some(child);
        let listen = move || {
            // The path is short, so the client never waits for it to be read.
            let (log, path) = pipes.map(|(path, log)| (text(log), text(path))).unwrap_or_default();
            let child = self.client().take();
            let _ = self.outcome.set(outcome(path.trim_end(), &log, &build_id));
            let _ = child.map(|mut child| child.wait());
        };
        std::thread::Builder::new().name("debuginfod".into()).spawn(listen).map(drop)
    }

    fn client(&self) -> std::sync::MutexGuard<'_, Option<Child>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn written_bytes(&self) -> Option<u64> {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.client().as_ref()?.id())).ok()?;
        counts.lines().find_map(|line| line.strip_prefix("wchar: "))?.parse().ok()
    }

    fn end(&self, outcome: Result<Option<Arc<Elf>>, Failure>) {
        let _ = self.outcome.set(outcome);
        let _ = self.client().as_mut().map(Child::kill);
    }
}

fn text(mut pipe: impl io::Read) -> String {
    let mut bytes = Vec::new();
    let _ = pipe.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What it means that the client printed `path`, and `log` on its standard error.
fn outcome(path: &str, log: &str, build_id: &[u8]) -> Result<Option<Arc<Elf>>, Failure> {
    if !path.is_empty() {
        let file = File::open(path).ok().and_then(|file| Elf::open(&file).ok());
        return file
            .filter(|file| file.has_build_id(build_id))
            .map(|file| Some(Arc::new(file)))
            .ok_or(Failure::WrongFile);
    }
    // The client says "No such file" for any status; only curl's message, which it passes on, has the number.
    let mut statuses = log.split("returned error: ").skip(1).filter_map(|rest| rest.get(..3)?.parse().ok());
    if let Some(status) = statuses.find(|&status| status != 404) {
        return Err(Failure::Status(status));
    }
    let last = log.lines().next_back().unwrap_or("it gave no reason");
    match last.strip_prefix("Server query failed: ").unwrap_or(last) {
        "No such file or directory" => Ok(None),
        reason => Err(Failure::Client(reason.chars().filter(|c| !c.is_control()).take(200).collect())),
    }
}
