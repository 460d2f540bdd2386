use super::*;
use crate::packet::{Ip, Outcomes, Packet};
use crate::{Config, Encoder, Trace};
use proptest::prelude::*;

const BASE: u64 = 0x1000;

struct Flat<'a>(&'a [u8]);

impl Code for Flat<'_> {
    fn range_at(&self, _: u32, _: u64) -> CodeRange<'_> {
        CodeRange { routine: 0, start: BASE, bytes: self.0, end: None }
    }
}

fn events(code: &[u8], trace: &Trace, threads: usize, wants_runs: bool) -> (Vec<Event>, Totals) {
    let (code, mut all) = (Flat(code), Vec::new());
    let mut decoder = Decoder::new(&code, threads, Wants { runs: wants_runs, executions: true });
    let keep = |_, events: &[Event], _| {
        all.extend_from_slice(events);
        Ok::<_, ()>(())
    };
    decoder.decode(std::slice::from_ref(trace), keep).unwrap();
    (all, decoder.finish())
}

/// The offsets of the instructions that ran, with errors and notes in between.
fn story_on(cpu: Option<&str>, code: &[u8], packets: &[Packet]) -> String {
    let mut bytes = Vec::new();
    [Packet::Psb, Packet::PsbEnd].iter().chain(packets).for_each(|packet| packet.write(&mut bytes));
    let trace = Trace::new(&bytes, Config { cpu: cpu.map(|cpu| cpu.parse().unwrap()), ..Config::default() });
    let flat = Flat(code);
    let words = events(code, &trace, 1, true).0.into_iter().flat_map(|event| match event {
        Event::Run(run) => run.decode(&flat).map(|it| (it.address - BASE).to_string()).collect(),
        Event::Error { cause, .. } => vec![format!("{cause:?}")],
        Event::Note(Note::Packet(packet)) => vec![format!("[{packet}]")],
        Event::Note(note) => vec![format!("{note:?}")],
        _ => vec![],
    });
    words.collect::<Vec<_>>().join(" ")
}

fn story(code: &[u8], packets: &[Packet]) -> String {
    story_on(None, code, packets)
}

fn at(offset: u64) -> Ip {
    Ip::Full(BASE + offset)
}

fn tnt(outcomes: &str) -> Packet {
    let bits = outcomes.bytes().fold(0, |bits, outcome| bits << 1 | u64::from(outcome == b'!'));
    Packet::Tnt(Outcomes { bits, count: outcomes.len() as u8 })
}

use Packet::{Fup, Ovf, Psb, PsbEnd, Tip, TipPgd, TipPge};
const OFF: Packet = TipPgd(Ip::Suppressed);
const NOPS: [u8; 8] = [0x90; 8];
/// 0: call rax; 2: jz 2; 4: syscall; 6: ret
const CALLER: [u8; 7] = [0xff, 0xd0, 0x74, 0xfe, 0x0f, 0x05, 0xc3];

#[test]
fn a_return_is_compressed_or_not_and_a_target_may_be_deferred() {
    assert_eq!(story(&CALLER, &[TipPge(at(0)), Tip(at(6)), tnt("!!."), OFF]), "0 6 2 2 4");
    assert_eq!(story(&CALLER, &[TipPge(at(0)), Tip(at(6)), Tip(at(2)), tnt("."), OFF]), "0 6 2 4");
    assert_eq!(story(&CALLER, &[TipPge(at(0)), tnt("!."), Packet::Mtc(1), Tip(at(6)), OFF]), "0 6 2 4");
}

#[test]
fn decoding_resumes_at_the_next_address() {
    assert_eq!(story(&CALLER, &[TipPge(at(2)), Tip(at(4)), OFF]), "2 Mismatch 4");
    assert_eq!(story(&CALLER, &[TipPge(at(6)), tnt("!"), tnt(".."), Tip(at(4)), OFF]), "6 BadReturn 4");
    assert!(
        story(&[0xeb, 0xfe, 0xc3], &[TipPge(at(0)), tnt("!"), Tip(at(2)), OFF]).ends_with("0 EndlessLoop 2")
    );
}

