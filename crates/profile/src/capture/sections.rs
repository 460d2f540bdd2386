//! Version 2: a payload of named sections. A reader skips the sections, fields and columns that it does not know.

use super::columns::Columns;
use super::tables::TABLES;
use super::{Error, Events, corrupt, frames, hand_out, take};
use crate::{Cost, CostTable, Profile};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufWriter, Write};

const EVENTS: &str = "events";
/// Far more than any release will write. It bounds the work on a damaged file.
const MAX_SECTIONS: usize = 1000;

/// Counters mostly fill less, and the compressor's code would add a tenth to the memory of `stat`.
const DISK_BLOCK_BYTES: usize = 4000;
/// Compressing less gains nothing.
const INCOMPRESSIBLE_BYTES: usize = 200;

/// A payload under construction.
struct Writer {
    /// A section of no more is not compressed.
    raw_bytes: usize,
    payload: Vec<u8>,
    expanded: u64,
}

impl Writer {
    fn section(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<frames::Packer>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (frame, expanded) = frames::pack(self.raw_bytes, fill)?;
        self.append(name, expanded, &frame);
        Ok(())
    }

    fn append(&mut self, name: &str, expanded: u64, stored: &[u8]) {
        let lengths = [stored.len() as u64, expanded].map(u64::to_le_bytes);
        for part in [&[name.len() as u8], name.as_bytes(), lengths.as_flattened(), stored] {
            self.payload.extend_from_slice(part);
        }
        self.expanded += expanded;
    }

    /// Adds a section that holds `value` as MessagePack, with the names of its fields.
    fn record(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.section(name, |out| rmp_serde::encode::write_named(out, value).map_err(io::Error::other))
    }
}

/// The sections of a payload, by name.
struct Reader<'a>(Vec<Section<'a>>);

struct Section<'a> {
    name: &'a [u8],
    stored: &'a [u8],
    expanded: u64,
}

impl<'a> Reader<'a> {
    /// Finds the sections of `payload`, if they fill it and expand to `expanded` bytes in all.
    fn new(mut payload: &'a [u8], mut expanded: u64) -> Option<Self> {
        let mut sections = Vec::new();
        while let Some(&length) = payload.split_off_first().filter(|_| sections.len() < MAX_SECTIONS) {
            let name = payload.split_off(..usize::from(length))?;
            let [stored, size] = [take(&mut payload)?, take(&mut payload)?].map(u64::from_le_bytes);
            expanded = expanded.checked_sub(size)?;
            sections.push(Section { name, stored: payload.split_off(..stored as usize)?, expanded: size });
        }
        (payload.is_empty() && expanded == 0).then_some(Self(sections))
    }

    /// What the section `name` holds, if there is one.
    fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let section = self.0.iter().find(|section| section.name == name.as_bytes());
        section.map(|section| frames::expand(section.stored, section.expanded)).transpose()
    }

    /// The value in the section `name`, or the default where there is none.
    fn record<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, Error> {
        let decode = |bytes: Vec<u8>| rmp_serde::from_slice(&bytes).map_err(|cause| damaged(name, cause));
        self.bytes(name)?.map_or_else(|| Ok(T::default()), decode)
    }
}

fn damaged(section: &str, cause: impl std::fmt::Display) -> Error {
    corrupt(format_args!("its section {section} cannot be read: {cause}"))
}

/// Stores each of these fields of a profile as a section of its name.
macro_rules! records {
    ($($field:ident),*) => {
        fn write_records(profile: &Profile, writer: &mut Writer) -> io::Result<()> {
            $(writer.record(stringify!($field), &profile.$field)?;)*
            Ok(())
        }

        fn read_records(reader: &Reader) -> Result<Profile, Error> {
            Ok(Profile { $($field: reader.record(stringify!($field))?,)* ..Profile::default() })
        }
    };
}

records!(
    run,
    processes,
    threads,
    modules,
    functions,
    source_files,
    locations,
    findings,
    caveats,
    corrections,
    exact,
    sampling,
    timeline,
    counters,
    decoding
);

/// The length that the payload of `profile` expands to, and the payload, of at least `least(expanded)` bytes.
pub(super) fn write(profile: &Profile, least: fn(u64) -> usize) -> io::Result<(u64, Vec<u8>)> {
    let raw_bytes = if profile.contexts.is_empty() { DISK_BLOCK_BYTES } else { INCOMPRESSIBLE_BYTES };
    let mut writer = Writer { raw_bytes, payload: Vec::new(), expanded: 0 };
    writer.record("costs", &*profile.costs)?;
    write_records(profile, &mut writer)?;
    for table in TABLES {
        let mut columns = Columns::default();
        (table.write)(profile, &mut columns);
        if !columns.is_empty() {
            writer.record(table.name, &columns)?;
        }
    }
    if let Some(timeline) = &profile.timeline {
        writer.section(EVENTS, |out| {
            timeline.tracks.iter().try_for_each(|track| {
                out.write_all(&(track.packed.len() as u64).to_le_bytes())?;
                out.write_all(&track.packed)
            })
        })?;
    }
    if let Some(missing @ 1..) = least(writer.expanded).checked_sub(writer.payload.len()) {
        writer.append("padding", 0, &vec![0; missing]);
    }
    Ok((writer.expanded, writer.payload))
}

/// The profile in `payload`, which is yet to be validated.
pub(super) fn read(payload: &[u8], expanded: u64, events: Events) -> Result<Profile, Error> {
    let reader =
        Reader::new(payload, expanded).ok_or_else(|| corrupt("its sections do not fit its length"))?;
    let mut profile = read_records(&reader)?;
    profile.costs =
        CostTable::of(reader.record::<Vec<Cost>>("costs")?).ok_or_else(|| corrupt("it names no cost"))?;
    for table in TABLES {
        let Some(bytes) = reader.bytes(table.name)? else { continue };
        let columns = rmp_serde::from_slice(&bytes).map_err(|cause| damaged(table.name, cause))?;
        (table.read)(&mut profile, &columns).ok_or_else(|| damaged(table.name, "a column is cut short"))?;
    }
    if let Some(timeline) = profile.timeline.as_mut().filter(|_| events == Events::Needed) {
        hand_out(reader.bytes(EVENTS)?.unwrap_or_default().into(), &mut timeline.tracks)?;
    }
    Ok(profile)
}
