//! The functions whose arguments and results a trace records.

use whycpu_symbols::{Signature, ValueLocation, ValueType};

/// How much of a string is kept.
pub const TEXT_BYTES: usize = 96;

/// What is recorded of each call of one function.
#[derive(Debug)]
pub struct Recorded {
    /// Without debug information, the registers of the ABI are all that is known.
    pub signature: Option<Signature>,
    /// The words that are read as it is entered, each with whether it points to a string.
    pub logged: Vec<(ValueLocation, bool)>,
}

impl Recorded {
    pub fn new(signature: Option<Signature>) -> Self {
        let Some(known) = &signature else {
            return Self {
                signature,
                logged: ValueLocation::ARGUMENT_REGISTERS.map(|place| (place, false)).into(),
            };
        };
        let words = known.parameters.iter().flat_map(|parameter| {
            let is_text = matches!(parameter.value_type, ValueType::CString | ValueType::CountedString);
            parameter.places.iter().copied().zip([is_text, false])
        });
        Self {
            logged: words.filter(|(place, _)| !matches!(place, ValueLocation::Constant(_))).collect(),
            signature,
        }
    }
}
