//! The calls and callers that the contexts of a profile stand for.

use crate::{Context, FOLDED, FoldedCall, Function, Id, Profile};

impl Profile {
    /// The calls between contexts: those that made a child context, then the folded ones.
    pub fn calls(&self) -> impl Iterator<Item = FoldedCall> {
        let nested = |(to, child): (_, &Context)| Some(FoldedCall::new(child.parent?, to, child.calls));
        self.contexts.rows().filter_map(nested).chain(self.folded_calls.iter().cloned())
    }

    /// The function of the [`FOLDED`] contexts, if there are any.
    pub fn fold_function(&self) -> Option<Id<Function>> {
        let is_fold =
            |function: &Function| function.name == FOLDED && self.modules[function.module].name == FOLDED;
        self.functions.rows().find(|(_, function)| is_fold(function)).map(|(id, _)| id)
    }

    /// Tells whether a context is a [`FOLDED`] one or a child of one, and so stands for no call path.
    pub fn is_folded(&self) -> impl Fn(&Context) -> bool {
        let fold = self.fold_function();
        move |context| {
            fold.is_some_and(|fold| {
                context.function == fold
                    || context.parent.is_some_and(|parent| self.contexts[parent].function == fold)
            })
        }
    }

    /// Whether some calls were charged outside their callers, as whycpu 0.1.0 did past its limit on contexts.
    /// Inclusive costs are then too low.
    pub fn has_orphaned_calls(&self) -> bool {
        let mut roots: Vec<Id<Context>> = Vec::with_capacity(self.contexts.len());
        for (id, context) in self.contexts.rows() {
            roots.push(context.parent.map_or(id, |parent| roots[parent.index()]));
        }
        self.folded_calls.iter().any(|call| roots[call.from.index()] != roots[call.to.index()])
    }

    /// `context` and its callers, innermost first.
    pub fn stack(&self, context: Id<Context>) -> impl Iterator<Item = &Context> {
        std::iter::successors(Some(&self.contexts[context]), |child| Some(&self.contexts[child.parent?]))
    }
}
