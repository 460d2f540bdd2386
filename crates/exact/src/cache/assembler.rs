//! Builds machine code from fragments that were assembled with whycpu itself, by patching their last bytes.
#![allow(unsafe_code)]

/// The machine code of some instructions in Intel syntax, which may use the names in `layout`.
/// The label `9` is their end, and stands in for a target that is patched later.
macro_rules! x86 {
    ($($line:literal),+ $(,)?) => {
        x86!(@with [$($line),+] RAX RCX RDX RBX R10 R11 TOTAL LOG KEY TAG RETURN NUMBER NEXT RESUME BELL CONTROL
            SIGNAL_FRAME SIGNAL_R11 ORIGIN PAUSED RESUMED ASKED HOLD SLEEPING RETURNS CONTINUATIONS ASLEEP SPINS MAY_SLEEP RINGING_CPU TOP FREE
            WANTED BUCKET BUCKETS STEPS KEPT FRAME_BYTES FRAME_RETURN FRAME_CONTINUATION FRAME_NODE FRAME_SLOT NODE_BYTES NODE_KEY
            NODE_TARGET NODE_BUCKET NODE_COST NODE_CALLS ASK_ROOM ASK_GATE ASK_ERRAND ASK_BEFORE_CALL
            ASK_AFTER_CALL ASK_AFTER_SIGNAL ASK_TREE_ROOM ASK_RETURN ASK_SWITCH CONTEXT_R11 CONTEXT_RIP
            ASIDE BEGAN UNREPORTED DEFERRED HAS_CLOCK TAG_RETURN CODE_BYTES SITE_ESCAPES BUCKETS_OF_A_NODE LOG_START ANCHOR
            RECORD_BYTES SPILLED_RAX SPILLED_RCX MID_CALL)
    };
    (@with [$($line:literal),+] $($name:ident)+) => {{
        #[allow(unsafe_code)]
        // SAFETY: the instructions go to read-only data and do not run here. The two labels bound them.
        let bytes: &'static [u8] = unsafe {
            let (start, end): (*const u8, *const u8);
            std::arch::asm!(
                concat!("/*", $(" {", stringify!($name), "}",)+ " */"),
                ".pushsection .rodata", "8:", $($line),+, "9:", ".popsection",
                "lea {start}, [rip + 8b]", "lea {end}, [rip + 9b]",
                start = out(reg) start, end = out(reg) end,
                $($name = const $crate::cache::layout::$name,)+
                options(pure, nomem, nostack, preserves_flags),
            );
            std::slice::from_raw_parts(start, end.addr() - start.addr())
        };
        bytes
    }};
}
pub(super) use x86;

/// A place in the code cache, as its distance from the start.
pub type Offset = u32;

/// The 32-bit distance at the end of an instruction, by the place that follows it.
#[derive(Clone, Copy, Debug)]
pub struct Far(pub Offset);

/// The same for an 8-bit distance.
#[must_use]
pub struct Near(Offset);

/// Code under construction.
#[derive(Default)]
pub struct Assembler {
    origin: Offset,
    bytes: Vec<u8>,
}

impl Assembler {
    /// Starts again, for code that will lie at `origin`.
    pub fn restart(&mut self, origin: Offset) {
        self.origin = origin;
        self.bytes.clear();
    }

    pub fn origin(&self) -> Offset {
        self.origin
    }

