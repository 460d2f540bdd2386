//! perf's ways to write a list of events.

use crate::catalog::units::{Unit, parse_number, parse_raw};
use crate::event::{Definition, Encoding, EventSpec, MODIFIERS, Modifiers, Source};
use crate::{Catalog, Error};
use whycpu_linux::perf::sys;

fn malformed(typed: &str, cause: impl Into<String>) -> Error {
    Error::Malformed { typed: typed.to_owned(), cause: cause.into() }
}

impl Catalog {
    /// The events in a list such as `cycles:u,{r1a8,cpu/event=0x3c,umask=1/},sched:*`.
    ///
    /// # Errors
    /// An event is unknown or malformed.
    pub fn parse(&self, list: &str) -> Result<Vec<EventSpec>, Error> {
        let mut events = Vec::new();
        for (number, item) in split(list)?.into_iter().enumerate() {
            let Some((members, after)) = item.strip_prefix('{').and_then(|rest| rest.rsplit_once('}')) else {
                events.extend(self.parse_one(item)?);
                continue;
            };
            let letters = after.trim_start_matches(':');
            let shared = modifiers(item, letters)?;
            for member in split(members)? {
                events.extend(self.parse_one(member)?.into_iter().map(|event| EventSpec {
                    typed: if letters.is_empty() {
                        event.typed
                    } else {
                        format!("{}:{letters}", event.typed)
                    },
                    modifiers: event.modifiers.with(shared),
                    braces: Some(number),
                    ..event
                }));
            }
        }
        if events.is_empty() { Err(malformed(list, "it names no event")) } else { Ok(events) }
    }

    /// One event, or the several that a pattern of tracepoints stands for.
    fn parse_one(&self, typed: &str) -> Result<Vec<EventSpec>, Error> {
        let spec = |name: &str, definition, letters| {
            let modifiers = modifiers(typed, letters)?;
            Ok(EventSpec { typed: name.to_owned(), definition, modifiers, braces: None })
        };
        if let Some(place) = typed.strip_prefix("mem:") {
            let (definition, letters) = breakpoint(typed, place)?;
            return Ok(vec![spec(typed, definition, letters)?]);
        }
        if let Some((unit, (terms, letters))) =
            typed.split_once('/').and_then(|(unit, rest)| Some((unit, rest.split_once('/')?)))
        {
            let terms = terms.split(',').map(str::trim).filter(|term| !term.is_empty());
            let (names, terms): (Vec<_>, Vec<_>) = terms.partition(|term| term.starts_with("name="));
            let name = names.last().map_or(typed, |term| term["name=".len()..].trim_matches('\''));
            let definition = self.with_terms(typed, name, unit, &terms)?;
            return Ok(vec![spec(name, definition, letters.trim_start_matches(':'))?]);
        }
        let (name, rest) = typed.split_once(':').unwrap_or((typed, ""));
        let plain = self.find(name)?.or_else(|| parse_raw(name).map(|code| self.raw(name, code)));
        // A subsystem of tracepoints may share its name with an event, as `msr` and `branch` could.
        let only_modifiers = Modifiers::parse(rest).is_some();
        if let Some(definition) = plain.clone().filter(|_| only_modifiers) {
            return Ok(vec![spec(typed, definition, rest)?]);
        }
        let (point, letters) = rest.split_once(':').unwrap_or((rest, ""));
        match (self.tracepoints(name, point), plain) {
            (Some(found), _) if !found.is_empty() => {
                let wild = typed.contains(['*', '?']);
                let row =
                    |event: &Definition| [&event.name, letters].join(":").trim_end_matches(':').to_owned();
                let each = |event| spec(&if wild { row(&event) } else { typed.to_owned() }, event, letters);
                found.into_iter().map(each).collect()
            }
            (_, Some(definition)) => Ok(vec![spec(typed, definition, rest)?]),
            _ if only_modifiers => Err(self.unknown(name)),
            (None, _) => Err(Error::NoTracefs(typed.to_owned())),
            _ => Err(self.unknown(&format!("{name}:{point}"))),
        }
    }

    fn raw(&self, name: &str, code: u64) -> Definition {
        let encodings = self.cores().iter().map(|core| core.encoding(code)).collect();
        Definition::new(name, "A hardware event given by its code", Source::Vendor, encodings)
    }

