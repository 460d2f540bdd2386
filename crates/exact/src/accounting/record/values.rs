//! Turns the words and strings that a thread has logged into the arguments and results of its calls.

use crate::code::Recorded;
use std::ops::Range;
use whycpu_profile::Value;
use whycpu_symbols::{ValueLocation, ValueType};

/// The words that were logged for a call that is about to begin, or to end.
#[derive(Default)]
pub struct LoggedValues {
    /// Each word, and where `text` has what was read behind it.
    words: Vec<(u64, Range<usize>)>,
    text: Vec<u8>,
    /// If the words are a result, the slot of the return address.
    returning: Option<u32>,
    packed: Vec<u8>,
}

impl LoggedValues {
    /// Adds the word with this `index`. The first replaces what was there.
    #[inline]
    pub fn word(&mut self, index: u32, word: u64) {
        if index == 0 {
            self.clear();
        }
        self.words.push((word, self.text.len()..self.text.len()));
    }

    /// The call whose return address lies at `slot` is returning with this `rax`.
    #[inline]
    pub fn result(&mut self, slot: u32, rax: u64) {
        self.word(0, rax);
        self.returning = Some(slot);
    }

    /// Adds to the text that the last word points to.
    #[inline]
    pub fn text(&mut self, bytes: &[u8]) {
        if let Some((_, text)) = self.words.last_mut() {
            self.text.extend_from_slice(bytes);
            text.end = self.text.len();
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.text.clear();
        self.returning = None;
    }

    /// Takes the words as the packed arguments of `function`.
    pub(super) fn take_arguments(&mut self, function: &Recorded) -> &[u8] {
        self.packed.clear();
        let is_whole = self.returning.is_none() && self.words.len() == function.logged.len();
        let mut logged =
            self.words.iter().filter(|_| is_whole).map(|(word, text)| (*word, &self.text[text.clone()]));
        match &function.signature {
            None => logged
                .zip(0..)
                .for_each(|((word, _), index)| Value::Register(index, word).pack(&mut self.packed)),
            Some(signature) => {
                for parameter in &signature.parameters {
                    let mut words = parameter.places.iter().map_while(|place| match *place {
                        ValueLocation::Constant(word) => Some((word, &[][..])),
                        _ => logged.next(),
                    });
                    let (first, second) = (words.next(), words.next());
                    typed(parameter.value_type, first, second.map(|second| second.0)).pack(&mut self.packed);
                }
                signature.is_variadic.then(|| Value::More.pack(&mut self.packed));
            }
        }
        self.clear();
        &self.packed
    }

    /// The packed result of the call of `function` whose return address lies at `slot`, if that is what is returning.
    pub(super) fn result_of(&mut self, function: &Recorded, slot: u32) -> Option<&[u8]> {
        self.returning.filter(|&returning| returning == slot)?;
        let word = |index: usize| self.words.get(index).map(|(word, text)| (*word, &self.text[text.clone()]));
        let value = match function.signature.as_ref().map(|signature| signature.result) {
            None => Value::Word(word(0)?.0),
            Some(Some(float @ (ValueType::Float | ValueType::Double))) => typed(float, word(1), None),
            Some(value_type) => typed(value_type?, word(0), None),
        };
        self.packed.clear();
        value.pack(&mut self.packed);
        Some(&self.packed)
    }
}

/// The value of a type, from its `first` word with the text behind that, and its `second`.
#[inline]
fn typed(value_type: ValueType, first: Option<(u64, &[u8])>, second: Option<u64>) -> Value<'_> {
    let Some((word, text)) = first.filter(|_| value_type.words() > 0) else {
        return if value_type == ValueType::Aggregate { Value::Aggregate } else { Value::Unknown };
    };
    // The bits of a register above a narrow value may be anything.
    let unused = |bytes: u8| 64 - 8 * u32::from(bytes.clamp(1, 8));
    match (value_type, second) {
        (ValueType::Signed(bytes), _) => {
            Value::Signed((word << unused(bytes)).cast_signed() >> unused(bytes))
        }
        (ValueType::Unsigned(bytes), _) => Value::Unsigned(word << unused(bytes) >> unused(bytes)),
        (ValueType::Boolean, _) => Value::Boolean(word & 1 != 0),
        (ValueType::Character, _) => Value::Character(word as u8),
        (ValueType::Float, _) => Value::Float(f32::from_bits(word as u32)),
        (ValueType::Double, _) => Value::Double(f64::from_bits(word)),
        (ValueType::CString, _) if !text.is_empty() => {
            let end = memchr::memchr(0, text);
            Value::Text { bytes: &text[..end.unwrap_or(text.len())], is_cut: end.is_none() }
        }
        (ValueType::CountedString, Some(length)) if length == 0 || !text.is_empty() => Value::Text {
            bytes: text.get(..length as usize).unwrap_or(text),
            is_cut: length > text.len() as u64,
        },
        _ => Value::Pointer(word),
    }
}
