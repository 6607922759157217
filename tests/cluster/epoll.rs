//! Where io_uring cannot be had, the same server runs on epoll and says so once.

use std::io;
use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::harness::{Cluster, assert_mentions, create, read};

/// As a container runtime's default profile does.
fn forbid_io_uring() -> io::Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` and its steps outlive the call, which copies them.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn forbid_locked_memory() -> io::Result<()> {
    Ok(setrlimit(Resource::Memlock, Rlimit { current: Some(0), maximum: Some(0) })?)
}

#[tokio::test]
async fn nodes_on_epoll_serve_beside_one_on_io_uring_and_leave_files_that_it_reads() {
    let mut cluster = Cluster::new(3).await;
    for (node, restrict) in cluster.iter_mut().zip([forbid_io_uring, forbid_locked_memory]) {
        node.spawn_with(|command| {
            // SAFETY: both functions only make system calls, and do not allocate.
            unsafe { command.pre_exec(restrict) };
        });
    }
    cluster.start_stopped().await;
    create(&cluster[0].client().await, "/kept", b"yes").await;

    for (node, cure) in cluster.iter_mut().zip(["seccomp", "ulimit -l"]) {
        assert_eq!(read(&node.client().await, "/kept").await.unwrap(), b"yes");
        let log = node.process().log();
        assert_eq!(log.matches("running on epoll").count(), 1);
        assert_mentions(&log, &[cure]);
    }

    cluster.iter_mut().for_each(|node| node.kill());
    cluster[1].spawn();
    cluster[0].start().await;
    assert_eq!(read(&cluster[0].client().await, "/kept").await.unwrap(), b"yes");
}
