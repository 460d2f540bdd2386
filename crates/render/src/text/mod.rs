//! The terminal report: the answer in a sentence, then the evidence.

pub(crate) mod amounts;
mod blame;
pub mod code;
mod decode;
pub mod events;
pub mod exact;
mod function;
mod import;
pub(crate) mod sampling;
mod slow_calls;
mod stacks;
pub mod stat;
pub mod tables;
mod trace;

pub(crate) use slow_calls::call_with;

use crate::Options;
use crate::term::{Page, Tone};
use whycpu_profile::{FindingKind, Kind, Profile};

/// The report on `profile`.
pub fn report(profile: &Profile, options: &Options) -> String {
    let mut page = Page::new(options.style);
    if !options.functions.is_empty() {
        function::report(&mut page, profile, options);
        return page.finish();
    }
    lead(&mut page, profile, options);
    evidence(&mut page, profile, options);
    page.finish()
}

/// The answer, the findings, and what limits trust in them.
pub(crate) fn lead(page: &mut Page, profile: &Profile, options: &Options) {
    page.answer(&answer(profile));
    // The answer says that no limit applies, which is all that a brief report has room for.
    let findings = profile.findings.iter().filter(|it| !options.is_brief || it.kind != FindingKind::NoLimit);
    for finding in findings.clone() {
        page.gap();
        page.paragraph(Tone::Plain, "* ", &finding.text);
    }
    if findings.count() > 0 && !profile.caveats.is_empty() {
        page.gap();
    }
    profile.caveats.iter().for_each(|caveat| page.caveat(caveat));
}

/// The tables behind the answer. The HTML page shows them too.
pub(crate) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    match profile.run.kind {
        Kind::Exact => exact::evidence(page, profile, options),
        Kind::Decode => decode::evidence(page, profile, options),

        Kind::Inspect | Kind::Watch => sampling::evidence(page, profile, options),
        Kind::Stacks => stacks::evidence(page, profile),

        Kind::Trace => trace::evidence(page, profile, options),

        Kind::Stat => stat::evidence(page, profile, options),
        Kind::Import => import::evidence(page, profile, options),
    }
}

/// The sentence that the terminal report and the HTML page lead with.
pub fn answer(profile: &Profile) -> String {
    match profile.run.kind {
        Kind::Exact => exact::answer(profile),
        Kind::Decode => decode::answer(profile),

        Kind::Inspect | Kind::Watch => sampling::answer(profile),
        Kind::Stacks => stacks::answer(profile),

        Kind::Trace => trace::answer(profile),

        Kind::Stat => stat::answer(profile),
        Kind::Import => import::answer(profile),
    }
}
