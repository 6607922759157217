use std::fs;

use tempfile::TempDir;

use super::{is_zoo_cfg, load};
use crate::config::{ClientAuth, Config, Error};

const ENSEMBLE: &str = "\
# A comment
tickTime=2000
initLimit=10
dataDir=@
dataLogDir=@/logs
clientPort=2181
4lw.commands.whitelist=cons, wchc
server.1=zk1.invalid:2888:3888
server.2=zk2.invalid:2888:3888:participant;2181
server.10=[fd00::3]:2888:3888|10.0.0.3:2889:3889:OBSERVER;[::1]:2182;2281
";
const LONE: &str = "dataDir=@\nclientPort=2181\n";
const TLS: &str = "secureClientPort=2281\nssl.keyStore.location=/k.jks\n\
                   ssl.keyStore.password=one\nssl.trustStore.location=/t.p12\n";
const SASL: &str = "java.security.auth.login.config=@/jaas\n";
const JAAS: &str = r#"
Client { a.DigestLoginModule required user_eve="no"; }; // user_bob="no"
Server {
  /* user_bob="no" */ a.DigestLoginModule required
    user_ann="a \"b\";}" user_super=word;
};"#;

/// A folder with a `myid` of 2. In the files written there, `@` stands for it.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("myid", "2\n");
        home.write("jaas", JAAS);
        home
    }

    fn write(&self, name: &str, text: &str) {
        let text = text.replace('@', self.0.path().to_str().unwrap());
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn load_with(&self, text: &str, flags: &str) -> Result<(Config, Vec<String>), Error> {
        self.write("zoo.cfg", text);
        load(&self.0.path().join("zoo.cfg"), |name| (name == "JVMFLAGS").then(|| flags.into()))
    }

    fn config(&self, text: &str) -> Config {
        self.load_with(text, "").unwrap().0
    }

    #[track_caller]
    fn assert_refuses(&self, text: &str, expected: &str) {
        let message = self.load_with(text, "").expect_err(text).to_string();
        assert!(message.contains(expected), "expected {expected:?} in: {message}");
    }
}

#[test]
fn an_ensemble_keeps_its_members_folders_and_limits() {
    let home = Home::new();
    let (config, unused) = home.load_with(ENSEMBLE, "").unwrap();
    assert_eq!(unused, ["initLimit"]);
    assert_eq!(config.data_dir, home.0.path().join("ringkeeper"));
    assert_eq!(config.log_dir, Some(home.0.path().join("logs/ringkeeper")));
    let members = config.members.iter();
    let members = members.map(|it| format!("{} {} {:?} {}", it.id, it.peer, it.client, it.watcher));
    assert_eq!(
        Vec::from_iter(members),
        [
            "1 zk1.invalid:2888 None false",
            "2 zk2.invalid:2888 Some(0.0.0.0:2181) false",
            "10 [fd00::3]:2888 Some([::1]:2182) true"
        ]
    );
    assert_eq!((config.id, config.client_address().to_string()), (2, "0.0.0.0:2181".into()));
    let clients = &config.clients;
    assert_eq!((clients.min_session_timeout_ms, clients.max_session_timeout_ms), (4000, 40_000));
    assert_eq!(clients.words, ["cons", "wchc"]);
    assert!(!config.admin_address().named && !config.metrics_address().named);
}

#[test]
fn editors_change_nothing() {
    let home = Home::new();
    let expected = home.config(ENSEMBLE);
    let bare = ENSEMBLE.strip_prefix("# A comment\n").unwrap();
    for (text, myid) in [
        (format!("\u{feff}{bare}"), "\u{feff}2"),
        (ENSEMBLE.replace('\n', " \t\r\n"), "2 \r\n"),
        (ENSEMBLE.replace('=', " = ").replace("cons, ", "cons, \\\n  "), "2"),
        (ENSEMBLE.replace('=', ": ").trim().to_owned(), "\n2\n\n"),
    ] {
        home.write("myid", myid);
        assert_eq!(home.config(&text), expected, "{text}");
    }
}

#[test]
fn the_dynamic_file_and_the_own_line_give_the_addresses() {
    let home = Home::new();
    home.write("dynamic", "server.1=a:1:2\nserver.2=0.0.0.0:3:4;127.0.0.1:5\nversion=100\n");
    let config = home.config("dataDir=@\ndynamicConfigFile=@/dynamic");
    assert_eq!(config.client_address().to_string(), "127.0.0.1:5");
    assert_eq!(config.peer_address().unwrap().to_string(), "0.0.0.0:3");
    assert!(!config.members[1].peer.is_wildcard());
}

#[test]
fn one_server_line_is_a_lone_node_unless_that_is_forbidden() {
    let home = Home::new();
    let text = format!("{LONE}server.2=a:1:2\n");
    assert_eq!(home.config(&text).members, []);
    assert_eq!(home.config(&format!("{text}standaloneEnabled=FALSE")).members.len(), 1);
}

#[test]
fn http_ports_are_required_only_when_named() {
    let ports = |lines: &str| {
        let config = Home::new().config(&format!("{LONE}{lines}"));
        [config.admin_address(), config.metrics_address()]
            .map(|port| format!("{} {}", port.address, port.named))
    };
    let prometheus = "metricsProvider.className=a.PrometheusMetricsProvider\n";
    let hosts = format!("{prometheus}admin.serverAddress=10.0.0.1");
    assert_eq!(ports(&hosts), ["10.0.0.1:8080 false", "0.0.0.0:7000 false"]);
    let named = "admin.serverPort=1\nmetricsProvider.httpPort=2\n";
    assert_eq!(ports(&format!("{prometheus}{named}")), ["0.0.0.0:1 true", "0.0.0.0:2 true"]);
    let off = format!("{named}admin.enableServer=false");
    assert_eq!(ports(&off), ["127.0.0.1:8080 false", "127.0.0.1:7000 false"]);
}

