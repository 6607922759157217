//! `ringkeeper backup`.

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;

use clap::Args;
use ureq::http::Method;

use super::Result;
use super::remote::Target;
use crate::cluster::offline::{self, Label, NewFile};

const EXAMPLES: &str = "\
Examples:
  ringkeeper backup --config node.toml --to night.backup
  ringkeeper backup --admin 10.0.0.2:8080 --token-file admin.token | ssh vault 'cat > night.backup'

Any node will do. The copy holds every write that was acknowledged before the command began.";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Backup {
    /// A file that does not exist yet, or - for standard output
    #[arg(long, value_name = "FILE", default_value = "-")]
    to: PathBuf,

    /// Take what the node has, even if it reaches no leader
    #[arg(long)]
    stale: bool,

    #[command(flatten)]
    target: Target,
}

impl Backup {
    pub fn run(self) -> Result {
        let Label { nodes, zxid, .. } = if self.to != *"-" {
            let mut file = NewFile::create(&self.to)?;
            let label = self.download(&mut file, &format!("{:?}", self.to))?;
            file.commit()?;
            label
        } else if io::stdout().is_terminal() {
            return Err("a backup is binary; name a file with --to, or pipe it".into());
        } else {
            self.download(&mut io::stdout().lock(), "standard output")?
        };
        eprintln!("Backed up {nodes} znodes as of zxid {zxid:#x}.");
        Ok(())
    }

    fn download(&self, out: &mut impl Write, name: &str) -> Result<Label> {
        let query = [("stale", self.stale.to_string())];
        let body = self.target.remote()?.call(Method::GET, "/admin/backup", &query, ())?;
        let mut copy = Copying { from: body.into_reader(), to: &mut *out, failure: None };
        let checked = offline::Backup::check(&mut copy, "the node's answer");
        let written = copy.failure.map_or_else(|| out.flush(), Err);
        written.map_err(|cause| format!("cannot write {name}: {cause}"))?;
        Ok(checked?)
    }
}

/// Writes all that is read through it, and ends at the first failure to do so.
struct Copying<R, W> {
    from: R,
    to: W,
    failure: Option<io::Error>,
}

impl<R: Read, W: Write> Read for Copying<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        self.failure = self.failure.take().or_else(|| self.to.write_all(&buffer[..count]).err());
        Ok(if self.failure.is_some() { 0 } else { count })
    }
}
