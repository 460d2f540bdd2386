//! Counts and lists packets, without following them through code.

use crate::calls::Errors;
use crate::input::Input;
use std::io::{self, Write};
use whycpu_profile::Decoding;
use whycpu_pt::Clock;
use whycpu_pt::packet::{Packet, Packets};
use whycpu_text::neutralise;

pub(crate) fn read(
    inputs: &[Input],
    mut out: Option<&mut dyn Write>,
    advance: &dyn Fn(usize),
) -> io::Result<Decoding> {
    let (mut counts, mut errors) = ([0; Packet::NAMES.len()], Errors::default());
    let traces = inputs
        .iter()
        .flat_map(|input| input.traces.iter().enumerate().map(|(index, it)| (input.trace_name(index), it)));
    for (name, trace) in traces {
        if let Some(out) = &mut out {
            writeln!(out, "== {}", neutralise(&name))?;
        }
        let (mut clock, mut last_ip) = (Clock::new(&trace.config), 0);
        for chunk in trace.chunks() {
            let bytes = trace.bytes(chunk.bytes.clone());
            for (offset, packet) in Packets::at(&bytes, 0, trace.config.errata()) {
                let offset = chunk.bytes.start + offset;
                match packet {
                    Ok(packet) => counts[packet.kind()] += 1,
                    Err(fault) => _ = errors.add(&fault.to_string(), &name, offset as u64, None),
                }
                match (&mut out, packet) {
                    (Some(out), Ok(packet)) => write_packet(out, offset, packet, &mut clock, &mut last_ip)?,
                    (Some(out), Err(fault)) => writeln!(out, "{offset:010x}  error: {fault}")?,
                    (None, _) => {}
                }
            }
            advance(chunk.bytes.len());
        }
    }
    let packets = Some(Packet::NAMES.into_iter().map(String::from).zip(counts).collect());
    Ok(Decoding {
        packets,
        overflows: counts[Packet::Ovf.kind()],
        errors: errors.finish().0,
        ..Decoding::default()
    })
}

fn write_packet(
    out: &mut dyn Write,
    offset: usize,
    packet: Packet,
    clock: &mut Clock,
    last_ip: &mut u64,
) -> io::Result<()> {
    write!(out, "{offset:010x}  {packet}")?;
    clock.update(packet);
    if packet == Packet::Psb {
        *last_ip = 0;
    }
    if let Some(address) = packet.ip().and_then(|ip| ip.expand(last_ip)) {
        write!(out, " = {address:#x}")?;
    } else if matches!(packet, Packet::Mtc(_) | Packet::Cyc(_)) && clock.now() > 0 {
        write!(out, " = tsc {:#x}", clock.estimate())?;
    }
    writeln!(out)
}
