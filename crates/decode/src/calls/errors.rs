//! Tallies the locations where a trace could not be followed.

use crate::code::CodeMap;
use rustc_hash::FxHashMap;
use whycpu_profile::{Decoding, KERNEL_MODULE, TraceErrors};
use whycpu_pt::flow::Cause;
use whycpu_text::counted;

/// Caveats name this many missing files; the table of errors has all.
const FILES_NAMED: usize = 12;

#[derive(Default)]
pub(crate) struct Errors {
    rows: Vec<TraceErrors>,
    by_cause: FxHashMap<String, usize>,
    /// A caveat for each file that is missing or wrong.
    missing: Vec<String>,
}

impl Errors {
    /// Counts an error, and tells whether it is the first of its cause.
    pub fn add(&mut self, cause: &str, trace: &str, offset: u64, address: Option<u64>) -> bool {
        if let Some(&row) = self.by_cause.get(cause) {
            self.rows[row].count += 1;
            return false;
        }
        self.by_cause.insert(cause.into(), self.rows.len());
        self.rows.push(TraceErrors { cause: cause.into(), count: 1, trace: trace.into(), offset, address });
        true
    }

    /// Counts an error of the flow in `mapping`, and gives its cause in words.
    pub fn add_in(
        &mut self,
        code: &CodeMap,
        mapping: Option<u32>,
        cause: Cause,
        (trace, offset, address): (&str, u64, u64),
    ) -> String {
        let file = mapping
            .map(|mapping| (code.source(mapping).file.identity.path.as_str(), code.why_missing(mapping)));
        let (words, caveat) = match (cause, file) {
            (Cause::NoCode, Some((path, Some(why)))) => {
                let remedy = match path {
                    KERNEL_MODULE => "give its image with --kernel, or record with `perf record --kcore`",
                    "[jit]" => "`perf inject --jit` can add generated code to the recording",
                    _ => "give a copy with --symfs or --elf",
                };
                (
                    format!("the code of {path} is missing"),
                    Some(format!("The code of {path} is missing ({why}); {remedy}.")),
                )
            }
            (Cause::NoCode, None) if address >> 63 == 1 => {
                let caveat = "The kernel's code is missing; give its image with --kernel.";
                ("the kernel's code is missing".into(), Some(caveat.into()))
            }
            (Cause::NoCode, None) => {
                let caveat =
                    format!("No code is known at {address:#x}; give it with --elf, --raw or --sideband.");
                (cause.to_string(), Some(caveat))
            }
            (Cause::Malformed(_) | Cause::OutOfPlace | Cause::NoAddress, _) | (_, None) => {
                (cause.to_string(), None)
            }
            (Cause::Mismatch, Some((path, _))) => {
                let caveat = format!(
                    "The trace does not match {path} everywhere: is it the build that ran, at this address?"
                );
                (format!("{cause} in {path}"), Some(caveat))
            }
            (_, Some((path, _))) => (format!("{cause} in {path}"), None),
        };
        if self.add(&words, trace, offset, Some(address).filter(|&address| address != 0)) {
            self.missing.extend(caveat);
        }
        words
    }

    /// The errors by cause, and what a reader must know of them.
    pub fn finish(mut self) -> (Vec<TraceErrors>, Vec<String>) {
        let unnamed = self.missing.drain(FILES_NAMED.min(self.missing.len())..).count();
        let mut caveats = self.missing;
        if unnamed > 0 {
            caveats.push(format!(
                "Code is missing or wrong in {} more; the errors name them.",
                counted(unnamed as u64, "file")
            ));
        }
        (self.rows, caveats)
    }
}

/// The caveat on errors and overflows, if there were any.
pub(super) fn missing_instructions(decoding: &Decoding) -> Option<String> {
    let (errors, overflows) = (decoding.error_count(), decoding.overflows);
    let causes = match (errors, overflows) {
        (0, 0) => return None,
        (_, 0) => counted(errors, "error"),
        (0, _) => counted(overflows, "overflow"),
        _ => format!("{} and {}", counted(errors, "error"), counted(overflows, "overflow")),
    };
    Some(format!("Instructions are missing after {causes}, each time up to the next known address."))
}
