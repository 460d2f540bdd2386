//! How a value of each type is read, and how a call passes it.

use super::super::die::Die;
use super::super::units::Units;
use crate::lines::signature::{ValueLocation, ValueType};
use gimli::{AttributeValue, DwLang, constants::*};

/// How many entries are looked at for one type. Those of a damaged file may refer to each other in a circle.
const MAX_WORK: u32 = 200;
/// A larger structure is not passed in registers.
const REGISTER_BYTES: u64 = 16;

/// The kind of register for eight bytes of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Integer,
    Vector,
}

pub(super) enum Passing {
    InRegisters(Vec<Class>),
    /// A `long double`: an argument lies on the stack, and a result in a register of its own.
    Extended,
    InMemory {
        bytes: u64,
        alignment: u64,
    },
    ByReference,
    Unknown,
}

pub(super) struct Type {
    pub value_type: ValueType,
    pub passing: Passing,
    /// For a counted string, whether the length comes before the pointer.
    is_length_first: bool,
}

impl Type {
    pub const UNKNOWN: Self = Self::new(ValueType::Unknown, Passing::Unknown);

    const fn new(value_type: ValueType, passing: Passing) -> Self {
        Self { value_type, passing, is_length_first: false }
    }

    fn scalar(value_type: ValueType) -> Self {
        let is_float = matches!(value_type, ValueType::Float | ValueType::Double);
        Self::new(
            value_type,
            Passing::InRegisters(vec![if is_float { Class::Vector } else { Class::Integer }]),
        )
    }

    /// `places`, which are in order of memory, as [`ValueType`] has them. None unless they are all there.
    pub fn words_in_order(&self, mut places: Vec<ValueLocation>) -> Vec<ValueLocation> {
        if self.is_length_first {
            places.reverse();
        }
        if places.len() == self.value_type.words() { places } else { Vec::new() }
    }
}

pub(super) fn convention(die: &Die<'_>) -> Option<DwCc> {
    match die.entry.attr_value(DW_AT_calling_convention)? {
        AttributeValue::CallingConvention(convention) => Some(convention),
        _ => None,
    }
}

/// What lies in a structure.
#[derive(Default)]
struct Layout {
    /// The offset and class of each scalar.
    scalars: Vec<(u64, Class)>,
    /// Whether C++ keeps it at one address, because copying or destroying it runs code.
    is_pinned: bool,
    has_extended: bool,
}

pub(super) struct TypeReader<'u, 'a> {
    units: &'u mut Units<'a>,
    language: DwLang,
    work: u32,
}

impl<'u, 'a> TypeReader<'u, 'a> {
    pub fn new(units: &'u mut Units<'a>, language: DwLang) -> Self {
        Self { units, language, work: 0 }
    }

    /// The type that `typed`, a parameter or a function, has.
    pub fn type_of(&mut self, typed: &Die<'a>) -> Type {
        self.underlying(typed).and_then(|die| self.read(&die)).unwrap_or(Type::UNKNOWN)
    }

