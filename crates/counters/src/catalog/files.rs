//! Whole event tables as the vendors publish them in JSON, read at run time.

use super::units::{Unit, names_in, parse_number};
use crate::Error;
use crate::event::{Definition, Source};
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Ten times the largest table of a core that Intel publishes.
const MAX_BYTES: u64 = 32 << 20;

/// The fields of Intel's and AMD's tables, with the bit at which x86 cores take each.
const FIELDS: [(&str, u32); 6] = [
    ("UMask", 8),
    ("EdgeDetect", 18),
    ("AnyThread", 21),
    ("Invert", 23),
    ("CounterMask", 24),
    ("UMaskExt", 40),
];

/// The core events in `places`, each a file or a folder of files.
pub(super) fn load(places: &[PathBuf], cores: &[&Unit]) -> Result<Vec<Definition>, Error> {
    let mut events: Vec<Definition> = Vec::new();
    let mut seen = HashMap::new();
    for path in places.iter().flat_map(|place| files_at(place)) {
        let refuse = |cause: String| Error::Table { path: path.clone(), cause };
        let table = read(&path).map_err(refuse)?;
        let rows = ["Events", "events"].iter().find_map(|key| table.get(key)).unwrap_or(&table);
        for row in rows.as_array().into_iter().flatten() {
            let Some((codes, event)) = define(row, cores) else { continue };
            if let Some(key) = mistyped_field(row) {
                return Err(refuse(format!(
                    "the {key} of {} is {}, which is no number",
                    event.name, row[key]
                )));
            }
            match seen.insert(event.name.clone(), codes) {
                None => events.push(event),
                Some(earlier) if earlier == codes => {}
                Some(_) => {
                    return Err(refuse(format!(
                        "it gives {} another code; name one core's table",
                        event.name
                    )));
                }
            }
        }
    }
    match places.first().filter(|_| events.is_empty()) {
        Some(path) => Err(Error::Table { path: path.clone(), cause: "it holds no event of a core".into() }),
        None => Ok(events),
    }
}

fn files_at(place: &Path) -> Vec<PathBuf> {
    if !place.is_dir() {
        return vec![place.to_owned()];
    }
    names_in(place).iter().filter(|name| name.ends_with(".json")).map(|name| place.join(name)).collect()
}

fn read(path: &Path) -> Result<Value, String> {
    let found = path.metadata().map_err(|error| error.to_string())?;
    if !found.is_file() || found.len() > MAX_BYTES {
        return Err("a table is a regular file of at most 32 MiB".into());
    }
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())
}

/// Where a table offers two codes, either counts the event.
fn number(field: &Value) -> Option<u64> {
    field.as_u64().or_else(|| parse_number(field.as_str()?.split(',').next()?))
}

/// A field that would count as 0, and so give another event.
fn mistyped_field(row: &Value) -> Option<&'static str> {
    let is_blank = |field: &Value| field.is_null() || field == "" || field == "null";
    let mut keys = FIELDS.iter().map(|(key, _)| *key).chain(["EventCode", "MSRValue"]);
    keys.find(|&key| !is_blank(&row[key]) && number(&row[key]).is_none())
}

fn define(row: &Value, cores: &[&Unit]) -> Option<([u64; 2], Definition)> {
    let text = |keys: [&str; 2]| keys.iter().find_map(|key| row[key].as_str());
    let number = |key| number(&row[key]);
    if row["Unit"].as_str().is_some_and(|unit| !["cpu", "cpu_core"].contains(&unit)) {
        return None;
    }
    let x86 = || {
        let code = number("EventCode").or(number("UMask").map(|_| 0))?;
        let fields = FIELDS.iter().map(|(key, bit)| number(key).unwrap_or(0) << bit);
        Some(match fields.fold(code & 0xff | code >> 8 << 32, |config, field| config | field) {
            // The kernel knows the first two fixed counters by the codes of their general twins.
            0x100 => 0xc0,
            0x200 => 0x3c,
            config => config,
        })
    };
    let codes = [number("code").or_else(x86)?, number("MSRValue").unwrap_or(0)];
    let mut encodings: Vec<_> = cores.iter().take(1).map(|core| core.encoding(codes[0])).collect();
    encodings.iter_mut().for_each(|encoding| encoding.config[1] = codes[1]);
    let (name, description) = (text(["EventName", "name"])?, text(["BriefDescription", "description"]));
    Some((
        codes,
        Definition::new(&name.to_lowercase(), description.unwrap_or(name), Source::Vendor, encodings),
    ))
}
