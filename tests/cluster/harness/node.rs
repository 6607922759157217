//! One node: its config, its process and its client port.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use ringkeeper::config::{Address, Config};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zookeeper_client::Client;

use super::{Process, Sandbox, connect, raw, ringkeeper, wait_for, wait_until, within_deadline};

/// Sends a four-letter word.
pub async fn ask(address: &Address, word: &str) -> io::Result<String> {
    within_deadline(word, async {
        let mut stream = TcpStream::connect(address.to_string()).await?;
        stream.write_all(word.as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        Ok(answer)
    })
    .await
}

pub struct Node {
    /// Takes effect at the next start.
    pub config: Config,
    config_file: PathBuf,
    process: Option<Process>,
}

impl Node {
    /// A lone node, not yet started.
    pub fn new(sandbox: &Sandbox, id: u32) -> Self {
        let data_dir = sandbox.path(&format!("node-{id}"));
        let config_file = data_dir.with_extension("toml");
        let mut config = Config { id, data_dir, ..Config::default() };
        config.listen.client = Some(sandbox.address());
        config.listen.admin = Some(sandbox.address());
        config.listen.metrics = Some(sandbox.address());
        config.cores.cpus = Some(few_cpus(&config));
        config.storage.segment_mib = 1;
        config.clients.min_session_timeout_ms = 1_000;
        config.clients.words = vec!["csnp".to_owned()];
        Self { config, config_file, process: None }
    }

    pub fn spawn(&mut self) -> &mut Process {
        self.spawn_with(|_| {})
    }

    pub fn spawn_with(&mut self, adjust: impl FnOnce(&mut Command)) -> &mut Process {
        self.kill();
        fs::write(&self.config_file, toml::to_string(&self.config).unwrap()).unwrap();
        let mut command = ringkeeper(&["serve", "--config", self.config_file.to_str().unwrap()]);
        adjust(&mut command);
        self.process.insert(Process::spawn(command, &self.config_file))
    }

    pub async fn start(&mut self) {
        self.spawn();
        self.serving().await;
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node is started")
    }

    pub fn address(&self) -> Address {
        self.config.client_address()
    }

    pub async fn client(&self) -> Client {
        connect(&self.address().to_string()).await
    }

    pub async fn raw_client(&self) -> raw::Connection {
        raw::Connection::session(&self.address(), raw::Hello::default()).await.0
    }

    pub async fn word(&self, word: &str) -> String {
        ask(&self.address(), word).await.unwrap()
    }

    /// The number in a word's `key<TAB>value` line.
    pub async fn figure(&self, word: &str, key: &str) -> u64 {
        let answer = self.word(word).await;
        let value = answer.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('\t'));
        value.unwrap_or_else(|| panic!("no {key} in:\n{answer}")).parse().unwrap()
    }

    /// Writes, and waits for a snapshot that holds the write. Returns its index.
    pub async fn snapshot(&self) -> u64 {
        let before = self.figure("lgif", "last_snapshot_idx").await;
        let mut client = self.raw_client().await;
        client.ok(raw::Request::set("/", b"newer")).await;
        self.word("csnp").await;
        wait_for("a snapshot", async || {
            Some(self.figure("lgif", "last_snapshot_idx").await).filter(|index| *index > before)
        })
        .await
    }

    /// Takes snapshots until the log has lost all that it holds now.
    pub async fn trim_log(&self) {
        // The log is kept back to the older of two snapshots.
        let (older, _) = (self.snapshot().await, self.snapshot().await);
        let trimmed = async || self.figure("lgif", "first_log_idx").await > older;
        wait_until("the log to be trimmed", trimmed).await;
    }

    /// `None` while the node does not serve.
    pub async fn mode(&self) -> Option<String> {
        let answer = ask(&self.address(), "srvr").await.ok()?;
        answer.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::to_owned)
    }

    /// Waits until the node serves, and returns its mode.
    pub async fn serving(&mut self) -> String {
        wait_for(&format!("node {} to serve", self.config.id), async || {
            self.process().assert_running();
            self.mode().await
        })
        .await
    }
}

/// Enough to cross cores, and few enough that many nodes fit one user's locked memory.
fn few_cpus(config: &Config) -> Vec<usize> {
    config.core_plan().unwrap().iter().map(|core| core.cpu).take(4).collect()
}
