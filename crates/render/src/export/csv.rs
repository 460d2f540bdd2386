//! Counters as CSV: a row for each event or metric, at each place, in each period. What is unknown is empty.

use std::borrow::Cow;
use std::io::{self, Write};
use whycpu_profile::{Counters, Period, Place};

/// The first line.
pub const TITLES: &str = "period,end_ns,duration_ns,elapsed_cycles,cpu,pid,tid,thread,event,count,unit,enabled_ns,running_ns,user_only,metric,value\n";

pub(crate) fn write(counters: &Counters, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(TITLES.as_bytes())?;
    counters.intervals.iter().try_for_each(|interval| rows(counters, "interval", interval, out))?;
    counters.runs.iter().try_for_each(|run| rows(counters, "run", run, out))?;
    rows(counters, if counters.runs.is_empty() { "total" } else { "mean" }, &counters.total, out)
}

/// Writes the rows of one period, which is called `kind`.
///
/// # Errors
/// `out` fails.
pub fn rows(counters: &Counters, kind: &str, period: &Period, out: &mut dyn Write) -> io::Result<()> {
    for row in &period.rows {
        let place = match &row.place {
            Place::Total => ",,,".to_owned(),
            Place::Cpu(cpu) => format!("{cpu},,,"),
            Place::Thread { pid, tid, name } => format!(",{pid},{tid},{}", field(name)),
        };
        let lead = format!("{kind},{},{},{},{place}", period.end_ns, period.duration_ns, period.ticks);
        for (event, count) in counters.events.iter().zip(&row.counts) {
            let in_unit = |value: u64| {
                if event.scale == 1.0 { value.to_string() } else { (value as f64 * event.scale).to_string() }
            };
            let (name, value, unit) =
                (field(&event.name), count.value.map(in_unit).unwrap_or_default(), field(&event.unit));
            writeln!(
                out,
                "{lead},{name},{value},{unit},{},{},{},,",
                count.enabled_ns, count.running_ns, event.user_only
            )?;
        }
        for (metric, value) in counters.metrics.iter().zip(&row.metrics) {
            let value = value.map(|value| value.to_string()).unwrap_or_default();
            writeln!(out, "{lead},,,,,,,{},{value}", field(&metric.name))?;
        }
    }
    Ok(())
}

/// A thread chooses its own name, so that must not become a formula in a spreadsheet.
fn field(text: &str) -> Cow<'_, str> {
    let text = crate::term::neutralise(text);
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if guard.is_empty() && !text.contains([',', '"', ';']) {
        return text;
    }
    format!("\"{guard}{}\"", text.replace('"', "\"\"")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_field_of_text() {
        assert_eq!(field("cycles:u"), "cycles:u");
        assert_eq!(field("cpu/event=1,umask=2/"), "\"cpu/event=1,umask=2/\"");
        assert_eq!(field("=A1&\"x\""), "\"'=A1&\"\"x\"\"\"");
        assert!(!field("two\nlines").contains('\n'));
    }
}
