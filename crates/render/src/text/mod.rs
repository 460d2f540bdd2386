//! The terminal report: the answer in a sentence, then the evidence.

pub(crate) mod amounts;
pub mod code;
mod decode;
pub mod events;
pub mod exact;
mod function;
pub(crate) mod sampling;
pub mod stat;
pub mod tables;
mod trace;

use crate::Options;
use crate::term::{Page, Tone};
use whycpu_profile::{Kind, Profile};

/// The report on `profile`.
pub fn report(profile: &Profile, options: &Options) -> String {
    let mut page = Page::new(options.style);
    if !options.functions.is_empty() {
        function::report(&mut page, profile, options);
        return page.finish();
    }
    lead(&mut page, profile);
    evidence(&mut page, profile, options);
    page.finish()
}

/// The answer, what limits trust in it, and the findings.
pub(crate) fn lead(page: &mut Page, profile: &Profile) {
    page.answer(&answer(profile));
    for caveat in &profile.caveats {
        page.caveat(caveat);
    }
    for finding in &profile.findings {
        page.gap();
        page.paragraph(Tone::Plain, "* ", &finding.text);
    }
}

/// The tables behind the answer. The HTML page shows them too.
pub(crate) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    match profile.run.kind {
        Kind::Exact => exact::evidence(page, profile, options),
        Kind::Decode => decode::evidence(page, profile, options),

        Kind::Inspect | Kind::Watch => sampling::evidence(page, profile, options),

        Kind::Trace => trace::evidence(page, profile, options),

        Kind::Stat => stat::evidence(page, profile, options),
    }
}

/// The sentence that the terminal report and the HTML page lead with.
pub fn answer(profile: &Profile) -> String {
    match profile.run.kind {
        Kind::Exact => exact::answer(profile),
        Kind::Decode => decode::answer(profile),

        Kind::Inspect | Kind::Watch => sampling::answer(profile),

        Kind::Trace => trace::answer(profile),

        Kind::Stat => stat::answer(profile),
    }
}
