//! The functions that were asked for by name, each with its callees.

use super::Named;
use super::held::CostPair;
use super::matching::Aligned;
use super::noise::Scale;
use crate::{Error, annotate};
use std::collections::{BTreeMap, BTreeSet};
use whycpu_profile::{Function, Id, Profile, split_names};

/// What one name stands for.
#[derive(Clone, Debug)]
pub(super) struct Chosen {
    /// All of its matches together, under the name as typed.
    pub sum: Named,
    /// Each match, if either side has several.
    pub matches: Vec<Named>,
}

/// One match: its functions on either side, which are an original and its clones.
type Members = [Vec<Id<Function>>; 2];

/// Two profiles, and how to compare them.
pub(super) struct Chooser<'a> {
    pub sides: [&'a Profile; 2],
    pub aligned: &'a Aligned,
    pub cost: CostPair,
    pub scale: &'a Scale,
}

impl Chooser<'_> {
    /// What `names` stand for, and the functions that both profiles were narrowed to, if those are several.
    pub fn choose(&self, names: &[String]) -> Result<Vec<Chosen>, Error> {
        let unknown = |name| {
            Error::Unsuited(format!("no function called {name} ran in either capture; check its spelling"))
        };
        let typed = names.iter().map(|name| self.follow(name).ok_or_else(|| unknown(name)));
        let mut chosen = typed.collect::<Result<Vec<_>, _>>()?;
        let [old, new] = self.sides.map(|side| side.run.settings.iter().find(|(name, _)| name == "only"));
        let only = old.filter(|_| old == new).map_or(Vec::new(), |(_, only)| split_names(only));
        let are_several = only.len() > 1;
        let only = only.into_iter().filter(|only| !names.iter().any(|name| name == only));
        chosen.extend(
            only.filter_map(|name| self.follow(name)).filter(|it| are_several || it.matches.len() > 1),
        );
        Ok(chosen)
    }

    fn follow(&self, name: &str) -> Option<Chosen> {
        let Aligned { sides: shared, rows } = self.aligned;
        let found = [0, 1].into_iter().flat_map(|side| {
            self.sides[side].find_functions(name).into_iter().map(move |id| rows[side][id.index()])
        });
        let found = found.chain(shared[0].find_functions(name));
        let mut by_row: BTreeMap<_, Members> = found.map(|row| (row, Members::default())).collect();
        for side in [0, 1] {
            for (index, row) in rows[side].iter().enumerate() {
                by_row.entry(*row).and_modify(|members| members[side].push(Id::new(index)));
            }
        }
        let mut names = BTreeMap::new();
        by_row.keys().for_each(|&row| *names.entry(&shared[0].functions[row].name).or_insert(0) += 1);
        let matches = by_row.iter().flat_map(|(&row, members)| {
            let (name, module) = (&shared[0].functions[row].name, &shared[0].module_of(row).name);
            self.by_file(if names[name] > 1 { format!("{name} in {module}") } else { name.clone() }, members)
        });
        let matches: Vec<(String, Members)> = matches.collect();
        let costs = |groups: usize, group: &dyn Fn(usize) -> usize| {
            [0, 1].map(|side| {
                let mut group_of = vec![None; self.sides[side].functions.len()];
                for (index, (_, members)) in matches.iter().enumerate() {
                    members[side].iter().for_each(|id| group_of[id.index()] = Some(group(index)));
                }
                self.sides[side]
                    .sums_of(self.cost[side])
                    .inclusive_by_group(groups, |function| group_of[function.index()])
            })
        };
        let sum = Named::new(name, costs(1, &|_| 0).map(|sums| sums[0]), self.scale);
        let mut each = Vec::new();
        if matches.len() > 1 {
            let [old, new] = costs(matches.len(), &|index| index);
            // One function on either side is the same one, whatever became of its parameters.
            if [&old, &new].iter().any(|costs| costs.iter().flatten().count() > 1) {
                let rows = matches.iter().zip(old.into_iter().zip(new));
                each.extend(rows.map(|((name, _), costs)| Named::new(name, costs.into(), self.scale)));
            }
        }
        each.retain(|one| one.present.contains(&true));
        each.sort_by_key(|one| std::cmp::Reverse(one.change.delta().unsigned_abs()));
        sum.present.contains(&true).then_some(Chosen { sum, matches: each })
    }

    /// Tells the static functions of one name apart, where both sides have them in the same source files.
    fn by_file(&self, name: String, members: &Members) -> Vec<(String, Members)> {
        let mut files: BTreeMap<Option<&str>, Members> = BTreeMap::new();
        for (side, profile) in self.sides.iter().enumerate().filter(|(side, _)| members[*side].len() > 1) {
            let path = |id: &Id<Function>| {
                Some(
                    profile.source_files[annotate::home(profile, &profile.functions[*id])?.file]
                        .path
                        .as_str(),
                )
            };
            // The two builds may lie in different folders.
            let folders: BTreeSet<_> = members[side].iter().filter_map(path).collect();
            let shared = folders.first().zip(folders.last()).map_or(0, |(first, last)| {
                let ends = first.match_indices('/').map(|(at, _)| at + 1);
                ends.take_while(|&end| last.starts_with(&first[..end])).last().unwrap_or(0)
            });
            for id in &members[side] {
                files.entry(path(id).map(|path| &path[shared..])).or_default()[side].push(*id);
            }
        }
        let are_alike = files.iter().all(|(file, it)| file.is_some() && it.iter().all(|ids| !ids.is_empty()));
        if files.len() < 2 || !are_alike {
            return vec![(name, members.clone())];
        }
        files.into_iter().map(|(file, it)| (format!("{name} in {}", file.unwrap_or_default()), it)).collect()
    }
}

impl Chosen {
    /// The sum, and then each match.
    pub fn rows(&self) -> impl Iterator<Item = &Named> {
        [&self.sum].into_iter().chain(&self.matches)
    }
}
