//! Walks over the edges of `needs`. A member is known here by its index.

use petgraph::{
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
    unionfind::UnionFind,
};
use std::collections::VecDeque;

/// For each member, the members that it needs.
#[derive(Clone)]
pub(super) struct Edges(pub(super) Vec<Vec<usize>>);

impl Edges {
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let lists = self.0.iter().enumerate();
        lists.flat_map(|(from, needed)| needed.iter().map(move |to| (from, *to)))
    }

    /// For each member, one that stands for its whole application.
    pub(super) fn applications(&self) -> Vec<usize> {
        let mut sets = UnionFind::new(self.0.len());
        for (from, to) in self.pairs() {
            sets.union(from, to);
        }
        sets.into_labeling()
    }

    /// For each member, a number that it shares with just those that are in a cycle with it.
    pub(super) fn cycles(&self) -> Vec<usize> {
        let mut graph = DiGraph::<(), ()>::new();
        for _ in &self.0 {
            graph.add_node(());
        }
        for (from, to) in self.pairs() {
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
        }
        let mut cycles = vec![0; self.0.len()];
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            for member in members {
                cycles[member.index()] = number;
            }
        }
        cycles
    }

    /// For each member, one of `sources` that needs it, however indirectly, and is not of its own
    /// `class`. With the identity for `class`, that is any source but itself.
    pub(super) fn needed_by(
        &self,
        sources: impl Iterator<Item = usize>,
        class: impl Fn(usize) -> usize,
    ) -> Vec<Option<usize>> {
        // Of two sources of different classes, at least one is not of a member's own. So each member
        // passes on only two, and the walk takes linear time.
        let mut reached_by = vec![Vec::new(); self.0.len()];
        let mut queue: VecDeque<_> = sources.map(|source| (source, source)).collect();
        while let Some((member, source)) = queue.pop_front() {
            let known: &mut Vec<usize> = &mut reached_by[member];
            if known.len() < 2 && known.iter().all(|other| class(*other) != class(source)) {
                known.push(source);
                queue.extend(self.0[member].iter().map(|needed| (*needed, source)));
            }
        }

        let foreign = |(member, sources): (usize, Vec<usize>)| {
            let mut sources = sources.into_iter();
            sources.find(|source| class(*source) != class(member))
        };
        reached_by.into_iter().enumerate().map(foreign).collect()
    }
}
