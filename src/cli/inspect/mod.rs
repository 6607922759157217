//! `ringkeeper inspect`.

mod compare;
mod contents;
mod writes;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::Result;
use crate::cluster::offline::{self, Backup, Directories, Source, format_time};
use crate::state::State;

const EXAMPLES: &str = "\
Examples:
  ringkeeper inspect night.backup                        verify it, and show its biggest subtrees
  ringkeeper inspect night.backup --tree /clickhouse     list every znode from there down
  ringkeeper inspect /var/lib/ringkeeper --log           list a stopped node's writes
  ringkeeper inspect --compare zk1:2181 rk1:2181         find any difference between two servers

Nothing is changed. The exit status is 1 if anything is damaged or differs.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// A backup, - for standard input, or the data_dir of a stopped node
    #[arg(required_unless_present = "compare")]
    source: Option<PathBuf>,

    /// The node's log_dir, if it has one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,

    /// How many of the biggest subtrees to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    biggest: usize,

    /// List this znode and all below it, instead of the summary
    #[arg(long, value_name = "PATH")]
    tree: Option<String>,

    /// List the writes in the log, instead of the summary
    #[arg(long, conflicts_with = "tree")]
    log: bool,

    /// Compare two live servers, each given by a connect string
    #[arg(long, num_args = 2, value_names = ["A", "B"], action = clap::ArgAction::Set)]
    #[arg(conflicts_with_all = ["source", "log_dir", "biggest", "tree", "log"])]
    compare: Vec<String>,

    /// Credentials for both servers, one to a line, such as digest:USER:PASSWORD
    #[arg(long, value_name = "FILE", conflicts_with = "source")]
    auth_file: Option<PathBuf>,

    /// Leave a subtree out of the comparison; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "source")]
    skip: Vec<String>,
}

impl Inspect {
    pub fn run(self) -> Result {
        let out = &mut BufWriter::new(Listing(io::stdout().lock()));
        let source = self.source.clone().map(|path| Source::at(path, self.log_dir.clone()));
        match source {
            Some(Source::Backup(path)) => self.backup(&path, out)?,
            Some(Source::Node(directories)) => self.node(&directories, out)?,
            None => {
                let servers = [0, 1].map(|side| self.compare[side].as_str());
                compare::run(servers, self.auth_file.as_deref(), &self.skip, out)?;
            }
        }
        Ok(out.flush()?)
    }

    fn backup(&self, path: &Path, out: &mut impl Write) -> Result {
        let Backup { label, image } = offline::read_backup(path)?;
        if self.log {
            return Err("a backup holds no log; name the data_dir of a stopped node".into());
        }
        let (taken, release) = (format_time(label.taken_ms), label.release.escape_debug());
        self.show(
            &[format!("Backup      taken {taken} by Ringkeeper {release}")],
            &image.state,
            out,
        )?;
        self.conclude(&[], out)
    }

    fn node(&self, directories: &Directories, out: &mut impl Write) -> Result {
        let survey = offline::survey(directories, |step| match self.log {
            true => writes::print(&step, out),
            false => Ok(()),
        })?;
        let node = survey.id.map_or("not started yet".to_owned(), |id| id.to_string());
        let mut facts = vec![format!("Node        {node}")];
        facts.extend(survey.snapshots.iter().map(|saved| {
            let offline::SnapshotFacts { index, bytes, zxid } = saved;
            format!("Snapshot    zxid {zxid:#x}, entry {index}, {bytes} bytes")
        }));
        facts.extend(survey.last_entry.map(|last| {
            format!(
                "Log         reaches back to zxid {:#x}; ends in term {} with entry {}",
                survey.first_zxid, last.term, last.index
            )
        }));
        self.show(&facts, &survey.state, out)?;
        self.conclude(&survey.flaws, out)
    }

    fn show(&self, facts: &[String], state: &State, out: &mut impl Write) -> Result {
        match &self.tree {
            Some(path) => contents::print_tree(state, path, out)?,
            None if self.log => {}
            None => {
                writeln!(out, "{}", facts.join("\n"))?;
                contents::print_summary(state, self.biggest, out)?;
            }
        }
        Ok(())
    }

    fn conclude(&self, flaws: &[offline::Error], out: &mut impl Write) -> Result {
        if !flaws.is_empty() {
            return Err(Vec::from_iter(flaws.iter().map(ToString::to_string))
                .join(". And ")
                .into());
        }
        if self.tree.is_none() && !self.log {
            writeln!(out, "\nAll checksums and digests are sound.")?;
        }
        Ok(())
    }
}

/// A reader that has seen enough, such as `head`, is no error, and does not change the verdict.
struct Listing<W>(W);

impl<W: Write> Write for Listing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, pretended: T) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(pretended),
        result => result,
    }
}
