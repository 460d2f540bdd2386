//! Any bytes as packets: each that is read must survive being written, and time must not run backwards.
#![no_main]

use whycpu_pt::packet::Packets;
use whycpu_pt::{Clock, Config, Cpu, Errata, Timing};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[model, mtc_period, nominal_ratio, numerator, denominator], trace)) =
        input.split_first_chunk()
    else {
        return;
    };
    let timing = Timing { crystal_ratio: (numerator.into(), denominator.into()), mtc_period, nominal_ratio };
    let config = Config { cpu: Some(Cpu { family: 6, model, stepping: 0 }), timing, ..Config::default() };
    let (mut clock, mut written) = (Clock::new(&config), Vec::new());
    for packet in Packets::at(trace, 0, config.errata()).filter_map(|(_, packet)| packet.ok()) {
        let before = clock.now();
        clock.update(packet);
        assert!(clock.now() >= before);
        written.clear();
        packet.write(&mut written);
        // An item of a block is told from outcomes only by the packets before it.
        if !packet.to_string().starts_with("bip") {
            assert_eq!(Packets::at(&written, 0, Errata::default()).next(), Some((0, Ok(packet))));
        }
    }
});
