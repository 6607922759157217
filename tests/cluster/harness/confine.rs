//! Restrictions on a child process. None of them needs root.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags};

use super::Node;

/// If it is set, every process runs under [`forbid_io_uring`].
pub const EPOLL_VARIABLE: &str = "RINGKEEPER_TEST_EPOLL";

fn checked(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// As a container runtime's default profile does.
pub fn forbid_io_uring(command: &mut Command) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: `program` and its steps outlive the call, which copies them.
        checked(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) })
    };
    // SAFETY: the closure only makes system calls, and does not allocate.
    unsafe { command.pre_exec(install) };
}

/// A small tmpfs, unless the flags say otherwise.
struct Mount {
    source: CString,
    target: CString,
    flags: libc::c_ulong,
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}

/// Starts the process in a user and mount namespace of its own.
fn mount_privately(command: &mut Command, mounts: Vec<Mount>) {
    let user = format!("0 {} 1", rustix::process::geteuid().as_raw());
    let group = format!("0 {} 1", rustix::process::getegid().as_raw());
    let enter = move || {
        // SAFETY: it takes no pointer, and the child has one thread.
        checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) })?;
        write_setting(c"/proc/self/setgroups", "deny")?;
        write_setting(c"/proc/self/uid_map", &user)?;
        write_setting(c"/proc/self/gid_map", &group)?;
        let (kind, size) = (c"tmpfs".as_ptr(), c"size=24m".as_ptr().cast());
        mounts.iter().try_for_each(|Mount { source, target, flags }| {
            // SAFETY: the pointers point to strings that outlive the call.
            checked(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind, *flags, size) })
        })
    };
    // SAFETY: the closure only makes system calls, and does not allocate.
    unsafe { command.pre_exec(enter) };
}

/// Lets the process resolve names from the file `hosts` alone, so that it asks no name server.
pub fn resolve_from(hosts: &Path, command: &mut Command) {
    let switch = hosts.with_extension("switch");
    fs::write(&switch, "hosts: files\n").unwrap();
    let bind = |(source, target): (&Path, &CStr)| Mount {
        source: c_path(source),
        target: target.into(),
        flags: libc::MS_BIND,
    };
    mount_privately(
        command,
        [(hosts, c"/etc/hosts"), (&switch, c"/etc/nsswitch.conf")].map(bind).into(),
    );
}

/// A file system in memory that holds one node's data, and ends with its process.
pub struct SmallDisk {
    ballast: PathBuf,
}

impl SmallDisk {
    pub fn spawn(node: &mut Node) -> Self {
        let folder = node.config.data_dir.clone();
        fs::create_dir(&folder).unwrap();
        let disk = Mount { source: c"tmpfs".into(), target: c_path(&folder), flags: 0 };
        let process = node.spawn_with(|command| mount_privately(command, vec![disk]));
        Self { ballast: format!("/proc/{}/root{}/ballast", process.id(), folder.display()).into() }
    }

    pub fn fill(&self) {
        let mut ballast = File::create(&self.ballast).unwrap();
        let full =
            std::iter::repeat_with(|| ballast.write_all(&[0; 64 << 10])).find_map(Result::err);
        assert_eq!(full.unwrap().kind(), ErrorKind::StorageFull);
    }

    pub fn fill_but_for(&self, bytes: u64) {
        self.fill();
        let ballast = File::options().write(true).open(&self.ballast).unwrap();
        ballast.set_len(ballast.metadata().unwrap().len() - bytes).unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(&self.ballast).unwrap();
    }
}

fn write_setting(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
    Ok(())
}
