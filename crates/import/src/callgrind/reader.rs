//! The body of a callgrind file: the lines that say where the program is, and those that say what it spent there.

use super::events::number;
use super::graph::{End, Graph};
use super::header::{Header, Subposition};
use super::names::{Compressed, FunctionName, known, own_spelling};
use super::recursion::fit_call_sites;
use crate::code::Code;
use crate::costs::add_checked;
use crate::limits::check_rows;
use crate::text::{lines, quote};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use whycpu_profile::{
    CallSite, Cost, Costs, Function, Id, Import, ImportFormat, LinkAddress, Location, Module, Position,
    Profile, Site, SourceFile, Thread,
};

/// Holds what a file's summary has beyond its cost lines.
const UNATTRIBUTED: &str = "[unattributed]";

pub fn read(text: &str) -> Result<Profile> {
    let mut reader = Reader::default();
    reader.header.is_callgrind = text.starts_with("# callgrind format");
    for (number, line) in lines(text) {
        reader.line(line).with_context(|| quote(number, line))?;
    }
    reader.finish()
}

/// A source file, if it is known.
type File = Option<Id<SourceFile>>;

/// What the lines `ob=`, `fl=` and `fn=` have named, or their like for a callee.
#[derive(Clone, Copy, Default)]
struct PositionSpec<'a> {
    module: Option<Id<Module>>,
    file: Option<File>,
    function: Option<FunctionName<'a>>,
}

/// What the next cost line belongs to.
#[derive(Clone, Copy, Default)]
enum Pending {
    #[default]
    OwnCost,
    Calls(u64),
}

