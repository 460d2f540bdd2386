//! A process's executable, and where its threads begin in it.

use super::Stacks;
use super::images::Backing;
use crate::tasks::Member;

impl Stacks {
    /// Gives the process's executable its row, and finds where its main thread begins.
    pub fn name_executable(&mut self, member: &mut Member) {
        let backing = member.space.program().map(|region| region.backing(member.identity(), &self.images));
        let Some(Backing::Image(image, bias)) = backing else { return };
        let module = self.names.module(image, *bias);
        if member.executable.replace(module) == Some(module) && member.main_entry.is_some() {
            return;
        }
        let mut function =
            |name| Some(self.names.catalog.function(&mut self.names.tables, image, image.symbol(name)?));
        let (main, runtime_entry) = if image.is_go() {
            (function("main.main"), function("runtime.mstart.abi0").or_else(|| function("runtime.mstart")))
        } else {
            (function("main"), None)
        };
        member.main_entry = Some((main, image.entry_point().0));
        member.runtime_entry = runtime_entry;
    }
}
