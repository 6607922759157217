use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use md5::{Digest, Md5};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::requests::*;
use super::rig::{Client, Rig};
use crate::config::{ClientAuth, Config, Tls};
use crate::shard::Shared;
use crate::state::digest_id;
use crate::wire::{OpCode, Put, Reader};

const HANDSHAKE_REPLY_BYTES: usize = 41;
static FIRST: LazyLock<Vec<u8>> = LazyLock::new(|| self_signed("first"));
static SECOND: LazyLock<Vec<u8>> = LazyLock::new(|| self_signed("second"));

/// A certificate for `localhost` and its key, as PEM.
fn self_signed(name: &str) -> Vec<u8> {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Ringkeeper tests");
    params.distinguished_name.push(DnType::CommonName, name);
    (params.self_signed(&key).unwrap().pem() + &key.serialize_pem()).into_bytes()
}

fn parse_users(body: &[u8]) -> Vec<String> {
    let mut body = Reader::new(body);
    let count = body.i32().unwrap();
    (0..count).map(|_| [(); 2].map(|()| body.str().unwrap()).join(":")).collect()
}

fn users(rig: &mut Rig, client: Client) -> Vec<String> {
    rig.send(client, &[bare(OpCode::WhoAmI)]);
    parse_users(&rig.frames(client)[0].body)
}

#[test]
fn a_request_has_the_identities_of_its_place_in_the_order() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let secret = create_as("/a", 0, "digest", &digest_id(b"ann:pw"));
    let calls =
        [secret, get("/a"), set("/a", "1"), auth("digest", "ann:pw"), set("/a", "2"), get("/a")];
    assert_eq!(rig.ask(client, &calls), ["Ok /a", "NoAuth", "NoAuth", "Ok", "Ok", "Ok 2"]);
    assert_eq!(users(&mut rig, client), ["ip:127.0.0.1", "digest:ann"]);
}

#[test]
fn an_unknown_scheme_fails_and_closes() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    assert_eq!(
        rig.ask(client, &[auth("ip", ""), auth("x509", ""), get("/")]),
        ["Ok", "AuthFailed"]
    );
    assert!(!rig.is_open(client));
}

#[test]
fn credentials_that_do_not_parse_close_the_connection_after_earlier_replies() {
    for opcode in [OpCode::Auth, OpCode::Sasl] {
        let mut rig = Rig::new();
        let client = rig.connect(0);
        assert_eq!(rig.ask(client, &[set("/", "1"), bare(opcode), get("/")]), ["Ok"]);
        assert!(!rig.is_open(client));
    }
}

#[test]
fn only_the_super_digest_passes_every_acl_and_counts_as_authenticated() {
    let mut rig = Rig::with(|config| {
        config.auth.required = true;
        config.auth.super_digest = Some(digest_id(b"super:pw").as_str().into());
    });
    let (root, guesser) = (rig.connect(0), rig.connect(0));
    let calls = [auth("digest", "super:pw"), create_as("/a", 0, "digest", "a:b"), get("/a")];
    assert_eq!(rig.ask(root, &calls), ["Ok", "Ok /a", "Ok"]);
    let calls = [auth("digest", "super:guess"), get("/")];
    assert_eq!(rig.ask(guesser, &calls), ["Ok", "SessionClosedRequireAuth"]);
    assert!(!rig.is_open(guesser));
}

/// Answers the challenge as Java does, with an `authzid`.
fn log_in(rig: &mut Rig, client: Client, user: &str, password: &str) -> Vec<String> {
    rig.send(client, &[call(OpCode::Sasl, |out| out.put_nullable(None))]);
    let challenge = rig.frames(client).remove(0).body;
    let nonce = Reader::new(&challenge).str().unwrap().split('"').nth(3).unwrap();
    let secret = Md5::digest(format!("{user}:zk-sasl-md5:{password}"));
    let a1 = hex::encode(Md5::digest([&secret, format!(":{nonce}:c:{user}").as_bytes()].concat()));
    let a2 = hex::encode(Md5::digest("AUTHENTICATE:zookeeper/zk-sasl-md5"));
    let proof = hex::encode(Md5::digest(format!("{a1}:{nonce}:00000001:c:auth:{a2}")));
    let token = format!(
        "username=\"{user}\",realm=\"zk-sasl-md5\",nonce=\"{nonce}\",nc=00000001,cnonce=\"c\",\
         digest-uri=\"zookeeper/zk-sasl-md5\",response={proof},qop=auth,authzid=\"{user}\""
    );
    rig.ask(client, &[call(OpCode::Sasl, |out| out.put_str(&token))])
}

