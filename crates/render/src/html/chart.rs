//! Series over time, as SVG that stretches to its box.

use crate::term::duration;
use std::fmt::Write;

/// More points than this would be narrower than a few pixels.
pub(super) const MOST_POINTS: usize = 400;

/// A stepped area for each layer, the first at the back, in a box `width` steps wide and `full` high.
pub(super) fn areas(layers: &[(&str, &[f64])], width: f64, full: f64) -> String {
    let mut svg = format!("<svg viewBox=\"0 0 {width:.2} 100\" preserveAspectRatio=none aria-hidden=true>");
    for (class, values) in layers {
        let _ = write!(svg, "<path class={class} d=\"M0 100");
        let tops: Vec<u8> =
            values.iter().map(|value| 100 - (value / full * 100.0).ceil().clamp(0.0, 100.0) as u8).collect();
        for run in tops.chunk_by(|a, b| a == b) {
            let _ = write!(svg, "V{}h{}", run[0], run.len());
        }
        svg += "h1V100Z\"/>";
    }
    svg + "</svg>"
}

/// At most `marks` marks at round times, along a box that stands for `length_ns`.
pub(super) fn axis(length_ns: u64, marks: u64) -> String {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let step = steps.into_iter().find(|step| length_ns / step < marks).unwrap_or(length_ns);
    let marks = (0..length_ns.div_ceil(step))
        .map(|index| index * step)
        .filter(|time| *time < length_ns - length_ns / marks / 2);
    let marks = marks.map(|time| {
        let label = if time == 0 { "0".into() } else { duration(time) };
        format!("<span style=left:{:.2}%>{label}</span>", time as f64 / length_ns as f64 * 100.0)
    });
    format!("<div class=axis>{}</div>", marks.collect::<String>())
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
