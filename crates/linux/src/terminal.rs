//! The controlling terminal as a full screen with single keys, which is put back however whycpu leaves it.
//!
//! This compares whole lines, where ratatui fills and compares a grid of cells. For the benchmark's 30 screens
//! of 120 by 50, ratatui 0.30 with crossterm took 57 million more instructions, 8 ms and 0.8 MB just to draw
//! the finished lines, and 132 million, 20 ms and 1 MB with its table widget. All of `whycpu top` took 44
//! million instructions, 32 ms and 5.9 MB for the same screens. Crossterm's raw mode would also take Ctrl-C and
//! the translation of newlines from a launched command, which shares the terminal.

use nix::fcntl::OFlag;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{
    LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcdrain, tcgetattr, tcsetattr,
};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

/// The alternate screen, with no cursor and no wrapping.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[2J";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Those that change the screen, then those that would end whycpu at once. [`crate::signals`] has the rest.
const SIGNALS: [Signal; 9] = {
    use Signal::*;
    [SIGWINCH, SIGTSTP, SIGCONT, SIGQUIT, SIGABRT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU]
};

/// The screen and the keyboard, until this is dropped.
#[derive(Debug)]
pub struct Terminal {
    device: File,
    /// The terminal, opened for reads that never block: a launched command may have taken the key.
    keyboard: File,
    signals: SignalFd,
    usual: Termios,
    /// The lines on the screen.
    shown: Vec<String>,
}

impl Terminal {
    /// Takes over the terminal. Call it before any thread is started, so that those block its signals too.
    ///
    /// # Errors
    /// whycpu has no controlling terminal.
    pub fn open() -> io::Result<Self> {
        let device = File::options().write(true).open("/dev/tty")?;
        let keyboard = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open("/dev/tty")?;
        // In the background this waits for `fg`, so that the modes of the shell's prompt are not taken as usual.
        tcdrain(&device)?;
        let signals = SigSet::from_iter(SIGNALS);
        signals.thread_block()?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let mut terminal = Self { usual: tcgetattr(&device)?, device, keyboard, signals, shown: Vec::new() };
        terminal.enter()?;
        Ok(terminal)
    }

    fn enter(&mut self) -> io::Result<()> {
        let mut modes = self.usual.clone();
        modes.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO;
        modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        modes.control_chars[SpecialCharacterIndices::VTIME as usize] = 0;
        tcsetattr(&self.device, SetArg::TCSANOW, &modes)?;
        self.invalidate();
        self.device.write_all(ENTER.as_bytes())
    }

    fn leave(&mut self) {
        // A terminal that has hung up needs no restoring.
        let _ = self.device.write_all(LEAVE.as_bytes());
        let _ = tcsetattr(&self.device, SetArg::TCSAFLUSH, &self.usual);
    }

    /// The device, for asking its size.
    pub fn device(&self) -> &File {
        &self.device
    }

    /// When one of these is ready, call [`Self::input`].
    pub fn sources(&self) -> [BorrowedFd<'_>; 2] {
        [self.keyboard.as_fd(), self.signals.as_fd()]
    }

    /// The bytes typed since the last call, or `None` if it is time to leave. The screen may need drawing.
    ///
    /// # Errors
    /// The terminal cannot be taken again after Ctrl-Z.
    pub fn input(&mut self) -> io::Result<Option<Vec<u8>>> {
        while let Some(signal) = self.signals.read_signal()? {
            match Signal::try_from(signal.ssi_signo.cast_signed())? {
                Signal::SIGWINCH => self.invalidate(),
                Signal::SIGTSTP => {
                    self.leave();
                    raise(Signal::SIGSTOP)?;
                }
                Signal::SIGCONT => self.enter()?,
                _ => return Ok(None),
            }
        }
        let mut typed = [0; 256];
        Ok(match self.keyboard.read(&mut typed) {
            Ok(length @ 1..) => Some(typed[..length].to_vec()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Some(Vec::new()),
            _ => None,
        })
    }

    /// Makes the next [`Self::draw`] write every line.
    pub fn invalidate(&mut self) {
        self.shown.clear();
    }

    /// Shows `lines`, one for each row of the screen. Only those that changed are written.
    ///
    /// # Errors
    /// The terminal has hung up.
    pub fn draw(&mut self, lines: Vec<String>) -> io::Result<()> {
        let changed = lines.iter().enumerate().filter(|&(row, line)| self.shown.get(row) != Some(line));
        let text: String = changed.map(|(row, line)| format!("\x1b[{}H\x1b[K{line}", row + 1)).collect();
        self.shown = lines;
        self.device.write_all(text.as_bytes())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
        // Someone who has left the screen and waits for a launched command may still press Ctrl-Z.
        let _ = SigSet::from_iter(SIGNALS).thread_unblock();
    }
}