#[test]
fn sasl_gives_an_identity_or_closes() {
    let mut rig = Rig::with(|config| {
        config.auth.sasl_users.insert("bob".into(), "pw".into());
        config.auth.super_sasl = Some("bob".into());
    });
    let (bob, guesser) = (rig.connect(0), rig.connect(0));
    assert_eq!(log_in(&mut rig, bob, "bob", "pw"), ["Ok"]);
    assert_eq!(users(&mut rig, bob), ["ip:127.0.0.1", "sasl:bob", "super:"]);
    assert_eq!(log_in(&mut rig, guesser, "bob", "guess"), ["AuthFailed"]);
    assert!(!rig.is_open(guesser));

    let babbler = rig.connect(0);
    rig.send(babbler, &vec![call(OpCode::Sasl, |out| out.put_str("nonsense")); 2]);
    let refusal = rig.frames(babbler).pop().unwrap();
    assert_eq!((refusal.error.name(), Reader::new(&refusal.body).i32()), ("AuthFailed", Ok(-1)));
}

/// The server is [`FIRST`], and trusts [`SECOND`].
fn configure_tls(config: &mut Config, directory: &Path, client_auth: ClientAuth) {
    let (own, ca) = (directory.join("own.pem"), directory.join("ca.pem"));
    std::fs::write(&own, &*FIRST).unwrap();
    std::fs::write(&ca, &*SECOND).unwrap();
    config.tls = Some(Tls {
        certificate: own.clone(),
        key: own,
        ca: Some(ca),
        client_auth,
        ..Tls::default()
    });
}

/// Asks whoAmI over TLS.
fn visit(rig: &mut Rig, trusted: &[u8], own: Option<&[u8]>) -> Result<Vec<String>, rustls::Error> {
    let certificate = |pem| CertificateDer::from_pem_slice(pem).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate(trusted))?;
    let config = ClientConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match own {
        None => config.with_no_client_auth(),
        Some(pem) => config.with_client_auth_cert(
            vec![certificate(pem)],
            PrivateKeyDer::from_pem_slice(pem).unwrap(),
        )?,
    };
    let mut tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap())?;

    let client = rig.dial(0, true);
    rig.socket(client).read_bytes = 100;
    let calls = rig.encode(client, &[bare(OpCode::WhoAmI), bare(OpCode::CloseSession)]);
    tls.writer().write_all(&[Hello::default().encode(), calls].concat()).unwrap();
    while rig.is_open(client) {
        let mut bytes = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut bytes).unwrap();
        }
        rig.send_bytes(client, &bytes);
        rig.commit();
        let mut bytes = &std::mem::take(&mut rig.socket(client).to_client)[..];
        while !bytes.is_empty() {
            tls.read_tls(&mut bytes).unwrap();
            tls.process_new_packets()?;
        }
    }
    let plain = &mut rig.socket(client).to_client;
    tls.reader().read_to_end(plain).expect("the server says goodbye");
    plain.drain(..HANDSHAKE_REPLY_BYTES);
    Ok(parse_users(&rig.frames(client)[0].body))
}

#[test]
fn a_trusted_certificate_is_an_identity() {
    let directory = tempfile::tempdir().unwrap();
    let subject = "CN=second,O=Ringkeeper tests";
    for client_auth in [ClientAuth::Need, ClientAuth::Want] {
        let mut rig = Rig::with(|config| {
            configure_tls(config, directory.path(), client_auth);
            config.auth.super_x509 = Some(subject.into());
        });
        let expected = ["ip:127.0.0.1", &format!("x509:{subject}"), "super:"];
        assert_eq!(visit(&mut rig, &FIRST, Some(&SECOND)).unwrap(), expected);
        assert!(visit(&mut rig, &FIRST, Some(&FIRST)).is_err());
        assert_eq!(visit(&mut rig, &FIRST, None).is_ok(), client_auth == ClientAuth::Want);
    }
}

#[test]
fn changed_files_are_reloaded_unless_they_are_unusable() {
    let directory = tempfile::tempdir().unwrap();
    let mut rig = Rig::with(|config| configure_tls(config, directory.path(), ClientAuth::None));
    for text in [&SECOND[..], b"half written"] {
        std::fs::write(directory.path().join("own.pem"), text).unwrap();
        rig.shared.reload_tls();
        assert_eq!(visit(&mut rig, &SECOND, None).unwrap(), ["ip:127.0.0.1"]);
    }
    let error = Shared::new(&rig.shared.config, 1).err().unwrap().to_string();
    assert!(error.contains("own.pem\" as tls.certificate: it has no certificate"), "{error}");
}
