//! Saves the program's `rax` and `rcx` in the thread area, and brings them back.

use crate::layout::Gpr;
use crate::x86::{Assembler, x86};

impl Assembler {
    #[inline]
    pub fn spill_rax(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RAX}], rax"))
    }

    #[inline]
    pub fn spill_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RCX}], rcx"))
    }

    #[inline]
    pub fn spill_rax_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RAX}], rax", "mov [r11 + {RCX}], rcx"))
    }

    #[inline]
    pub fn restore_rax(&mut self) -> &mut Self {
        self.put(x86!("mov rax, [r11 + {RAX}]"))
    }

    #[inline]
    pub fn restore_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov rcx, [r11 + {RCX}]"))
    }

    /// Sets `rcx` to the program's `register`. `rax` and `rcx` are spilled.
    pub fn load_argument(&mut self, register: Gpr) -> &mut Self {
        match register {
            Gpr::RAX | Gpr::RCX | Gpr::R10 | Gpr::R11 => self.load(Gpr::RCX, register.spill_field()),
            _ => self.copy(Gpr::RCX, register),
        }
    }

    #[inline]
    pub fn restore_rax_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov rax, [r11 + {RAX}]", "mov rcx, [r11 + {RCX}]"))
    }
}
