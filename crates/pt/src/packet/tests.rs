use super::*;
use crate::config::{Cpu, Errata};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(bytes: &[u8], errata: Errata) -> Vec<Result<Packet, Malformed>> {
    Packets::new(&[&PSB, bytes].concat(), 0, errata).skip(1).map(|(_, packet)| packet).collect()
}

#[test]
fn each_kind_of_packet_has_the_manuals_bytes() {
    let cases: [(&[u8], &str); 30] = [
        (b"\x00", "pad"),
        (b"\x02\x23", "psbend"),
        (b"\x1a", "tnt !.!"),
        (b"\x02\xa3\x81\x01\0\0\0\0", "tnt !......!"),
        (b"\x2d\x34\x12", "tip ????????????1234"),
        (b"\x71\x01\0\0\0\0\x80", "tip_pge ffff800000000001"),
        (b"\x01", "tip_pgd suppressed"),
        (b"\x5d\x78\x56\x34\x12", "fup ????????12345678"),
        (b"\x99\x06", "mode_exec 32-bit interrupts-on"),
        (b"\x99\x22", "mode_tsx outside aborted"),
        (b"\x02\x43\x01\x01\0\0\0\0", "pip 0x1000 guest"),
        (b"\x02\xc8\x05\0\0\0\0", "vmcs 0x5000"),
        (b"\x19\x07\x06\x05\x04\x03\x02\x01", "tsc 0x1020304050607"),
        (b"\x02\x73\x34\x12\0\x05\x01", "tma crystal 0x1234 fast 0x105"),
        (b"\x59\xfe", "mtc 0xfe"),
        (b"\x0f\x04", "cyc 65"),
        (b"\x02\x03\x20\0", "cbr 32"),
        (b"\x02\xf3", "ovf"),
        (b"\x02\x83", "stop"),
        (b"\x02\xc3\x88\x09\0\0\0\0\0\0\0", "mnt 0x9"),
        (b"\x02\x92\x2a\0\0\0", "ptw 0x2a"),
        (b"\x02\xe2", "exstop"),
        (b"\x02\xc2\x20\0\0\0\x01\0\0\0", "mwait hints 0x20 extensions 0x1"),
        (b"\x02\x22\x80\x51", "pwre C6.1 by-hardware"),
        (b"\x02\xa2\x05\x01\0\0\0", "pwrx from C1 deepest C6 interrupt"),
        (b"\x02\x63\x81", "bbp type 1"),
        (b"\x02\xb3", "bep"),
        (b"\x02\x13\x81\x0e", "cfe interrupt vector 14"),
        (b"\x02\x53\0\x08\0\0\0\0\0\0\0", "evd 0 0x8"),
        (b"\xd9\x40\x03\x07\0", "trig 0x3 after 7 instructions"),
    ];
    for (bytes, text) in cases {
        let [Ok(packet)] = read(bytes, Errata::default())[..] else { panic!("{text} is not one packet") };
        assert_eq!(packet.to_string(), text);
        let mut written = Vec::new();
        packet.write(&mut written);
        assert_eq!(written, bytes, "{text}");
    }
}

#[test]
fn an_item_is_told_from_outcomes_by_its_block() {
    let packets = read(b"\x02\x63\x81\x0c\x2a\0\0\0\x02\x33\x0c", Errata::default());
    assert_eq!(packets[1], Ok(Packet::Bip { id: 1, payload: 42, wide: false }));
    assert_eq!(packets[3], Ok(Packet::Tnt(Outcomes { bits: 2, count: 2 })));
}

#[test]
fn reading_goes_on_at_the_next_psb_after_an_error() {
    let packets = read(&[b"\x05\x06\x02\x82", &PSB[..], b"\x19\x00"].concat(), Errata::default());
    assert_eq!(packets, [Err(Malformed::Opcode), Ok(Packet::Psb), Err(Malformed::Truncated)]);
}

#[test]
fn errata_skd007_and_skz84_apply_to_their_models_only() {
    let errata = |cpu: &str| cpu.parse::<Cpu>().unwrap().errata();
    assert_eq!(read(b"\x0f\x02\xf3", errata("6/78")), [Ok(Packet::Ovf)]);
    assert_eq!(read(b"\x0f\x02\xf3", errata("6/151")), [Ok(Packet::Cyc(33)), Ok(Packet::Cyc(30))]);
    assert_eq!(read(b"\x02\x73\x01\x02\x03\x04\x05\x06", errata("6/85/4")), [Ok(Packet::Pad)]);
    assert_eq!(read(b"\x02\x73\x01\x02\x03\x04\x05\x06", errata("6/78")), [Err(Malformed::Payload)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn an_address_survives_compression(previous: u64, changed: u64, shift in 0..64u32) {
        let (address, mut writer, mut reader) = (previous ^ (changed >> shift), previous, previous);
        prop_assert_eq!(Ip::compress(address, &mut writer).expand(&mut reader), Some(address));
    }
}

#[test]
fn a_psb_is_found_inside_a_packet_that_was_cut_short() {
    let trace = [&PSB[..], &[0x19], &PSB, &[0x02, 0x23]].concat();
    let read: Vec<_> = Packets::new(&trace, 0, Default::default()).collect();
    assert_eq!(read[read.len() - 2..], [(17, Ok(Packet::Psb)), (33, Ok(Packet::PsbEnd))]);
}
