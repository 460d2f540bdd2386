//! One function's cost by address, by source line, by inlined function and by call site.

use super::costs::{ByName, InlinedRow};
use crate::annotate;
use serde::Serialize;
use whycpu_profile::{Function, Id, Location, Position, Profile};

#[derive(Serialize)]
pub(super) struct Annotated<'a> {
    name: &'a str,
    module: &'a str,
    addresses: Vec<AddressRow<'a>>,
    lines: Vec<LineRow<'a>>,
    inlined: Vec<InlinedRow<'a>>,
    call_sites: Option<Vec<CallSiteRow<'a>>>,
}

#[derive(Serialize)]
struct AddressRow<'a> {
    address: String,
    count: u64,
    instruction: Option<String>,
    file: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct LineRow<'a> {
    file: &'a str,
    line: u32,
    #[serde(rename = "self")]
    own: u64,
    with_inlined: u64,
    inclusive: Option<u64>,
}

#[derive(Serialize)]
struct CallSiteRow<'a> {
    address: Option<String>,
    file: Option<&'a str>,
    line: Option<u32>,
    callee: &'a str,
    calls: Option<u64>,
    inclusive: u64,
    costs: ByName<'a, u64>,
}

fn file_and_line(profile: &Profile, location: Option<Id<Location>>) -> (Option<&str>, Option<u32>) {
    let location = location.map(|id| &profile.locations[id]);
    location.map(|at| (profile.source_files[at.file].path.as_str(), at.line)).unzip()
}

impl<'a> Annotated<'a> {
    pub(super) fn of(profile: &'a Profile, function: &'a Function) -> Self {
        let ran = annotate::instructions(profile, function).into_iter().filter(|row| row.spent.own > 0);
        let addresses = ran.map(|row| {
            let (file, line) = file_and_line(profile, row.spent.location);
            AddressRow {
                address: format!("{:#x}", row.address),
                count: row.spent.own,
                instruction: row.text,
                file,
                line,
            }
        });
        let (spent, knows_callees) = (annotate::spent(profile, function, ..), profile.knows_call_sites());
        let lines = annotate::lines(profile, function, &spent).into_iter().flat_map(|(file, lines)| {
            lines.into_iter().map(move |(line, cost)| LineRow {
                file: &profile.source_files[file].path,
                line,
                own: cost.own,
                with_inlined: cost.with_inlined,
                inclusive: knows_callees.then_some(cost.inclusive),
            })
        });
        let call_sites = annotate::call_sites(function).into_iter().map(|site| {
            let ((file, line), callee) =
                (file_and_line(profile, site.location), &profile.functions[site.callee]);
            CallSiteRow {
                address: site.position.and_then(Position::address).map(|address| format!("{address:#x}")),
                file,
                line,
                callee: &callee.name,
                calls: profile.counts_calls_of(site.callee).then_some(site.calls),
                inclusive: site.inclusive[profile.shown()],
                costs: ByName::of(profile, &site.inclusive),
            }
        });
        Self {
            name: &function.name,
            module: &profile.modules[function.module].name,
            addresses: addresses.collect(),
            lines: lines.collect(),
            inlined: InlinedRow::all(profile, annotate::inlined(profile, Some(function), &spent)),
            call_sites: knows_callees.then(|| call_sites.collect()),
        }
    }
}
