//! The grammar of functions and their names.

use super::expressions::OPERATORS;
use super::{Id, Node, Parser, sequence, stem, unscoped};

/// For each abbreviation: its short form, and its class's name and arguments, as its constructors show them.
const ABBREVIATIONS: &[(&str, (&str, &str, &str))] = &[
    ("a", ("allocator", "allocator", "")),
    ("b", ("basic_string", "basic_string", "")),
    ("s", ("string", "basic_string", "char, std::char_traits<char>, std::allocator<char>")),
    ("i", ("istream", "basic_istream", "char, std::char_traits<char>")),
    ("o", ("ostream", "basic_ostream", "char, std::char_traits<char>")),
    ("d", ("iostream", "basic_iostream", "char, std::char_traits<char>")),
];

impl<'a> Parser<'a> {
    pub(super) fn encoding(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if matches!(parser.input.peek(0), b'G' | b'T') {
                return parser.special_name();
            }
            let has_explicit_this = parser.input.rest.starts_with("NH");
            let (name, qualifiers) = parser.name_and_qualifiers()?;
            if matches!(parser.input.peek(0), 0 | b'E') {
                return Some(name);
            }
            if parser.input.eat("Ua9enable_if") {
                parser.template_arguments()?;
            }
            let is_template = matches!(parser.nodes[unscoped(&parser.nodes, name)], Node::Template { .. });
            let kind = &parser.nodes[stem(&parser.nodes, name)];
            if is_template && !matches!(kind, Node::Structor { .. } | Node::Conversion(_)) {
                parser.type_()?;
            }
            let mut parameters = parser.parameters()?;
            if has_explicit_this {
                parameters = sequence!(parser: "this ", parameters);
            }
            parser.constraint()?;
            let qualifiers = parser.add(Node::Sequence(qualifiers));
            Some(parser.add(Node::Function { name, parameters, qualifiers }))
        })
    }

    fn special_name(&mut self) -> Option<Id> {
        const OF_TYPES: &[(&str, &str)] = &[
            ("TV", "vtable for "),
            ("TT", "VTT for "),
            ("TI", "typeinfo for "),
            ("TS", "typeinfo name for "),
        ];
        /// With the number of offsets that come first.
        const OF_ENCODINGS: &[(&str, (&str, usize))] = &[
            ("Th", ("non-virtual thunk to ", 1)),
            ("Tv", ("virtual thunk to ", 2)),
            ("TH", ("TLS init function for ", 0)),
            ("TW", ("TLS wrapper function for ", 0)),
            ("GV", ("guard variable for ", 0)),
            ("GA", ("hidden alias for ", 0)),
            ("GTt", ("transaction clone for ", 0)),
            ("GTn", ("non-transaction clone for ", 0)),
        ];
        if let Some(prefix) = self.input.choose(OF_TYPES) {
            Some(sequence!(self: prefix, self.type_()?))
        } else if let Some((prefix, offsets)) = self.input.choose(OF_ENCODINGS) {
            self.offsets(offsets)?;
            Some(sequence!(self: prefix, self.encoding()?))
        } else if self.input.eat("Tc") {
            for _ in 0..2 {
                let offsets = self.input.choose(&[("h", 1), ("v", 2)])?;
                self.offsets(offsets)?;
            }
            Some(sequence!(self: "covariant return thunk to ", self.encoding()?))
        } else if self.input.eat("TA") {
            Some(sequence!(self: "template parameter object for ", self.template_argument()?))
        } else {
            self.input.expect("GI")?;
            Some(sequence!(self: "initializer for module ", self.module(None)??))
        }
    }

    fn offsets(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| {
            self.input.eat("n");
            self.input.digits();
            self.input.expect("_")
        })
    }

    pub(super) fn name(&mut self) -> Option<Id> {
        Some(self.name_and_qualifiers()?.0)
    }

    /// A name, and if it is a member function's, the qualifiers of `this`.
    fn name_and_qualifiers(&mut self) -> Option<(Id, Vec<Id>)> {
        if self.input.eat("N") {
            return self.nested_name();
        }
        if self.input.eat("Z") {
            return self.nested(Self::local_name);
        }
        let scope = self.input.eat("St").then(|| self.text("std"));
        let known = if self.input.peek(0) == b'S' { Some(self.substitution()?) } else { None };
        let name = match known {
            Some(known) if !matches!(self.nodes[known], Node::Module(_)) => known,
            module => {
                let name = self.unqualified_name(scope, module)?;
                if self.input.peek(0) == b'I' { self.substitutable(name) } else { name }
            }
        };
        Some((self.with_arguments(name)?, Vec::new()))
    }

    fn nested_name(&mut self) -> Option<(Id, Vec<Id>)> {
        // `H` marks a function whose first parameter is `this`.
        self.input.eat("H");
        let mut qualifiers = self.qualifiers();
        qualifiers.extend(self.input.choose(&[("R", " &"), ("O", " &&")]).map(|text| self.text(text)));
        let (mut name, mut module) = (None, None);
        loop {
            let next = match (self.input.peek(0), self.input.peek(1)) {
                (b'S', _) => {
                    let known = if self.input.eat("St") { self.text("std") } else { self.substitution()? };
                    *if matches!(self.nodes[known], Node::Module(_)) { &mut module } else { &mut name } =
                        Some(known);
                    continue;
                }
                (b'I', _) => self.with_arguments(name?)?,
                (b'T', _) => self.template_parameter()?,
                (b'D', b't' | b'T') => self.decltype()?,
                _ => self.unqualified_name(name, module.take())?,
            };
            if self.input.eat("E") {
                return Some((next, qualifiers));
            }
            name = Some(self.substitutable(next));
            // `M` follows a variable in whose initializer a lambda lies.
            self.input.eat("M");
        }
    }

    fn local_name(&mut self) -> Option<(Id, Vec<Id>)> {
        let mut scope = self.encoding()?;
        self.input.expect("E")?;
        if self.input.peek(0) == b'd' && matches!(self.input.peek(1), b'_' | b'0'..=b'9') {
            self.input.eat("d");
            let number = Node::Number(self.ordinal()? + 1);
            scope = sequence!(self: scope, "::{default arg#", self.add(number), "}");
        }
        let (name, qualifiers) = if self.input.eat("s") {
            (self.text("string literal"), Vec::new())
        } else {
            self.name_and_qualifiers()?
        };
        self.discriminator();
        Some((self.add(Node::Scoped(scope, name)), qualifiers))
    }

    fn discriminator(&mut self) {
        let mut ahead = self.input;
        let is_short = ahead.peek(0) == b'_' && ahead.peek(1).is_ascii_digit() && ahead.take(2).is_some();
        if is_short || ahead.eat("__") && ahead.number().is_some() && ahead.eat("_") {
            self.input = ahead;
        }
    }

    /// The parts of a module's name that come next, after those of `module`.
    fn module(&mut self, mut module: Option<Id>) -> Option<Option<Id>> {
        while let Some(separator) = self.input.choose(&[("WP", ":"), ("W", ".")]) {
            let part = self.source_name()?;
            let name = module.map_or(part, |outer| sequence!(self: outer, separator, part));
            let name = self.add(Node::Module(name));
            module = Some(self.substitutable(name));
        }
        Some(module)
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<Id>, module: Option<Id>) -> Option<Id> {
        let module = self.module(module)?;
        // `F` marks a constrained friend, and `L` internal linkage.
        let is_friend = scope.is_some() && self.input.eat("F");
        let is_internal = self.input.eat("L");
        let mut name = match (self.input.peek(0), self.input.peek(1)) {
            (b'0'..=b'9', _) => self.source_name()?,
            (b'U', _) => self.unnamed_type()?,
            (b'D', b'C') => {
                self.input.eat("DC");
                let bound = Node::List(self.until("E", Self::source_name)?);
                sequence!(self: "[", self.add(bound), "]")
            }
            (b'C' | b'D', _) => self.structor(scope?)?,
            _ => self.operator_name()?,
        };
        if is_internal {
            self.discriminator();
        }
        if let Some(module) = module {
            let tag = sequence!(self: "@", module);
            name = self.add(Node::Tagged(name, tag));
        }
        name = self.with_tags(name)?;
        if is_friend {
            name = sequence!(self: "friend ", name);
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    fn with_tags(&mut self, mut name: Id) -> Option<Id> {
        while self.input.eat("B") {
            let tag = sequence!(self: "[abi:", self.input.counted()?, "]");
            name = self.add(Node::Tagged(name, tag));
        }
        Some(name)
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let name = self.input.counted()?;
        Some(self.text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    fn structor(&mut self, scope: Id) -> Option<Id> {
        let (prefix, is_inherited) =
            self.input.choose(&[("CI", ("", true)), ("C", ("", false)), ("D", ("~", false))])?;
        self.input.take(1).filter(|variant| matches!(variant.as_bytes(), [b'0'..=b'5']))?;
        if is_inherited {
            self.type_()?;
        }
        Some(self.add(Node::Structor { prefix, class: stem(&self.nodes, scope) }))
    }

    fn unnamed_type(&mut self) -> Option<Id> {
        if self.input.eat("Ut") {
            let number = Node::Number(self.ordinal()? + 1);
            return Some(sequence!(self: "{unnamed type#", self.add(number), "}"));
        }
        self.input.expect("Ul")?;
        let mut declared = Vec::new();
        while self.is_at_declaration() {
            declared.push(self.declaration()?);
        }
        self.constraint()?;
        let parameters = self.parameters()?;
        self.constraint()?;
        self.input.expect("E")?;
        let number = self.ordinal()? + 1;
        Some(self.add(Node::Lambda { declared, parameters, number }))
    }

    fn operator_name(&mut self) -> Option<Id> {
        if self.input.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = outer;
            return Some(self.add(Node::Conversion(target)));
        }
        if self.input.eat("li") {
            return Some(sequence!(self: "operator\"\" ", self.source_name()?));
        }
        let (symbol, _) = self.input.choose(OPERATORS)?;
        let is_word = symbol.starts_with(|first: char| first.is_ascii_alphabetic());
        Some(sequence!(self: if is_word { "operator " } else { "operator" }, symbol.trim_end()))
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        self.input.expect("S")?;
        if let Some((short, class, arguments)) = self.input.choose(ABBREVIATIONS) {
            let is_spelled_out =
                !arguments.is_empty() && matches!(self.input.rest.as_bytes(), [b'C' | b'D', b'0'..=b'5', ..]);
            let (std, name) = (self.text("std"), self.text(if is_spelled_out { class } else { short }));
            let mut name = self.add(Node::Scoped(std, name));
            if is_spelled_out {
                let arguments = vec![self.text(arguments)];
                name = self.add(Node::Template { name, arguments });
            }
            let tagged = self.with_tags(name)?;
            return Some(if tagged == name { name } else { self.substitutable(tagged) });
        }
        let digits = self.input.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        let index =
            if digits.is_empty() { 0 } else { usize::from_str_radix(digits, 36).ok()?.checked_add(1)? };
        self.input.expect("_")?;
        self.substitutions.get(index).copied()
    }
}
