//! What the fuzz targets share.

use std::io::{Seek, Write};
use tempfile::NamedTempFile;
use whycpu_decode::{ListingDetails, Request, View, decode};
use whycpu_profile::{Profile, Selection, capture};
use whycpu_render::listing::{Choices, write_timeline};
use whycpu_render::{Format, Options};

/// A temporary file that holds `bytes`.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
    file
}

/// Decodes with a listing, and checks the profile if there is one.
pub fn decode_and_check(request: Request, instructions: bool) {
    let request = Request { jobs: 1, timeline: true, sites: true, ..request };
    let (choices, details) =
        (Choices::default(), ListingDetails { instructions, ..ListingDetails::default() });
    if let Ok(profile) =
        decode(&request, View::Calls(&choices, details), Some(&mut std::io::sink()), &|_, _| {})
    {
        check(&profile);
    }
}

/// Whatever a file held, its profile must make a capture that opens, a listing and reports.
pub fn check(profile: &Profile) {
    capture::decode(&capture::encode(profile).unwrap()).unwrap();
    write_timeline(profile, &Choices::default(), &Selection::default(), &mut std::io::sink()).unwrap();
    for format in [Format::Text, Format::Json, Format::Html] {
        whycpu_render::write(format, profile, &Options::default(), &mut std::io::sink()).unwrap();
    }
}