#[test]
fn the_file_beats_the_environment_which_beats_the_scripts() {
    let home = Home::new();
    home.write(
        "java.env",
        "# -Dzookeeper.skipACL=yes\nexport JVMFLAGS=\"-Djute.maxbuffer=0x10000 $JVMFLAGS \\\n\
         -Dreadonlymode.enabled=false -Dzookeeper.log.dir=$LOGS\"\n",
    );
    let flags = "-Xmx1g -Dreadonlymode.enabled=true -Dzookeeper.4lw.commands.whitelist=dump";
    let (config, unused) = home.load_with(ENSEMBLE, flags).unwrap();
    assert_eq!((config.clients.request_bytes_max, config.clients.read_only), (0x10000, true));
    assert_eq!(config.clients.words, ["cons", "wchc"]);
    assert_eq!(unused, ["initLimit", "log.dir"]);

    home.write("java.env", "X=-Dzookeeper.DigestAuthenticationProvider.superDigest=$DIGEST");
    home.assert_refuses(LONE, "java.env sets DigestAuthenticationProvider.superDigest");
}

#[test]
fn tls_and_sasl_are_carried_over() {
    let home = Home::new();
    home.write("password", "two\n");
    let quorum = TLS.replace("ssl.", "ssl.quorum.");
    let config = home.config(&format!(
        "{ENSEMBLE}{TLS}{SASL}{quorum}sslQuorum=true\nssl.clientAuth=WANT\nsuperUser=super\n\
         ssl.trustStore.passwordPath=@/password\nSASLAuthenticationProvider.superPassword=other\n\
         enforce.auth.enabled=true\nenforce.auth.schemes=x509, sasl\nskipACL=no"
    ));
    let tls = config.tls.unwrap();
    assert_eq!((tls.key.to_str(), tls.client_auth), (Some("/k.jks"), ClientAuth::Want));
    assert_eq!((tls.key_password, tls.ca_password), (Some("one".into()), Some("two".into())));
    assert_eq!(config.cluster.tls.unwrap().ca.to_str(), Some("/t.p12"));
    let users = config.auth.sasl_users.iter().map(|(name, password)| [name, password.expose()]);
    assert_eq!(Vec::from_iter(users), [["ann", "a \"b\";}"], ["super", "other"]]);
    assert_eq!((config.auth.required, config.auth.super_sasl.as_deref()), (true, Some("super")));
}

#[test]
fn security_that_cannot_be_honoured_stops_the_start() {
    let home = Home::new();
    for line in [
        "skipACL=yes",
        "kerberos.removeHostFromPrincipal=true",
        "quorum.auth.enableSasl=true",
        "authProvider.1=com.example.LdapProvider",
        "DigestAuthenticationProvider.digestAlg=SHA-256",
        "client.portUnification=true",
        "admin.forceHttps=true",
        "ssl.crl=true",
        "ssl.ciphersuites=TLS_AES_256_GCM_SHA384",
        "ssl.enabledProtocols=TLSv1.3",
        // Certificates would let a client in without SASL.
        "sessionRequireClientSASLAuth=true",
    ] {
        let key = line.split_once('=').unwrap().0;
        home.assert_refuses(&format!("{LONE}{TLS}{SASL}{line}"), &format!("{key} cannot be"));
    }
    let provider = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
    home.assert_refuses(&format!("{LONE}{provider}"), "nothing names the JAAS file");
    home.assert_refuses(&format!("dataDir=@\n{TLS}"), "always has a port without TLS");
    home.assert_refuses(&format!("{ENSEMBLE}sslQuorum=true"), "ssl.quorum.keyStore.location");
    home.write("jaas", "Server { com.sun.security.auth.module.Krb5LoginModule required; };");
    home.assert_refuses(&format!("{LONE}{SASL}"), "Kerberos");
    assert!(home.load_with(LONE, "-Dzookeeper.skipACL=yes").is_err());
}

#[test]
fn mistakes_are_named() {
    let home = Home::new();
    for (line, expected) in [
        ("dataDir=", "dataDir is not set"),
        ("dataDir=\"/var/zk\"", "no quotes"),
        ("clientPort=2181 # default", "clientPort is \"2181 # default\""),
        ("clientPort=2182", "this server's own line has 0.0.0.0:2181"),
        ("server.1=zk1", "server.1 is \"zk1\""),
        ("server.1=zk1:2888:3888:voter", "write HOST:PORT:PORT"),
        ("server.one=zk1:2888:3888", "the id in \"server.one\""),
        ("reconfigEnabled=yes", "true or false"),
    ] {
        home.assert_refuses(&format!("{ENSEMBLE}{line}"), expected);
    }
    for (myid, expected) in [("3", "no server.3 line"), ("", "not a server id")] {
        home.write("myid", myid);
        home.assert_refuses(ENSEMBLE, expected);
    }
    fs::remove_file(home.0.path().join("myid")).unwrap();
    home.assert_refuses(ENSEMBLE, "cannot read the server id");
}

#[test]
fn the_format_goes_by_name_and_then_by_content() {
    let home = Home::new();
    for (name, text, expected) in [
        ("zoo.cfg", "", true),
        ("zookeeper.properties", LONE, true),
        ("node.toml", LONE, false),
        ("node.cfg", "data_dir = 'data'", false),
    ] {
        home.write(name, text);
        assert_eq!(is_zoo_cfg(&home.0.path().join(name)), expected, "{name}");
    }
}
