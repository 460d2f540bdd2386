//! The length of an instruction, and what it does to the flow.

use super::{Cause, Code, CodeRange, Run};
use iced_x86::{Decoder, DecoderError, DecoderOptions, FlowControl, Mnemonic, OpKind};

const MAX_LENGTH: usize = 15;

/// What an instruction does to the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing.
    Other,
    /// A conditional jump, `loop` or `jrcxz`.
    Conditional,
    /// A direct jump.
    Jump,
    /// A direct call.
    Call,
    /// A call to the next instruction, which only reads the instruction pointer.
    CallToNext,
    /// An indirect jump.
    IndirectJump,
    /// An indirect call.
    IndirectCall,
    /// A near return.
    Return,
    /// A far jump.
    FarJump,
    /// A far call, system call or software interrupt.
    FarCall,
    /// A far return, or a return from a system call or interrupt.
    FarReturn,
    /// `vmlaunch` or `vmresume`.
    EnterGuest,
    /// A write to CR3.
    SwitchSpace,
    /// `ptwrite`.
    Ptwrite,
}

impl Class {
    /// Its name in a listing.
    pub fn name(self) -> &'static str {
        match self {
            Self::Other | Self::SwitchSpace => "other",
            Self::Conditional => "cjump",
            Self::Jump | Self::IndirectJump => "jump",
            Self::Call | Self::CallToNext | Self::IndirectCall => "call",
            Self::Return => "return",
            Self::FarJump => "fjump",
            Self::FarCall => "fcall",
            Self::FarReturn | Self::EnterGuest => "freturn",
            Self::Ptwrite => "ptwrite",
        }
    }
}

/// One decoded instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Where it lies.
    pub address: u64,
    /// Its length in bytes.
    pub length: u8,
    /// What it does to the flow.
    pub class: Class,
    /// Where a direct branch leads.
    pub target: u64,
}

impl Instruction {
    /// The address after it.
    #[inline]
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    /// Its machine code, which may lie in two mappings.
    pub fn bytes(&self, code: &dyn Code, space: u32) -> Vec<u8> {
        gather(code, space, self.address, self.length.into())
    }
}

impl Run {
    /// Decodes its instructions again.
    pub fn decode<'a>(&self, code: &'a dyn Code) -> impl Iterator<Item = Instruction> + use<'a> {
        let range = code.range_at(self.space, self.start.address);
        let reader = InstructionReader::new(code, &range, self.space, self.bitness, self.start.address);
        reader.map_while(Result::ok).take(self.instructions.into())
    }
}

/// Decodes instructions one after another, without end.
pub(super) struct InstructionReader<'a> {
    code: &'a dyn Code,
    space: u32,
    decoder: Decoder<'a>,
    bytes: &'a [u8],
    address: u64,
    offset: usize,
}

impl<'a> InstructionReader<'a> {
    pub fn new(code: &'a dyn Code, range: &CodeRange<'a>, space: u32, bitness: u8, address: u64) -> Self {
        let bytes = range.bytes_at(address);
        let decoder = Decoder::new(bitness.into(), bytes, DecoderOptions::NO_INVALID_CHECK);
        Self { code, space, decoder, bytes, address, offset: 0 }
    }

    /// Decodes an instruction that lies in two mappings, or is newer than iced's tables.
    #[cold]
    fn read_unusual(&mut self) -> Result<Instruction, Cause> {
        let (bitness, address) = (self.decoder.bitness(), self.address);
        if self.offset >= self.bytes.len() {
            return Err(Cause::NoCode);
        }
        let decode = |bytes: &[u8]| {
            let mut decoder = Decoder::new(bitness, bytes, DecoderOptions::NO_INVALID_CHECK);
            let decoded = decoder.decode();
            match decoder.last_error() {
                DecoderError::None => Ok(describe(&decoded, address)),
                DecoderError::NoMoreBytes => Err(Cause::NoCode),
                _ => Err(Cause::BadInstruction),
            }
        };
        let bytes = gather(self.code, self.space, address, MAX_LENGTH);
        let instruction = match without_apx(&bytes).filter(|_| bitness == 64) {
            Some((older, saved)) => decode(&older).map(|it| Instruction { length: it.length + saved, ..it }),
            None => decode(&bytes),
        }?;
        let _ =
            self.decoder.set_position((self.offset + usize::from(instruction.length)).min(self.bytes.len()));
        Ok(instruction)
    }
}

