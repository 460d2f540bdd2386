//! What the report on a decoded trace adds to that on exact counts.

use crate::Options;
use crate::rank::largest;
use crate::term::{Column, Page, Table, UNKNOWN, bytes, counted, duration, grouped};
use whycpu_profile::{Decoding, Profile};

pub(super) fn answer(profile: &Profile) -> String {
    let Some(decoding) = &profile.decoding else { return super::exact::answer(profile) };
    let contents = match &decoding.packets {
        Some(packets) => {
            counted(packets.iter().fold(0, |sum, (_, count)| count.saturating_add(sum)), "packet")
        }
        None => format!(
            "{}, {} and {}",
            super::amounts::amount(profile, profile.total_cost()),
            counted(decoding.calls, "call"),
            counted(decoding.returns, "return")
        ),
    };
    let length =
        profile.run.duration_ns.map(|length| format!(" over {}", duration(length))).unwrap_or_default();
    let (size, errors) = (bytes(decoding.trace_bytes), counted(decoding.error_count(), "error"));
    format!("{}: {contents} in {size} of trace{length}, with {errors}.", profile.run.target)
}

pub(super) fn evidence(page: &mut Page, profile: &Profile, options: &Options) {
    super::exact::evidence(page, profile, options);
    let Some(Decoding { errors, packets, .. }) = &profile.decoding else { return };
    let mut table = Table::new([Column::number("count"), Column::text("packet")]);
    for (name, count) in packets.iter().flatten().filter(|(_, count)| *count > 0) {
        table.row([grouped(*count), name.clone()]);
    }
    page.section("Packets", &table);

    let numbers =
        [Column::number("count"), Column::number("first at offset"), Column::number("address").optional()];
    let mut table =
        Table::new(numbers.into_iter().chain([Column::text("of").optional(), Column::text("cause")]));
    for errors in largest(errors, options.rows, |errors| errors.count) {
        let address = errors.address.map_or(UNKNOWN.into(), |address| format!("{address:#x}"));
        table.row([
            grouped(errors.count),
            format!("{:#x}", errors.offset),
            address,
            errors.trace.clone(),
            errors.cause.clone(),
        ]);
    }
    table.out_of(errors.len(), "cause");
    page.section("Errors", &table);
}
