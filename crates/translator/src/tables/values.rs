//! What is logged of the calls of a function.

use crate::layout::Gpr;

/// What is logged of each call of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallValues {
    /// The words that are logged as it is entered, each with whether the string that it points to is too.
    pub arguments: Vec<(WordSource, bool)>,
    /// What is logged as it returns.
    pub result: Option<ResultKind>,
}

/// Where a word lies as a function is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordSource {
    /// In a general register.
    Register(Gpr),
    /// In the low half of the `xmm` register with this number.
    Vector(u8),
    /// So many bytes above the stack pointer.
    Stack(u16),
}

/// What is logged of a result beside `rax`.
///
/// Its number marks the call, in place of the highest byte of its entry in `RETURNS`. The return routine finds that the
/// entry is off by a power of two, and tells the kind by how often that must be doubled to give 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultKind {
    /// Nothing.
    Integer = 0x7f,
    /// The string that it points to.
    Text = 0xbf,
    /// `xmm0`.
    Float = 0xdf,
}

impl<A> super::CodeTables<A> {
    /// The index of `values` in [`Self::call_values`], to which they are added if they are new. `None` if that is full.
    pub fn index_of_values(&mut self, values: CallValues) -> Option<u16> {
        let index =
            self.call_values.iter().position(|known| *known == values).unwrap_or(self.call_values.len());
        self.call_values.extend((index == self.call_values.len()).then_some(values));
        index.try_into().ok()
    }
}
