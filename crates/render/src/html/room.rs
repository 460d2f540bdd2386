//! How much of each part a page holds of a large profile.

/// What a page's data should stay under, so that the page can be attached to a ticket as less than 1 MB.
pub(super) const MOST_DATA_BYTES: usize = 860_000;
/// What one percent of [`Room::TRIMMED`] takes in the page. That of Node.js and of cc1 takes 3,000 to 5,000 bytes.
const BYTES_A_PERCENT: usize = 3_000;
/// Where names and totals alone fill the page, it grows rather than lose its graph.
const LEAST_PERCENT: usize = 20;

/// The limits on the parts that can give way. Bytes are counted before compression.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    pub path_bytes: usize,
    pub code_bytes: usize,
    /// The figures of functions and edges that the costs share which are not shown at first.
    pub other_figures: usize,
}

impl Room {
    /// For a profile whose call paths all fit. It needs no figures beside them.
    pub const WHOLE: Self = Self { path_bytes: 400_000, code_bytes: 600_000, other_figures: 0 };
    /// Enough for a compiler or a JavaScript engine.
    pub const TRIMMED: Self = Self { path_bytes: 200_000, code_bytes: 220_000, other_figures: 18_000 };

    /// The room that makes the data `excess` bytes smaller than it was with [`Self::TRIMMED`], if any can.
    pub fn smaller_by(excess: usize) -> Self {
        let percent = 100usize.saturating_sub(excess / BYTES_A_PERCENT + 1).max(LEAST_PERCENT);
        let Self { path_bytes, code_bytes, other_figures } = Self::TRIMMED;
        let [path_bytes, code_bytes, other_figures] =
            [path_bytes, code_bytes, other_figures].map(|it| it * percent / 100);
        Self { path_bytes, code_bytes, other_figures }
    }
}
