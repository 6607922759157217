//! The znodes that a run works on.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

use crate::client::Session;
use crate::protocol::{Expect, Fault, NO_WATCH, Pipeline, code, names, op};

/// Keeps a multi well below the 1 MiB that servers take by default.
const MULTI_BYTES_MAX: usize = 500_000;
/// Room for a step's path and headers.
const STEP_OVERHEAD_BYTES: usize = 400;

/// The steps in each multi of [`in_multis`].
pub const MULTI_STEPS: usize = 1000;
const MULTIS_IN_FLIGHT: usize = 4;

/// How many children the node that is listed has.
pub const LISTED_CHILDREN: usize = 100;

/// A path that no earlier run has used.
pub fn fresh_root() -> String {
    format!("/loadgen-{:08x}", fastrand::u32(..))
}

/// The path of a child of `{root}/list`. Its name is 50 bytes long.
pub fn listed_child(root: &str, child: usize) -> impl Display {
    const STEM: &str = "child-with-a-name-that-is-just-fifty-bytes-long-";
    std::fmt::from_fn(move |f| write!(f, "{root}/list/{STEM}{child:02}"))
}

pub fn create_list(pipeline: &mut Pipeline, root: &str, value_bytes: usize) {
    pipeline.create(format_args!("{root}/list"), 0);
    (0..LISTED_CHILDREN).for_each(|child| pipeline.create(listed_child(root, child), value_bytes));
}

/// How many steps with values of this size go in one multi.
pub fn steps_per_multi(value_bytes: usize) -> usize {
    (MULTI_BYTES_MAX / (value_bytes + STEP_OVERHEAD_BYTES)).max(1)
}

/// Makes `count` numbered small writes as the steps of multis, and returns how long that took.
pub fn in_multis(
    session: &mut Session,
    count: usize,
    step: impl Fn(&mut Pipeline, usize),
) -> Result<Duration> {
    session.stream(count.div_ceil(MULTI_STEPS), MULTIS_IN_FLIGHT, |p, multi| {
        let numbers = (multi * MULTI_STEPS..count).take(MULTI_STEPS);
        p.multi(op::MULTI, |p| numbers.for_each(|number| step(p, number)));
    })
}

/// Deletes a subtree.
pub fn remove(session: &mut Session, path: &str) -> Result<()> {
    let listing =
        session.fetch(|p| p.on_path(op::GET_CHILDREN, path, &NO_WATCH, Expect::Anything))?;
    for children in names(&listing)?.chunks(steps_per_multi(0)) {
        // Most nodes are leaves, so try that before listing each one.
        let deleted = session.call(|p| {
            p.multi(op::MULTI, |p| {
                children.iter().for_each(|child| p.delete(format_args!("{path}/{child}")));
            });
        });
        match deleted {
            Err(error) if error.downcast_ref() == Some(&Fault::Server(code::NOT_EMPTY)) => {
                children
                    .iter()
                    .try_for_each(|child| remove(session, &format!("{path}/{child}")))?;
            }
            other => other.map(drop)?,
        }
    }
    session.call(|p| p.delete(path)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_names_are_fifty_bytes() {
        for child in [0, LISTED_CHILDREN - 1] {
            assert_eq!(listed_child("/r", child).to_string().len(), "/r/list/".len() + 50);
        }
    }
}
