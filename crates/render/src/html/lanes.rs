//! Each thread's use of the CPU over time, with throttling and gauges below.

use super::chart::{self, MOST_POINTS, Readout, Steps};
use super::safe;
use crate::rank::largest;
use crate::term::{UNKNOWN, counted, neutralise, percent, shorten};
use whycpu_profile::{Id, Profile, Sampling, Thread};

const MOST_LANES: usize = 100;
/// Where there are no steps, a point stands for at least this many samples of a busy thread.
const SAMPLES_A_POINT: u64 = 20;

/// A thread's time in each point, in nanoseconds: all of it, and the part in user mode.
type Lane = [Vec<f64>; 2];

/// The points of a lane, each as long as some whole steps.
#[derive(Clone, Copy)]
struct Grid {
    points: usize,
    point_ns: u64,
    steps_a_point: u64,
    /// The length of a lane in points. The last one is seldom whole.
    width: f64,
}

pub(super) fn draw(profile: &Profile, readouts: &mut Vec<Readout>) -> String {
    let Some(sampling) = &profile.sampling else { return String::new() };
    let last_sample = sampling.samples.last().map_or(0, |last| last.time_us.saturating_mul(1000));
    let length_ns = profile.run.duration_ns.unwrap_or(0).max(last_sample);
    let Some(grid) = Grid::of(sampling, length_ns) else { return String::new() };
    let Usage { all, busy, dearest } = Usage::of(profile, sampling, grid);
    if busy == 0 {
        return String::new();
    }
    let mut rows = Rows { grid, steps: grid.steps(length_ns), readouts, html: String::new() };
    if busy > 1 {
        let peak = grid.cpus(&all[0]).into_iter().fold(0.0, f64::max);
        let cpus = (peak - 0.1).ceil().max(1.0);
        let label = format!("<span>All threads <i>to {}</i></span>", counted(cpus as u64, "CPU"));
        rows.add_usage("All threads", &label, &all, cpus);
    }
    rows.add_others(sampling);
    for (id, lane) in &dearest {
        let thread = &profile.threads[*id];
        let (index, name, tid) = (id.index(), safe(&thread.name), thread.tid);
        let activity = sampling.threads.iter().find(|activity| activity.thread == *id);
        let entry =
            safe(&shorten(activity.and_then(|activity| activity.entry.as_deref()).unwrap_or_default(), 30));
        let label = format!("<button type=button data-thread={index}>{name} <i>{tid} {entry}</i></button>");
        rows.add_usage(&format!("{} {tid}", thread.name), &label, lane, 1.0);
    }
    let (idle, hidden) = (profile.threads.len() - busy, busy - dearest.len());
    let notes =
        [(hidden, "less busy thread"), (idle, "idle thread")].into_iter().filter(|(count, _)| *count > 0);
    let notes: String = notes
        .map(|(count, noun)| format!("<span>{} not shown</span>", counted(count as u64, noun)))
        .collect();
    let trigger = sampling
        .triggered_ns
        .map(|at| format!("<i class=trigger style=left:{:.2}%></i>", rows.steps.part(at) * 100.0));
    let keys = [
        ("user", true),
        ("kernel", all[0] != all[1]),
        ("throttled", is_throttled(sampling)),
        ("trigger", trigger.is_some()),
    ];
    let keys: String = keys
        .iter()
        .filter(|(_, used)| *used)
        .map(|(key, _)| format!("<span class=\"key {key}\">{key}</span>"))
        .collect();
    format!(
        "<section id=lanes data-length={length_ns}><div class=bar><h2>CPU over time</h2><div class=legend>{keys}{notes}</div></div>\n\
         <div class=lanes tabindex=0><div class=rows>{}<div class=overlay>{}<i class=span hidden></i></div></div></div>{}</section>\n",
        rows.html,
        trigger.unwrap_or_default(),
        rows.steps.axis(10),
    )
}

impl Grid {
    fn of(sampling: &Sampling, length_ns: u64) -> Option<Self> {
        let step_ns = match sampling.step_ns {
            0 => (SAMPLES_A_POINT * 1_000_000_000).checked_div(sampling.rate_hz.into())?,
            step_ns => step_ns,
        };
        // A last step that has barely begun would look like a sudden rest.
        let steps = length_ns.saturating_sub(step_ns / 10).div_ceil(step_ns).max(1);
        let steps_a_point = steps.div_ceil(MOST_POINTS as u64);
        let (points, point_ns) =
            (steps.div_ceil(steps_a_point) as usize, step_ns.saturating_mul(steps_a_point));
        let width = length_ns as f64 / point_ns as f64;
        (length_ns > 0).then_some(Self { points, point_ns, steps_a_point, width })
    }

    fn steps(self, length_ns: u64) -> Steps {
        Steps((0..self.points as u64).map(|point| point * self.point_ns).chain([length_ns]).collect())
    }

    /// The CPUs in use at each point, from the `times` there.
    fn cpus(self, times: &[f64]) -> Vec<f64> {
        let length = |point: usize| if point + 1 < self.points { 1.0 } else { self.width - point as f64 };
        times.iter().enumerate().map(|(point, time)| time / length(point) / self.point_ns as f64).collect()
    }
}

