//! pprof's protocol buffer, once it is expanded.

use crate::code::{Code, NO_STACK};
use crate::costs;
use crate::limits::{check_length, check_rows};
use crate::stacks::WeightedStacks;
use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use rustc_hash::FxHashMap;
use whycpu_pprof::{File, Label, Location, SAMPLE_TAG, STRING_TAG, Sample, ValueType};
use whycpu_profile::{
    CPU_TIME, Callers, Cost, Costs, FOLDED, Id, Import, ImportFormat, Module, Profile, Stack, StackFrame,
    Thread, Unit,
};

const DAMAGED: &str = "it is a truncated or damaged pprof file, or another protocol buffer";
/// The highest number that a field of the file has had.
const LAST_TAG: u32 = 15;
/// No table's row or sample is nearly so long. The limit bounds what one can expand to.
const MAX_FIELD_BYTES: usize = 16 << 20;
const MOST_COMMENTS: usize = 10;

/// One field of the file's outermost message.
struct Field<'a> {
    tag: u32,
    /// With its key and length.
    whole: &'a [u8],
    contents: &'a [u8],
}

/// The fields of `rest`, so that samples can be decoded one at a time. They are most of a file.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = Option<Field<'_>>> {
    fn next<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
        let start = *rest;
        let ((tag, wire_type), number) = (decode_key(rest).ok()?, decode_varint(rest).ok()?);
        let contents = match wire_type {
            WireType::Varint => &[],
            WireType::LengthDelimited if number <= MAX_FIELD_BYTES as u64 => {
                rest.split_off(..number as usize)?
            }
            _ => return None,
        };
        Some(Field { tag, whole: &start[..start.len() - rest.len()], contents })
    }
    std::iter::from_fn(move || (!rest.is_empty()).then(|| next(&mut rest)))
}

/// Whether a file may start with `head`.
pub fn begins(head: &[u8]) -> bool {
    let tags: Vec<u32> = fields(head).map_while(|field| Some(field?.tag)).collect();
    tags.iter().any(|&tag| tag > 1) && tags.len() > 1 && tags.iter().all(|&tag| tag <= LAST_TAG)
}

pub fn read(bytes: &[u8]) -> Result<Profile> {
    let file = tables(bytes)?;
    let mut reader = Reader { file: &file, code: Code::default(), frames: FxHashMap::default() };
    let cost_of = reader.costs()?;
    reader.locations()?;
    let mut stacks = WeightedStacks::default();
    let (mut sample, mut threads) = (Sample::default(), FxHashMap::default());
    // Each location of the sample before, outermost first, with the stack up to it. Samples mostly start alike.
    let mut previous: Vec<(u64, Option<Id<Stack>>)> = Vec::new();
    for field in fields(bytes).map_while(|field| field).filter(|field| field.tag == SAMPLE_TAG) {
        sample.clear();
        sample.merge(field.contents).context(DAMAGED)?;
        ensure!(sample.values.len() == cost_of.len(), "{DAMAGED}: a sample has the wrong number of values");
        ensure!(
            sample.values.iter().all(|value| value.cast_signed() >= 0),
            "it has negative values, so it is a difference; give `whycpu diff` the two profiles"
        );
        let locations = sample.locations.iter().rev();
        let shared = previous.iter().zip(locations.clone()).take_while(|((old, _), new)| old == *new).count();
        previous.truncate(shared);
        let mut stack = previous.last().and_then(|&(_, stack)| stack);
        for &location in locations.skip(shared) {
            for &frame in reader.frames.get(&location).with_context(|| lacks("location", location))? {
                stack = Some(stacks.push(stack, frame)?);
            }
            previous.push((location, stack));
        }
        let stack = stack.map_or_else(|| stacks.push(None, reader.code.bare_frame("", NO_STACK)), Ok)?;
        let labels = ["pid", "tid", "thread"].map(|key| reader.label(&sample, key));
        let thread = *threads.entry(labels).or_insert_with(|| reader.thread(labels));
        let weight: Costs = cost_of.iter().copied().zip(sample.values.iter().copied()).collect();
        stacks.add(thread, stack, &weight)?;
    }
    let mut profile = reader.finish()?;
    stacks.store(&mut profile);
    Ok(profile)
}

