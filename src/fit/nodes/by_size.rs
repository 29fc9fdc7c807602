//! Nodes ordered by how much they have of one resource.

use fixedbitset::FixedBitSet;

const STEP: usize = 64;

/// Answers each query with a few bit-set operations and at most `STEP` single nodes, however many nodes there are.
#[derive(Debug)]
pub struct NodesBySize {
    amounts: Vec<i64>,
    /// Largest first; among equals, the lowest index first.
    order: Vec<usize>,
    /// `above[r]` is the set of the `r * STEP` largest nodes.
    above: Vec<FixedBitSet>,
}

impl NodesBySize {
    pub fn new(amounts: Vec<i64>) -> Self {
        let mut order: Vec<usize> = (0..amounts.len()).collect();
        order.sort_by_key(|node| std::cmp::Reverse(amounts[*node]));
        let mut so_far = FixedBitSet::with_capacity(amounts.len());
        let mut above = vec![so_far.clone()];
        for step in order.chunks(STEP) {
            so_far.extend(step.iter().copied());
            above.push(so_far.clone());
        }
        Self {
            amounts,
            order,
            above,
        }
    }

    pub fn amount(&self, node: usize) -> i64 {
        self.amounts[node]
    }

    pub fn at_least(&self, amount: i64) -> FixedBitSet {
        let count = self
            .order
            .partition_point(|node| self.amounts[*node] >= amount);
        let mut nodes = self.above[count / STEP].clone();
        nodes.extend(self.order[count / STEP * STEP..count].iter().copied());
        nodes
    }

    pub fn largest_of(&self, nodes: &FixedBitSet) -> Option<usize> {
        let step = self
            .above
            .partition_point(|above| above.is_disjoint(nodes))
            .checked_sub(1)?;
        self.order
            .iter()
            .skip(step * STEP)
            .copied()
            .find(|node| nodes.contains(*node))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_walking_the_nodes() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..400 {
            let size = [0, 1, 64, 128, rng.usize(..300)][rng.usize(..5)];
            let amounts: Vec<i64> = (0..size).map(|_| rng.i64(-5..50)).collect();
            let (by_size, wanted, sparseness) = (
                NodesBySize::new(amounts.clone()),
                rng.i64(-6..52),
                rng.usize(1..200),
            );
            let enough: Vec<usize> = (0..size).filter(|node| amounts[*node] >= wanted).collect();
            assert_eq!(by_size.at_least(wanted).ones().collect::<Vec<_>>(), enough);
            let some: FixedBitSet = (0..size).filter(|_| rng.usize(..sparseness) == 0).collect();
            assert_eq!(
                by_size.largest_of(&some),
                some.ones().rev().max_by_key(|node| amounts[*node])
            );
        }
    }
}
