//! How much longer than an ordinary instruction the slow ones take, in the unit of estimated cycles.

use iced_x86::{Instruction, Mnemonic, OpKind};

/// The cycles that `instruction` takes beyond an ordinary one's. `docs/simulation.md` lists the same figures.
pub fn slow_cycles(instruction: &Instruction) -> u16 {
    use Mnemonic::*;
    match instruction.mnemonic() {
        _ if instruction.has_lock_prefix() => 20,
        Xchg if instruction.op_kinds().any(|kind| kind == OpKind::Memory) => 20,
        Div | Idiv => 10,
        Divss | Divps | Vdivss | Vdivps | Divsd | Divpd | Vdivsd | Vdivpd => 10,
        Fdiv | Fdivp | Fdivr | Fdivrp | Fidiv | Fidivr => 10,
        Sqrtss | Sqrtps | Vsqrtss | Vsqrtps | Sqrtsd | Sqrtpd | Vsqrtsd | Vsqrtpd | Fsqrt => 20,
        Mfence | Lfence | Pause | Rdtsc | Rdtscp => 120,
        Fsin | Fcos | Fsincos | Fptan | Fpatan | Fyl2x | Fyl2xp1 | F2xm1 | Fprem | Fprem1 => 250,
        _ => 0,
    }
}