impl Iterator for InstructionReader<'_> {
    type Item = Result<Instruction, Cause>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let decoded = self.decoder.decode();
        let read =
            if decoded.is_invalid() { self.read_unusual() } else { Ok(describe(&decoded, self.address)) };
        if let Ok(instruction) = read {
            (self.address, self.offset) = (instruction.end(), self.offset + usize::from(instruction.length));
        }
        Some(read)
    }
}

fn gather(code: &dyn Code, space: u32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let next = address.wrapping_add(bytes.len() as u64);
        let more = code.range_at(space, next).bytes_at(next);
        if more.is_empty() {
            break;
        }
        bytes.extend(more.iter().take(length - bytes.len()));
    }
    bytes
}

/// For an instruction with an APX prefix: an older one of the same class, and how much shorter that is.
fn without_apx(bytes: &[u8]) -> Option<(Vec<u8>, u8)> {
    let is_prefix = |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = bytes.split_at(bytes.iter().position(|byte| !is_prefix(byte))?);
    let (head, rest, saved) = match *rest {
        // `jmpabs` is traced like an indirect jump.
        [0xd5, payload, 0xa1, ..] if payload & 0x88 == 0 => (vec![0xff, 0xe0], &[][..], 9),
        [0xd5, payload @ ..0x80, ref rest @ ..] => (vec![0x40 | payload & 8], rest, 1),
        [0xd5, payload, ref rest @ ..] => (vec![0x40 | payload & 8, 0x0f], rest, 0),
        [0x62, first, second, _, opcode, ref rest @ ..] if first & 7 == 4 => {
            let with_same_immediate = match opcode {
                0x69 | 0x6b | 0x80 | 0x81 | 0x83 | 0xc0 | 0xc1 | 0xf6 | 0xf7 => opcode,
                0x24 | 0x2c => 0xc1,
                _ => 0x01,
            };
            let operand_size = if second & 3 == 1 { 0x66 } else { 0x3e };
            (vec![operand_size, 0x40 | second >> 7 << 3, with_same_immediate], rest, 2)
        }
        _ => return None,
    };
    Some(([prefixes, &head, rest].concat(), saved))
}

#[inline]
fn describe(decoded: &iced_x86::Instruction, address: u64) -> Instruction {
    // Traces hold linear addresses, which do not wrap around with the offset in the code segment.
    let distance = decoded.near_branch_target().wrapping_sub(decoded.next_ip());
    let distance = match decoded.op0_kind() {
        OpKind::NearBranch16 => i64::from(distance as i16),
        _ => i64::from(distance as i32),
    };
    let end = address.wrapping_add(decoded.len() as u64);
    let class = match classify(decoded) {
        Class::Call if distance == 0 => Class::CallToNext,
        class => class,
    };
    Instruction { address, length: decoded.len() as u8, class, target: end.wrapping_add_signed(distance) }
}

#[inline]
fn classify(decoded: &iced_x86::Instruction) -> Class {
    use Mnemonic::*;
    match decoded.mnemonic() {
        Mov if decoded.op0_register() == iced_x86::Register::CR3 => Class::SwitchSpace,
        Jmp if decoded.is_jmp_short_or_near() => Class::Jump,
        Jmp if decoded.is_jmp_near_indirect() => Class::IndirectJump,
        Jmp => Class::FarJump,
        Call if decoded.is_call_near() => Class::Call,
        Call if decoded.is_call_near_indirect() => Class::IndirectCall,
        Ret => Class::Return,
        Call | Int | Int1 | Int3 | Into | Syscall | Sysenter | Vmcall => Class::FarCall,
        Retf | Iret | Iretd | Iretq | Sysret | Sysretq | Sysexit | Sysexitq | Uiret | Erets | Eretu => {
            Class::FarReturn
        }
        Vmlaunch | Vmresume => Class::EnterGuest,
        Ptwrite => Class::Ptwrite,
        _ if decoded.flow_control() == FlowControl::ConditionalBranch => Class::Conditional,
        _ => Class::Other,
    }
}