/// All of the file but its samples.
fn tables(bytes: &[u8]) -> Result<File> {
    let (mut file, mut rows) = (File::default(), 0);
    for field in fields(bytes) {
        match field.context(DAMAGED)? {
            Field { tag: SAMPLE_TAG, .. } => continue,
            // pprof takes any bytes for a string.
            Field { tag: STRING_TAG, contents, .. } => {
                file.strings.push(String::from_utf8_lossy(contents).into())
            }
            Field { whole, .. } => {
                file.merge(whole).context(DAMAGED)?;
                rows += whole.len() / 32;
            }
        }
        rows += 1;
        check_rows(rows, "locations, functions and names")?;
    }
    ensure!(file.strings.first().is_some_and(String::is_empty), DAMAGED);
    Ok(file)
}

fn lacks(noun: &str, id: u64) -> String {
    format!("{DAMAGED}: it lacks {noun} {id}")
}

struct Reader<'a> {
    file: &'a File,
    code: Code,
    /// By location: its function, and then those that are inlined there.
    frames: FxHashMap<u64, Vec<StackFrame>>,
}

impl<'a> Reader<'a> {
    fn string(&self, index: u64) -> Result<&'a str> {
        Ok(self.file.strings.get(index as usize).with_context(|| lacks("string", index))?)
    }

    fn cost(&self, of: &ValueType) -> Result<Cost> {
        let name = self.string(of.kind)?;
        Ok(match self.string(of.unit)? {
            "nanoseconds" => costs::cost(name, Unit::Nanoseconds),
            "bytes" => costs::cost(name, Unit::Bytes),
            "count" | "" => costs::cost(name, Unit::Count),
            unit => Cost::new(name, Unit::Count, &format!("{unit} of {name}"), &format!("{unit} of {name}")),
        })
    }

    /// Makes the table of costs, with the one that pprof shows first, and gives the cost of each value of a sample.
    fn costs(&mut self) -> Result<Vec<Id<Cost>>> {
        let (types, wanted) = (&self.file.sample_types, self.string(self.file.default_sample_type)?);
        let Some(last) = types.len().checked_sub(1) else { bail!("{DAMAGED}: it has no sample type") };
        let default = types.iter().position(|it| self.string(it.kind).is_ok_and(|kind| kind == wanted));
        let default = default.unwrap_or(last);
        let mut costs = types.iter().take(1000).map(|it| self.cost(it)).collect::<Result<Vec<_>>>()?;
        costs.get_mut(..=default).into_iter().for_each(|costs| costs.rotate_right(1));
        self.code.profile.costs = costs::table(costs)?;
        let place = |index| if index == default { 0 } else { index + usize::from(index < default) };
        Ok((0..=last).map(place).map(Id::new).collect())
    }

    fn locations(&mut self) -> Result<()> {
        let file = self.file;
        // Many rows may share one long string, and each copies it.
        let mut copied = 0;
        let mut note_copy = |texts: [&str; 2]| {
            copied += texts.iter().map(|text| text.len() as u64).sum::<u64>();
            check_length(copied)
        };
        let mut modules = FxHashMap::default();
        for mapping in &file.mappings {
            note_copy([self.string(mapping.path)?, self.string(mapping.build_id)?])?;
            // Without its calls, whycpu's folded context is a frame like any other.
            let module =
                self.code.module(Some(self.string(mapping.path)?).filter(|&it| it != FOLDED).unwrap_or(""));
            let build_id = Some(self.string(mapping.build_id)?).filter(|id| !id.is_empty());
            self.code.profile.modules[module].build_id = build_id.map(String::from);
            modules.insert(mapping.id, (module, mapping.file_offset.wrapping_sub(mapping.start)));
        }
        let functions: FxHashMap<_, _> = file.functions.iter().map(|it| (it.id, it)).collect();
        let mut rows = FxHashMap::default();
        for location in &file.locations {
            let known = modules.get(&location.mapping).copied();
            let (module, bias) = known.unwrap_or_else(|| (self.code.module(""), 0));
            let mut frames = Vec::new();
            for line in location.lines.iter().rev() {
                let function =
                    functions.get(&line.function).with_context(|| lacks("function", line.function))?;
                let name =
                    self.string(if function.name == 0 { function.system_name } else { function.name })?;
                let path = self.string(function.path)?;
                if !rows.contains_key(&(module, line.function)) {
                    note_copy([name, path])?;
                }
                if !name.is_empty() {
                    let new = || (self.code.function(module, name, 0), self.code.file(path));
                    let (function, source) = *rows.entry((module, line.function)).or_insert_with(new);
                    frames.push(self.code.frame(function, source, line.line));
                }
            }
            if frames.is_empty() {
                note_copy([&self.code.profile.modules[module].name, ""])?;
                frames.push(self.unnamed(module, bias, location));
            }
            self.frames.insert(location.id, frames);
        }
        Ok(())
    }

    /// `bias` leads from an address to its offset in the module's file.
    fn unnamed(&mut self, module: Id<Module>, bias: u64, location: &Location) -> StackFrame {
        let caveat = "Some of its addresses have no names. Where the program is, `pprof -proto` adds them.";
        if self.code.profile.caveats.is_empty() {
            self.code.profile.caveats.push(caveat.into());
        }
        let name = match &*self.code.profile.modules[module].name {
            "" => format!("{:#x}", location.address),
            name => format!("{name}+{:#x}", location.address.wrapping_add(bias)),
        };
        let function = self.code.function(module, &name, 0);
        self.code.frame(function, None, 0)
    }

    /// The text and the number of the label `key`, or zeros.
    fn label(&self, sample: &Sample, key: &str) -> (u64, u64) {
        let is_it = |label: &&Label| self.string(label.key).is_ok_and(|it| it == key);
        sample.labels.iter().find(is_it).map_or((0, 0), |label| (label.text, label.number))
    }

    fn thread(&mut self, [(_, pid), (_, tid), (name, _)]: [(u64, u64); 3]) -> Id<Thread> {
        let name = self.string(name).ok().filter(|name| !name.is_empty());
        self.code.thread(pid as u32, tid as u32, name.unwrap_or(if tid == 0 { "all threads" } else { "" }))
    }

    fn finish(mut self) -> Result<Profile> {
        let file = self.file;
        // The first mapping is the program's.
        let program = file.mappings.first().map(|mapping| self.string(mapping.path)).transpose()?;
        let program = program.filter(|path| !path.is_empty()).map(|path| self.code.module(path));
        self.code.set_executable(program);
        let comments = file.comments.iter().take(MOST_COMMENTS).map(|&it| self.string(it).map(String::from));
        let comments = comments.collect::<Result<Vec<_>>>()?;
        let period = file.period_type.as_ref().map(|it| self.cost(it)).transpose()?;
        let is_timer = period.as_ref().is_some_and(|it| it.name == CPU_TIME && it.unit == Unit::Nanoseconds);
        let mut profile = self.code.profile;
        profile.caveats.extend(comments);
        if file.drop_frames != 0 {
            profile.caveats.push("It asks pprof to hide some frames, which are shown here.".into());
        }
        profile.run.started_unix_ns = Some(file.time_nanos).filter(|&time| time > 0);
        profile.run.duration_ns = Some(file.duration_nanos).filter(|&time| time > 0);
        profile.run.import = Some(Import {
            format: ImportFormat::Pprof,
            callers: Callers::Stacks,
            is_sampled: file.period > 0 || !profile.costs.contains(&Cost::instructions()),
            has_modules: program.is_some(),
            rate_hz: 1_000_000_000u64.checked_div(file.period).filter(|_| is_timer).unwrap_or(0) as u32,
        });
        Ok(profile)
    }
}