/// The lanes that are drawn. There may be a hundred thousand threads, so the others get none.
struct Usage {
    all: Lane,
    /// How many threads used any CPU.
    busy: usize,
    dearest: Vec<(Id<Thread>, Lane)>,
}

impl Usage {
    fn of(profile: &Profile, sampling: &Sampling, grid: Grid) -> Self {
        let mut totals = vec![0.0; profile.threads.len()];
        each_time(profile, sampling, grid, |thread, _, [time, _]| totals[thread] += time);
        let busy = || (0..totals.len()).filter(|&thread| totals[thread] > 0.0);
        let blank = || [0, 1].map(|_| vec![0.0; grid.points]);
        let dearest = largest(busy(), MOST_LANES, |&thread| totals[thread] as u64).into_iter();
        let dearest = dearest.map(|thread| (Id::new(thread), blank())).collect();
        let mut usage = Self { all: blank(), busy: busy().count(), dearest };
        let mut place = vec![usize::MAX; totals.len()];
        usage.dearest.iter().enumerate().for_each(|(index, (thread, _))| place[thread.index()] = index);
        each_time(profile, sampling, grid, |thread, point, times| {
            let own = usage.dearest.get_mut(place[thread]).map(|(_, lane)| lane);
            for (layer, time) in
                own.into_iter().chain([&mut usage.all]).flat_map(|lane| lane.iter_mut().zip(times))
            {
                layer[(point as usize).min(grid.points - 1)] += time;
            }
        });
        usage
    }
}

/// Gives `add` each thread's times at each point: the measured ones, or else those that its samples stand for.
fn each_time(profile: &Profile, sampling: &Sampling, grid: Grid, mut add: impl FnMut(usize, u64, [f64; 2])) {
    for activity in &sampling.threads {
        for usage in &activity.usage {
            let [user, kernel] = [usage.user_us, usage.kernel_us].map(|us| f64::from(us) * 1e3);
            add(activity.thread.index(), u64::from(usage.step) / grid.steps_a_point, [user + kernel, user]);
        }
    }
    if sampling.threads.iter().all(|activity| activity.usage.is_empty()) && sampling.rate_hz > 0 {
        let period = 1e9 / f64::from(sampling.rate_hz);
        for sample in sampling.samples.iter().filter(|sample| sample.weight.default_cost() > 0) {
            let context = &profile.contexts[sample.context];
            let in_kernel = profile.is_in_kernel(context.function);
            let point = sample.time_us.saturating_mul(1000) / grid.point_ns;
            add(context.thread.index(), point, [period, if in_kernel { 0.0 } else { period }]);
        }
    }
}

fn is_throttled(sampling: &Sampling) -> bool {
    sampling.throttled.iter().any(|share| *share > 0.0)
}

/// The lanes as HTML, under construction.
struct Rows<'a> {
    grid: Grid,
    steps: Steps,
    readouts: &'a mut Vec<Readout>,
    html: String,
}

impl Rows<'_> {
    /// `label` and `figure` are HTML, and stand before the chart.
    fn add(&mut self, title: &str, label: &str, figure: &str, areas: &str, texts: Vec<String>) {
        let chart = self.steps.chart(areas, 100, vec![(neutralise(title).into(), texts)], self.readouts);
        self.html += &format!("<div class=lane>{label}<b>{figure}</b>{chart}</div>\n");
    }

    fn add_usage(&mut self, title: &str, label: &str, lane: &Lane, cpus: f64) {
        let [all, user] = lane.each_ref().map(|times| self.grid.cpus(times));
        let text = |(all, user): (&f64, &f64)| match all > user {
            true => format!("{} of a CPU, {} in the kernel", percent(*all), percent(all - user)),
            false => format!("{} of a CPU", percent(*all)),
        };
        let mean = percent(lane[0].iter().sum::<f64>() / self.grid.point_ns as f64 / self.grid.width);
        let areas = self.steps.areas(&[("kernel", &all), ("user", &user)], cpus);
        self.add(title, label, &safe(&mean), &areas, all.iter().zip(&user).map(text).collect());
    }

    /// Throttling and gauges.
    fn add_others(&mut self, sampling: &Sampling) {
        let (points, steps) =
            (self.grid.points, self.grid.steps_a_point.saturating_mul(self.grid.points as u64));
        if is_throttled(sampling) {
            let shares =
                chart::resampled(sampling.throttled.iter().map(|&it| Some(it.into())), steps, points);
            let areas = self.steps.areas(&[("throttled", &shares)], 1.0);
            let texts = shares.iter().map(|&share| format!("{} of the time", percent(share)));
            self.add("Throttled", "<span>Throttled</span>", "", &areas, texts.collect());
        }
        for gauge in sampling.gauges.iter().take(MOST_LANES) {
            let values = chart::resampled(gauge.values.iter().copied(), steps, points);
            let peak = gauge.values.iter().flatten().fold(0.0, |peak: f64, value| peak.max(*value));
            let label = format!("<span>{} <i>to {}</i></span>", safe(&gauge.name), peak as f32);
            let texts =
                values.iter().map(|&it| if it.is_nan() { UNKNOWN.into() } else { (it as f32).to_string() });
            self.add(
                &gauge.name,
                &label,
                "",
                &self.steps.areas(&[("series", &values)], peak),
                texts.collect(),
            );
        }
    }
}
