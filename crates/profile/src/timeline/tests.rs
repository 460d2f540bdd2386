use crate::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn call(function: usize) -> Event {
    Event::Enter { function: Id::new(function), site: Some(5), tail: false }
}

fn traced(events: &[(u64, Event)], pauses: &[(u64, u64)], end: u64) -> Profile {
    let mut profile = Profile::default();
    let process = profile.processes.add(Process::default());
    let thread = profile.threads.add(Thread { process, tid: 1, name: "main".into() });
    let module = profile.modules.add(Module::default());
    for name in ["main", "work", "leaf"] {
        profile.functions.add(Function::new(name.into(), module, None));
    }
    let mut timeline = Timeline::default();
    let label = timeline.label("translating");
    let mut track = TrackBuilder::new(thread, false);
    events.iter().for_each(|&(time, event)| track.push(time, event));
    pauses.iter().for_each(|&(start, end)| track.span(Span { kind: SpanKind::Pause, label, start, end }));
    timeline.tracks.push(track.finish(end));
    profile.timeline = Some(timeline);
    profile.derive_contexts_from_timeline();
    profile
}

fn totals(profile: &Profile) -> Vec<(u64, u64, u64)> {
    profile.sums().function_totals().iter().map(|total| (total.own, total.inclusive, total.calls)).collect()
}

#[test]
fn pauses_are_left_out_of_costs_and_durations() {
    let events = [(0, call(0)), (10, call(1)), (110, Event::Leave), (120, Event::Leave)];
    let profile = traced(&events, &[(20, 60), (50, 90)], 120);
    assert_eq!(totals(&profile), [(20, 50, 1), (30, 30, 1), (0, 0, 0)]);
    let longest: Vec<_> = profile.durations().iter().map(|of| of.as_ref().map(|of| of.longest)).collect();
    assert_eq!(longest, [Some(50), Some(30), None]);
}

#[test]
fn calls_cut_by_a_gap_or_the_end_have_no_duration() {
    let events = [(0, call(0)), (10, call(1)), (500, Event::Gap), (500, Event::Inside(Id::new(0)))];
    let profile = traced(&events, &[], 507);
    assert_eq!(totals(&profile), [(17, 17, 1), (0, 0, 1), (0, 0, 0)]);
    assert_eq!(profile.durations(), [None, None, None]);
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let calls = (1..=200).map(|n| [(n * 10_000, call(2)), (n * 10_000 + n * 10, Event::Leave)]);
    let profile = traced(&calls.flatten().collect::<Vec<_>>(), &[], 0);
    let leaf = profile.durations()[2].as_ref().unwrap();
    assert_eq!((leaf.whole_calls, leaf.median, leaf.p99, leaf.longest), (200, 1000, 1980, 2000));
    let starts: Vec<u64> = leaf.slowest.iter().map(|slow| slow.call.start).collect();
    assert_eq!(starts, [2_000_000, 1_990_000, 1_980_000]);
}

#[test]
fn recursion_counts_every_call_and_its_time_once() {
    let events = [(0, call(1)), (1, call(1)), (2, call(1)), (3, Event::Leave), (4, Event::Leave)];
    assert_eq!(totals(&traced(&events, &[], 5))[1], (5, 5, 3));
}

#[test]
fn slow_calls_in_a_row_each_keep_their_caller_and_their_parts() {
    let mut events = vec![(0, call(0))];
    for (start, in_leaf) in [(10, 1), (20, 1), (30, 1), (100, 900), (2000, 500)] {
        let end = start + in_leaf;
        events.extend([(start, call(1)), (start, call(2)), (end, Event::Leave), (end, Event::Leave)]);
    }
    let profile = traced(&events, &[], 3000);
    let found = profile.timeline.as_ref().unwrap().breakdowns.iter().map(|it| {
        let parts: Vec<_> = it.parts.iter().map(|part| (part.name.as_str(), part.time)).collect();
        (it.caller.as_deref().unwrap(), it.function.as_deref().unwrap(), parts)
    });
    let expected = [900, 500].map(|time| ("main", "work", vec![("leaf", time)]));
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn any_events_make_a_sound_capture(
        events in prop::collection::vec((0..5000u64, 0..7usize), 0..60),
        pauses in prop::collection::vec((0..5000u64, 0..5000u64), 0..4),
    ) {
        let kinds = [call(0), call(1), call(2), Event::Inside(Id::new(1)), Event::Leave, Event::Leave, Event::Gap];
        let events: Vec<_> = events.into_iter().map(|(time, kind)| (time, kinds[kind])).collect();
        let profile = traced(&events, &pauses, 0);
        prop_assert_eq!(capture::decode(&capture::encode(&profile).unwrap()), Ok(profile.clone()));
        let calls = profile.timeline.as_ref().unwrap().tracks[0].calls();
        let outermost: u64 = calls.filter(|call| call.depth == 0).map(|call| call.duration).sum();
        prop_assert_eq!(outermost, profile.total_cost());
    }
}
