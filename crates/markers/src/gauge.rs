//! Named values that whycpu shows over time. The layout is that of `whycpu.h`.

use core::sync::atomic::{AtomicU64, Ordering};

const NAME_BYTES: usize = 56;

/// A value that `whycpu inspect` and `whycpu watch` show beside the CPU use. Define it with [`gauge!`](crate::gauge).
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Gauge {
    value: AtomicU64,
    name: [u8; NAME_BYTES],
}

impl Gauge {
    #[doc(hidden)]
    pub const fn unpublished(name: &str) -> Self {
        assert!(name.len() < NAME_BYTES, "a gauge's name has at most 55 bytes");
        let mut padded = [0; NAME_BYTES];
        padded.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self { value: AtomicU64::new(f64::NAN.to_bits()), name: padded }
    }

    /// Sets the value, from any thread, with one store to memory.
    #[inline]
    pub fn set(&self, value: f64) {
        self.value.store(value.to_bits(), Ordering::Relaxed);
    }
}

/// Defines a [`Gauge`] where whycpu finds it. Its name has at most 55 bytes.
///
/// ```
/// whycpu_markers::gauge!(static QUEUE_DEPTH = "queue depth");
/// QUEUE_DEPTH.set(12.0);
/// ```
#[macro_export]
macro_rules! gauge {
    ($(#[$attribute:meta])* $visibility:vis static $variable:ident = $name:expr $(;)?) => {
        $(#[$attribute])*
        #[used]
        #[cfg_attr(target_os = "linux", unsafe(link_section = "whycpu_gauges"))]
        $visibility static $variable: $crate::Gauge = $crate::Gauge::unpublished($name);
    };
}
