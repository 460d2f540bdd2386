//! Gives each source file and position one row.

use crate::Image;
use crate::lines::FunctionLines;
use rustc_hash::FxHashMap;
use whycpu_profile::{Id, Inlined, Location, Profile, Site, SourceFile};

#[derive(Clone, Debug, Default)]
pub(super) struct Locations {
    files: FxHashMap<String, Id<SourceFile>>,
    locations: FxHashMap<Location, Id<Location>>,
}

impl Locations {
    pub fn file(&mut self, profile: &mut Profile, path: &str) -> Id<SourceFile> {
        if let Some(&file) = self.files.get(path) {
            return file;
        }
        let file = profile.source_files.add(SourceFile { path: path.to_owned(), text: None });
        self.files.insert(path.to_owned(), file);
        file
    }

    pub fn intern(&mut self, profile: &mut Profile, location: Location) -> Id<Location> {
        *self.locations.entry(location).or_insert_with_key(|location| profile.locations.add(location.clone()))
    }

    /// Fills in the location of each of `sites`, which are sorted.
    pub fn locate(&mut self, profile: &mut Profile, image: &Image, mut sites: &mut [Site]) {
        while let Some((bounds, lines)) = sites.first().and_then(|site| image.lines_at(site.address)) {
            let inside = sites.partition_point(|site| site.address < bounds.end).max(1);
            let mut rows = vec![None; lines.places.len()];
            for site in sites.split_off_mut(..inside).into_iter().flatten() {
                let place = lines.place_at(site.address.wrapping_sub(bounds.start));
                site.location = place.map(|place| self.row(profile, &lines, &mut rows, place));
            }
        }
    }

    /// The row of `place`, after those of the calls that it is inlined in.
    fn row(
        &mut self,
        profile: &mut Profile,
        lines: &FunctionLines,
        rows: &mut [Option<Id<Location>>],
        place: u32,
    ) -> Id<Location> {
        if let Some(row) = rows[place as usize] {
            return row;
        }
        let found = lines.places[place as usize];
        let inlined = found.inlined.map(|(name, call)| Inlined {
            name: lines.strings[name as usize].clone(),
            call: self.row(profile, lines, rows, call),
        });
        let file = self.file(profile, &lines.strings[found.file as usize]);
        *rows[place as usize].insert(self.intern(profile, Location { file, line: found.line, inlined }))
    }
}
