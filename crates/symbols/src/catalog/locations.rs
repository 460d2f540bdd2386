//! Gives each source file and position one row.

use crate::image::Image;
use crate::lines::{FunctionLines, SourceLocation, intern};
use rustc_hash::FxHashMap;
use whycpu_profile::{Function, Id, Inlined, Location, Profile, SourceFile};

#[derive(Clone, Debug, Default)]
pub(super) struct Locations {
    files: FxHashMap<String, Id<SourceFile>>,
    /// A number for the name of each inlined function, which spares hashing the name for each of its lines.
    names: FxHashMap<String, u32>,
    /// By number, the names that the debug information gives without their scopes.
    scopeless: FxHashMap<u32, ScopelessName>,
    locations: FxHashMap<Key, Id<Location>>,
}

#[derive(Clone, Debug)]
struct ScopelessName {
    bare: String,
    with_file: String,
}

/// A file, a line, and the number and call of the inlined function.
type Key = (Id<SourceFile>, u32, Option<(u32, Id<Location>)>);

/// The rows that one function's strings and places have been given.
struct FunctionRows<'a> {
    image: &'a Image,
    lines: &'a FunctionLines,
    files: Vec<Option<Id<SourceFile>>>,
    names: Vec<Option<u32>>,
    places: Vec<Option<Id<Location>>>,
}

impl Locations {
    /// The row of a line that lies in no inlined function.
    pub fn plain(&mut self, profile: &mut Profile, path: &str, line: u32) -> Id<Location> {
        let file = self.file(profile, path);
        let add = || profile.locations.add(Location { file, line, inlined: None });
        *self.locations.entry((file, line, None)).or_insert_with(add)
    }

    fn file(&mut self, profile: &mut Profile, path: &str) -> Id<SourceFile> {
        intern(&mut self.files, path, || {
            profile.source_files.add(SourceFile { path: path.to_owned(), text: None })
        })
    }

    /// Fills in the location of each site and call site of `function`.
    pub fn locate(&mut self, profile: &mut Profile, image: &Image, function: &mut Function) {
        let own = function.sites.iter_mut().map(|site| (Some(site.position), &mut site.location));
        let calls = function.call_sites.iter_mut().map(|site| (site.position, &mut site.location));
        let addressed =
            own.chain(calls).filter_map(|(position, location)| Some((position?.address()?, location)));
        let mut sites: Vec<_> = addressed.collect();
        sites.sort_by_key(|&(address, _)| address);
        let mut sites = &mut sites[..];
        while let Some((bounds, lines)) = sites.first().and_then(|&(address, _)| image.lines_at(address)) {
            let inside = sites.partition_point(|&(address, _)| address < bounds.end).max(1);
            let (strings, places) = (lines.strings.len(), vec![None; lines.places.len()]);
            let mut rows = FunctionRows {
                image,
                lines: &lines,
                files: vec![None; strings],
                names: vec![None; strings],
                places,
            };
            for (address, location) in sites.split_off_mut(..inside).into_iter().flatten() {
                let place = lines.place_at(*address - bounds.start);
                **location = place.map(|place| self.row(profile, &mut rows, place as usize));
            }
        }
    }

    /// An inlined name that lacks its scopes comes with its source file, as in `slice/iter.rs::next`, or views would
    /// add up every `next` as one function. This leaves out the file wherever the name occurs in only one.
    pub fn shorten_unique_names(&self, profile: &mut Profile) {
        if self.scopeless.is_empty() {
            return;
        }
        let mut files = FxHashMap::<&str, u32>::default();
        self.scopeless.values().for_each(|name| *files.entry(&name.bare).or_default() += 1);
        for (&(_, _, numbered), &row) in &self.locations {
            if let Some(name) = numbered.and_then(|(number, _)| self.scopeless.get(&number))
                && let Some(inlined) = &mut profile.locations[row].inlined
            {
                inlined.name.clone_from(if files[&*name.bare] == 1 { &name.bare } else { &name.with_file });
            }
        }
    }

    /// The row of `place`, after those of the calls that it is inlined in.
    fn row(&mut self, profile: &mut Profile, rows: &mut FunctionRows, place: usize) -> Id<Location> {
        if let Some(row) = rows.places[place] {
            return row;
        }
        let (SourceLocation { file, line, inlined }, strings) =
            (rows.lines.places[place], &rows.lines.strings);
        let inlined = inlined.map(|(name, call)| (name as usize, self.row(profile, rows, call as usize)));
        let file =
            *rows.files[file as usize].get_or_insert_with(|| self.file(profile, &strings[file as usize]));
        let numbered = inlined.map(|(name, call)| {
            let next = self.names.len() as u32;
            let number = rows.names[name].get_or_insert_with(|| {
                let number = intern(&mut self.names, &strings[name], || next);
                if let Some(bare) = rows.lines.bare_name(name as u32) {
                    let both = || ScopelessName { bare: bare.to_owned(), with_file: strings[name].clone() };
                    self.scopeless.entry(number).or_insert_with(both);
                }
                number
            });
            (*number, call)
        });
        let spelt = |name: &String| rows.image.cython_name(name).unwrap_or_else(|| name.clone());
        let row = *self.locations.entry((file, line, numbered)).or_insert_with(|| {
            let inlined = inlined.map(|(name, call)| Inlined { name: spelt(&strings[name]), call });
            profile.locations.add(Location { file, line, inlined })
        });
        *rows.places[place].insert(row)
    }
}