#[derive(Default)]
struct Reader<'a> {
    header: Header<'a>,
    code: Code,
    graph: Graph,
    modules: Compressed<Id<Module>>,
    files: Compressed<File>,
    names: Compressed<FunctionName<'a>>,
    functions: FxHashMap<(Id<Module>, File, &'a str), Id<Function>>,
    here: PositionSpec<'a>,
    /// The function at `here`, once it has a cost.
    current: Option<End>,
    /// The file of the next lines, which is not the function's where code is inlined.
    source: File,
    callee: PositionSpec<'a>,
    pending: Pending,
    /// Those of the latest cost line, from which the next may count.
    subpositions: [u64; 3],
    thread: Option<Id<Thread>>,
    total: Costs,
    sites: usize,
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        match line.as_bytes()[0] {
            b'0'..=b'9' | b'+' | b'-' | b'*' => return self.cost_line(line),
            b'#' => return Ok(()),
            _ => ensure!(matches!(self.pending, Pending::OwnCost), "a cost line must follow `calls=`"),
        }
        let Some(at) = line.find(['=', ':']) else { bail!("it is no line of a callgrind file") };
        let (key, value) = (line[..at].trim_ascii_end(), line[at + 1..].trim_ascii_start());
        if line[at..].starts_with('=') {
            return self.specification(key, value);
        }
        (self.thread, self.current) = (None, None);
        self.header.read(key, value, &self.total)
    }

    fn specification(&mut self, key: &str, value: &'a str) -> Result<()> {
        let mut module = || self.modules.resolve(value, |path| self.code.module(known(path)));
        match key {
            "ob" => (self.here.module, self.current) = (Some(module()?), None),
            "cob" => self.callee.module = Some(module()?),
            "fl" | "fi" | "fe" | "cfi" | "cfl" | "jfi" => {
                let file = self.files.resolve(value, |path| self.code.file(known(path)))?;
                match key {
                    "fl" => (self.here.file, self.source) = (Some(file), file),
                    "fi" | "fe" => self.source = file,
                    "jfi" => {}
                    _ => self.callee.file = Some(file),
                }
            }
            "fn" | "cfn" | "jfn" => {
                let name = Some(self.names.resolve(value, FunctionName::parse)?);
                match key {
                    "fn" => {
                        (self.here.function, self.current, self.source) =
                            (name, None, self.here.file.flatten())
                    }
                    "cfn" => self.callee.function = name,
                    _ => {}
                }
            }
            "calls" => {
                self.pending = Pending::Calls(number(value.split_ascii_whitespace().next().unwrap_or(""))?);
            }
            // The line after a jump gives its source, and no cost.
            "jump" | "jcnd" => {}
            _ => bail!("it is no line of a callgrind file"),
        }
        Ok(())
    }

    fn cost_line(&mut self, line: &str) -> Result<()> {
        let (mut words, mut address, mut source_line) = (line.split_ascii_whitespace(), None, 0);
        for (kind, latest) in self.header.positions().iter().zip(&mut self.subpositions) {
            let word = words.next().context("it lacks a position")?;
            *latest = match word.split_at_checked(1) {
                Some(("*", "")) => *latest,
                Some(("+", distance)) => latest.wrapping_add(number(distance)?),
                Some(("-", distance)) => latest.wrapping_sub(number(distance)?),
                _ => number(word)?,
            };
            match kind {
                Subposition::Address => address = address.or(Some(*latest)).filter(|&address| address > 0),
                Subposition::Line => source_line = *latest,
            }
        }
        let costs = self.header.events()?.costs(words)?;
        let pending = std::mem::take(&mut self.pending);
        if costs.is_zero() && matches!(pending, Pending::OwnCost) {
            return Ok(());
        }
        self.header.is_closed = false;
        let location = self.code.location(self.source, source_line);
        let on_line = location.map(|_| Position::on_line(source_line as u32));
        let position = address.map(|address| Position::at(LinkAddress(address))).or(on_line);
        let caller = match self.current {
            Some(current) => current,
            None => self.end(self.here).context("no line `fn=` has named its function")?,
        };
        self.current = Some(caller);
        let thread = self.thread.filter(|_| self.header.thread.is_some());
        if address.is_none() && self.here.file == Some(self.source) {
            self.note_home(caller.function, location);
        }
        if let Pending::Calls(calls) = pending {
            let callee = self.next_callee()?;
            let inclusive = self.graph.add_calls(caller, callee, calls, costs)?;
            let site = CallSite { position, callee: callee.function, calls, inclusive, thread, location };
            self.code.profile.functions[caller.function].call_sites.push(site);
        } else {
            add_checked(&mut self.total, &costs)?;
            self.graph.add_own(caller, &costs)?;
            let site = position.map(|position| Site { position, costs, thread, location });
            self.code.profile.functions[caller.function].sites.extend(site);
        }
        self.count_site()
    }

    /// Views take a function's first site for its own file. Among lines, that could be one of an inlined header, so a
    /// site of no cost comes before them all.
    fn note_home(&mut self, function: Id<Function>, location: Option<Id<Location>>) {
        let sites = &mut self.code.profile.functions[function].sites;
        if sites.is_empty() && location.is_some() && self.header.is_callgrind {
            sites.push(Site {
                position: Position::on_line(0),
                costs: Costs::default(),
                thread: None,
                location,
            });
        }
    }

    /// A file may name one position many times over, as it does for each call in a profile of Xdebug.
    fn count_site(&mut self) -> Result<()> {
        self.sites += 1;
        if check_rows(self.sites / 2, "").is_err() {
            let functions = &mut self.code.profile.functions;
            functions.iter_mut().for_each(Function::merge_sites);
            self.sites = functions.iter().map(|it| it.sites.len() + it.call_sites.len()).sum();
            check_rows(self.sites, "lines and addresses with a cost")?;
        }
        Ok(())
    }

    /// A callee's module and file are those of the call, unless they are named for it.
    fn next_callee(&mut self) -> Result<End> {
        let (module, file) = (self.callee.module.take(), self.callee.file.take());
        let place = PositionSpec {
            module: module.or(self.here.module),
            file: file.or(Some(self.source)),
            ..self.callee
        };
        self.end(place).context("no line `cfn=` has named the callee")
    }

    fn thread(&mut self) -> Id<Thread> {
        *self.thread.get_or_insert_with(|| match self.header.thread {
            Some(number) => self.code.thread(self.header.pid, number, &format!("thread {number}")),
            None => self.code.thread(self.header.pid, 0, "all threads"),
        })
    }

    fn end(&mut self, place: PositionSpec<'a>) -> Result<End> {
        let FunctionName { name, is_nested } = place.function.context("it is out of place")?;
        let module = place.module.unwrap_or_else(|| self.code.module(""));
        // Cachegrind lists a function under each file that it has code from.
        let file = place.file.flatten().filter(|_| self.header.is_callgrind);
        let function = *self.functions.entry((module, file, name)).or_insert_with(|| {
            let module_name = &self.code.profile.modules[module].name;
            let name =
                if self.header.is_from_valgrind() { own_spelling(name, module_name) } else { name.into() };
            self.code.function(module, &name, file.map_or(0, |file| file.index() as u64 + 1))
        });
        let thread = self.thread();
        self.graph.end(thread, function, is_nested)
    }

    fn finish(mut self) -> Result<Profile> {
        let table = self.header.events()?.table.clone();
        let is_ours = self.header.creator.starts_with("whycpu");
        let is_open = !self.header.is_closed && (self.header.is_from_valgrind() || is_ours);
        ensure!(
            !is_open && matches!(self.pending, Pending::OwnCost),
            "it ends before its last line of totals, so it is truncated; copy it again"
        );
        let rest = self.header.summary.iter().map(|(cost, sum)| (cost, sum.saturating_sub(self.total[cost])));
        let rest: Costs = rest.collect();
        if !rest.is_zero() {
            let function = Some(FunctionName { name: UNATTRIBUTED, is_nested: false });
            let end = self.end(PositionSpec { function, ..PositionSpec::default() })?;
            add_checked(&mut self.total, &rest)?;
            self.graph.add_own(end, &rest)?;
        }
        let Self { header, mut code, graph, .. } = self;
        let marks_recursion = header.is_from_valgrind() && !graph.hides_recursion;
        let callers = graph.store(&mut code, marks_recursion);
        // Arguments may hold secrets, and results get shared.
        let program =
            header.command.and_then(|command| command.split_ascii_whitespace().next()).unwrap_or("");
        let executable = executable(&code.profile, program);
        code.set_executable(executable);
        let mut profile = code.profile;
        profile.functions.iter_mut().for_each(Function::merge_sites);
        profile.run.import = Some(Import {
            format: if header.is_callgrind { ImportFormat::Callgrind } else { ImportFormat::Cachegrind },
            callers,
            is_sampled: table.contains(&Cost::samples()),
            has_modules: profile.modules.iter().any(|module| module.path.is_some()),
            rate_hz: 0,
        });
        (profile.costs, profile.run.target, profile.run.settings) = (table, program.into(), header.caches);
        // whycpu's own files leave out what recursion would count again.
        if fit_call_sites(&mut profile) && !marks_recursion && !is_ours {
            let caveat = "It does not mark recursive calls, so functions that call each other in a circle may have too \
                          high an inclusive cost.";
            profile.caveats.push(caveat.into());
        }
        Ok(profile)
    }
}

/// The module that has the name of `program`. That may be a link or a script, so else the first that is no library.
fn executable(profile: &Profile, program: &str) -> Option<Id<Module>> {
    let files = || profile.modules.rows().filter(|(_, module)| module.path.is_some());
    let named = files().find(|(_, module)| Some(&*module.name) == program.rsplit('/').next());
    named.or_else(|| files().find(|(_, module)| !module.name.contains(".so"))).map(|(id, _)| id)
}
