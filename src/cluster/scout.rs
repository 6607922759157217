//! What a node can find out before it starts: who holds data.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};

use super::Error;
use super::identity::Identity;
use super::peer::{Certificates, Credentials, Dialer};
use crate::config::Config;
use crate::runtime;
use crate::storage::{DataDir, Snapshots};

const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Whether this node has an import, or has been in a cluster.
pub async fn holds_data(config: &Config) -> Result<bool, Error> {
    if !config.data_dir.exists() {
        return Ok(false);
    }
    let dir = DataDir::open(&config.data_dir, config.log_dir.as_deref()).await?;
    // An identity that cannot be read is left for the start to deal with.
    let is_member = |stored: Identity| stored.cluster.is_some() || stored.has_peers;
    Ok(Identity::load(&dir).await.map_or(true, |stored| stored.is_some_and(is_member))
        || !Snapshots::open(&dir, config.storage.snapshots_kept).await?.list().is_empty())
}

/// Whether another listed node turns up `within` that time with an import, or in a cluster.
pub async fn a_peer_holds_data(
    config: &Config,
    secret: Option<Vec<u8>>,
    within: Duration,
) -> Result<bool, Error> {
    let certificates = OptionFuture::from(config.cluster.tls.clone().map(Certificates::load));
    let credentials = Credentials {
        identity: Cell::new(Identity::new(config.id)),
        seed: None,
        secret: secret.unwrap_or_default(),
        certificates: certificates.await.transpose()?,
        patience: PATIENCE,
    };
    // It logs what keeps a peer that is up from answering, such as another secret.
    let dialer = Dialer::new(credentials, BTreeMap::new());
    let deadline = runtime::now() + within;
    while runtime::now() < deadline {
        let others = config.members.iter().filter(|member| member.id != config.id);
        let holds_data = others.map(async |member| {
            let greeted = dialer.connect(Some(member.id), &member.peer.to_string()).await;
            greeted.is_ok_and(|(_, hello)| hello.seed.is_some() || hello.cluster.is_some())
        });
        if join_all(holds_data).await.contains(&true) {
            return Ok(true);
        }
        runtime::sleep(RETRY_DELAY).await;
    }
    Ok(false)
}
