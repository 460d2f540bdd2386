//! What a function takes and gives, and where its arguments lie as it is entered.

/// A function's parameters and result, on x86-64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// In the order of the source.
    pub parameters: Vec<Parameter>,
    /// Whether it takes further arguments.
    pub is_variadic: bool,
    /// What it leaves in `rax`, or for a float in `xmm0`, unless it returns nothing.
    pub result: Option<ValueType>,
}

/// One parameter of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// How to read it.
    pub value_type: ValueType,
    /// The place of each word that its type has, or none if they are not known.
    pub places: Vec<ValueLocation>,
}

/// How the bits of a value are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    /// A signed integer of so many bytes.
    Signed(u8),
    /// An unsigned integer of so many bytes.
    Unsigned(u8),
    /// A truth value.
    Boolean,
    /// A C `char`.
    Character,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// A pointer or a reference.
    Pointer,
    /// A pointer to text that ends in a zero.
    CString,
    /// Two words: a pointer to text, and its length.
    CountedString,
    /// A structure.
    Aggregate,
    /// Anything else.
    Unknown,
}

impl ValueType {
    /// How many words are read of it.
    pub fn words(self) -> usize {
        match self {
            Self::Aggregate | Self::Unknown => 0,
            Self::CountedString => 2,
            _ => 1,
        }
    }
}

/// Where a word of an argument lies at a function's first instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueLocation {
    /// A general register, by its number in the instruction encoding.
    Register(u8),
    /// The low half of an `xmm` register.
    Vector(u8),
    /// So many bytes above the stack pointer.
    Stack(u16),
    /// Nowhere: the compiler has made a copy of the function for this value.
    Constant(u64),
}

impl ValueLocation {
    /// The registers that pass integers and pointers, in order: `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
    pub const ARGUMENT_REGISTERS: [Self; 6] = [
        Self::Register(7),
        Self::Register(6),
        Self::Register(2),
        Self::Register(1),
        Self::Register(8),
        Self::Register(9),
    ];
}
