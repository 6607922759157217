//! Mutual TLS between nodes.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use ringkeeper::config::PeerTls;

use crate::harness::{Cluster, Node, Writer, assert_mentions, create, read};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Gives the node a certificate for `host`, and makes it trust `trusted`.
    fn certify_as(&self, node: &mut Node, host: &str, trusted: &Self) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &self.0);
        let [own, ca] = ["pem", "ca"].map(|suffix| node.config.data_dir.with_extension(suffix));
        fs::write(&own, certificate.unwrap().pem() + &key.serialize_pem()).unwrap();
        fs::write(&ca, trusted.0.pem()).unwrap();
        node.config.cluster.tls =
            Some(PeerTls { certificate: own.clone(), key: own, ca, ..PeerTls::default() });
    }

    fn certify(&self, node: &mut Node) {
        self.certify_as(node, &host(node), self);
    }
}

fn host(node: &Node) -> String {
    node.config.peer_address().unwrap().host().to_owned()
}

async fn start(authority: &Authority) -> Cluster {
    let mut cluster = Cluster::new(3).await;
    cluster.iter_mut().for_each(|node| authority.certify(node));
    cluster.start_stopped().await;
    cluster
}

#[tokio::test]
async fn writes_cross_the_links_whole_through_a_failover() {
    let mut cluster = start(&Authority::new()).await;
    let (leader, [first, second]) = cluster.roles().await;
    let large = vec![7; 1_000_000];
    create(&cluster[first].client().await, "/large", &large).await;
    let writer = Writer::start(cluster[first].client().await, "/w").await;
    writer.advance(100).await;

    cluster[leader].kill();
    writer.advance(100).await;

    let client = cluster[second].client().await;
    writer.finish().await.verify(&client).await;
    assert!(read(&client, "/large").await.unwrap() == large);
}

#[tokio::test]
async fn only_a_node_with_the_right_certificate_takes_part() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let mut cluster = start(&authority).await;
    let (leader, [odd, _]) = cluster.roles().await;
    let host = host(&cluster[odd]);

    // It trusts the others, so it is they who turn it away.
    stranger.certify_as(&mut cluster[odd], &host, &authority);
    cluster[odd].spawn().logs("TLS failed: received fatal alert").await;
    cluster[leader].process().logs("TLS failed: invalid peer certificate").await;
    assert_eq!(cluster[odd].mode().await, None);

    cluster[odd].config.cluster.tls = None;
    cluster[odd].spawn().logs("dropped the link").await;
    assert_eq!(cluster[odd].mode().await, None);

    authority.certify_as(&mut cluster[odd], "elsewhere.invalid", &authority);
    cluster[odd].spawn();
    cluster[leader].process().logs("not valid for name").await;

    // The running node picks the new files up.
    create(&cluster[leader].client().await, "/missed", b"1").await;
    authority.certify(&mut cluster[odd]);
    cluster[odd].serving().await;
    assert_eq!(read(&cluster[odd].client().await, "/missed").await.unwrap(), b"1");
}

#[tokio::test]
async fn tls_stands_in_for_the_secret_and_its_files_must_be_usable() {
    let mut cluster = Cluster::new(3).await;
    let node = &mut cluster[0];
    node.config.members[1].peer = "keeper.invalid:2888".parse().unwrap();
    Authority::new().certify(node);
    fs::write(&node.config.cluster.tls.as_ref().unwrap().ca, "").unwrap();
    let message = node.spawn().refusal().await;
    assert_mentions(&message, &["node-1.ca", "cluster.tls.ca: it has no certificate"]);
}
