//! openraft's runtime traits on our own runtime. tokio lends its channels, not its executor.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{self, Duration};

use futures_util::TryFutureExt;
use openraft::OptionalSend;
use openraft::async_runtime::{self as traits, AsyncRuntime, TryRecvError};
use rand::SeedableRng;
use tokio::sync::{mpsc, oneshot, watch};

use crate::runtime;

#[derive(Debug)]
pub struct CoreRuntime;

impl AsyncRuntime for CoreRuntime {
    type JoinError = oneshot::error::RecvError;
    type JoinHandle<T: OptionalSend + 'static> = oneshot::Receiver<T>;
    type Sleep = runtime::Sleep;
    type Instant = Instant;
    type TimeoutError = runtime::Elapsed;
    type Timeout<R, T: Future<Output = R> + OptionalSend> = runtime::Timeout<T>;
    type ThreadLocalRng = rand::rngs::SmallRng;
    type Mpsc = Self;
    type Watch = Self;
    type Oneshot = Self;
    type Mutex<T: OptionalSend + 'static> = Ours<tokio::sync::Mutex<T>>;

    fn spawn<T: Future + 'static>(future: T) -> oneshot::Receiver<T::Output> {
        let (done, handle) = oneshot::channel();
        runtime::spawn(async move { drop(done.send(future.await)) });
        handle
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        runtime::sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Self::Sleep {
        runtime::sleep_until(deadline.0)
    }

    fn timeout<R, F: Future<Output = R>>(duration: Duration, future: F) -> Self::Timeout<R, F> {
        runtime::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R>>(deadline: Instant, future: F) -> Self::Timeout<R, F> {
        runtime::timeout(deadline.0.saturating_duration_since(runtime::now()), future)
    }

    /// Tasks are never cancelled, so one that gives no result has panicked.
    fn is_panic(_: &Self::JoinError) -> bool {
        true
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        SeedableRng::seed_from_u64(runtime::random())
    }

    fn new(_threads: usize) -> Self {
        Self
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        runtime::block_on(future)
    }
}

/// A reading of [`runtime::now`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(time::Instant);

impl traits::instant::Instant for Instant {
    fn now() -> Self {
        Self(runtime::now())
    }

    fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0 - earlier.0
    }
}

/// Wraps a tokio type so that we may implement openraft's traits for it.
#[derive(Clone)]
pub struct Ours<T>(T);

impl traits::Mpsc for CoreRuntime {
    type Sender<T: OptionalSend> = Ours<mpsc::Sender<T>>;
    type Receiver<T: OptionalSend> = Ours<mpsc::Receiver<T>>;
    type WeakSender<T: OptionalSend> = Ours<mpsc::WeakSender<T>>;

    fn channel<T>(buffer: usize) -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = mpsc::channel(buffer);
        (Ours(sender), Ours(receiver))
    }

    fn buffer_size_range() -> std::ops::RangeInclusive<usize> {
        1..=tokio::sync::Semaphore::MAX_PERMITS
    }
}

impl<T> traits::MpscSender<CoreRuntime, T> for Ours<mpsc::Sender<T>> {
    fn send(&self, message: T) -> impl Future<Output = Result<(), traits::SendError<T>>> {
        self.0.send(message).map_err(|error| traits::SendError(error.0))
    }

    fn downgrade(&self) -> Ours<mpsc::WeakSender<T>> {
        Ours(self.0.downgrade())
    }
}

impl<T> traits::MpscReceiver<T> for Ours<mpsc::Receiver<T>> {
    fn recv(&mut self) -> impl Future<Output = Option<T>> {
        self.0.recv()
    }

    fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.0.try_recv().map_err(|error| match error {
            mpsc::error::TryRecvError::Empty => TryRecvError::Empty,
            mpsc::error::TryRecvError::Disconnected => TryRecvError::Disconnected,
        })
    }
}

impl<T> traits::MpscWeakSender<CoreRuntime, T> for Ours<mpsc::WeakSender<T>> {
    fn upgrade(&self) -> Option<Ours<mpsc::Sender<T>>> {
        self.0.upgrade().map(Ours)
    }
}

impl traits::Watch for CoreRuntime {
    type Sender<T: OptionalSend + openraft::OptionalSync> = Ours<watch::Sender<T>>;
    type Receiver<T: OptionalSend + openraft::OptionalSync> = Ours<watch::Receiver<T>>;
    type Ref<'a, T: OptionalSend + 'a> = watch::Ref<'a, T>;

    fn channel<T>(initial: T) -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = watch::channel(initial);
        (Ours(sender), Ours(receiver))
    }
}

impl<T> traits::watch::WatchSender<CoreRuntime, T> for Ours<watch::Sender<T>> {
    fn send(&self, value: T) -> Result<(), traits::watch::SendError<T>> {
        self.0.send(value).map_err(|error| traits::watch::SendError(error.0))
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        self.0.send_if_modified(modify)
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn subscribe(&self) -> Ours<watch::Receiver<T>> {
        Ours(self.0.subscribe())
    }
}

impl<T> traits::watch::WatchReceiver<CoreRuntime, T> for Ours<watch::Receiver<T>> {
    async fn changed(&mut self) -> Result<(), traits::watch::RecvError> {
        self.0.changed().await.map_err(|_| traits::watch::RecvError(()))
    }

    fn borrow_watched(&self) -> watch::Ref<'_, T> {
        self.0.borrow()
    }

    fn borrow_and_update(&mut self) -> watch::Ref<'_, T> {
        self.0.borrow_and_update()
    }
}

impl traits::Oneshot for CoreRuntime {
    type Sender<T: OptionalSend> = Ours<oneshot::Sender<T>>;
    type Receiver<T: OptionalSend> = oneshot::Receiver<T>;
    type ReceiverError = oneshot::error::RecvError;

    fn channel<T>() -> (Self::Sender<T>, Self::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Ours(sender), receiver)
    }
}

impl<T> traits::OneshotSender<T> for Ours<oneshot::Sender<T>> {
    fn send(self, value: T) -> Result<(), T> {
        self.0.send(value)
    }
}

impl<T: 'static> traits::Mutex<T> for Ours<tokio::sync::Mutex<T>> {
    type Guard<'a> = tokio::sync::MutexGuard<'a, T>;

    fn new(value: T) -> Self {
        Ours(tokio::sync::Mutex::new(value))
    }

    fn lock(&self) -> impl Future<Output = Self::Guard<'_>> {
        self.0.lock()
    }
}
