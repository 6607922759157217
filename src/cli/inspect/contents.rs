//! Prints what a state holds. Paths are quoted and escaped, and data is never shown.

use std::io::{self, Write};

use crate::cli::Result;
use crate::cluster::offline::format_time;
use crate::state::{Counts, Measure, State, Subtree};

pub fn print_summary(state: &State, biggest: usize, out: &mut impl Write) -> io::Result<()> {
    let Counts { nodes, ephemerals, sessions, data_bytes, .. } = state.counts();
    writeln!(out, "State       zxid {:#x}, digest {:016x}", state.zxid(), state.digest())?;
    writeln!(out, "Znodes      {nodes}, with {data_bytes} bytes of data")?;
    writeln!(out, "Sessions    {sessions}, with {ephemerals} ephemerals")?;
    for (measure, name) in [(Measure::Nodes, "znodes"), (Measure::DataBytes, "data")] {
        writeln!(out, "\n{:>10} {:>14}  Biggest subtrees by {name}", "Znodes", "Data bytes")?;
        for Subtree { path, nodes, data_bytes, .. } in state.biggest_subtrees(measure, biggest) {
            writeln!(out, "{nodes:>10} {data_bytes:>14}  {path:?}")?;
        }
    }
    Ok(())
}

/// A line for each znode, depth first.
pub fn print_tree(state: &State, top: &str, out: &mut impl Write) -> Result {
    let mut waiting = vec![top.to_owned()];
    while let Some(path) = waiting.pop() {
        let (view, children) = (state.view(&path).zip(state.children_after(&path, "")))
            .ok_or_else(|| format!("there is no znode {path:?}"))?;
        let first_child = waiting.len();
        waiting.extend(children.map(|child| child.path));
        waiting[first_child..].reverse();

        let stat = view.stat;
        let (changed, bytes) = (format_time(stat.mtime), stat.data_length);
        write!(out, "{:<#18x} {changed} {bytes:>8} bytes  {path:?}", stat.mzxid)?;
        match stat.ephemeral_owner {
            0 => writeln!(out)?,
            session => writeln!(out, " ephemeral of {session:#x}")?,
        }
    }
    Ok(())
}
