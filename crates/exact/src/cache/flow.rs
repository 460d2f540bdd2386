//! Counts few edges of a region, and derives the rest.
//!
//! Each block is an edge from its entry node to its exit node, and one more node stands for all that lies
//! outside. What flows into a node flows out of it, so the edges of a spanning tree follow from the others,
//! the chords. The tree is made of the edges that would cost most to count.
//!
//! The running total is kept at the chords too: each node has a potential, which is what the total is short
//! of there, and a chord adds what makes the potentials come out right (Ball, "Efficiently counting program
//! events with support for on-line queries").

/// Twice a block's number for its entry, one more for its exit.
pub type Node = u16;

/// A way that control can take.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
    /// For a block, its instructions. `None` between blocks.
    pub length: Option<u16>,
    /// What counting it is thought to cost.
    pub cost: f32,
}

/// An edge of the tree, seen from its end that is further from the root.
#[derive(Clone, Copy, Debug)]
struct Branch {
    node: Node,
    parent: Node,
    is_block: bool,
}

/// A spanning tree, and the potentials along it.
#[derive(Debug, Default)]
pub struct Tree {
    /// Parents come before their children.
    branches: Vec<Branch>,
    potentials: Vec<i32>,
}

impl Tree {
    /// Picks the dearest tree of `edges` among `blocks`, and tells of each edge whether it is a chord.
    pub fn span(blocks: usize, edges: &[Edge]) -> (Self, Vec<bool>) {
        let nodes = 2 * blocks + 1;
        // Half of the edges are never to be counted, and need no sorting.
        let (mut order, mut rest) = (Vec::with_capacity(edges.len()), Vec::with_capacity(edges.len()));
        for (edge, index) in edges.iter().zip(0u32..) {
            // The leading bits of a positive float rank as it does.
            if edge.cost.is_infinite() {
                order.push(index)
            } else {
                rest.push(!edge.cost.to_bits() & !0xffff | index)
            }
        }
        rest.sort_unstable();
        order.append(&mut rest);
        let mut groups: Vec<Node> = (0..nodes as Node).collect();
        let mut is_chord = vec![true; edges.len()];
        // For each node, how many tree edges meet it, and their numbers folded by exclusive or.
        let mut meeting = vec![(0u16, 0u16); nodes];
        for index in order.into_iter().map(|key| usize::from(key as u16)) {
            let Edge { from, to, .. } = edges[index];
            let (one, other) = (group_of(&mut groups, from), group_of(&mut groups, to));
            if one != other {
                groups[usize::from(one)] = other;
                is_chord[index] = false;
                for end in [from, to] {
                    let (count, folded) = &mut meeting[usize::from(end)];
                    (*count, *folded) = (*count + 1, *folded ^ index as u16);
                }
            }
        }
        // Plucks leaves until only the roots are left. The outside is never plucked.
        let mut plucked = Vec::with_capacity(nodes);
        for leaf in 0..nodes - 1 {
            let mut node = leaf;
            while node != nodes - 1 && meeting[node].0 == 1 {
                let index = std::mem::take(&mut meeting[node]).1;
                let edge = edges[usize::from(index)];
                plucked.push((node as Node, edge));
                node ^= usize::from(edge.from ^ edge.to);
                meeting[node] = (meeting[node].0 - 1, meeting[node].1 ^ index);
            }
        }
        let mut tree = Self { branches: Vec::with_capacity(plucked.len()), potentials: vec![0; nodes] };
        for (node, edge) in plucked.into_iter().rev() {
            let parent = edge.from ^ edge.to ^ node;
            let length = i32::from(edge.length.unwrap_or(0));
            tree.potentials[usize::from(node)] =
                tree.potential(parent) + if node == edge.to { length } else { -length };
            tree.branches.push(Branch { node, parent, is_block: edge.length.is_some() });
        }
        (tree, is_chord)
    }

    /// What the running total is short of at `node`.
    pub fn potential(&self, node: Node) -> i32 {
        self.potentials.get(usize::from(node)).copied().unwrap_or(0)
    }

    /// What a chord adds to the running total.
    pub fn increment(&self, chord: &Edge) -> i32 {
        self.potential(chord.from) + i32::from(chord.length.unwrap_or(0)) - self.potential(chord.to)
    }

    /// Fills in the count of each block in the tree, from what is left over at each node.
    pub fn solve(&self, surplus: &mut [i64], counts: &mut [i64]) {
        for &Branch { node, parent, is_block } in self.branches.iter().rev() {
            let towards_parent = surplus[usize::from(node)];
            surplus[usize::from(parent)] = surplus[usize::from(parent)].wrapping_add(towards_parent);
            if is_block {
                counts[usize::from(node / 2)] =
                    if node < parent { towards_parent } else { towards_parent.wrapping_neg() };
            }
        }
    }
}

fn group_of(groups: &mut [Node], mut node: Node) -> Node {
    while groups[usize::from(node)] != node {
        groups[usize::from(node)] = groups[usize::from(groups[usize::from(node)])];
        node = groups[usize::from(node)];
    }
    node
}
