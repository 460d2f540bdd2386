//! One function's cost by address, by source line and by inlined function.

use crate::annotate::{self, LineCost};
use serde::Serialize;
use whycpu_profile::{Function, Profile};

#[derive(Serialize)]
pub(super) struct Annotated<'a> {
    name: &'a str,
    module: &'a str,
    addresses: Vec<AddressRow<'a>>,
    lines: Vec<LineRow<'a>>,
    inlined: Vec<InlinedRow<'a>>,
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
    #[serde(flatten)]
    cost: LineCost,
}

#[derive(Serialize)]
struct InlinedRow<'a> {
    name: &'a str,
    #[serde(flatten)]
    cost: LineCost,
}

impl<'a> Annotated<'a> {
    pub(super) fn of(profile: &'a Profile, function: &'a Function) -> Self {
        let addresses =
            annotate::instructions(profile, function).into_iter().filter(|row| row.cost > 0).map(|row| {
                let location = row.location.map(|id| &profile.locations[id]);
                AddressRow {
                    address: format!("{:#x}", row.address),
                    count: row.cost,
                    instruction: row.text,
                    file: location.map(|location| profile.source_files[location.file].path.as_str()),
                    line: location.map(|location| location.line),
                }
            });
        let lines = annotate::lines(profile, &function.sites).into_iter().flat_map(|(file, lines)| {
            lines.into_iter().map(move |(line, cost)| LineRow {
                file: &profile.source_files[file].path,
                line,
                cost,
            })
        });
        let inlined = annotate::inlined(profile, &function.sites).into_iter();
        Self {
            name: &function.name,
            module: &profile.modules[function.module].name,
            addresses: addresses.collect(),
            lines: lines.collect(),
            inlined: inlined.map(|(name, cost)| InlinedRow { name, cost }).collect(),
        }
    }
}
