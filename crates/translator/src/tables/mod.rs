//! What is remembered of emitted code: its fragments, and what each number that it carries stands for.

mod counts;
mod exits;
mod fragment;
mod numbers;
mod recovery;
mod sites;
mod values;

pub use counts::{Chord, CountSource};
pub use exits::{DetachRecord, ExitReason, LinkId, TransferKind};
pub use fragment::{EntryPoint, Fragment, FragmentBlock, FragmentId, Point, Tier};
pub use numbers::CodeTables;
pub use recovery::{NativePosition, RangeKind, RecoveryRange};
pub use sites::{
    EventSite, Repeated, SITE_FRAME, SITE_RESULT, SITE_TEXT, SITE_TIMESTAMP, SITE_WORD, SiteEvent, SiteId,
};
pub use values::{CallValues, ResultKind, WordSource};
