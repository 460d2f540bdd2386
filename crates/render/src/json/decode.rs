//! The summary of a decoded trace.

use super::exact::Counts;
use serde::Serialize;
use std::collections::BTreeMap;
use whycpu_profile::{Cost, Decoding, Profile};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    instructions: Option<u64>,
    calls: Option<u64>,
    returns: Option<u64>,
    errors: Option<u64>,
    overflows: Option<u64>,
    trace_bytes: Option<u64>,
    error_causes: Vec<CauseRow<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    packets: Option<BTreeMap<&'a str, u64>>,
    #[serde(flatten)]
    counts: Counts<'a>,
}

#[derive(Serialize)]
struct CauseRow<'a> {
    cause: &'a str,
    count: u64,
    trace: &'a str,
    offset: u64,
    address: Option<String>,
}

impl<'a> Summary<'a> {
    pub(super) fn of(profile: &'a Profile) -> Self {
        let decoding = profile.decoding.as_ref();
        let packets = decoding.and_then(|decoding| decoding.packets.as_ref());
        let flow = decoding.filter(|_| packets.is_none());
        let causes = decoding.iter().flat_map(|decoding| &decoding.errors).map(|errors| CauseRow {
            cause: &errors.cause,
            count: errors.count,
            trace: &errors.trace,
            offset: errors.offset,
            address: errors.address.map(|address| format!("{address:#x}")),
        });
        Self {
            instructions: packets.is_none().then(|| profile.sums_of(Cost::DEFAULT).total()),
            calls: flow.map(|flow| flow.calls),
            returns: flow.map(|flow| flow.returns),
            errors: decoding.map(Decoding::error_count),
            overflows: decoding.map(|decoding| decoding.overflows),
            trace_bytes: decoding.map(|decoding| decoding.trace_bytes),
            error_causes: causes.collect(),
            packets: packets
                .map(|packets| packets.iter().map(|(name, count)| (name.as_str(), *count)).collect()),
            counts: Counts::of(profile),
        }
    }
}
