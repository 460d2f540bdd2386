//! Finds the described places between which an instruction of a compiled method runs.
//!
//! HotSpot's compilers and Maglev describe only *sites*: calls, safepoint polls and checks that may fail. The next one in
//! the order of addresses often belongs to another inlined method, since loops are rotated and rare paths moved to
//! the end. So this follows the branches, both ways.

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use std::collections::VecDeque;

/// The scopes of the nearest sites that run before and after an instruction. The method's entry and exits have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Neighbours {
    pub before: Option<u32>,
    pub after: Option<u32>,
}

/// The neighbours of each run of instructions, by the offset at which it begins.
pub(crate) struct Sites(Vec<(u32, Neighbours)>);

impl Sites {
    /// `pc_descs` are the sorted offsets in `code` that have a scope, with those scopes.
    pub fn find(code: &[u8], pc_descs: &[(u32, u32)]) -> Self {
        let scope_at = |offset: u64| {
            let row = pc_descs.binary_search_by_key(&offset, |&(offset, _)| offset.into()).ok()?;
            Some(pc_descs[row].1)
        };
        let decoder = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
        let instructions: Vec<_> =
            decoder.map(|it| (it.ip()..it.next_ip(), it.flow_control(), it.near_branch_target())).collect();
        let (mut edges, mut sites, mut exits) = (Vec::new(), Vec::new(), Vec::new());
        let mut follows_call = false;
        for (index, (bytes, flow, target)) in instructions.iter().enumerate() {
            use FlowControl::{Call, ConditionalBranch, IndirectCall, Next, Return, UnconditionalBranch};
            let is_call = matches!(flow, Call | IndirectCall);
            // A call is described at its end, and anything else at its start.
            let scope =
                if is_call { scope_at(bytes.end) } else { scope_at(bytes.start).filter(|_| !follows_call) };
            sites.extend(scope.map(|scope| (index, Some(scope))));
            follows_call = is_call;
            if (is_call || matches!(flow, Next | ConditionalBranch)) && index + 1 < instructions.len() {
                edges.push((index, index + 1));
            }
            if matches!(flow, ConditionalBranch | UnconditionalBranch) {
                let found = instructions.binary_search_by_key(target, |(bytes, ..)| bytes.start);
                edges.extend(found.ok().map(|target| (index, target)));
            }
            exits.extend((*flow == Return).then_some((index, None)));
        }
        let count = instructions.len();
        let before = spread(count, &edges, sites.iter().copied().chain((count > 0).then_some((0, None))));
        let mut reversed: Vec<_> = edges.iter().map(|&(from, to)| (to, from)).collect();
        reversed.sort_unstable();
        let after = spread(count, &reversed, sites.into_iter().chain(exits));
        let neighbours = before.into_iter().zip(after).map(|([before, earlier], [after, later])| {
            // An instruction that both follows and precedes a site lies on its loop, however near the loop's exit is.
            let on_loop =
                [(before, after), (before, later), (earlier, after)].into_iter().find(|(a, b)| a == b);
            let (before, after) = on_loop.filter(|(site, _)| site.is_some()).unwrap_or((before, after));
            Neighbours { before, after }
        });
        let mut runs: Vec<_> =
            instructions.iter().map(|(bytes, ..)| bytes.start as u32).zip(neighbours).collect();
        runs.dedup_by_key(|&mut (_, neighbours)| neighbours);
        runs.shrink_to_fit();
        Self(runs)
    }

    /// The offset at which each run begins, and its neighbours.
    pub fn runs(self) -> impl Iterator<Item = (u32, Neighbours)> {
        self.0.into_iter()
    }

    pub fn around(&self, offset: u32) -> Neighbours {
        let runs = &self.0[..self.0.partition_point(|&(start, _)| start <= offset)];
        runs.last().map(|&(_, neighbours)| neighbours).unwrap_or_default()
    }
}

/// For each of `count` instructions, the two scopes among `sources` that reach it by the fewest of the sorted `edges`,
/// and pass no other source on the way.
fn spread(
    count: usize,
    edges: &[(usize, usize)],
    sources: impl Iterator<Item = (usize, Option<u32>)>,
) -> Vec<[Option<u32>; 2]> {
    let (mut scopes, mut found) = (vec![[None; 2]; count], vec![0; count]);
    let mut queue = VecDeque::new();
    for (index, scope) in sources {
        if std::mem::replace(&mut found[index], 2) == 0 {
            scopes[index] = [scope; 2];
            queue.push_back((index, scope));
        }
    }
    while let Some((index, scope)) = queue.pop_front() {
        let own = edges[edges.partition_point(|&(from, _)| from < index)..].iter();
        for &(_, next) in own.take_while(|&&(from, _)| from == index) {
            if found[next] < 2 && !scopes[next][..found[next]].contains(&scope) {
                scopes[next][found[next]] = scope;
                found[next] += 1;
                queue.push_back((next, scope));
            }
        }
    }
    scopes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_loop_keeps_its_own_poll_and_not_the_next_site_in_memory() {
        #[rustfmt::skip]
        let code = [
            0x90, 0x90, 0x90, 0xeb, 4, //  0: nop; nop; nop; jmp 9
            0x85, 0x00, 0x74, 6,       //  5: test [rax], eax; je 15     the poll, in scope 7
            0xff, 0xc0, 0x75, 0xfc,    //  9: inc eax; jne 9
            0xeb, 0xf6,                // 13: jmp 5
            0xff, 0xd0, 0x90, 0xc3,    // 15: call rax; nop; ret         the call, in scope 8
        ];
        let sites = Sites::find(&code, &[(5, 7), (17, 8)]);
        let around = [0, 7, 9, 17].map(|offset| sites.around(offset)).map(|it| (it.before, it.after));
        assert_eq!(around, [(None, Some(7)), (Some(7), Some(7)), (Some(7), Some(7)), (Some(8), None)]);
    }
}
