//! What a process is called, beyond the 15 bytes that the kernel keeps.

use super::Process;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The kernel keeps this many bytes of a thread's name.
pub const NAME_BYTES: usize = 15;
/// A script's path comes after its interpreter, and after the one option that a `#!` line can give.
const WORDS_TO_SCRIPT: usize = 3;
const MAX_TITLE_CHARACTERS: usize = 100;

impl Process {
    /// Its `name` in the kernel, completed from the file name of its script or executable if that was cut.
    pub fn whole_name(&self, name: &str) -> String {
        if name.len() < NAME_BYTES {
            return name.to_owned();
        }
        let words = self.arguments().unwrap_or_default().into_iter().take(WORDS_TO_SCRIPT).map(PathBuf::from);
        complete(name, words.chain(self.executable_path())).unwrap_or_else(|| name.to_owned())
    }

    /// The title that it has written over its command line, such as `postgres: checkpointer`. Like arguments, a title
    /// may hold secrets.
    pub fn title(&self) -> Option<String> {
        let title = title_in(&self.arguments().ok()?)?;
        let is_own_path =
            self.executable_path().is_ok_and(|path| path.file_name() == Path::new(&title).file_name());
        (!is_own_path).then_some(title)
    }
}

/// The first of the file names in `paths` that the kernel would cut to `name`.
fn complete(name: &str, mut paths: impl Iterator<Item = PathBuf>) -> Option<String> {
    // The cut may have split a character.
    let start = name.trim_end_matches(char::REPLACEMENT_CHARACTER);
    paths.find_map(|path| {
        let rest = path.file_name()?.to_str()?.trim_end_matches(" (deleted)").strip_prefix(start)?;
        // What follows a space is part of a title, and no file name.
        (!rest.contains(' ')).then(|| format!("{start}{rest}"))
    })
}

/// A title is a first argument of several words. A program pads it with spaces or empty arguments.
fn title_in(arguments: &[OsString]) -> Option<String> {
    let (first, rest) = arguments.split_first()?;
    let title: String = first.to_string_lossy().trim().chars().take(MAX_TITLE_CHARACTERS).collect();
    (title.contains(' ') && rest.iter().all(|word| word.is_empty())).then_some(title)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_name_is_completed_only_from_a_file_name() {
        for (name, path, whole) in [
            ("inventory-recon", "/opt/inventory-reconciler", Some("inventory-reconciler")),
            ("inventory-recon", "/opt/inventory-reconciler (deleted)", Some("inventory-reconciler")),
            ("fourteen-bytes\u{fffd}", "fourteen-bytesé", Some("fourteen-bytesé")),
            ("inventory-recon", "inventory-reconciler --token=1", None),
            ("inventory-recon", "/usr/bin/python3", None),
        ] {
            assert_eq!(complete(name, [path.into()].into_iter()).as_deref(), whole, "{path}");
        }
    }

    #[test]
    fn ordinary_arguments_are_no_title() {
        let title = |words: &[&str]| title_in(&words.iter().map(OsString::from).collect::<Vec<_>>());
        assert_eq!(title(&["nginx: worker process   ", "", ""]).unwrap(), "nginx: worker process");
        assert_eq!([title(&["nginx"]), title(&["/my apps/serve", "-v"]), title(&[])], [None, None, None]);
    }
}
