//! The cases in which the data or the requests are extreme. Counts are those of the full size.

use std::fmt::Display;

use anyhow::Result;

use super::trial::{Trial, scramble};
use crate::protocol::{Pipeline, op};
use crate::tree;

/// Requests in flight, in the cases that are not about that.
pub const DEPTH: usize = 256;
/// Lowers the depth for large values.
const IN_FLIGHT_BYTES_MAX: usize = 8_000_000;
const VALUE_BYTES: usize = 100;

pub fn values(trial: &mut Trial, bytes: usize, count: usize) -> Result<()> {
    let (count, mut session) = (trial.scaled(count), trial.session()?);
    let depth = DEPTH.min(IN_FLIGHT_BYTES_MAX / bytes.max(1));
    let mut step = |name, request: &dyn Fn(&mut Pipeline, &dyn Display)| {
        trial.time(name, count, |t| session.stream(count, depth, |p, n| request(p, &t.child(n))))
    };
    step("create", &|p, path| p.create(path, bytes))?;
    step("set", &|p, path| p.set(path, bytes))?;
    step("get", &|p, path| p.get(path, false, bytes))
}

pub fn deep_paths(trial: &mut Trial, count: usize) -> Result<()> {
    let count = trial.scaled(count);
    let mut session = trial.session()?;
    let branches: Vec<_> = (0..count.min(100)).map(|n| deep_folders(&trial.root, n)).collect();
    session.call(|p| branches.iter().flatten().for_each(|folder| p.create(folder, 0)))?;
    let leaf = |n| deep_leaf(&branches[n % branches.len()], n);
    trial.time("create", count, |_| {
        session.stream(count, DEPTH, |p, n| p.create(leaf(n), VALUE_BYTES))
    })?;
    trial.time("get", count, |_| {
        session.stream(count, DEPTH, |p, n| p.get(leaf(n), false, VALUE_BYTES))
    })
}

/// The eight levels between the root and a leaf, from the top.
fn deep_folders(root: &str, branch: usize) -> [String; 8] {
    let mut path = root.to_owned();
    std::array::from_fn(|level| {
        path += &format!("/level-{level}-branch-{branch:04}");
        path.clone()
    })
}

fn deep_leaf([.., folder]: &[String; 8], number: usize) -> impl Display {
    std::fmt::from_fn(move |f| write!(f, "{folder}/leaf-far-down-{:08x}", scramble(number)))
}

pub fn children(trial: &mut Trial, count: usize) -> Result<()> {
    /// How many children are worked on, one request at a time.
    const SINGLES: usize = 200;
    let (count, mut session) = (trial.scaled(count), trial.session()?);
    trial.time_with_bystander("fill", count, |t| {
        tree::in_multis(&mut session, count, |p, n| p.create(t.child(n), 0))
    })?;
    let mut singly = |name, request: fn(&mut Pipeline, &dyn Display)| {
        trial.time(name, SINGLES, |t| {
            session.stream(SINGLES, 1, |p, n| request(p, &t.child(count + n)))
        })
    };
    singly("create one", |p, path| p.create(path, 0))?;
    singly("get one", |p, path| p.get(path, false, 0))?;
    singly("delete one", |p, path| p.delete(path))?;
    trial.time_with_bystander("list", count, |t| {
        session.call(|p| p.list(op::GET_CHILDREN, &t.parent, false, count))
    })
}

/// An item is a step. Each four of them take one node through its life.
pub fn multis(trial: &mut Trial, short: usize, long: usize) -> Result<()> {
    let mut session = trial.session()?;
    let step = |t: &Trial, p: &mut Pipeline, n: usize| match (n % 4, t.child(n / 4)) {
        (0, path) => p.create(path, VALUE_BYTES),
        (1, path) => p.set(path, VALUE_BYTES),
        (2, path) => p.check(path),
        (_, path) => p.delete(path),
    };
    let short = trial.scaled(short).next_multiple_of(4);
    trial.time("of 1 step", short, |t| {
        session.stream(short, DEPTH, |p, n| p.multi(op::MULTI, |p| step(t, p, n)))
    })?;
    let steps = trial.scaled(long) * tree::MULTI_STEPS;
    trial.time("of 1,000 steps", steps, |t| {
        tree::in_multis(&mut session, steps, |p, n| step(t, p, n))
    })
}

/// Both the depth and the number of requests are scaled.
pub fn in_flight(trial: &mut Trial, depth: usize) -> Result<()> {
    const NODES: usize = 1000;
    const REQUESTS_PER_DEPTH: usize = 50;
    let depth = trial.scaled(depth);
    let (count, mut session) = (depth * REQUESTS_PER_DEPTH, trial.session()?);
    tree::in_multis(&mut session, NODES, |p, n| p.create(trial.child(n), VALUE_BYTES))?;
    let mut step = |name, is_write: fn(usize) -> bool| {
        trial.time(name, count, |t| {
            session.stream(count, depth, |p, n| match t.child(n % NODES) {
                path if is_write(n) => p.set(path, VALUE_BYTES),
                path => p.get(path, false, VALUE_BYTES),
            })
        })
    };
    step("reads", |_| false)?;
    step("writes", |_| true)?;
    step("alternating", |n| n % 2 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_path_has_200_bytes_and_ten_names() {
        let path = deep_leaf(&deep_folders(&tree::fresh_root(), 99), 7).to_string();
        assert_eq!((path.len(), path.matches('/').count()), (200, 10));
    }
}
