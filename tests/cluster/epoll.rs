//! Where io_uring cannot be had, the same server runs on epoll and says so once.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::harness::{Cluster, EPOLL_VARIABLE, assert_mentions, create, forbid_io_uring, read};

fn forbid_locked_memory(command: &mut Command) {
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    // SAFETY: the closure makes one system call, and does not allocate.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Memlock, none)?)) };
}

#[tokio::test]
async fn nodes_on_epoll_serve_beside_one_on_io_uring_and_leave_files_that_it_reads() {
    let mut cluster = Cluster::new(3).await;
    cluster[0].spawn_with(forbid_io_uring);
    cluster[1].spawn_with(forbid_locked_memory);
    cluster.start_stopped().await;
    create(&cluster[0].client().await, "/kept", b"yes").await;

    let second_cure =
        if std::env::var_os(EPOLL_VARIABLE).is_some() { "seccomp" } else { "ulimit -l" };
    for (node, cure) in cluster.iter_mut().zip(["seccomp", second_cure]) {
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
