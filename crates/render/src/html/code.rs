//! The code of the dearest functions, with every cost by its place there. `web/listing.js` makes tables of it.

use super::columns::{Column, Columns};
use super::sources::{SourceData, Sources};
use crate::annotate::{self, EntryPoints, Excerpt, Instruction};
use crate::rank::largest;
use crate::term::neutralise;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use whycpu_profile::{Costs, Function, Id, Location, Position, Profile};

const MOST_FUNCTIONS: usize = 300;
/// A browser is slow to lay out a table of thousands of rows, so a page has the dearest of a long function.
const MOST_INSTRUCTIONS: usize = 300;
/// What a function's callees cost counts this much less for a place in the page than its own cost.
const CALLEES_DISCOUNT: f32 = 4.0;
/// What a line is taken to add to the page before compression, if it has its text and if not.
const LINE_BYTES: [usize; 2] = [40, 6];

#[derive(Default, Serialize)]
pub(super) struct Code<'a> {
    #[serde(flatten)]
    sources: SourceData<'a>,
    /// By function.
    listings: BTreeMap<usize, Listing>,
    /// For each place, one more than its instruction's row in its listing, than its line's row and than the function
    /// that it calls, or 0 where it has none. Then the calls that it makes.
    places: [Column; 4],
    /// For each cost, what each place spent: itself, or if it is a call, in its callee.
    costs: Vec<Column>,
    /// The places that samples were in, for a span or a thread to be picked from them.
    stacks: Vec<Stacks>,
}

#[derive(Serialize)]
struct Listing {
    /// Its first place, and the one after its last.
    places: [usize; 2],
    /// The address of the first instruction, which a script's numbers may be too short for.
    base: String,
    offsets: Column,
    /// The text of each instruction. An empty one stands for a gap.
    instructions: Vec<String>,
    /// Whether some instructions that have a cost are left out.
    partial: bool,
}

#[derive(Serialize)]
struct Stacks {
    /// Each sample's stack.
    samples: Column,
    /// For each stack, one more than: its caller's stack, the place where it is, and the place that called it.
    rows: [Column; 3],
}

/// An instruction or a line, or the calls that it makes to one function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CodeRow {
    instruction: Option<usize>,
    line: Option<usize>,
    callee: Option<Id<Function>>,
}

/// A site, or with a callee a call site.
struct Spending<'a> {
    position: Option<Position>,
    location: Option<Id<Location>>,
    callee: Option<Id<Function>>,
    calls: u64,
    costs: &'a Costs,
}

fn spendings(function: &Function) -> impl Iterator<Item = Spending<'_>> {
    let own = function.sites.iter().map(|site| Spending {
        position: Some(site.position),
        location: site.location,
        callee: None,
        calls: 0,
        costs: &site.costs,
    });
    let called = function.call_sites.iter().map(|site| Spending {
        position: site.position,
        location: site.location,
        callee: Some(site.callee),
        calls: site.calls,
        costs: &site.inclusive,
    });
    own.chain(called).filter(|it| it.calls > 0 || !it.costs.is_zero())
}

/// The largest share that `costs` have of any of the `wholes`.
fn largest_share(costs: &Costs, wholes: &Costs) -> f32 {
    costs.iter().map(|(cost, amount)| amount as f32 / wholes[cost].max(1) as f32).fold(0.0, f32::max)
}

fn sum<'a>(costs: impl Iterator<Item = &'a Costs>) -> Costs {
    let mut sum = Costs::default();
    costs.for_each(|costs| sum += costs);
    sum
}

/// A function, a position in it, and what is called there.
type SiteKey = (Id<Function>, Option<Position>, Option<Id<Function>>);

struct Builder<'a> {
    sources: Sources<'a>,
    /// With their calls and costs.
    places: Vec<(CodeRow, u64, Costs)>,
    /// Only for a profile that has stacks.
    place_of: FxHashMap<SiteKey, usize>,
    /// What the instructions and the places take before compression.
    bytes: usize,
}

impl<'a> Code<'a> {
    /// About `budget` bytes of code, by function of `split`, which is `whole` with some inlined functions split off.
    pub fn of(whole: &'a Profile, split: &Profile, budget: usize, columns: &mut Columns) -> Self {
        // A function's listing is whole, with all that is inlined into it.
        let holder = |id| if whole.functions.holds(id) { whole } else { split };
        let totals = sum(whole.contexts.iter().map(|context| &context.costs));
        let weighed = split.functions.rows().map(|(id, _)| (id, weight(&holder(id).functions[id], &totals)));
        let dearest =
            largest(weighed.filter(|&(_, weight)| weight > 0.0), MOST_FUNCTIONS, |(_, it)| it.to_bits());
        let line_bytes = LINE_BYTES[usize::from(whole.source_files.iter().all(|file| file.text.is_none()))];
        let mut code = Builder {
            sources: Sources::of(whole),
            places: Vec::new(),
            place_of: FxHashMap::default(),
            bytes: 0,
        };
        let listings = dearest.into_iter().map_while(|(id, _)| {
            let has_room = code.bytes + code.sources.line_count() * line_bytes < budget;
            has_room.then(|| (id.index(), code.list(holder(id), id, columns)))
        });
        let listings = listings.collect();
        let holders =
            [whole].into_iter().chain((split.functions.len() > whole.functions.len()).then_some(split));
        let places = || code.places.iter();
        Self {
            listings,
            stacks: holders
                .map_while(|profile| code.stacks(profile, |id| std::ptr::eq(holder(id), profile), columns))
                .collect(),
            places: [
                columns.add_optional(places().map(|(place, ..)| place.instruction)),
                columns.add_optional(places().map(|(place, ..)| place.line)),
                columns.add_optional(places().map(|(place, ..)| place.callee.map(Id::index))),
                columns.add(places().map(|&(_, calls, _)| calls)),
            ],
            costs: whole
                .costs
                .ids()
                .map(|cost| columns.add(places().map(|(.., costs)| costs[cost])))
                .collect(),
            sources: code.sources.finish(columns),
        }
    }
}

