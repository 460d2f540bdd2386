//! The requests that a program makes with Valgrind's no-op instruction sequence: callgrind's, and ours.

use whycpu_linux::process::Memory;

const CALLGRIND: u64 = u32::from_be_bytes(*b"CT\0\0") as u64;
/// The codes in `include/whycpu.h`.
const WHYCPU: u64 = u32::from_be_bytes(*b"WC\0\0") as u64;
const MAX_NAME_BYTES: usize = 256;

/// What a program asks of the thread that it runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Marker {
    /// Switch counting on or off.
    Switch(bool),
    /// callgrind's start or stop of instrumentation.
    Instrument(bool),
    /// callgrind's toggle of collection.
    Toggle,
    /// Forget what was counted since the last dump.
    Zero,
    /// Report what was counted since the last dump as a region.
    Dump(String),
    /// Enter a named region.
    Begin(String),
    /// Leave the innermost one.
    End,
}

impl Marker {
    /// Reads the request at `address`: its code, then its arguments. Other tools' requests give `None`.
    pub fn read(memory: &Memory, address: u64) -> Option<Self> {
        let request: [u8; 24] = memory.array(address).ok()?;
        let [code, text, length] = std::array::from_fn(|n| u64::from_ne_bytes(request.as_chunks().0[n]));
        let name = |length: u64| {
            let mut buffer = [0; MAX_NAME_BYTES];
            let bytes = memory.read_some(text, &mut buffer[..length.min(MAX_NAME_BYTES as u64) as usize]);
            String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
        };
        Some(match (code & !0xffff, code & 0xffff) {
            (CALLGRIND, 0) => Self::Dump("dump".to_owned()),
            (CALLGRIND, 1) => Self::Zero,
            (CALLGRIND, 2) => Self::Toggle,
            (CALLGRIND, 3) => Self::Dump(name(u64::MAX)),
            (CALLGRIND, 4) => Self::Instrument(true),
            (CALLGRIND, 5) => Self::Instrument(false),
            (WHYCPU, 0) => Self::Switch(true),
            (WHYCPU, 1) => Self::Switch(false),
            (WHYCPU, 2) => Self::Begin(name(length)),
            (WHYCPU, 3) => Self::End,
            (WHYCPU, 4) => Self::Switch(match name(length).as_str() {
                "ssp on" => true,
                "ssp off" => false,
                _ => return None,
            }),
            _ => return None,
        })
    }
}

/// Whether a thread's markers have it counted.
///
/// callgrind has two switches, and counts while both are on. `--start-off` turns off those that the program
/// goes on to use.
#[derive(Clone, Copy, Debug)]
pub struct Switches {
    start_off: bool,
    instrumented: Option<bool>,
    collecting: Option<bool>,
}

impl Switches {
    pub fn new(start_off: bool) -> Self {
        Self { start_off, instrumented: None, collecting: None }
    }

    /// Under `--start-off`, a named region counts by itself.
    pub fn are_on(self, in_region: bool) -> bool {
        match (self.instrumented, self.collecting) {
            _ if self.start_off && in_region => true,
            (None, None) => !self.start_off,
            (instrumented, collecting) => instrumented != Some(false) && collecting != Some(false),
        }
    }

    /// Whether `marker` shows that collection was off all along, though instrumentation was started.
    pub fn voids_the_past(self, marker: &Marker) -> bool {
        *marker == Marker::Toggle
            && self.start_off
            && self.collecting.is_none()
            && self.instrumented.is_some()
    }

    pub fn apply(&mut self, marker: &Marker) {
        match *marker {
            Marker::Switch(on) => (self.instrumented, self.collecting) = (None, Some(on)),
            Marker::Instrument(on) => self.instrumented = Some(on),
            Marker::Toggle => self.collecting = Some(!self.collecting.unwrap_or(!self.start_off)),
            _ => {}
        }
    }
}
