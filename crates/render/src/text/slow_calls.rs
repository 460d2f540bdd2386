//! The slowest calls of a trace, each with the parts that account for its time.

use super::trace::moment;
use crate::term::{Cell, Column, Table, UNKNOWN, counted, duration, grouped, share, shorten};
use whycpu_profile::{Breakdown, Outlier, Profile, TimePart, TimePartKind, Trigger};

/// The columns that a name gets in a sentence.
const NAME_WIDTH: usize = 60;

/// What fired `trigger`, and if that was slow, where its time went.
pub(super) fn trigger_sentence(
    profile: &Profile,
    trigger: &Trigger,
    breakdown: Option<&Breakdown>,
) -> String {
    let when = moment(profile, trigger.time);
    let Some(time) = trigger.duration else {
        return format!("{} began at {when}, which ended the recording.", trigger.name);
    };
    let name = shorten(breakdown.and_then(|it| it.function.as_ref()).unwrap_or(&trigger.name), NAME_WIDTH);
    let median = breakdown.and_then(|it| it.median).filter(|&median| median < time);
    let median =
        median.map(|median| format!(", against a median of {},", duration(median))).unwrap_or_default();
    let call = call_with(&name, breakdown.and_then(|it| it.arguments.as_deref()), None);
    let cause = breakdown.and_then(|it| cause(&it.parts, time)).unwrap_or_default();
    format!("{call} took {}{median} and ended the recording at {when}.{cause}", duration(time))
}

/// Follows the longest part of the longest part, as far as that leads.
fn cause(parts: &[TimePart], whole: u64) -> Option<String> {
    let path: Vec<&TimePart> =
        parts.iter().zip(0..).take_while(|(part, level)| part.level == *level).map(|it| it.0).collect();
    // A system call says more than that the thread waited in it.
    let end =
        path.iter().position(|part| part.kind == TimePartKind::SystemCall).or(path.len().checked_sub(1))?;
    let (first, last) = (path[0], path[end]);
    let under = (end > 0 && first.kind == TimePartKind::Call)
        .then(|| format!(", under {}", shorten(&first.name, NAME_WIDTH)));
    let what = match last.kind {
        TimePartKind::OwnCode if end > 0 => {
            format!("the own code of {}", shorten(&path[end - 1].name, NAME_WIDTH))
        }
        TimePartKind::OwnCode => "its own code".to_owned(),
        TimePartKind::Call => shorten(&last.name, NAME_WIDTH).into_owned(),
        TimePartKind::OffCpu => format!("time off the CPU, {}", last.name),
        _ => label(last),
    };
    let under = under.filter(|_| end > 1 || last.kind != TimePartKind::OwnCode).unwrap_or_default();
    Some(format!(" {} of that went to {what}{under}.", share(last.time, whole)))
}

/// `handle(700) = 3`, as far as that is known. The arguments take the place of any types in the `name`.
pub(crate) fn call_with(name: &str, arguments: Option<&str>, result: Option<&str>) -> String {
    let call = arguments
        .map_or_else(|| name.to_owned(), |arguments| format!("{}({arguments})", without_parameters(name)));
    result.into_iter().fold(call, |call, result| format!("{call} = {result}"))
}

/// A C++ `name` without its list of parameters and what follows that.
fn without_parameters(name: &str) -> &str {
    let Some(end) = name.rfind(')').filter(|&end| matches!(name.as_bytes().get(end + 1), None | Some(b' ')))
    else {
        return name;
    };
    let mut depth = 0;
    let is_opening = |&(_, byte): &(usize, u8)| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    };
    name.bytes().enumerate().take(end + 1).rev().find(is_opening).map_or(name, |(start, _)| &name[..start])
}

fn label(part: &TimePart) -> String {
    let times = if part.count > 1 { format!(", {} times", grouped(part.count)) } else { String::new() };
    match part.kind {
        TimePartKind::Call => format!("{}{times}", part.name),
        TimePartKind::Chain => format!("{} more calls, one inside the other", part.count),
        TimePartKind::SystemCall => format!("system call {}{times}", part.name),
        TimePartKind::PageFaults => counted(part.count, "page fault"),
        TimePartKind::OffCpu => format!("off the CPU, {}{times}", part.name),
        TimePartKind::OwnCode => "own code".to_owned(),
        TimePartKind::Others => counted(part.count, "shorter part"),
    }
}

/// A table of slow calls.
pub(super) struct SlowCalls<'a> {
    profile: &'a Profile,
    pub table: Table,
}

impl<'a> SlowCalls<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let numbers = ["took", "median", "began", "tid"].map(Column::number);
        let names = [Column::name("function"), Column::name("caller").optional()];
        Self { profile, table: Table::new(numbers.into_iter().chain(names)) }
    }

    pub fn add_outlier(&mut self, outlier: &Outlier) {
        let (Outlier { thread, call, median }, profile) = (*outlier, self.profile);
        let name = |function| profile.functions[function].name.clone();
        let bare = Breakdown {
            tid: profile.threads[thread].tid,
            start: call.start,
            end: call.end,
            function: None,
            caller: call.caller.map(name),
            median: Some(median),
            arguments: None,
            result: None,
            parts: Vec::new(),
        };
        self.add(&name(call.function), call.duration, profile.breakdown_of(outlier).unwrap_or(&bare));
    }

    /// Adds the call or region `name`, which took `time`.
    pub fn add(&mut self, name: &str, time: u64, call: &Breakdown) {
        let began = Cell::moment(moment(self.profile, call.start), call.start..call.end);
        let name = call_with(name, call.arguments.as_deref(), call.result.as_deref());
        let caller = call.caller.clone().unwrap_or(UNKNOWN.into());
        self.row(time, call.median, began, [call.tid.to_string(), name, caller]);
        for part in &call.parts {
            let began = Cell::moment(
                format!("+{}", duration(part.during.start.saturating_sub(call.start))),
                part.during.clone(),
            );
            let indented = format!("{}{}", "· ".repeat(part.level.min(40) as usize + 1), label(part));
            self.row(part.time, part.median, began, [String::new(), indented, String::new()]);
        }
    }

    fn row(&mut self, time: u64, median: Option<u64>, began: Cell, rest: [String; 3]) {
        let times = [duration(time), median.map(duration).unwrap_or_default()].map(Cell::from);
        self.table.row(times.into_iter().chain([began]).chain(rest.map(Cell::from)));
    }
}

#[cfg(test)]
mod tests {
    use super::call_with;

    #[test]
    fn arguments_take_the_place_of_a_name_s_parameters() {
        for (name, expected) in [
            ("handle", "handle(7) = 3"),
            ("A::f(int, void (*)(int)) const", "A::f(7) = 3"),
            ("A::operator()(int)", "A::operator()(7) = 3"),
            ("main.(*T).run", "main.(*T).run(7) = 3"),
        ] {
            assert_eq!(call_with(name, Some("7"), Some("3")), expected);
        }
    }
}