    pub fn here(&self) -> Offset {
        self.origin + self.bytes.len() as Offset
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn put(&mut self, fragment: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(fragment);
        self
    }

    /// Replaces the last bytes, which stand in for a constant.
    #[inline]
    pub fn ending_in<const N: usize>(&mut self, constant: [u8; N]) -> &mut Self {
        self.overwrite(self.here() - N as Offset, constant);
        self
    }

    #[inline]
    pub fn with(&mut self, constant: u32) -> &mut Self {
        self.ending_in(constant.to_le_bytes())
    }

    #[inline]
    pub fn overwrite<const N: usize>(&mut self, at: Offset, bytes: [u8; N]) {
        self.bytes[(at - self.origin) as usize..][..N].copy_from_slice(&bytes);
    }

    /// The distance that the last instruction ends in.
    pub fn far(&mut self) -> Far {
        Far(self.here())
    }

    /// Makes the last instruction refer to `target`.
    pub fn towards(&mut self, target: Offset) -> &mut Self {
        self.aim(Far(self.here()), target);
        self
    }

    pub fn aim(&mut self, far: Far, target: Offset) {
        self.overwrite(far.0 - 4, target.wrapping_sub(far.0).to_le_bytes());
    }

    /// The 8-bit distance that the last instruction ends in.
    pub fn near(&mut self) -> Near {
        Near(self.here())
    }

    pub fn aim_near(&mut self, near: Near, target: Offset) {
        let distance = i8::try_from(target.wrapping_sub(near.0).cast_signed());
        self.overwrite(near.0 - 1, distance.expect("sequences are short").to_le_bytes());
    }

    /// Makes `near` lead here.
    pub fn bind(&mut self, near: Near) {
        self.aim_near(near, self.here());
    }

    pub fn jump(&mut self) -> &mut Self {
        self.put(x86!("{{disp32}} jmp 9f"))
    }

    pub fn jump_near(&mut self) -> Near {
        self.put(x86!("jmp 9f")).near()
    }

    /// The one conditional jump that needs no flags.
    pub fn jump_if_rcx_is_zero(&mut self) -> Near {
        self.put(x86!("jrcxz 9f")).near()
    }

    /// Pads where nothing falls through.
    pub fn align(&mut self, bytes: u32) {
        while !self.here().is_multiple_of(bytes) {
            self.put(x86!("int3"));
        }
    }

    /// Pads so that the distance of the next instruction, `length` bytes long, lies in one aligned word and
    /// can be changed under a running thread.
    pub fn align_patchable(&mut self, length: u32) -> &mut Self {
        match (self.here() + length) % 8 {
            1 => self.put(x86!("nop dword ptr [rax]")),
            2 => self.put(x86!(".byte 0x66", "nop")),
            3 => self.put(x86!("nop")),
            _ => self,
        }
    }

    /// `mov [r11 + field], register`
    pub fn store(&mut self, field: i32, register: u8) -> &mut Self {
        self.move_field(0x89, register, field)
    }

    /// `mov register, [r11 + field]`
    pub fn load(&mut self, register: u8, field: i32) -> &mut Self {
        self.move_field(0x8b, register, field)
    }

    fn move_field(&mut self, opcode: u8, register: u8, field: i32) -> &mut Self {
        let (rex, operands) = (0x49 | register >> 3 << 2, (register & 7) << 3 | 3);
        match i8::try_from(field) {
            Ok(field) => self.put(&[rex, opcode, 0x40 | operands, field.cast_unsigned()]),
            Err(_) => self.put(&[rex, opcode, 0x80 | operands]).put(&field.to_le_bytes()),
        }
    }

    /// `mov register, value`, in the shorter form that fits.
    pub fn set(&mut self, register: u8, value: u64) -> &mut Self {
        let (extension, opcode) = (register >> 3, 0xb8 | register & 7);
        match u32::try_from(value) {
            Ok(value) if extension == 0 => self.put(&[opcode]).put(&value.to_le_bytes()),
            Ok(value) => self.put(&[0x41, opcode]).put(&value.to_le_bytes()),
            Err(_) => self.put(&[0x48 | extension, opcode]).put(&value.to_le_bytes()),
        }
    }
}

/// What the `crc32` instruction makes of `sum` and the first 1, 2, 4 or 8 of `bytes`. It is the only way to
/// compare memory with a constant that leaves the flags alone and takes one instruction a word.
pub fn crc32c(sum: u32, bytes: &[u8]) -> u32 {
    const REVERSED_POLYNOMIAL: u32 = 0x82f6_3b78;
    const TABLE: [u32; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 256 * 8 {
            let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
            table[step / 8] = (value >> 1) ^ ((value & 1) * REVERSED_POLYNOMIAL);
            step += 1;
        }
        table
    };
    bytes.iter().fold(sum, |sum, &byte| (sum >> 8) ^ TABLE[usize::from(sum as u8 ^ byte)])
}
