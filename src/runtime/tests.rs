//! io_uring and epoll must behave alike, so each test runs on both.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::time::Duration;

use super::fs::{self, Access, Buffer, File, Lock, SECTOR_BYTES};
use super::*;

fn on_both(test: impl AsyncFn()) {
    block_on(test());

    epoll::Executor::new(Duration::from_millis(1)).unwrap().run(test());
}

#[test]
fn a_file_reads_back_from_any_offset() {
    on_both(async || {
        let directory = tempfile::tempdir().unwrap();
        let file = File::open(&directory.path().join("file"), Access::Create).await.unwrap();
        let mut buffer = Buffer::new(3 * SECTOR_BYTES);
        buffer[..5].copy_from_slice(b"hello");
        buffer.pad_from(5);
        file.write_at(SECTOR_BYTES as u64, buffer).await.unwrap();
        file.sync().await.unwrap();

        let mut bytes = Vec::new();
        file.read_at(SECTOR_BYTES as u64 + 1, 1 << 30, &mut bytes).await.unwrap();
        assert_eq!((&bytes[..5], bytes.len()), (&b"ello\0"[..], SECTOR_BYTES - 1));
    });
}

#[test]
fn a_directory_is_listed_and_moves_whole() {
    on_both(async || {
        let directory = tempfile::tempdir().unwrap();
        let path = |name| directory.path().join(name);
        fs::create_directory(&path("old/inner")).await.unwrap();
        let lock = Lock::try_acquire(&path("old/inner/lock")).await.unwrap();
        assert!(lock.is_some());
        fs::rename(&path("old"), &path("new")).await.unwrap();

        assert_eq!(fs::list(&path("new")).await.unwrap()[0].0, "inner");
        assert_eq!(fs::list(&path("old")).await.unwrap_err().kind(), ErrorKind::NotFound);
        assert!(Lock::try_acquire(&path("new/inner/lock")).await.unwrap().is_none());
        assert!(fs::free_bytes(&path("new")).await.unwrap() > 0);
    });
}

#[test]
fn a_stream_carries_bytes_and_then_its_end() {
    on_both(async || {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listener = Listener::new(BoundSocket::bind(free, 1).unwrap().remove(0));
        spawn(async move {
            let mut stream = Stream::connect(&free.to_string()).await.unwrap();
            sleep(Duration::from_millis(2)).await;
            poll_fn(|cx| stream.poll_write(cx, b"hello")).await.unwrap();
            poll_fn(|cx| stream.poll_close(cx)).await.unwrap();
        });
        let (mut stream, _) = listener.accept().await.unwrap();
        let mut bytes = [0; 8];
        assert_eq!(poll_fn(|cx| stream.poll_read(cx, &mut bytes)).await.unwrap(), 5);
        assert_eq!(poll_fn(|cx| stream.poll_read(cx, &mut bytes)).await.unwrap(), 0);
    });
}

#[test]
fn a_busy_task_lets_timers_fire() {
    on_both(async || {
        let busy = async {
            loop {
                yield_if_needed().await;
            }
        };
        assert_eq!(timeout(Duration::from_millis(5), busy).await, Err::<(), _>(Elapsed));
    });
}

#[test]
fn a_task_that_gives_way_follows_a_chain_of_others() {
    on_both(async || {
        // The wait is bounded by the clock, so a thread that loses its CPU may miss a try.
        for _ in 0..1000 {
            let (done, mut ended) = tokio::sync::oneshot::channel();
            spawn(async {
                yield_now().await;
                yield_now().await;
                done.send(()).ok();
            });
            give_way().await;
            if ended.try_recv().is_ok() {
                return;
            }
        }
        panic!("it never waited for the chain");
    });
}

#[test]
fn a_task_that_gives_way_is_not_starved() {
    on_both(async || {
        let busy = async {
            loop {
                yield_now().await;
            }
        };
        let ended = tokio::select! { biased; () = give_way() => true, () = busy => false };
        assert!(ended);
    });
}

#[test]
fn a_wake_from_another_thread_is_never_lost() {
    on_both(async || {
        let (ask, asked) = std::sync::mpsc::channel::<tokio::sync::oneshot::Sender<u32>>();
        std::thread::spawn(move || (0..).zip(asked).try_for_each(|(turn, to)| to.send(turn)));
        for turn in 0..2000 {
            let (to, answer) = tokio::sync::oneshot::channel();
            ask.send(to).unwrap();
            assert_eq!(answer.await, Ok(turn));
        }
    });
}

#[test]
fn a_full_socket_drains_and_a_dropped_one_ends() {
    const BYTES: usize = 32 << 20;
    on_both(async || {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listener = Listener::new(BoundSocket::bind(free, 1).unwrap().remove(0));
        spawn(async move {
            let mut stream = Stream::connect(&free.to_string()).await.unwrap();
            let mut rest = &vec![7; BYTES][..];
            while !rest.is_empty() {
                rest = &rest[poll_fn(|cx| stream.poll_write(cx, rest)).await.unwrap()..];
            }
        });
        let (mut stream, _) = listener.accept().await.unwrap();
        let (mut buffer, mut total) = (vec![0; 1 << 16], 0);
        while let count @ 1.. = poll_fn(|cx| stream.poll_read(cx, &mut buffer)).await.unwrap() {
            total += count;
        }
        assert_eq!(total, BYTES);
    });
}

#[test]
fn a_peer_that_half_closes_and_never_reads_only_makes_a_writer_wait() {
    on_both(async || {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listener = Listener::new(BoundSocket::bind(free, 1).unwrap().remove(0));
        let peer = std::net::TcpStream::connect(free).unwrap();
        peer.shutdown(std::net::Shutdown::Write).unwrap();
        let (mut stream, _) = listener.accept().await.unwrap();
        let bytes = vec![0; 1 << 20];
        let write_for_ever = async {
            loop {
                poll_fn(|cx| stream.poll_write(cx, &bytes)).await.unwrap();
            }
        };
        assert_eq!(
            timeout(Duration::from_millis(100), write_for_ever).await,
            Err::<(), _>(Elapsed)
        );
    });
}
