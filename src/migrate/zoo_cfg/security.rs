//! TLS and authentication. Each such setting is honoured, or else it stops the start.

use std::path::{Path, PathBuf};

use super::jaas;
use super::settings::{Settings, read_file};
use crate::config::{ClientAuth, Config, Error, PeerTls, Secret, Tls, require};

pub(super) const NO_KERBEROS: &str =
    "Ringkeeper has no Kerberos, so move the clients to SASL DIGEST-MD5 or to TLS certificates";
const NO_HTTPS: &str = "the admin and metrics ports speak HTTP; remove it, bind the port to \
                        127.0.0.1 and put a TLS proxy before it";

/// The start of a key, the one value that asks for nothing, and the cure for any other.
type Unsupported = (&'static str, Option<&'static str>, &'static str);

const OFF: Option<&str> = Some("false");

const UNSUPPORTED: &[Unsupported] = &[
    (
        "skipACL",
        Some("no"),
        "ACLs are always checked; remove it, and let clients that need more be the super user",
    ),
    ("kerberos.", OFF, NO_KERBEROS),
    ("security.auth_to_local", None, NO_KERBEROS),
    ("jaasLoginRenew", None, NO_KERBEROS),
    (
        "quorum.auth.enableSasl",
        OFF,
        "nodes prove a shared secret instead; remove the quorum.auth keys, and name the \
         secret's file in RINGKEEPER_SECRET_FILE",
    ),
    (
        "allowSaslFailedClients",
        OFF,
        "a failed login closes the connection; remove it, and correct those clients' passwords",
    ),
    (
        "ensembleAuthName",
        None,
        "clients cannot ask for an ensemble by name; remove it here and in the clients",
    ),
    (
        "DigestAuthenticationProvider.enabled",
        Some("true"),
        "the digest scheme is always there; remove it, and use no digest ACLs",
    ),
    (
        "DigestAuthenticationProvider.digestAlg",
        Some("SHA1"),
        "digests are SHA-1; remove it, and set the digest ACLs anew",
    ),
    (
        "client.portUnification",
        OFF,
        "TLS needs a port of its own; remove it, and set secureClientPort",
    ),
    ("audit.enable", OFF, "there is no audit log of client requests; remove it"),
    ("admin.forceHttps", OFF, NO_HTTPS),
    ("admin.portUnification", OFF, NO_HTTPS),
    ("admin.needClientAuth", OFF, NO_HTTPS),
    ("metricsProvider.httpsPort", None, NO_HTTPS),
    ("metricsProvider.ssl.", None, NO_HTTPS),
];

const NO_REVOCATION: &str =
    "revocation is not checked; remove it, and issue short-lived certificates";

/// After `ssl.` or `ssl.quorum.`, where that kind of TLS is on.
const UNSUPPORTED_IN_TLS: &[Unsupported] = &[
    ("crl", OFF, NO_REVOCATION),
    ("ocsp", OFF, NO_REVOCATION),
    ("ciphersuites", None, "the suites are fixed: AES-GCM and ChaCha20, with ECDHE; remove it"),
    ("context.supplier.class", None, "no Java class can be loaded; remove it, and name key stores"),
    ("authProvider", Some("x509"), "a certificate's identity is its subject; remove it"),
    (
        "clientHostnameVerification",
        OFF,
        "a caller's certificate is not matched with its address; remove it",
    ),
];

const KNOWN_PROVIDERS: [&str; 4] = ["SASL", "X509", "Digest", "IP"];

pub(super) fn translate(settings: &mut Settings, config: &mut Config) -> Result<(), Error> {
    refuse(settings, "", UNSUPPORTED)?;
    if config.listen.secure_client.is_some() {
        config.tls = Some(client_tls(settings)?);
    }
    if !config.members.is_empty() && settings.is_on("sslQuorum")? {
        config.cluster.tls = Some(peer_tls(settings)?);
    }
    let has_x509 = config.tls.as_ref().is_some_and(|tls| tls.client_auth != ClientAuth::None);
    if has_x509 {
        config.auth.super_x509 = settings.text("X509AuthenticationProvider.superUser")?;
    }
    config.auth.super_digest = secret(settings, "DigestAuthenticationProvider.superDigest")?;
    translate_sasl(settings, config)?;
    let offered = [("sasl", !config.auth.sasl_users.is_empty()), ("x509", has_x509)];
    config.auth.required = is_auth_required(settings, offered)?;
    Ok(())
}

fn refuse(settings: &mut Settings, prefix: &str, table: &[Unsupported]) -> Result<(), Error> {
    for (start, harmless, cure) in table {
        for key in settings.keys_from(&format!("{prefix}{start}")) {
            let Some(value) = settings.text(&key)? else { continue };
            let is_harmless = harmless.is_some_and(|it| it.eq_ignore_ascii_case(&value));
            require!(is_harmless, "{} cannot be honoured: {cure}", key.escape_debug());
        }
    }
    Ok(())
}

fn secret(settings: &mut Settings, key: &str) -> Result<Option<Secret>, Error> {
    Ok(settings.text(key)?.as_deref().map(Secret::from))
}

fn client_tls(settings: &mut Settings) -> Result<Tls, Error> {
    check_protocol(settings, "ssl.")?;
    let client_auth = match settings.text("ssl.clientAuth")?.map(|it| it.to_lowercase()).as_deref()
    {
        None | Some("need") => ClientAuth::Need,
        Some("want") => ClientAuth::Want,
        Some("none") => ClientAuth::None,
        Some(other) => {
            let message = format!("ssl.clientAuth is {other:?}; set it to need, want or none");
            return Err(Error::Invalid(message));
        }
    };
    let (key, key_password) = store(settings, "ssl.keyStore")?;
    let mut tls =
        Tls { certificate: key.clone(), key, key_password, client_auth, ..Tls::default() };
    if client_auth != ClientAuth::None {
        let (ca, password) = store(settings, "ssl.trustStore")?;
        (tls.ca, tls.ca_password) = (Some(ca), password);
    }
    Ok(tls)
}

fn peer_tls(settings: &mut Settings) -> Result<PeerTls, Error> {
    check_protocol(settings, "ssl.quorum.")?;
    let (key, key_password) = store(settings, "ssl.quorum.keyStore")?;
    let (ca, ca_password) = store(settings, "ssl.quorum.trustStore")?;
    Ok(PeerTls { certificate: key.clone(), key, key_password, ca, ca_password })
}

fn check_protocol(settings: &mut Settings, prefix: &str) -> Result<(), Error> {
    refuse(settings, prefix, UNSUPPORTED_IN_TLS)?;
    let versions = settings.list(&format!("{prefix}enabledProtocols"))?;
    require!(
        versions.is_empty() || versions.iter().any(|version| version == "TLSv1.2"),
        "{prefix}enabledProtocols cannot be honoured: TLS 1.2 and 1.3 are both offered; add \
         TLSv1.2, or remove it"
    );
    Ok(())
}

/// A key store's file and password.
fn store(settings: &mut Settings, name: &str) -> Result<(PathBuf, Option<Secret>), Error> {
    let kind = settings.text(&format!("{name}.type"))?.unwrap_or_default().to_uppercase();
    require!(
        ["", "JKS", "PKCS12", "PEM"].contains(&kind.as_str()),
        "{name}.type is {kind:?}; convert the store to PKCS12 with keytool -importkeystore"
    );
    let Some(file) = settings.path(&format!("{name}.location"))? else {
        return Err(Error::Invalid(format!("TLS is on and {name}.location is not set; set it")));
    };
    let mut password = secret(settings, &format!("{name}.password"))?;
    if let Some(path) = settings.path(&format!("{name}.passwordPath"))? {
        let text = read_text("password file", &path, &format!("correct {name}.passwordPath"))?;
        password = Some(text.trim_end_matches(['\r', '\n']).into());
    }
    Ok((file, password))
}

fn read_text(what: &'static str, path: &Path, cure: &str) -> Result<String, Error> {
    Ok(String::from_utf8_lossy_owned(read_file(what, path, cure)?))
}

fn translate_sasl(settings: &mut Settings, config: &mut Config) -> Result<(), Error> {
    let mut wants_sasl = false;
    for key in settings.keys_from("authProvider.") {
        let Some(class) = settings.text(&key)? else { continue };
        let name = class.strip_prefix("org.apache.zookeeper.server.auth.");
        let name = name.and_then(|name| name.strip_suffix("AuthenticationProvider"));
        require!(
            name.is_some_and(|name| KNOWN_PROVIDERS.contains(&name)),
            "{} cannot be honoured: {class:?} is none of the schemes digest, ip, sasl and x509; \
             move its ACLs to one of those, and remove it",
            key.escape_debug()
        );
        wants_sasl |= name == Some("SASL");
    }
    let Some(location) = settings.text(jaas::FILE_KEY)? else {
        require!(
            !wants_sasl,
            "SASL is on, but nothing names the JAAS file with its users; add {}=FILE",
            jaas::FILE_KEY
        );
        return Ok(());
    };
    // Java takes a URL too, and a second `=` to mean that this file is the only one.
    let path = Path::new(location.trim_start_matches('=').trim_start_matches("file:"));
    let text = read_text("JAAS file", path, &format!("correct {}", jaas::FILE_KEY))?;
    let section = settings.text("sasl.serverconfig")?;
    let auth = &mut config.auth;
    auth.sasl_users =
        jaas::users(&text, section.as_deref().unwrap_or("Server")).map_err(|cause| {
            Error::InFile { path: path.to_owned(), cause: Box::new(Error::Invalid(cause)) }
        })?;

    let super_password = secret(settings, "SASLAuthenticationProvider.superPassword")?;
    if let Some((in_file, password)) = auth.sasl_users.get_mut("super").zip(super_password) {
        *in_file = password;
    }
    for key in settings.keys_from("superUser") {
        require!(
            auth.super_sasl.is_none(),
            "there can be one SASL super user; keep one superUser key"
        );
        auth.super_sasl = settings.text(&key)?;
    }
    Ok(())
}

/// `auth.required` admits every scheme that proves a name, so those on offer must be those asked.
fn is_auth_required(settings: &mut Settings, offered: [(&str, bool); 2]) -> Result<bool, Error> {
    let (key, mut asked) = if settings.is_on("sessionRequireClientSASLAuth")? {
        ("sessionRequireClientSASLAuth", vec!["sasl".to_owned()])
    } else if settings.is_on("enforce.auth.enabled")? {
        ("enforce.auth.schemes", settings.list("enforce.auth.schemes")?)
    } else {
        return Ok(false);
    };
    asked.sort();
    let offered: Vec<&str> = offered.iter().filter(|(_, on)| *on).map(|(name, _)| *name).collect();
    require!(
        !asked.is_empty() && asked == offered,
        "{key} cannot be honoured: it asks for the schemes {asked:?}, and a client would get in by \
         any of {offered:?}; set up sasl, x509 or both, and list just those in enforce.auth.schemes"
    );
    Ok(true)
}
