//! Leaves the smallest call paths out of a large profile, so that its page stays small and quick.

use super::room::Room;
use crate::rank::largest;
use prost::encoding::encoded_len_varint;
use whycpu_profile::{Context, Costs, Id, Kind, Profile};

/// What a path takes beside its costs: its depth, function and calls.
const PATH_BYTES: usize = 4;

/// A call path's claim to a place in the page.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Claim {
    /// The largest share that it has of anything. No path may have more than its caller.
    pub share: f32,
    /// What its costs take.
    bytes: u32,
}

impl Claim {
    /// Notes a figure of the path, which is this `share` of its whole.
    pub fn add(&mut self, amount: u64, share: f32) {
        if amount > 0 {
            self.share = self.share.max(share);
            self.bytes += encoded_len_varint(amount) as u32;
        }
    }

    fn size(self) -> usize {
        PATH_BYTES + self.bytes as usize
    }
}

/// Which paths there is `room` for, unless all fit. Callers come before their callees in `claims`.
pub(super) fn granted(claims: &[Claim], room: Room) -> Option<Vec<bool>> {
    if claims.iter().map(|claim| claim.size()).sum::<usize>() <= Room::WHOLE.path_bytes {
        return None;
    }
    let (mut is_granted, mut used) = (vec![false; claims.len()], 0);
    for path in largest(0..claims.len(), room.path_bytes / PATH_BYTES, |&path| claims[path].share.to_bits()) {
        used += claims[path].size();
        is_granted[path] = used <= room.path_bytes;
    }
    Some(is_granted)
}

/// The contexts that a page holds, where it cannot hold all.
pub(super) struct Trimmed {
    /// Has only contexts. Each has the costs of its callees that are left out as its own.
    pub profile: Profile,
    /// For each context, those callees' costs.
    pub left_out: Vec<Costs>,
}

impl Trimmed {
    /// `None` if all contexts fit, or if samples or calls refer to them.
    pub fn of(profile: &Profile, room: Room) -> Option<Self> {
        if profile.sampling.as_ref().is_some_and(|it| !it.samples.is_empty())
            || profile.run.kind == Kind::Trace
        {
            return None;
        }
        let is_kept = granted(&claims(profile), room)?;
        let mut trimmed = Self { profile: Profile::default(), left_out: Vec::new() };
        // For each context, its row or that of its nearest caller that has one.
        let mut rows: Vec<Id<Context>> = Vec::with_capacity(is_kept.len());
        for (context, is_kept) in profile.contexts.iter().zip(is_kept) {
            let parent = context.parent.map(|parent| rows[parent.index()]);
            rows.push(match parent.filter(|_| !is_kept) {
                Some(row) => {
                    trimmed.profile.contexts[row].costs += &context.costs;
                    trimmed.left_out[row.index()] += &context.costs;
                    row
                }
                None => {
                    trimmed.left_out.push(Costs::default());
                    trimmed.profile.contexts.add(Context { parent, ..context.clone() })
                }
            });
        }
        Some(trimmed)
    }
}

fn claims(profile: &Profile) -> Vec<Claim> {
    let mut claims = vec![Claim::default(); profile.contexts.len()];
    for sums in profile.costs.ids().map(|cost| profile.sums_of(cost)) {
        let of_threads = sums.thread_costs();
        let total = of_threads.iter().sum::<u64>() as f32;
        // A quiet thread can be looked at alone, so its paths count for more than their share of the total.
        let wholes: Vec<f32> = of_threads.iter().map(|&cost| (cost as f32).sqrt() * total.sqrt()).collect();
        for ((claim, context), cost) in
            claims.iter_mut().zip(profile.contexts.iter()).zip(sums.inclusive_costs())
        {
            claim.add(cost, cost as f32 / wholes[context.thread.index()]);
        }
    }
    claims
}
