//! Series over time, as SVG that stretches to its box.

use crate::term::duration;
use serde::Serialize;
use std::fmt::Write;

/// More points than this would be narrower than a few pixels.
pub(super) const MOST_POINTS: usize = 400;

/// A chart's own units across its box.
const WIDTH: f64 = 1000.0;

/// What a chart tells about the place under the pointer.
#[derive(Serialize)]
pub(super) struct Readout {
    /// The times between its steps, and at both ends.
    edges: Vec<u64>,
    /// From the top down: a title, and a text for each step.
    rows: Vec<(String, Vec<String>)>,
}

/// The steps of a chart: the times in nanoseconds between them, and at both ends.
#[derive(Clone, Debug)]
pub(super) struct Steps(pub Vec<u64>);

impl Steps {
    fn start(&self) -> u64 {
        self.0.first().copied().unwrap_or(0)
    }

    fn length(&self) -> u64 {
        self.0.last().map_or(0, |end| end.saturating_sub(self.start())).max(1)
    }

    /// How far along the box `time` lies, from 0 to 1.
    pub fn part(&self, time: u64) -> f64 {
        time.saturating_sub(self.start()) as f64 / self.length() as f64
    }

    /// Where a step begins, in the chart's own units.
    pub fn x(&self, step: usize) -> f64 {
        self.0.get(step).map_or(WIDTH, |&time| (self.part(time) * WIDTH * 10.0).round() / 10.0)
    }

    /// A stepped area for each layer, the first at the back, in a box that is 100 units and `full` high.
    pub fn areas(&self, layers: &[(&str, &[f64])], full: f64) -> String {
        let mut paths = String::new();
        for (class, values) in layers {
            let _ = write!(paths, "<path class={class} d=\"M0 100");
            let tops: Vec<u8> = values
                .iter()
                .map(|value| 100 - (value / full * 100.0).ceil().clamp(0.0, 100.0) as u8)
                .collect();
            let mut end = 0;
            for run in tops.chunk_by(|a, b| a == b) {
                end += run.len();
                let _ = write!(paths, "V{}H{}", run[0], self.x(end));
            }
            paths += "V100Z\"/>";
        }
        paths
    }

    /// Puts `shapes` in a box `height` units high, and adds to `readouts` what its `rows` tell.
    pub fn chart(
        &self,
        shapes: &str,
        height: usize,
        rows: Vec<(String, Vec<String>)>,
        readouts: &mut Vec<Readout>,
    ) -> String {
        let index = readouts.len();
        readouts.push(Readout { edges: self.0.clone(), rows });
        format!(
            "<svg data-chart={index} viewBox=\"0 0 {WIDTH} {height}\" preserveAspectRatio=none role=img>{shapes}</svg>"
        )
    }

    /// At most `marks` marks at round times.
    pub fn axis(&self, marks: u64) -> String {
        let (start, length) = (self.start(), self.length());
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let step = steps.into_iter().find(|step| length / step < marks).unwrap_or(length);
        let times = (start.div_ceil(step)..).map_while(|index| index.checked_mul(step));
        let marks = times.take_while(|&time| time - start < length).map(|time| {
            let (label, part) = (if time == 0 { "0".into() } else { duration(time) }, self.part(time));
            // Near the end, a label has room only before its mark.
            let class = if part > 0.85 { " class=last" } else { "" };
            format!("<span{class} style=left:{:.2}%>{label}</span>", part * 100.0)
        });
        format!("<div class=axis>{}</div>", marks.collect::<String>())
    }
}

/// The mean of the known `values` in each of `points` equal parts of `steps`, or NaN, which draws nothing.
pub(super) fn resampled(values: impl Iterator<Item = Option<f64>>, steps: u64, points: usize) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); points];
    for (step, value) in values.take(steps as usize).enumerate() {
        if let Some(value) = value {
            let sum = &mut sums[(step as u128 * points as u128 / u128::from(steps)) as usize];
            *sum = (sum.0 + value, sum.1 + 1.0);
        }
    }
    sums.into_iter().map(|(sum, count)| sum / count).collect()
}