    /// The type of `typed`, without its other names and its qualifiers.
    fn underlying(&mut self, typed: &Die<'a>) -> Option<Die<'a>> {
        const TRANSPARENT: [DwTag; 5] = [
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_restrict_type,
            DW_TAG_atomic_type,
        ];
        self.work += 1;
        let die = typed.follow(self.units, DW_AT_type).filter(|_| self.work < MAX_WORK)?;
        if TRANSPARENT.contains(&die.tag()) { self.underlying(&die) } else { Some(die) }
    }

    fn read(&mut self, die: &Die<'a>) -> Option<Type> {
        match die.tag() {
            DW_TAG_base_type => self.base(die),
            DW_TAG_enumeration_type => match self.underlying(die) {
                Some(base) => self.base(&base),
                None => Some(Type::scalar(ValueType::Signed(
                    die.number(DW_AT_byte_size).filter(|&it| it <= 8)? as u8,
                ))),
            },
            DW_TAG_pointer_type => {
                let is_text = self.underlying(die).is_some_and(|target| self.is_char(&target));
                Some(Type::scalar(if is_text { ValueType::CString } else { ValueType::Pointer }))
            }
            DW_TAG_reference_type | DW_TAG_rvalue_reference_type | DW_TAG_unspecified_type => {
                Some(Type::scalar(ValueType::Pointer))
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => Some(self.aggregate(die)),
            _ => None,
        }
    }

    /// Whether it is C's plain `char`. Its signed and unsigned kinds are bytes and small numbers.
    fn is_char(&self, die: &Die<'a>) -> bool {
        die.number(DW_AT_byte_size) == Some(1) && die.text(self.units, DW_AT_name).as_deref() == Some("char")
    }

    fn base(&self, die: &Die<'a>) -> Option<Type> {
        let AttributeValue::Encoding(encoding) = die.entry.attr_value(DW_AT_encoding)? else { return None };
        let is_extended = || die.text(self.units, DW_AT_name).as_deref() == Some("long double");
        Some(match (encoding, die.number(DW_AT_byte_size)?) {
            (_, 0) => Type::new(ValueType::Aggregate, Passing::InRegisters(Vec::new())),
            _ if self.is_char(die) => Type::scalar(ValueType::Character),
            (DW_ATE_boolean, _) => Type::scalar(ValueType::Boolean),
            (DW_ATE_float, 4) => Type::scalar(ValueType::Float),
            (DW_ATE_float, 8) => Type::scalar(ValueType::Double),
            (DW_ATE_float, 16) if is_extended() => Type::new(ValueType::Unknown, Passing::Extended),
            (DW_ATE_signed | DW_ATE_signed_char, bytes @ ..=8) => {
                Type::scalar(ValueType::Signed(bytes as u8))
            }
            (DW_ATE_unsigned | DW_ATE_unsigned_char | DW_ATE_UTF, bytes @ ..=8) => {
                Type::scalar(ValueType::Unsigned(bytes as u8))
            }
            _ => return None,
        })
    }

    fn aggregate(&mut self, die: &Die<'a>) -> Type {
        let name = die.text(self.units, DW_AT_name).unwrap_or_default();
        let is_view = name.starts_with("basic_string_view<char,");
        let is_string = match self.language {
            DW_LANG_Rust => name == "&str",
            DW_LANG_Go => name == "string",
            _ => is_view,
        };
        let first = die.children(self.units).into_iter().find(is_field).filter(|_| is_string);
        if let Some(first) = first.and_then(|first| self.underlying(&first)) {
            let passing = Passing::InRegisters(vec![Class::Integer; 2]);
            return Type {
                value_type: ValueType::CountedString,
                passing,
                is_length_first: first.tag() != DW_TAG_pointer_type,
            };
        }
        let passing = match (self.language, die.number(DW_AT_byte_size)) {
            // Rust promises no ABI. This much has always held.
            (DW_LANG_Rust, Some(0)) => Some(Passing::InRegisters(Vec::new())),
            (DW_LANG_Rust, Some(16)) if name.starts_with('&') => {
                Some(Passing::InRegisters(vec![Class::Integer; 2]))
            }
            (DW_LANG_Rust, Some(17..=31 | 33..)) => Some(Passing::ByReference),
            (DW_LANG_Rust, _) => None,
            _ => self.passing_in_c(die),
        };
        Type::new(ValueType::Aggregate, passing.unwrap_or(Passing::Unknown))
    }

    fn passing_in_c(&mut self, die: &Die<'a>) -> Option<Passing> {
        let mut layout = Layout::default();
        let is_known = self.lay_out(die, 0, &mut layout).is_some();
        if layout.is_pinned {
            return Some(Passing::ByReference);
        }
        let bytes = die.number(DW_AT_byte_size).filter(|_| is_known)?;
        if bytes > REGISTER_BYTES {
            let alignment = die.number(DW_AT_alignment).unwrap_or(if layout.has_extended { 16 } else { 8 });
            return Some(Passing::InMemory { bytes, alignment });
        }
        let class_of = |word| {
            let classes = layout.scalars.iter().filter(|scalar| scalar.0 / 8 == word).map(|scalar| scalar.1);
            classes.reduce(|all, class| if class == Class::Integer { class } else { all })
        };
        (!layout.has_extended).then(|| Passing::InRegisters((0..2).filter_map(class_of).collect()))
    }

    /// Adds a value of the type `die` at `offset` to `layout`. `None` if it has something that is not understood.
    fn lay_out(&mut self, die: &Die<'a>, offset: u64, layout: &mut Layout) -> Option<()> {
        match die.tag() {
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                let children = die.children(self.units);
                layout.is_pinned |= match convention(die) {
                    Some(convention) => convention == DW_CC_pass_by_reference,
                    None => children.iter().any(|child| self.pins(die, child)),
                };
                for field in
                    children.iter().filter(|child| is_field(child) || child.tag() == DW_TAG_inheritance)
                {
                    let in_bits = field.number(DW_AT_data_bit_offset).map(|bits| bits / 8);
                    let within = field.number(DW_AT_data_member_location).or(in_bits).unwrap_or(0);
                    let field_type = self.underlying(field)?;
                    // A packed structure goes by other rules.
                    let is_plain = field_type.tag() == DW_TAG_base_type && !field.has(DW_AT_bit_size);
                    let bytes = field_type.number(DW_AT_byte_size).filter(|_| is_plain).unwrap_or(1);
                    within.is_multiple_of(bytes).then_some(())?;
                    self.lay_out(&field_type, offset.checked_add(within)?, layout)?;
                }
                (!die.flag(DW_AT_declaration)).then_some(())
            }
            DW_TAG_array_type if !die.flag(DW_AT_GNU_vector) => {
                let element = self.underlying(die)?;
                let length = |range: &Die<'a>| {
                    range
                        .number(DW_AT_count)
                        .or(range.number(DW_AT_upper_bound).map(|it| it.saturating_add(1)))
                };
                let count = die
                    .children(self.units)
                    .iter()
                    .map(|range| length(range).unwrap_or(0))
                    .fold(1, u64::saturating_mul);
                let bytes = element.number(DW_AT_byte_size).unwrap_or(8).min(REGISTER_BYTES);
                // Its first and last element tell the classes of the two words that matter.
                let last = count.min(REGISTER_BYTES).checked_sub(1);
                last.into_iter()
                    .flat_map(|last| [0, last])
                    .try_for_each(|index| self.lay_out(&element, offset.checked_add(index * bytes)?, layout))
            }
            _ => {
                match self.read(die)?.passing {
                    Passing::InRegisters(classes) => {
                        layout.scalars.extend(classes.first().map(|&class| (offset, class)))
                    }
                    _ => layout.has_extended = true,
                }
                Some(())
            }
        }
    }

