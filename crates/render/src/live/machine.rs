//! The list of processes.

use super::{Window, lines_of, row_tone};
use crate::term::{Cell, Column, Page, Table, Tone, counted, grouped};
use whycpu_profile::{MachineLoad, ProcessLoad};

/// Fewer cores than this round to 0.0%.
const IDLE_CORES: f64 = 0.0005;

/// The machine's load and its busiest processes, of which the one at index `selected` is marked.
pub fn machine(load: &MachineLoad, selected: Option<usize>, window: Window) -> Vec<String> {
    let mut page = Page::new(window.style);
    page.line(Tone::Strong, &summary(load));
    page.gap();
    let mut lines = lines_of(page);

    let numbers = ["pid", "cpu", "throttled", "quota"].map(Column::number);
    let details = [Column::number("threads").optional(), Column::number("time").optional()];
    let texts = [Column::text("name"), Column::text("command").optional()];
    let mut table = Table::new(numbers.into_iter().chain(details).chain(texts));
    for (index, process) in load.processes.iter().enumerate() {
        let cell =
            |text: String| Cell::new(row_tone(selected == Some(index), process.cores < IDLE_CORES), text);
        let seconds = process.total_ns / 1_000_000_000;
        // Padding keeps the columns still from one frame to the next.
        table.row([
            cell(format!("{:7}", process.pid)),
            cell(format!("{:5.1}%", process.cores * 100.0)),
            throttled(process),
            cell(process.quota_cpus.map_or(String::new(), |cpus| format!("{cpus:.2}"))),
            cell(grouped(process.threads.into())),
            cell(format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)),
            cell(format!("{:15.15}", process.name)),
            cell(process.command.clone()),
        ]);
    }
    lines.extend(window.list(&table, selected, window.height.saturating_sub(lines.len())));
    lines
}

fn summary(load: &MachineLoad) -> String {
    let cpus = counted(load.cpus.into(), "CPU");
    let mut text = load.busy.map_or(cpus.clone(), |cores| format!("{cores:.1} of {cpus} busy"));
    if let Some(cores) = load.stolen.filter(|&cores| cores >= 0.05) {
        text += &format!(", {cores:.1} taken by the hypervisor");
    }
    let throttled = load.processes.iter().filter(|process| process.throttled > Some(0.0)).count();
    let throttled = if throttled == 0 { "none".to_owned() } else { grouped(throttled as u64) };
    format!(
        "{text}; {}, {throttled} of those shown throttled.",
        counted(load.process_count as u64, "process")
    )
}

fn throttled(process: &ProcessLoad) -> Cell {
    let tone = if process.throttled > Some(0.0) { Tone::Bad } else { Tone::Faint };
    Cell::new(tone, process.throttled.map_or(String::new(), |share| format!("{:.0}%", share * 100.0)))
}
