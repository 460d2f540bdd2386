//! Folded stacks: a line for each stack, `root;…;leaf count`.

use crate::code::{Code, NO_STACK};
use crate::stacks::WeightedStacks;
use crate::text::{lines, quote};
use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use whycpu_profile::{
    Callers, Cost, CostTable, INLINED_MARK, Id, Import, ImportFormat, KERNEL_MODULE, Profile, Stack,
    StackFrame, Unit,
};

/// A count keeps so many decimals.
const DECIMALS: u32 = 9;
/// A first line of this length may be cut off before its count.
const LONG_LINE: usize = 30_000;

/// Whether a file may start with `line`.
pub fn begins(line: &str) -> bool {
    split(line).is_some_and(|(stack, _)| !stack.is_empty())
        || line.bytes().all(|byte| byte.is_ascii_digit()) && !line.is_empty()
        || line.len() > LONG_LINE && line.contains(';') && !line.starts_with(['{', '<'])
}

pub fn read(text: &str) -> Result<Profile> {
    let (mut reader, mut counts) = (Reader::default(), FxHashMap::<Id<Stack>, u128>::default());
    let (mut all_have_two_counts, mut has_callers) = (true, false);
    for (number, line) in lines(text).filter(|(_, line)| !is_comment(line)) {
        let (stack, count) = split(line).with_context(|| {
            format!(
                "{}: a line of folded stacks ends with a count, as in `main;parse 30`",
                quote(number, line)
            )
        })?;
        all_have_two_counts = all_have_two_counts && split(stack).is_some();
        has_callers = has_callers || stack.contains(';');
        let sum = counts.entry(reader.stack(stack)?).or_default();
        *sum = sum.saturating_add(count);
    }
    ensure!(
        !(all_have_two_counts && has_callers),
        "each line has two counts, as difffolded writes them; give `whycpu diff` the two files that it compared"
    );
    let Reader { mut code, mut stacks, .. } = reader;
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    let units = (0..=DECIMALS).rev().map(|power| 10u128.pow(power));
    let unit = units.into_iter().find(|unit| counts.iter().all(|(_, count)| count % unit == 0)).unwrap_or(1);
    let thread = code.thread(0, 0, "all threads");
    for (stack, count) in counts {
        stacks.add(thread, stack, &u64::try_from(count / unit).unwrap_or(u64::MAX).into())?;
    }
    let mut profile = code.profile;
    stacks.store(&mut profile);
    profile.costs = CostTable::new(Cost::samples());
    if let factor @ 2.. = 10u128.pow(DECIMALS) / unit {
        profile.costs = CostTable::new(Cost::event("weight", Unit::Count));
        profile.caveats.push(format!("Its counts have fractions, so each is multiplied by {factor}."));
    }
    let (format, callers) = (ImportFormat::Folded, Callers::Stacks);
    profile.run.import = Some(Import { format, callers, is_sampled: true, has_modules: false, rate_hz: 0 });
    Ok(profile)
}

/// A frame's name may start with `#` too, as a private method of JavaScript does.
fn is_comment(line: &str) -> bool {
    line.starts_with('#') && (line.starts_with("# ") || split(line).is_none())
}

/// The stack of `line`, and its count in units of the last of the [`DECIMALS`].
fn split(line: &str) -> Option<(&str, u128)> {
    let (stack, count) = line.rsplit_once([' ', '\t']).unwrap_or(("", line));
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let is_number = !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
    let digits = whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(DECIMALS as usize));
    let add = |sum: u128, digit: u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    is_number.then(|| (stack.trim_ascii_end(), digits.fold(0, add)))
}

#[derive(Default)]
struct Reader<'a> {
    code: Code,
    stacks: WeightedStacks,
    frames: FxHashMap<&'a str, StackFrame>,
    /// Each frame of the line before, with the stack up to it. Lines mostly start alike, which spares looking them up.
    previous: Vec<(&'a str, Id<Stack>)>,
}

impl<'a> Reader<'a> {
    fn stack(&mut self, mut rest: &'a str) -> Result<Id<Stack>> {
        let is_next = |(frame, _): &&(&str, _)| {
            rest.strip_prefix(frame)
                .and_then(|after| after.strip_prefix(';'))
                .map(|after| rest = after)
                .is_some()
        };
        let shared = self.previous.iter().take_while(is_next).count();
        self.previous.truncate(shared);
        let mut stack = self.previous.last().map(|&(_, stack)| stack);
        for text in rest.split(';').filter(|text| !text.trim_ascii().is_empty()) {
            let frame = *self.frames.entry(text).or_insert_with(|| frame(&mut self.code, text.trim_ascii()));
            self.previous.push((text, *stack.insert(self.stacks.push(stack, frame)?)));
        }
        stack.map_or_else(|| self.stacks.push(None, self.code.bare_frame("", NO_STACK)), Ok)
    }
}

/// Flame graph tools mark the kernel's, inlined and generated functions with a suffix.
fn frame(code: &mut Code, text: &str) -> StackFrame {
    if let Some((name, path, line)) = with_source(text) {
        let (module, file) = (code.module(path), code.file(path));
        let function = code.function(module, name, 0);
        return code.frame(function, file, line);
    }
    match text.rsplit_once("_[").filter(|(name, _)| !name.is_empty()) {
        Some((name, "k]")) => code.bare_frame(KERNEL_MODULE, name),
        Some((name, "i]")) => code.bare_frame("", &format!("{name}{INLINED_MARK}")),
        Some((name, "j]")) => code.bare_frame("", name),
        _ => code.bare_frame("", text),
    }
}

/// The parts of py-spy's `name (path:line)`, which may lack the line.
fn with_source(text: &str) -> Option<(&str, &str, u64)> {
    let (name, source) = text.strip_suffix(')')?.split_once(" (")?;
    let numbered = source.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line) = numbered.or(source.ends_with(".py").then_some((source, 0)))?;
    Some((name, path, line))
}