    /// Whether `member` is a virtual function of `class`, or a destructor or a copy or move constructor with code.
    fn pins(&mut self, class: &Die<'a>, member: &Die<'a>) -> bool {
        if member.has(DW_AT_virtuality) {
            return true;
        }
        let is_default = member.flag(DW_AT_artificial)
            || member.number(DW_AT_defaulted) == Some(1)
            || member.flag(DW_AT_deleted);
        let name =
            member.text(self.units, DW_AT_name).filter(|_| member.tag() == DW_TAG_subprogram && !is_default);
        let Some(name) = name else { return false };
        let class_name = class.text(self.units, DW_AT_name).unwrap_or_default();
        let is_constructor = class_name.split('<').next() == Some(&name);
        name.starts_with('~')
            || is_constructor
                && matches!(&member.children(self.units)[..], [_, source] if self.refers_to(source, class))
    }

    fn refers_to(&mut self, parameter: &Die<'a>, class: &Die<'a>) -> bool {
        let is_reference =
            |it: &Die<'a>| [DW_TAG_reference_type, DW_TAG_rvalue_reference_type].contains(&it.tag());
        let target = self.underlying(parameter).filter(is_reference).and_then(|it| self.underlying(&it));
        target.is_some_and(|target| target.key() == class.key())
    }
}

/// Whether it is a member that each object has, and not a static one.
fn is_field(die: &Die<'_>) -> bool {
    die.tag() == DW_TAG_member && !die.flag(DW_AT_declaration)
}
