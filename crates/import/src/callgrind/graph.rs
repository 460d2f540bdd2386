//! Makes contexts of a call graph, with no guess at the stacks behind it.
//!
//! Each thread gets one [`FOLDED`] context, whose children are its functions. The calls between those carry the
//! inclusive costs, as they do where whycpu itself has too many call paths to keep.

use crate::code::Code;
use crate::costs::add_checked;
use crate::limits::check_rows;
use anyhow::Result;
use rustc_hash::FxHashMap;
use whycpu_profile::{Callers, Context, Costs, FOLDED, FoldedCall, Function, Id, Table, Thread};

/// A function in one thread.
pub struct Node {
    thread: Id<Thread>,
    function: Id<Function>,
    own: Costs,
    /// What its outermost calls spent, themselves and in their callees.
    spent: Costs,
    /// What its callers spent on those calls.
    charged: Costs,
    has_callers: bool,
}

/// One end of a call.
#[derive(Clone, Copy)]
pub struct End {
    pub node: Id<Node>,
    pub function: Id<Function>,
    /// Whether the function was running already, further out on the stack.
    pub is_nested: bool,
}

#[derive(Default)]
pub struct Graph {
    nodes: Table<Node>,
    index: FxHashMap<(Id<Thread>, Id<Function>), Id<Node>>,
    /// By caller and callee. Their ends are ids of nodes until they are stored.
    calls: FxHashMap<(Id<Node>, Id<Node>), FoldedCall>,
    /// Whether a function calls itself at a cost, and the file does not mark the inner call.
    pub hides_recursion: bool,
}

impl Graph {
    pub fn end(&mut self, thread: Id<Thread>, function: Id<Function>, is_nested: bool) -> Result<End> {
        check_rows(self.nodes.len(), "functions")?;
        let node = *self.index.entry((thread, function)).or_insert_with(|| {
            let [own, spent, charged] = Default::default();
            self.nodes.add(Node { thread, function, own, spent, charged, has_callers: false })
        });
        Ok(End { node, function, is_nested })
    }

    /// Adds what a function spent itself.
    pub fn add_own(&mut self, of: End, costs: &Costs) -> Result<()> {
        let node = &mut self.nodes[of.node];
        node.own += costs;
        if of.is_nested { Ok(()) } else { add_checked(&mut node.spent, costs) }
    }

    /// Adds `count` calls that cost `gross` with their callees. Gives that cost, or nothing if it lies within another
    /// call between the same functions, which has counted it.
    pub fn add_calls(&mut self, caller: End, callee: End, count: u64, gross: Costs) -> Result<Costs> {
        check_rows(self.calls.len(), "pairs of caller and callee")?;
        let new = || FoldedCall::new(Id::new(caller.node.index()), Id::new(callee.node.index()), 0);
        let call = self.calls.entry((caller.node, callee.node)).or_insert_with(new);
        call.calls = call.calls.saturating_add(count);
        let is_direct = caller.node == callee.node;
        if is_direct && !callee.is_nested {
            self.hides_recursion |= !gross.is_zero();
            return Ok(Costs::default());
        }
        if !caller.is_nested {
            add_checked(&mut self.nodes[caller.node].spent, &gross)?;
        }
        if !callee.is_nested {
            self.nodes[callee.node].has_callers = true;
            add_checked(&mut self.nodes[callee.node].charged, &gross)?;
            call.outermost += &gross;
        }
        if is_direct || caller.is_nested && callee.is_nested {
            return Ok(Costs::default());
        }
        add_checked(&mut call.inclusive, &gross)?;
        Ok(gross)
    }

    /// Gives the profile its contexts. A thread may start in a function that also has callers, which only shows in a
    /// file that `marks_recursion`: there, the function has spent more than its callers were charged.
    pub fn store(self, code: &mut Code, marks_recursion: bool) -> Callers {
        let context = |parent, node: &Node| Context {
            costs: node.own.clone(),
            ..Context::new(parent, node.thread, node.function)
        };
        if self.calls.is_empty() {
            code.profile.contexts = self.nodes.iter().map(|node| context(None, node)).collect();
            code.profile
                .caveats
                .push("The file has no calls, so only each function's own cost is known.".into());
            return Callers::Unknown;
        }
        let fold = code.bare_frame(FOLDED, FOLDED).function;
        let profile = &mut code.profile;
        profile.contexts =
            profile.threads.rows().map(|(thread, _)| Context::new(None, thread, fold)).collect();
        let first = profile.contexts.len();
        profile.folded_calls =
            self.calls.into_values().map(|it| it.moved(|id| Id::new(first + id.index()))).collect();
        for node in self.nodes.iter() {
            let root = Id::new(node.thread.index());
            let to = profile.contexts.add(context(Some(root), node));
            let excess =
                node.spent.iter().map(|(cost, spent)| (cost, spent.saturating_sub(node.charged[cost])));
            let excess: Costs = excess.collect();
            if !excess.is_zero() && (marks_recursion || !node.has_callers) {
                let (inclusive, outermost) = (excess.clone(), excess);
                profile.folded_calls.push(FoldedCall { from: root, to, calls: 0, inclusive, outermost });
            }
        }
        profile.folded_calls.sort_unstable_by_key(|call| (call.from, call.to));
        profile.caveats.push(format!(
            "The file has a call graph and no stacks, so a flame graph has its functions side by side, under {FOLDED}."
        ));
        Callers::Graph
    }
}
