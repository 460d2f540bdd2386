//! A view of the translator at work, for those who change it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use whycpu_profile::Pattern;

/// Gathers the translations of one function, and the exits of all threads, while a run goes on. Displaying it
/// shows both.
#[derive(Debug)]
pub struct TranslationDump {
    pub(crate) function: Pattern,
    gathered: Mutex<Gathered>,
}

#[derive(Debug, Default)]
struct Gathered {
    listings: Vec<String>,
    /// By the name of their reason.
    exits: BTreeMap<&'static str, u64>,
}

impl TranslationDump {
    /// For the functions that the name or pattern `function` means.
    pub fn new(function: &str) -> Self {
        Self { function: Pattern::new(function), gathered: Mutex::default() }
    }

    pub(crate) fn add_listing(&self, listing: String) {
        self.gathered().listings.push(listing);
    }

    pub(crate) fn count_exit(&self, reason: &'static str) {
        *self.gathered().exits.entry(reason).or_default() += 1;
    }

    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for TranslationDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Gathered { listings, exits } = &*self.gathered();
        if listings.is_empty() {
            writeln!(f, "No function called `{}` was translated.\n", self.function.as_str())?;
        }
        listings.iter().try_for_each(|listing| writeln!(f, "{listing}"))?;
        let mut exits: Vec<_> = exits.iter().collect();
        exits.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        writeln!(f, "Exits from the code cache, by reason:")?;
        exits.into_iter().try_for_each(|(reason, count)| writeln!(f, "{count:>12}  {reason}"))
    }
}
