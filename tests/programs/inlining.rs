// Iterators, which are all inlined calls. Built for its debug info rather than to run.
use std::collections::BTreeMap;

#[inline(never)]
fn tally(count: usize) -> BTreeMap<usize, usize> {
    let mut totals = BTreeMap::new();
    for value in (0..count).map(|n| n * n).filter(|n| n % 3 != 0) {
        *totals.entry(value % 17).or_insert(0) += value;
    }
    totals
}

fn main() {
    println!("{:?}", tally(std::env::args().count() * 1000));
}
