//! CPU use, throttling and gauges over time, one above the other.

use crate::term::{Column, Page, Table, duration, sparkline};
use whycpu_profile::{Profile, Sampling};

const WIDEST: usize = 50;

/// `values` in at most `width` means of neighbours.
pub(super) fn squeeze(values: &[f64], width: usize) -> Vec<f64> {
    let mean = |chunk: &[f64]| chunk.iter().sum::<f64>() / chunk.len() as f64;
    values.chunks(values.len().div_ceil(width.max(1)).max(1)).map(mean).collect()
}

/// Rounds away the noise that would make a full bar flicker, or an empty one show.
pub(super) fn bars(values: Vec<f64>, full: f64) -> String {
    sparkline(
        values
            .into_iter()
            .map(|value| (value / full * 8.0 - 0.3).max(if value > full / 200.0 { 0.1 } else { 0.0 })),
        8.0,
    )
}

pub(super) fn over_time(page: &mut Page, profile: &Profile, sampling: &Sampling, rows: usize) {
    let cores = profile.cores_by_step(&sampling.threads);
    let is_used = cores.iter().any(|&cores| cores >= super::IDLE_CORES);
    if sampling.gauges.is_empty() && (cores.len() < 3 || !is_used) {
        return;
    }
    let width = page.style().width.map_or(WIDEST, |width| width.saturating_sub(44).clamp(10, WIDEST));
    let mut table = Table::new([
        Column::text(""),
        Column::number("lowest"),
        Column::number("highest"),
        Column::number("last"),
        Column::text(""),
    ]);
    let mut row = |name: &str, values: &[Option<f64>], least_full: f64, show: &dyn Fn(f64) -> String| {
        let known = || values.iter().flatten().copied();
        let Some(last) = known().next_back() else { return };
        let (lowest, highest) = (known().fold(last, f64::min), known().fold(last, f64::max));
        let floor = lowest.min(0.0);
        let heights: Vec<f64> = values.iter().map(|value| value.map_or(0.0, |value| value - floor)).collect();
        table.row([
            name.to_owned(),
            show(lowest),
            show(highest),
            show(last),
            bars(squeeze(&heights, width), (highest - floor).max(least_full)),
        ]);
    };
    row(
        "cores",
        &cores.iter().copied().map(Some).collect::<Vec<_>>(),
        sampling.quota_cpus.unwrap_or(1.0).min(1.0),
        &|cores| format!("{cores:.2}"),
    );
    if sampling.throttled.iter().any(|&share| share > 0.0) {
        let shares: Vec<_> = sampling.throttled.iter().map(|&share| Some(f64::from(share))).collect();
        row("throttled", &shares, 1.0, &|share| format!("{:.0}%", share * 100.0));
    }
    for gauge in sampling.gauges.iter().take(rows) {
        let name = if profile.processes.len() > 1 {
            format!("{} ({})", gauge.name, gauge.pid)
        } else {
            gauge.name.clone()
        };
        row(&name, &gauge.values, f64::MIN_POSITIVE, &number);
    }
    let steps_a_bar = cores.len().div_ceil(width).max(1) as u64;
    let bar_ns = sampling.step_ns.saturating_mul(steps_a_bar);
    if let Some(bar) = sampling.triggered_ns.and_then(|time_ns| time_ns.checked_div(bar_ns)) {
        let (empty, mark) = (String::new, format!("{:>1$}", "^", (bar as usize).min(width)));
        table.row(["trigger".to_owned(), empty(), empty(), empty(), mark]);
    }
    page.section(&format!("Over time, {} a bar", duration(bar_ns)), &table);
}

fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size < 0.001 && size > 0.0) => format!("{value:.2e}"),
        size if size >= 1000.0 => format!("{value:.0}"),
        _ => ((value * 1000.0).round() / 1000.0).to_string(),
    }
}
