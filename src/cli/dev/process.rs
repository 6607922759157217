//! One node of a development cluster, as a child process that cannot outlive us.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{self, Child, ChildStderr, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tracing::info;

use crate::cli::Result;
use crate::config::{Address, Config};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it stops the node and waits for the end of its log.
pub struct NodeProcess {
    id: u32,
    client: Address,
    child: Child,
    log_relay: Option<JoinHandle<()>>,
    asked_to_stop: bool,
}

impl NodeProcess {
    /// Call it on the main thread: the kernel ends the node when the calling thread ends.
    pub fn start(file: &Path, config: &Config) -> Result<Self> {
        let id = config.id;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("serve").arg("--config").arg(file).stdin(Stdio::null()).stderr(Stdio::piped());
        // Ctrl-C then reaches only us, so a node's end is never mistaken for a crash.
        command.process_group(0);
        let parent = process::id();
        // SAFETY: between fork and exec the closure only makes system calls; it does not allocate.
        unsafe { command.pre_exec(move || die_with(parent)) };
        let mut child =
            command.spawn().map_err(|error| format!("cannot start node {id}: {error}"))?;

        let log = child.stderr.take().expect("standard error is piped");
        let log_relay = Some(thread::spawn(move || relay(id, log)));
        info!("node {id} is process {}: ringkeeper serve --config {}", child.id(), file.display());
        Ok(Self { id, client: config.client_address(), child, log_relay, asked_to_stop: false })
    }

    pub fn serves(&self) -> bool {
        let ask = || {
            let mut stream = TcpStream::connect(&self.client)?;
            stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
            stream.write_all(b"srvr")?;
            io::read_to_string(stream)
        };
        ask().is_ok_and(|answer| answer.contains("Mode:"))
    }

    /// How the node ended, if it has.
    pub fn ending(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        Some(format!("node {} ended ({status})", self.id))
    }

    pub fn ask_to_stop(&mut self) {
        if !self.asked_to_stop && self.ending().is_none() {
            self.asked_to_stop = true;
            // SAFETY: `kill` takes no pointer. The child is not reaped, so the id is still its own.
            unsafe { libc::kill(self.child.id().cast_signed(), libc::SIGTERM) };
        }
    }
}

impl Drop for NodeProcess {
    fn drop(&mut self) {
        self.ask_to_stop();
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.ending().is_none() && Instant::now() < deadline {
            thread::sleep(STOP_POLL_INTERVAL);
        }
        self.child.kill().ok();
        self.child.wait().ok();
        self.log_relay.take().map(JoinHandle::join);
    }
}

fn die_with(parent: u32) -> io::Result<()> {
    // SAFETY: this option takes a signal number and no pointer.
    if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // A parent that died before the call above would send no signal.
    if parent_id() == parent { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
}

fn relay(id: u32, log: ChildStderr) {
    for line in BufReader::new(log).split(b'\n').map_while(io::Result::ok) {
        writeln!(io::stderr(), "node {id} | {}", String::from_utf8_lossy(&line)).ok();
    }
}
