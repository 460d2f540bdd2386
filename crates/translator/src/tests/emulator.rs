//! The emulator gives the results that the processor would.

use crate::x86::x86;
use crate::{CpuState, EmulationError, Gpr, Surroundings, emulate};
use whycpu_address::CacheAddress;

/// 64 bytes of memory, at address 0.
struct SmallMemory([u8; 64]);

impl Surroundings for SmallMemory {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        self.0
            .get(address as usize..address as usize + bytes.len())
            .map(|own| bytes.copy_from_slice(own))
            .is_some()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool {
        self.0
            .get_mut(address as usize..address as usize + bytes.len())
            .map(|own| own.copy_from_slice(bytes))
            .is_some()
    }

    fn vector(&self, number: u8) -> u64 {
        100 + u64::from(number)
    }

    fn ticks(&self) -> u64 {
        0x1_0000_0002
    }
}

/// Runs `code` to its end, with the stack at the end of memory and every other register all ones. Gives `rax`.
fn run(code: &[u8]) -> Result<u64, EmulationError> {
    let (mut state, mut memory) =
        (CpuState { general: [u64::MAX; 16], ..CpuState::default() }, SmallMemory([0; 64]));
    state.general[usize::from(Gpr::RSP.0)] = 64;
    while state.rip != CacheAddress(code.len() as u64) {
        state = emulate(&code[state.rip.0 as usize..], state, &mut memory)?;
    }
    Ok(state.general[0])
}

#[test]
fn results_have_the_width_of_their_destination() {
    assert_eq!(run(x86!("mov eax, ecx")), Ok(0xffff_ffff));
    assert_eq!(run(x86!("movzx eax, cx")), Ok(0xffff));
    assert_eq!(run(x86!("lea eax, [rcx + rdx + 5]")), Ok(3));
    assert_eq!(run(x86!("mov eax, 0x12fe", "mov cl, 3", "add al, cl")), Ok(0x1201));
    assert_eq!(run(x86!("mov eax, 0x01020304", "bswap eax", "not eax")), Ok(!0x0403_0201_u32 as u64));
    assert_eq!(
        run(x86!("mov qword ptr [8], -2", "mov dword ptr [8], 1", "mov rax, [8]")),
        Ok(0xffff_ffff_0000_0001)
    );
    assert_eq!(run(x86!("add qword ptr [8], -3", "inc qword ptr [8]", "mov rax, [8]")), Ok(-2_i64 as u64));
    assert_eq!(run(x86!("sub eax, 0xf", "shr eax, 4")), Ok(0xfff_ffff));
    assert_eq!(run(x86!("mov eax, 4", "mul rcx", "shr rax, 62", "add rax, rdx")), Ok(3 + 3));
    assert_eq!(run(x86!("mov eax, 5", "mov edx, 3", "or rax, rdx")), Ok(7));
    assert_eq!(run(x86!("mov eax, 0x102", "bswap rax")), Ok(0x0201 << 48));
    assert_eq!(run(x86!("movq rax, xmm9")), Ok(109));
    assert_eq!(run(x86!("rdtsc", "lea rax, [8 * rax + rdx]")), Ok(17));
}

#[test]
fn jumps_follow_rcx_and_the_flags() {
    let is_taken = |code| run(code).map(|rax| rax != 0);
    assert_eq!(is_taken(x86!("jrcxz 9f", "mov eax, 0")), Ok(false));
    assert_eq!(is_taken(x86!("mov ecx, 0", "jrcxz 9f", "mov eax, 0")), Ok(true));
    assert_eq!(is_taken(x86!("mov r10d, 0x10000", "test r10w, r10w", "je 9f", "mov eax, 0")), Ok(true));
    assert_eq!(is_taken(x86!("mov [0], ecx", "cmp dword ptr [0], -1", "jne 9f", "mov eax, 0")), Ok(false));
    assert_eq!(is_taken(x86!("cmp rcx, rsp", "ja 9f", "mov eax, 0")), Ok(true));
    assert_eq!(is_taken(x86!("cmp rsp, rcx", "ja 9f", "mov eax, 0")), Ok(false));
    assert_eq!(is_taken(x86!("cmp ecx, -1", "ja 9f", "mov eax, 0")), Ok(false));
    assert_eq!(is_taken(x86!("lea rcx, [rip + 9f]", "push rcx", "ret", "mov eax, 0")), Ok(true));
}

#[test]
fn the_stack_moves_by_words() {
    assert_eq!(
        run(x86!("push 7", "push qword ptr [rsp]", "pop qword ptr [0]", "mov rax, [0]", "add rax, rsp")),
        Ok(63)
    );
}

#[test]
fn what_it_would_get_wrong_is_refused() {
    for code in [
        x86!("mov ah, 1"),
        x86!("movzx eax, ah"),
        x86!("ret 8"),
        x86!("mov rax, fs:[0]"),
        x86!("sbb eax, 1"),
        x86!("jc 9f"),
    ] {
        assert_eq!(run(code), Err(EmulationError::UnknownForm), "{code:x?}");
    }
    assert_eq!(run(x86!("mov rax, [64]")), Err(EmulationError::Fault));
}
