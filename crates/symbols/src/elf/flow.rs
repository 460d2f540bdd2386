//! How control passes from one instruction to the next, on any architecture.

use super::{Elf, u32_at};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind};
use std::ops::Range;
use whycpu_address::LinkAddress;

/// Where an instruction leads. A target is `None` if it comes from a register or from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Call(Option<LinkAddress>),
    /// A conditional jump.
    Branch(LinkAddress),
    Jump(Option<LinkAddress>),
    /// A return, a trap, or no instruction.
    End,
}

/// The addresses and flow of each instruction in `range`.
pub(crate) fn within(
    elf: &Elf,
    range: Range<LinkAddress>,
) -> impl Iterator<Item = (Range<LinkAddress>, Flow)> {
    let mut address = range.start;
    std::iter::from_fn(move || {
        let (length, flow) = at(elf, Some(address).filter(|address| range.contains(address))?)?;
        let start = address;
        address = start.checked_add(length)?;
        Some((start..address, flow))
    })
}

/// The length and flow of the instruction at `address`.
pub(crate) fn at(elf: &Elf, address: LinkAddress) -> Option<(u64, Flow)> {
    let bytes = elf.bytes_at(address)?;
    if elf.layout.is_aarch64 {
        return Some((4, aarch64(address, u32_at(bytes, 0)?)));
    }
    let bits = if elf.layout.is_64 { 64 } else { 32 };
    let instruction = Decoder::with_ip(bits, bytes, address.0, DecoderOptions::NONE).decode();
    let is_direct = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
    let target = is_direct.then(|| LinkAddress(instruction.near_branch_target()));
    let flow = match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Call) => Flow::Call(target),
        (FlowControl::Return | FlowControl::Exception, _) | (_, Mnemonic::Hlt | Mnemonic::Int3) => Flow::End,
        (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => Flow::Jump(target),
        _ => target.map_or(Flow::Next, Flow::Branch),
    };
    Some((instruction.len().max(1) as u64, flow))
}

fn aarch64(address: LinkAddress, word: u32) -> Flow {
    // The target for a distance in words that takes `bits` bits, from bit `lowest` up.
    let target = |lowest: u32, bits: u32| {
        address + (4 * i64::from((word << (32 - lowest - bits)).cast_signed() >> (32 - bits))) as u64
    };
    match word {
        _ if word >> 26 == 0x05 => Flow::Jump(Some(target(0, 26))), // b
        _ if word >> 26 == 0x25 => Flow::Call(Some(target(0, 26))), // bl
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0x1a => Flow::Branch(target(5, 19)), // b.cond, cbz, cbnz
        _ if word >> 25 & 0x3f == 0x1b => Flow::Branch(target(5, 14)),                       // tbz, tbnz
        _ if word & 0xfeff_f000 == 0xd61f_0000 => Flow::Jump(None),                          // br
        _ if word & 0xfeff_f000 == 0xd63f_0000 => Flow::Call(None),                          // blr
        _ if word & 0xfeff_f000 == 0xd65f_0000 => Flow::End,                                 // ret
        _ if word >> 16 == 0 || word >> 21 == 0x6a1 => Flow::End,                            // udf, brk
        _ => Flow::Next,
    }
}

/// The call that returns to `address`, if what lies before that may be one.
pub(crate) fn call_before(elf: &Elf, address: LinkAddress) -> Option<Flow> {
    located_call_before(elf, address).map(|(_, call)| call)
}

/// The call that returns to `address`, with its own address.
pub(crate) fn located_call_before(elf: &Elf, address: LinkAddress) -> Option<(LinkAddress, Flow)> {
    // A direct call comes first: its last bytes may look like an indirect one.
    let lengths: &[u64] = if elf.layout.is_aarch64 { &[4] } else { &[5, 2, 3, 4, 6, 7] };
    lengths.iter().find_map(|&length| match at(elf, address - length)? {
        (_, Flow::Call(Some(target))) if elf.bytes_at(target).is_none() => None,
        (decoded, call @ Flow::Call(_)) if decoded == length => Some((address - length, call)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::{Flow::*, LinkAddress, aarch64};

    #[test]
    fn aarch64_branches_lead_where_objdump_says() {
        for (word, flow) in [
            (0x17ff_ffff, Jump(Some(LinkAddress(0xffc)))),
            (0x9400_0006, Call(Some(LinkAddress(0x1018)))),
            (0x54ff_ffe1, Branch(LinkAddress(0xffc))),
            (0xb500_0040, Branch(LinkAddress(0x1008))),
            (0x3607_ffe0, Branch(LinkAddress(0xffc))),
            (0xd61f_0220, Jump(None)),
            (0xd63f_0020, Call(None)),
            (0xd65f_03c0, End),
            (0xd420_0000, End),
            (0xf100_0400, Next),
        ] {
            assert_eq!(aarch64(LinkAddress(0x1000), word), flow, "{word:x}");
        }
    }
}
