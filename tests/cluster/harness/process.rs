//! A child process that ends with its test.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use ringkeeper::config::SECRET_FILE_VARIABLE;

use super::{EPOLL_VARIABLE, forbid_io_uring, wait_for, wait_until};

/// The program under test, free of the developer's own settings.
pub fn ringkeeper(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringkeeper"));
    command.args(arguments).env_remove(SECRET_FILE_VARIABLE).env_remove("RUST_LOG");
    // SAFETY: the closure makes one system call, which takes no pointer, and does not allocate.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as u64) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        })
    };
    if std::env::var_os(EPOLL_VARIABLE).is_some() {
        forbid_io_uring(&mut command);
    }
    command
}

/// Dropping it is a `kill -9`.
pub struct Process {
    child: Child,
    output: PathBuf,
    log: PathBuf,
}

impl Process {
    /// Keeps standard output and standard error in files named after `stem`.
    pub fn spawn(mut command: Command, stem: &Path) -> Self {
        let (output, log) = (stem.with_extension("out"), stem.with_extension("log"));
        command.stdin(Stdio::null());
        command.stdout(File::create(&output).unwrap()).stderr(File::create(&log).unwrap());
        Self { child: command.spawn().unwrap(), output, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: i32) {
        self.assert_running();
        // SAFETY: `kill` takes no pointer. The child is not reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id().cast_signed(), signal) }, 0);
    }

    pub fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "{} ended", self.log.display());
    }

    pub async fn exit(&mut self) -> ExitStatus {
        wait_for("a process to end", async || self.child.try_wait().unwrap()).await
    }

    /// Expects exit code 1 and one message, and returns that message.
    pub async fn refusal(&mut self) -> String {
        let status = self.exit().await;
        let log = self.log();
        assert_eq!(status.code(), Some(1));
        assert!(!log.contains("panicked"));
        assert_eq!(log.lines().filter(|line| line.starts_with("error: ")).count(), 1);
        let last = log.lines().last().unwrap();
        last.strip_prefix("error: ").expect("the message is the last line").to_owned()
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), async || self.log().contains(text)).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        // The test runner shows this only if the test fails.
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        eprintln!("---- {}\n{log}", self.log.display());
        assert!(thread::panicking() || !log.contains("panicked"), "the process panicked");
    }
}
