//! Whether a thread's markers have it counted.

use super::Marker;
use crate::api::Valgrind;

/// callgrind counts a thread while its process is instrumented and the thread collects. `--start-off` turns off
/// those of the two switches that the program goes on to use.
#[derive(Clone, Copy, Debug)]
pub struct Switches {
    start_off: bool,
    /// Whether they are set by Valgrind's options.
    is_valgrind: bool,
    /// callgrind's `--collect-atstart`.
    collects_at_start: bool,
    /// callgrind's `--separate-threads`.
    dumps_alone: bool,
    /// `None` until the process starts or stops its instrumentation.
    instrumented: Option<bool>,
    /// Whether any thread of the process has toggled its collection.
    has_toggled: bool,
    collection: Collection,
}

/// What last set a thread's collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Collection {
    AsAtStart,
    /// callgrind's toggle, which a new thread does not inherit.
    Toggled(bool),
    /// Our own marker, which it does.
    Switched(bool),
}

impl Switches {
    pub fn new(start_off: bool) -> Self {
        Self {
            start_off,
            is_valgrind: false,
            collects_at_start: true,
            dumps_alone: false,
            instrumented: None,
            has_toggled: false,
            collection: Collection::AsAtStart,
        }
    }

    /// The switches as Valgrind's options set them.
    pub fn of(valgrind: &Valgrind) -> Self {
        Self {
            is_valgrind: true,
            collects_at_start: valgrind.collects_at_start,
            dumps_alone: valgrind.separates_threads,
            instrumented: Some(valgrind.instruments_at_start),
            ..Self::new(false)
        }
    }

    /// The switches while a function of `--toggle-collect` has flipped the collection.
    pub fn toggled(mut self) -> Self {
        self.set_thread(&Marker::Toggle);
        self
    }

    /// The switches of a thread that this one starts.
    pub fn for_new_thread(mut self) -> Self {
        self.forget_toggle();
        self
    }

    /// Whether the thread is counted. Under `--start-off`, being in a named region is enough.
    pub fn are_on(self, in_region: bool) -> bool {
        self.start_off && in_region || self.instrumented != Some(false) && self.collects()
    }

    /// Whether the thread was switched on while the others stay off.
    pub fn is_on_alone(self) -> bool {
        self.start_off && self.collection != Collection::AsAtStart && self.are_on(false)
    }

    /// Whether `marker` shows that collection was off all along, though instrumentation was started.
    pub fn discards_counts(self, marker: &Marker) -> bool {
        *marker == Marker::Toggle
            && self.is_for_all_threads(marker)
            && self.instrumented.is_some()
            && self.collection == Collection::AsAtStart
    }

    /// Whether `marker` empties the simulated caches, as a start of instrumentation does in callgrind.
    pub fn empties_caches(self, marker: &Marker) -> bool {
        self.is_valgrind && self.instrumented == Some(false) && *marker == Marker::Instrument(true)
    }

    /// Whether every thread of the process must hear of `marker`.
    pub fn is_for_all_threads(self, marker: &Marker) -> bool {
        match marker {
            Marker::Instrument(_) => true,
            Marker::Zero | Marker::Dump(_) => !self.dumps_alone,
            Marker::Toggle => self.start_off && !self.has_toggled,
            Marker::Switch(_) | Marker::Begin(_) | Marker::End => false,
        }
    }

    /// Applies what `marker` means for each thread of the process.
    pub fn set_process(&mut self, marker: &Marker) {
        match *marker {
            Marker::Instrument(on) => {
                let was_on = self.instrumented.replace(on).unwrap_or(!self.start_off || self.has_toggled);
                // callgrind resets every thread when its instrumentation changes.
                if was_on != on {
                    self.forget_toggle();
                }
            }
            Marker::Toggle => self.has_toggled = true,
            _ => {}
        }
    }

    /// Applies what `marker` means for the thread that passes it. This comes after [`Self::set_process`].
    pub fn set_thread(&mut self, marker: &Marker) {
        match *marker {
            Marker::Switch(on) => (self.instrumented, self.collection) = (None, Collection::Switched(on)),
            Marker::Toggle => self.collection = Collection::Toggled(!self.collects()),
            _ => {}
        }
    }

    fn collects(self) -> bool {
        match self.collection {
            Collection::AsAtStart if self.start_off => self.instrumented.is_some() && !self.has_toggled,
            Collection::AsAtStart => self.collects_at_start,
            Collection::Toggled(on) | Collection::Switched(on) => on,
        }
    }

    fn forget_toggle(&mut self) {
        if matches!(self.collection, Collection::Toggled(_)) {
            self.collection = Collection::AsAtStart;
        }
    }
}
