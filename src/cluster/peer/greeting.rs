//! How a peer link opens: each end says who it is, and proves that it knows the shared secret.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::Channel;
use super::tls::{self, Certificates};
use crate::cluster::identity::{ClusterId, Identity};
use crate::cluster::raft::entry::encode;
use crate::cluster::raft::membership::{NodeId, Origin};
use crate::runtime::{self, Stream};

const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Hello {
    version: u32,
    pub node: NodeId,
    /// `None` until the node has founded or joined one.
    pub cluster: Option<ClusterId>,
    /// It was in a cluster once, even if it has forgotten which.
    pub has_peers: bool,
    /// The import that it started with.
    pub seed: Option<Origin>,
    nonce: [u8; 32],
}

/// Each end's proof differs, so that one cannot be played back as the other.
#[derive(Clone, Copy, Serialize)]
enum End {
    Caller,
    Answerer,
}

/// This node's end of every link.
pub struct Credentials {
    pub identity: Cell<Identity>,
    pub seed: Option<Origin>,
    /// Empty if none is set, which needs TLS or all peers on loopback.
    pub secret: Vec<u8>,
    pub certificates: Option<Certificates>,
    /// How long a link may make no progress.
    pub patience: Duration,
}

impl Credentials {
    pub async fn call(&self, address: &str) -> io::Result<(Channel, Hello)> {
        let greet = async {
            let stream = Stream::connect(address).await?;
            let channel = match &self.certificates {
                Some(ours) => Channel::over(Box::pin(ours.call(stream, address)).await?),
                None => Channel::new(stream),
            };
            self.greet(channel, End::Caller).await
        };
        runtime::timeout(self.patience, greet).await?.map_err(tls::explain)
    }

    pub async fn answer(&self, stream: Stream) -> io::Result<(Channel, Hello)> {
        let greet = async {
            let channel = match &self.certificates {
                Some(ours) => Channel::over(Box::pin(ours.answer(stream)).await?),
                None => Channel::new(stream),
            };
            self.greet(channel, End::Answerer).await
        };
        runtime::timeout(self.patience, greet).await?.map_err(tls::explain)
    }

    async fn greet(&self, mut channel: Channel, end: End) -> io::Result<(Channel, Hello)> {
        let (Identity { node, cluster, has_peers, .. }, seed) = (self.identity.get(), self.seed);
        let ours = Hello {
            version: PROTOCOL_VERSION,
            node,
            cluster,
            has_peers,
            seed,
            nonce: runtime::random(),
        };
        channel.send(&ours, self.patience).await?;
        let theirs: Hello = channel.receive(self.patience).await?;
        if theirs.version != PROTOCOL_VERSION {
            return Err(refusal(format!(
                "it speaks version {} of the peer protocol, and we speak {PROTOCOL_VERSION}",
                theirs.version
            )));
        }
        self.exchange_proofs(&mut channel, end, &ours, &theirs).await?;
        if ours.cluster.zip(theirs.cluster).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(refusal(format!(
                "node {} belongs to another cluster. Check the peer addresses, or empty the data \
                 directory of the node that should join",
                theirs.node.id
            )));
        }
        channel.trust();
        Ok((channel, theirs))
    }

    /// The caller goes first: a stranger that calls us gets nothing to guess the secret from.
    async fn exchange_proofs(
        &self,
        channel: &mut Channel,
        end: End,
        ours: &Hello,
        theirs: &Hello,
    ) -> io::Result<()> {
        let sign = |mac: Hmac<Sha256>| <[u8; 32]>::from(mac.finalize().into_bytes());
        let verified = match end {
            End::Caller => {
                channel.send(&sign(self.mac(end, ours, theirs)), self.patience).await?;
                let proof: Option<[u8; 32]> = channel.receive(self.patience).await?;
                let expected = self.mac(End::Answerer, ours, theirs);
                proof.is_some_and(|proof| expected.verify_slice(&proof).is_ok())
            }
            End::Answerer => {
                let proof: [u8; 32] = channel.receive(self.patience).await?;
                let verified = self.mac(End::Caller, theirs, ours).verify_slice(&proof).is_ok();
                let answer = verified.then(|| sign(self.mac(end, theirs, ours)));
                channel.send(&answer, self.patience).await?;
                verified
            }
        };
        if verified {
            return Ok(());
        }
        Err(refusal("its secret differs from ours. Give every node the same secret file".into()))
    }

    fn mac(&self, end: End, caller: &Hello, answerer: &Hello) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.secret).expect("HMAC takes a key of any length");
        mac.chain_update(encode(&(end, caller, answerer)))
    }
}

/// A peer was reached but is not the one wanted. Unlike an outage, that needs an operator.
pub fn refusal(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}