fn weight(function: &Function, totals: &Costs) -> f32 {
    let own = sum(function.sites.iter().map(|site| &site.costs));
    let located = function.call_sites.iter().filter(|site| site.location.is_some());
    let called = sum(located.map(|site| &site.inclusive));
    largest_share(&own, totals).max(largest_share(&called, totals) / CALLEES_DISCOUNT)
}

/// The row of the instruction that `position` lies in. A sampled call is known by any byte of its instruction.
fn row_at(instructions: &[Instruction], position: Option<Position>) -> Option<usize> {
    let address = position?.address()?;
    instructions.partition_point(|row| row.address <= address).checked_sub(1)
}

/// The instructions that have the largest shares of any cost of `function`.
fn excerpt(function: &Function, instructions: &[Instruction]) -> Excerpt {
    let (wholes, mut shares) =
        (sum(spendings(function).map(|it| it.costs)), vec![0.0f32; instructions.len()]);
    for spending in spendings(function) {
        if let Some(row) = row_at(instructions, spending.position) {
            shares[row] += largest_share(spending.costs, &wholes);
        }
    }
    let costs = shares.into_iter().enumerate().map(|(row, share)| ((0, row), share.to_bits().into()));
    let mut excerpt = Excerpt::of(costs, |_| 0..=instructions.len() - 1, MOST_INSTRUCTIONS);
    excerpt.stretches.sort_by_key(|stretch| *stretch.rows.start());
    excerpt
}

impl Builder<'_> {
    fn list(&mut self, profile: &Profile, id: Id<Function>, columns: &mut Columns) -> Listing {
        let function = &profile.functions[id];
        // The code of an inlined function has to be searched for, which a page with hundreds of them has no time for.
        let all = if function.is_inlined { Vec::new() } else { annotate::instructions(profile, function) };
        let (entry_points, excerpt) = (EntryPoints::of(profile, function, &all), excerpt(function, &all));
        let (mut shown, mut row_of) = (Vec::new(), vec![None; all.len()]);
        for rows in excerpt.stretches.into_iter().map(|stretch| stretch.rows) {
            for (index, instruction) in rows.clone().zip(&all[rows.clone()]) {
                let is_apart = index == *rows.start() || !instruction.follows && instruction.text.is_some();
                if is_apart && !shown.is_empty() {
                    shown.push((instruction.address.0, String::new()));
                }
                row_of[index] = Some(shown.len());
                shown.push((
                    instruction.address.0,
                    neutralise(&entry_points.describe(instruction)).into_owned(),
                ));
            }
        }
        let first = self.places.len();
        self.add_places(profile, id, |position| row_of[row_at(&all, position)?]);
        self.bytes += shown.iter().map(|(_, text)| text.len()).sum::<usize>();
        let base = shown.first().map_or(0, |&(address, _)| address);
        Listing {
            places: [first, self.places.len()],
            base: format!("{base:#x}"),
            offsets: columns.add_rising(shown.iter().map(|(address, _)| address - base)),
            instructions: shown.into_iter().map(|(_, text)| text).collect(),
            partial: excerpt.left_out > 0,
        }
    }

    fn add_places(
        &mut self,
        profile: &Profile,
        id: Id<Function>,
        row: impl Fn(Option<Position>) -> Option<usize>,
    ) {
        let (function, mut rows) = (&profile.functions[id], FxHashMap::default());
        for Spending { position, location, callee, calls, costs } in spendings(function) {
            let line = location.and_then(|location| self.sources.line(function, location));
            let place = CodeRow { instruction: row(position), line, callee };
            let index = *rows.entry(place).or_insert_with(|| {
                self.places.push((place, 0, Costs::default()));
                self.bytes += 4 + 2 * costs.iter().count();
                self.places.len() - 1
            });
            let (_, all_calls, all_costs) = &mut self.places[index];
            *all_calls = all_calls.saturating_add(calls);
            *all_costs += costs;
            if profile.sampling.is_some() {
                self.place_of.insert((id, position, callee), index);
            }
        }
    }

    /// The stacks of `profile`, with the places of the functions whose listings it `holds`.
    fn stacks(
        &self,
        profile: &Profile,
        holds: impl Fn(Id<Function>) -> bool,
        columns: &mut Columns,
    ) -> Option<Stacks> {
        let sampling = profile.sampling.as_ref().filter(|_| profile.has_stacks())?;
        let stacks = || sampling.stacks.iter();
        let place = |frame: SiteKey| self.place_of.get(&frame).copied().filter(|_| holds(frame.0));
        let calling = stacks().map(|stack| {
            let caller = sampling.stacks[stack.parent?].step;
            place((caller.function, caller.position, Some(stack.step.function)))
        });
        Some(Stacks {
            samples: columns
                .add(sampling.samples.iter().filter_map(|sample| Some(sample.stack?.index() as u64))),
            rows: [
                columns.add_optional(stacks().map(|stack| stack.parent.map(Id::index))),
                columns.add_optional(
                    stacks().map(|stack| place((stack.step.function, stack.step.position, None))),
                ),
                columns.add_optional(calling),
            ],
        })
    }
}