#[test]
fn returns_survive_an_interrupt_in_missing_code() {
    let interrupt = [Fup(at(6)), Tip(at(900)), tnt("!.!"), Tip(at(6))];
    let packets = [&[TipPge(at(0)), Tip(at(6))], &interrupt[..], &[tnt("!."), OFF]].concat();
    assert_eq!(story(&CALLER, &packets), "0 NoCode 6 2 4");
}

#[test]
fn operand_sizes_follow_the_mode() {
    let code = [0xb8, 0x90, 0x90, 0x90, 0x90, 0x48, 0x90, 0xeb, 0x00, 0xc3];
    let run = |long, default_32| {
        story(&code, &[Packet::ModeExec { long, default_32, interrupts: false }, TipPge(at(0)), OFF])
    };
    assert_eq!(
        [run(true, false), run(false, true), run(false, false)],
        ["0 5 7 9", "0 5 6 7 9", "0 3 4 5 6 7 9"]
    );
}

#[test]
fn instructions_with_apx_prefixes_have_their_length() {
    let add = [0xd5, 0x18, 0x01, 0xc0];
    let add_immediate = [0x62, 0xf4, 0xfc, 0x18, 0x83, 0xc0, 0x01];
    let code = [&add[..], &add_immediate, &[0xd5, 0, 0xa1], &[0; 8], &[0xc3]].concat();
    assert_eq!(story(&code, &[TipPge(at(0)), Tip(at(22)), OFF]), "0 4 11 22");
}

#[test]
fn notes_appear_where_they_happened() {
    let [begin, abort] = [true, false].map(|inside| Packet::ModeTsx { inside, aborted: !inside });
    let packets = [TipPge(at(0)), begin, Fup(at(1)), abort, Fup(at(3)), Tip(at(6)), Fup(at(7)), OFF];
    assert_eq!(story(&NOPS, &packets), "0 Transaction 1 2 Aborted 6");
    let write = Packet::Ptw { payload: 7, wide: false, has_ip: false };
    assert_eq!(story(&[0x90, 0xf3, 0x0f, 0xae, 0xe0, 0xc3], &[TipPge(at(0)), write, OFF]), "0 1 [ptw 0x7] 5");
}

#[test]
fn errata_around_headers_and_overflows_are_no_errors() {
    let run = |packets: &[Packet]| story(&NOPS, &[packets, &[Fup(at(5)), OFF]].concat());
    assert_eq!(run(&[Psb, Fup(at(4)), PsbEnd, TipPge(at(4))]), "4", "BDM70");
    assert_eq!(run(&[TipPge(at(0)), Ovf, Fup(at(4))]), "Overflow 4");
    assert_eq!(run(&[TipPge(at(0)), Ovf, Tip(at(4))]), "Overflow 4", "SKD010");
    assert_eq!(run(&[TipPge(at(0)), Ovf, OFF, TipPge(at(4))]), "Overflow 4", "APL11");
    assert_eq!(run(&[TipPge(at(0)), Ovf, Fup(at(1)), TipPge(at(4))]), "Overflow 4", "APL12");
}

#[test]
fn errata_that_could_hide_a_fault_need_their_processor() {
    let abort = [TipPge(at(2)), tnt("!"), Packet::ModeTsx { inside: false, aborted: true }, Fup(at(4)), OFF];
    assert_eq!(story_on(Some("6/61"), &CALLER, &abort), "2 Aborted", "BDM64");
    assert_eq!(story(&CALLER, &abort), "2 2 Mismatch Aborted");
    let launch = [TipPge(at(0)), Fup(at(0)), OFF];
    assert_eq!(
        [Some("6/94"), None].map(|cpu| story_on(cpu, &[0x0f, 0x01, 0xc2], &launch)),
        ["0", ""],
        "SKD022"
    );
}

