//! Translates the ids that threads know themselves by, which in a container are not those of their samples.

use crate::runtime::Target;
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub(crate) struct ThreadIds {
    target: Arc<dyn Target>,
    /// The id that each thread has in samples, by the id that it knows itself by.
    ids: FxHashMap<u32, u32>,
    /// The batch in which they were last listed.
    listed: Option<u64>,
}

impl ThreadIds {
    pub fn new(target: Arc<dyn Target>) -> Self {
        Self { target, ids: FxHashMap::default(), listed: None }
    }

    /// The id in samples of the thread that knows itself by `own`.
    pub fn of_own(&mut self, batch: u64, own: u32) -> Option<u32> {
        if self.target.has_own_thread_ids() { self.find(batch, &[Some(own)]) } else { Some(own) }
    }

    /// The id in samples of the live thread that has one of `candidates` for its own id.
    pub fn find(&mut self, batch: u64, candidates: &[Option<u32>]) -> Option<u32> {
        let look_up =
            |ids: &FxHashMap<u32, u32>| candidates.iter().flatten().find_map(|id| ids.get(id).copied());
        if look_up(&self.ids).is_none() && self.listed.replace(batch) != Some(batch) {
            let tids = self.target.thread_ids()?;
            let known: FxHashMap<_, _> = self.ids.drain().map(|(own, tid)| (tid, own)).collect();
            let own_id = |tid| known.get(&tid).copied().or_else(|| self.target.own_thread_id(tid));
            self.ids = tids.into_iter().filter_map(|tid| Some((own_id(tid)?, tid))).collect();
        }
        look_up(&self.ids)
    }
}
