//! Machine code as text.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, OpKind};
use whycpu_address::Address;
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64;

/// One decoded instruction, with link-time or run-time addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction<A> {
    /// Where it lies.
    pub address: A,
    /// Its length in bytes.
    pub length: usize,
    /// Its mnemonic and operands, or `(bad)`.
    pub text: String,
    /// Where a direct jump or call leads.
    pub target: Option<A>,
    /// Whether it is a call.
    pub is_call: bool,
}

/// Decodes `bytes`, which lie at `address`. `architecture` is spelled as by `uname -m`; an unknown one
/// gives no instructions.
pub fn disassemble<A: Address>(architecture: &str, address: A, bytes: &[u8]) -> Vec<Instruction<A>> {
    match architecture {
        "x86_64" => x86(64, address, bytes),
        "i386" | "i686" => x86(32, address, bytes),
        "i8086" => x86(16, address, bytes),
        "aarch64" => aarch64(address, bytes),
        _ => Vec::new(),
    }
}

fn x86<A: Address>(bits: u32, address: A, bytes: &[u8]) -> Vec<Instruction<A>> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let describe = |decoded: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let is_direct = matches!(decoded.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        Instruction {
            address: A::from_raw(decoded.ip()),
            length: decoded.len(),
            text,
            target: is_direct.then(|| A::from_raw(decoded.near_branch_target())),
            is_call: decoded.mnemonic() == iced_x86::Mnemonic::Call,
        }
    };
    Decoder::with_ip(bits, bytes, address.raw(), DecoderOptions::NONE).into_iter().map(describe).collect()
}

fn aarch64<A: Address>(start: A, bytes: &[u8]) -> Vec<Instruction<A>> {
    use a64::Opcode::{ADR, ADRP, BL, BLR, LDR, LDRSW, PRFM};
    let decoder = a64::InstDecoder::default();
    let describe = |(index, word): (usize, &[u8; 4])| {
        let address = start + 4 * index as u64;
        let Ok(decoded) = decoder.decode(&mut U8Reader::new(word)) else {
            return Instruction { address, length: 4, text: "(bad)".into(), target: None, is_call: false };
        };
        let target = decoded.operands.iter().find_map(|operand| match operand {
            a64::Operand::PCOffset(distance)
                if !matches!(decoded.opcode, ADR | ADRP | LDR | LDRSW | PRFM) =>
            {
                Some(address + distance.cast_unsigned())
            }
            _ => None,
        });
        let mut text = decoded.to_string();
        if let (Some(target), Some(relative)) = (target, text.rfind('$')) {
            text.replace_range(relative.., &format!("{:#x}", target.raw()));
        }
        Instruction { address, length: 4, text, target, is_call: matches!(decoded.opcode, BL | BLR) }
    };
    bytes.as_chunks().0.iter().enumerate().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::disassemble;

    fn listing(architecture: &str, bytes: &[u8]) -> Vec<(String, Option<u64>, bool)> {
        disassemble(architecture, whycpu_address::LinkAddress(0x1000), bytes)
            .into_iter()
            .map(|i| (i.text, i.target.map(|target| target.0), i.is_call))
            .collect()
    }

    #[test]
    fn branches_show_their_targets() {
        assert_eq!(
            listing("x86_64", &[0x48, 0xff, 0xc9, 0x75, 0xfb, 0xe8, 0x16, 0, 0, 0]),
            [
                ("dec rcx".into(), None, false),
                ("jne 0x1000".into(), Some(0x1000), false),
                ("call 0x1020".into(), Some(0x1020), true),
            ]
        );
        assert_eq!(
            listing(
                "aarch64",
                [0xf100_0400u32, 0x54ff_ffe1, 0x9400_0006].map(u32::to_le_bytes).as_flattened()
            ),
            [
                ("subs x0, x0, #0x1".into(), None, false),
                ("b.ne 0x1000".into(), Some(0x1000), false),
                ("bl 0x1020".into(), Some(0x1020), true),
            ]
        );
    }
}
