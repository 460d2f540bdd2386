//! Counts few edges of a fragment, and derives the rest.
//!
//! Each block is an edge from its entry node to its exit node, and one more node stands for all that lies outside.
//! What flows into a node flows out of it, so the counts of a spanning tree's edges follow from those of the
//! other edges, the chords. The tree is made of the edges that would cost most to count.
//!
//! The running total of instructions is updated only at the chords too. Each node has a potential: the number of
//! instructions that have run by then and are not in the total. A chord adds whatever makes the potentials come
//! out right (Ball, "Efficiently counting program events with support for on-line queries").

/// The entry or the exit of a block. The node after the last block's stands for the outside.
pub type FlowNode = u16;

#[inline]
pub fn entry_node(block: usize) -> FlowNode {
    2 * block as FlowNode
}

#[inline]
pub fn exit_node(block: usize) -> FlowNode {
    entry_node(block) + 1
}

/// A block, or a way from one block to another.
#[derive(Clone, Copy, Debug)]
pub struct FlowEdge {
    pub from: FlowNode,
    pub to: FlowNode,
    /// For a block, how many instructions it has. `None` between blocks.
    pub length: Option<u16>,
    /// What counting it is thought to cost.
    pub cost: f32,
}

/// An edge of the tree, seen from its end that is further from the root.
#[derive(Clone, Copy, Debug)]
struct TreeEdge {
    node: FlowNode,
    parent: FlowNode,
    is_block: bool,
}

/// A spanning tree, and the potentials along it.
#[derive(Debug, Default)]
pub struct SpanningTree {
    /// Parents come before their children.
    edges: Vec<TreeEdge>,
    potentials: Vec<i32>,
}

impl SpanningTree {
    /// Picks the tree of greatest cost by Kruskal's algorithm, and tells of each edge whether it is a chord.
    pub fn new(blocks: usize, edges: &[FlowEdge]) -> (Self, Vec<bool>) {
        let nodes = 2 * blocks + 1;
        let mut groups: Vec<FlowNode> = (0..nodes as FlowNode).collect();
        let mut is_chord = vec![true; edges.len()];
        // For each node, how many tree edges meet it, and the exclusive or of their indices. Where only one edge
        // is left, that is its index, so no lists of neighbours are needed.
        let mut meeting = vec![(0u16, 0u16); nodes];
        for index in by_falling_cost(edges) {
            let FlowEdge { from, to, .. } = edges[index];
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
        // Removes leaves until only the roots are left. The outside is never removed.
        let mut removed = Vec::with_capacity(nodes);
        for leaf in 0..nodes - 1 {
            let mut node = leaf;
            while node != nodes - 1 && meeting[node].0 == 1 {
                let index = std::mem::take(&mut meeting[node]).1;
                let edge = edges[usize::from(index)];
                removed.push((node as FlowNode, edge));
                node ^= usize::from(edge.from ^ edge.to);
                meeting[node] = (meeting[node].0 - 1, meeting[node].1 ^ index);
            }
        }
        let mut tree = Self { edges: Vec::with_capacity(removed.len()), potentials: vec![0; nodes] };
        for (node, edge) in removed.into_iter().rev() {
            let parent = edge.from ^ edge.to ^ node;
            let length = i32::from(edge.length.unwrap_or(0));
            tree.potentials[usize::from(node)] =
                tree.potential(parent) + if node == edge.to { length } else { -length };
            tree.edges.push(TreeEdge { node, parent, is_block: edge.length.is_some() });
        }
        (tree, is_chord)
    }

    /// How many instructions have run at `node` and are not in the running total. It may be negative.
    #[inline]
    pub fn potential(&self, node: FlowNode) -> i32 {
        self.potentials.get(usize::from(node)).copied().unwrap_or(0)
    }

    /// What a chord adds to the running total.
    #[inline]
    pub fn increment(&self, chord: &FlowEdge) -> i32 {
        self.potential(chord.from) + i32::from(chord.length.unwrap_or(0)) - self.potential(chord.to)
    }

    /// Fills in the count of each block that is in the tree. `surplus` is, for each node, the known flow into it
    /// less the known flow out of it.
    pub fn solve(&self, surplus: &mut [i64], counts: &mut [i64]) {
        for &TreeEdge { node, parent, is_block } in self.edges.iter().rev() {
            let towards_parent = surplus[usize::from(node)];
            surplus[usize::from(parent)] = surplus[usize::from(parent)].wrapping_add(towards_parent);
            if is_block {
                counts[usize::from(node / 2)] =
                    if node < parent { towards_parent } else { towards_parent.wrapping_neg() };
            }
        }
    }
}

/// The indices of `edges`, the costliest first. Costs within 1% of each other may count as equal.
fn by_falling_cost(edges: &[FlowEdge]) -> impl Iterator<Item = usize> {
    // Half of the edges are never to be counted, and need no sorting.
    let (mut order, mut rest) = (Vec::with_capacity(edges.len()), Vec::with_capacity(edges.len()));
    for (edge, index) in edges.iter().zip(0u32..) {
        if edge.cost.is_infinite() {
            order.push(index)
        } else {
            // The leading bits of a positive float rank as it does, which leaves room for the index.
            rest.push(!edge.cost.to_bits() & !0xffff | index)
        }
    }
    rest.sort_unstable();
    order.append(&mut rest);
    order.into_iter().map(|key| usize::from(key as u16))
}

/// The representative of `node` in a union-find structure.
fn group_of(groups: &mut [FlowNode], mut node: FlowNode) -> FlowNode {
    while groups[usize::from(node)] != node {
        groups[usize::from(node)] = groups[usize::from(groups[usize::from(node)])];
        node = groups[usize::from(node)];
    }
    node
}