/// 0: call 7; 5: jmp 0; 7: jz 7; 9: ret
const LOOPS: [u8; 10] = [0xe8, 2, 0, 0, 0, 0xeb, 0xf9, 0x74, 0xfe, 0xc3];

#[test]
fn threads_and_pieces_change_nothing() {
    let (mut encoder, mut instructions) = (Encoder::default(), 0);
    encoder.enable(BASE);
    for round in 0..60_000 {
        encoder.call(BASE + 5);
        for _ in 0..round % 13 {
            encoder.conditional(true);
            encoder.reached(BASE + 7);
        }
        encoder.conditional(false);
        encoder.ret(BASE + 5);
        instructions += 4 + round % 13;
    }
    encoder.interrupt(BASE);
    let bytes = encoder.take();
    let whole = Trace::new(&bytes, Config::default());
    assert!(whole.chunks().len() > 3);
    let (found, totals) = events(&LOOPS, &whole, 1, false);
    assert_eq!((totals.calls, totals.returns), (60_000, 60_000));
    assert_eq!(totals.executions.iter().map(|(_, count)| count).sum::<u64>(), instructions);
    let mut pieces = Trace::default();
    bytes.chunks(10_007).for_each(|piece| pieces.append(piece));
    assert!(events(&LOOPS, &pieces, 3, false) == (found, totals));
}

#[test]
fn a_trace_without_seams_arrives_in_bounded_batches() {
    let mut bytes = Vec::new();
    [Psb, Fup(at(0)), PsbEnd].iter().for_each(|packet| packet.write(&mut bytes));
    (0..200_000).for_each(|_| tnt(".!.!.!").write(&mut bytes));
    let (code, mut largest) = (Flat(&LOOPS), 0);
    let mut decoder = Decoder::new(&code, 1, Wants::default());
    let measure = |_, events: &[Event], _| {
        largest = events.len().max(largest);
        Ok::<_, ()>(())
    };
    decoder.decode(&[Trace::new(&bytes, Config::default())], measure).unwrap();
    assert_eq!(decoder.finish().returns, 600_000);
    assert!(largest < cursor::MAX_EVENTS + 100);
}

#[test]
fn a_return_may_be_compressed_across_a_seam() {
    let mode = Packet::ModeExec { long: true, default_32: false, interrupts: false };
    let mut bytes = Vec::new();
    for _ in 0..3 {
        let start = if bytes.is_empty() { 0 } else { 7 };
        [Psb, mode, Fup(at(start)), PsbEnd].iter().for_each(|packet| packet.write(&mut bytes));
        (0..20_000).for_each(|_| tnt("!").write(&mut bytes));
    }
    tnt(".!").write(&mut bytes);
    let (found, totals) = events(&LOOPS, &Trace::new(&bytes, Config::default()), 2, false);
    assert!(matches!(found.last(), Some(Event::Branch(last)) if last.to().address == BASE + 5));
    assert_eq!(totals.returns, 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn events_count_what_the_blocks_count(code: Vec<u8>, noise: Vec<(u8, u8)>) {
        let mut bytes = Vec::new();
        for (kind, value) in [(0, 0), (1, 0)].into_iter().chain(noise) {
            let ip = at(u64::from(value) % 100);
            let outcomes = Packet::Tnt(Outcomes { bits: u64::from(value & 7), count: 3 });
            let choices = [Psb, PsbEnd, Tip(ip), Tip(ip), TipPge(ip), TipPgd(ip), Fup(ip), Ovf, outcomes];
            choices[usize::from(kind) % choices.len()].write(&mut bytes);
        }
        let (found, totals) = events(&code, &Trace::new(&bytes, Config::default()), 1, false);
        let counted = found.iter().map(|event| match event {
            Event::Branch(branch) => branch.instructions.into(),
            Event::Ran(count) => *count,
            _ => 0,
        });
        prop_assert_eq!(counted.sum::<u64>(), totals.executions.iter().map(|(_, count)| count).sum::<u64>());
    }
}