    /// An event such as `cpu/event=0x3c/`, `msr/tsc/` or `cycles/period=9/`.
    fn with_terms(&self, typed: &str, name: &str, unit: &str, terms: &[&str]) -> Result<Definition, Error> {
        let units =
            self.units().iter().filter(|known| known.answers_to(unit) || (known.is_core && unit == "cpu"));
        let instances = units.map(|unit| self.on_unit(typed, name, unit, terms));
        let merged = instances.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(|mut all, next| {
            all.encodings.extend(next.encodings);
            all
        });
        if let Some(definition) = merged {
            return Ok(definition);
        }
        if ["cpu", "cpu_core", "cpu_atom"].contains(&unit) && !self.has_pmu() {
            return Ok(self.raw(name, 0));
        }
        let only_sampling = terms.iter().all(|term| Unit::is_sampling_term(term));
        self.find(unit)?.filter(|_| only_sampling).ok_or_else(|| {
            let mut known: Vec<_> = self.units().iter().map(Unit::family).collect();
            known.dedup();
            malformed(typed, format!("this machine has no unit {unit:?}, only {}", known.join(", ")))
        })
    }

    fn on_unit(&self, typed: &str, name: &str, unit: &Unit, terms: &[&str]) -> Result<Definition, Error> {
        let description = format!("An event of the unit {}", unit.family());
        let mut event = Definition::new(name, &description, unit.source(), vec![unit.encoding(0)]);
        for term in terms {
            let raw = parse_raw(term).map(|code| format!("config={code}"));
            match self.find_on(unit, term)? {
                Some(named) => event = named,
                None => {
                    let applied = unit.apply(raw.as_deref().unwrap_or(term), &mut event.encodings[0]);
                    applied.map_err(|cause| malformed(typed, cause))?;
                    if !Unit::is_sampling_term(term) {
                        // It is no longer the named event, so no metric may take it for that.
                        name.clone_into(&mut event.name);
                    }
                }
            }
        }
        Ok(event)
    }
}

fn modifiers(typed: &str, letters: &str) -> Result<Modifiers, Error> {
    let cause = || format!("{letters:?} is not a list of the modifiers {MODIFIERS}, such as u for user mode");
    Modifiers::parse(letters).ok_or_else(|| malformed(typed, cause()))
}

/// `mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]`, and its modifiers.
fn breakpoint<'a>(typed: &str, place: &'a str) -> Result<(Definition, &'a str), Error> {
    let (place, rest) = place.split_once(':').unwrap_or((place, ""));
    let (access, letters) = rest.split_at(rest.find(|letter| !"rwx".contains(letter)).unwrap_or(rest.len()));
    let (address, length) = place.split_once('/').unwrap_or((place, if access == "x" { "8" } else { "4" }));
    let (Some(address), Some(length)) = (parse_number(address), parse_number(length)) else {
        return Err(malformed(typed, "a breakpoint is written mem:ADDRESS[/LENGTH][:rwx]"));
    };
    let bits = [('r', sys::HW_BREAKPOINT_R), ('w', sys::HW_BREAKPOINT_W), ('x', sys::HW_BREAKPOINT_X)];
    let chosen = bits.iter().filter(|(letter, _)| access.contains(*letter)).map(|(_, bit)| bit).sum();
    let encoding = Encoding {
        unit_type: sys::PERF_TYPE_BREAKPOINT,
        config: [0, address, length, 0],
        breakpoint_access: if chosen == 0 { sys::HW_BREAKPOINT_RW } else { chosen },
        cpus: None,
    };
    let definition = Definition::new(typed, "Accesses to one address", Source::Device, vec![encoding]);
    Ok((definition, letters.trim_start_matches(':')))
}

/// Splits at the commas and spaces that are outside braces and slashes.
fn split(list: &str) -> Result<Vec<&str>, Error> {
    let (mut items, mut start, mut in_braces, mut in_slashes) = (Vec::new(), 0, false, false);
    for (at, letter) in list.char_indices() {
        match letter {
            '{' | '}' if in_braces == (letter == '{') => {
                return Err(malformed(list, "its braces do not pair up"));
            }
            '{' | '}' => in_braces = !in_braces,
            '/' if !in_braces && !list[start..].starts_with("mem:") => in_slashes = !in_slashes,
            ',' | ' ' | '\t' | '\r' | '\n' if !in_braces && !in_slashes => {
                items.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    if in_braces || in_slashes {
        return Err(malformed(list, format!("it lacks a closing {}", if in_braces { '}' } else { '/' })));
    }
    items.push(&list[start..]);
    items.retain(|item| !item.is_empty());
    Ok(items)
}
