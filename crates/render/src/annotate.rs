//! One function's cost by instruction, by source line and by inlined function.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use whycpu_address::LinkAddress;
use whycpu_profile::{Function, Id, Location, Profile, Site, SourceFile};

/// Compilers inline far less deeply. The limit bounds the work on a damaged capture.
const DEEPEST_INLINING: usize = 256;

/// The cost of a line or of an inlined function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub(crate) struct LineCost {
    /// Spent in its own instructions.
    #[serde(rename = "self")]
    pub own: u64,
    /// The same, with what was inlined there.
    pub with_inlined: u64,
}

/// One instruction, or one address whose code was not kept.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub address: u64,
    pub cost: u64,
    pub location: Option<Id<Location>>,
    pub text: Option<String>,
    /// Where a direct jump or call leads.
    pub target: Option<u64>,
    /// Whether the previous instruction ends where this one starts.
    pub follows: bool,
}

/// `location`, then each place where its code was inlined.
pub(crate) fn inline_chain(
    profile: &Profile,
    location: Option<Id<Location>>,
) -> impl Iterator<Item = &Location> {
    let innermost = location.map(|id| &profile.locations[id]);
    std::iter::successors(innermost, |inner| Some(&profile.locations[inner.inlined.as_ref()?.call]))
        .take(DEEPEST_INLINING)
}

/// The first known line of `function`, leaving inlined code aside.
pub(crate) fn home<'a>(profile: &'a Profile, function: &Function) -> Option<&'a Location> {
    function.sites.iter().find_map(|site| inline_chain(profile, site.location).last())
}

/// The lines that `sites` lie on, by file, the function's own first and then the dearest.
pub(crate) fn lines(profile: &Profile, sites: &[Site]) -> Vec<(Id<SourceFile>, BTreeMap<u32, LineCost>)> {
    let mut files: BTreeMap<_, BTreeMap<u32, LineCost>> = BTreeMap::new();
    for ((file, line), cost) in roll_up(profile, sites, |location| Some((location.file, location.line))) {
        files.entry(file).or_default().insert(line, cost);
    }
    let mut files: Vec<_> = files.into_iter().collect();
    let own = sites.iter().find_map(|site| inline_chain(profile, site.location).last()).map(|home| home.file);
    files.sort_by_cached_key(|(file, lines)| {
        Reverse((Some(*file) == own, lines.values().map(|cost| u128::from(cost.with_inlined)).sum::<u128>()))
    });
    files
}

/// For each of `lines`, the functions whose code it is, inlined or not, with their cost there. The instances of a
/// template share their lines.
pub(crate) fn owners(
    profile: &Profile,
    lines: impl Iterator<Item = (Id<SourceFile>, u32)>,
) -> Vec<FxHashMap<&str, u64>> {
    let rows: FxHashMap<_, usize> = lines.zip(0..).collect();
    let row_of: Vec<_> = profile.locations.iter().map(|at| rows.get(&(at.file, at.line)).copied()).collect();
    let mut owners = vec![FxHashMap::default(); rows.len()];
    for function in profile.functions.iter() {
        for site in function.sites.iter().filter(|site| site.costs[profile.shown()] > 0) {
            let Some((id, row)) = site.location.and_then(|id| Some((id, row_of[id.index()]?))) else {
                continue;
            };
            let name = profile.locations[id].inlined.as_ref().map_or(&function.name, |inlined| &inlined.name);
            *owners[row].entry(name.as_str()).or_default() += site.costs[profile.shown()];
        }
    }
    owners
}

/// The functions that were inlined at `sites`, dearest first.
pub(crate) fn inlined<'a>(
    profile: &'a Profile,
    sites: impl IntoIterator<Item = &'a Site>,
) -> Vec<(&'a str, LineCost)> {
    let costs = roll_up(profile, sites, |location| Some(location.inlined.as_ref()?.name.as_str()));
    let mut costs: Vec<_> = costs.into_iter().collect();
    costs.sort_unstable_by_key(|&(name, cost)| (Reverse(cost.with_inlined), name));
    costs
}

fn roll_up<'a, Key: std::hash::Hash + Eq + Copy>(
    profile: &'a Profile,
    sites: impl IntoIterator<Item = &'a Site>,
    key: impl Fn(&'a Location) -> Option<Key>,
) -> FxHashMap<Key, LineCost> {
    let mut costs: FxHashMap<Key, LineCost> = FxHashMap::default();
    let mut charged = Vec::new();
    for site in sites.into_iter().filter(|site| site.costs[profile.shown()] > 0) {
        charged.clear();
        for (depth, key) in inline_chain(profile, site.location).map(&key).enumerate() {
            let Some(key) = key.filter(|key| !charged.contains(key)) else { continue };
            charged.push(key);
            let cost = costs.entry(key).or_default();
            cost.own += if depth == 0 { site.costs[profile.shown()] } else { 0 };
            cost.with_inlined += site.costs[profile.shown()];
        }
    }
    costs
}

/// The code of a native function in order of address, with the cost of all threads at each instruction.
pub(crate) fn instructions(profile: &Profile, function: &Function) -> Vec<Instruction> {
    let blank =
        |address| Instruction { address, cost: 0, location: None, text: None, target: None, follows: false };
    let mut rows = BTreeMap::new();
    let mut end = None;
    for run in &function.code {
        for decoded in whycpu_symbols::disassemble(&profile.run.architecture, run.address, &run.bytes) {
            let follows =
                end.replace(decoded.address.0.wrapping_add(decoded.length as u64)) == Some(decoded.address.0);
            let row = Instruction {
                text: Some(decoded.text),
                target: decoded.target.map(|target| target.0),
                follows,
                ..blank(decoded.address.0)
            };
            rows.insert(row.address, row);
        }
    }
    for (site, LinkAddress(address)) in
        function.sites.iter().filter_map(|it| Some((it, it.position.address()?)))
    {
        let row = rows.entry(address).or_insert_with(|| blank(address));
        row.cost += site.costs[profile.shown()];
        row.location = row.location.or(site.location);
    }
    rows.into_values().collect()
}

/// Names the functions that the jumps and calls of some instructions lead to.
pub(crate) struct EntryPoints<'a>(FxHashMap<u64, Option<&'a str>>);

impl<'a> EntryPoints<'a> {
    pub fn of(profile: &'a Profile, function: &Function, instructions: &[Instruction]) -> Self {
        let mut names: FxHashMap<_, _> =
            instructions.iter().filter_map(|row| Some((row.target?, None))).collect();
        for other in profile.functions.iter().filter(|other| other.module == function.module) {
            if let Some(name) = other.address.and_then(|address| names.get_mut(&address.0)) {
                *name = Some(other.name.as_str());
            }
        }
        Self(names)
    }

    /// The text of an instruction, with the name of the function that it leads to.
    pub fn describe(&self, instruction: &Instruction) -> String {
        let text = instruction.text.as_deref().unwrap_or("(code not kept)");
        match instruction.target.and_then(|target| *self.0.get(&target)?) {
            Some(callee) => format!("{text} <{}>", crate::term::shorten(callee, 80)),
            None => text.to_owned(),
        }
    }
}

/// `file.c:12`, without the folder.
pub(crate) fn short_position(profile: &Profile, location: &Location) -> String {
    let path = &profile.source_files[location.file].path;
    format!("{}:{}", path.rsplit('/').next().unwrap_or(path), location.line)
}
