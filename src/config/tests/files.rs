//! Configs that are accepted, and the files around them.

use std::fs;

use tempfile::tempdir;

use super::parse;
use crate::config::{Config, keys};

const FULL: &str = r#"id = 2
data_dir = "data"
log_dir = "/logs"
cluster.secret_file = "secret"
listen.secure_client = "[::]:2281"
tls = { certificate = "cert.pem", key = "key.pem", ca = "ca.pem" }

[auth]
super_digest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="
sasl_users = { bob = "hunter2" }

[[members]]
id = 1
peer = "keeper-1.invalid:2888"
client = "0.0.0.0:2181"

[[members]]
id = 2
peer = "Keeper-2.invalid:2888"
client = "0.0.0.0:2181"
"#;

#[test]
fn an_empty_file_is_a_lone_node_on_loopback() {
    let config = parse("");
    assert_eq!(config, Config::default());
    assert_eq!(config.client_address().to_string(), "127.0.0.1:2181");
    assert_eq!(config.peer_address(), None);
    assert_eq!(config.admin_address().address.to_string(), "127.0.0.1:8080");
    assert!(!config.admin_address().named);
}

#[test]
fn listen_overrides_the_member_entry() {
    let addresses = |text: &str| {
        let config = parse(text);
        format!("{} {}", config.client_address(), config.peer_address().unwrap())
    };
    assert_eq!(addresses(FULL), "0.0.0.0:2181 keeper-2.invalid:2888");
    let overridden = format!("listen.client = 'a:1'\nlisten.peer = '[0::0]:2'\n{FULL}");
    assert_eq!(addresses(&overridden), "a:1 [::]:2");
    assert!(parse("listen.metrics = '127.0.0.1:7000'").metrics_address().named);
}

#[test]
fn relative_paths_start_at_the_file() {
    let folder = tempdir().unwrap();
    let inside = |name| folder.path().join(name);
    fs::write(inside("node.toml"), FULL).unwrap();
    let config = Config::load(&inside("node.toml")).unwrap();
    assert_eq!(config.data_dir, inside("data"));
    assert_eq!(config.log_dir, Some("/logs".into()));
    assert_eq!(config.cluster.secret_file, Some(inside("secret")));
    let tls = config.tls.unwrap();
    assert_eq!(
        [tls.certificate, tls.key, tls.ca.unwrap()],
        ["cert.pem", "key.pem", "ca.pem"].map(inside)
    );
}

#[test]
fn editors_change_nothing() {
    for text in [format!("\u{feff}{FULL}"), FULL.replace('\n', " \t\r\n"), FULL.trim().to_owned()] {
        assert_eq!(parse(&text), parse(FULL));
    }
}

#[test]
fn an_unreadable_file_is_named_with_the_cause() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("node.toml");
    let message = || Config::load(&file).unwrap_err().to_string();
    assert!(message().contains("node.toml: No such file"));
    fs::write(&file, b"\xff\xfei\0d\0").unwrap();
    assert!(message().contains("saved as UTF-8"));
    fs::write(&file, vec![b'#'; 2 << 20]).unwrap();
    assert!(message().contains("longer than"));
}

#[test]
fn passwords_are_not_shown() {
    let config = parse(FULL);
    assert_eq!(config.auth.sasl_users["bob"].expose(), "hunter2");
    for shown in [format!("{config:?}"), toml::to_string(&config).unwrap()] {
        assert!(shown.contains("bob") && !shown.contains("hunter2") && !shown.contains("InIHS"));
    }
}

#[test]
fn the_secret_is_trimmed_and_must_be_long_enough() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("secret");
    let mut config = Config::default();
    config.cluster.secret_file = Some(file.clone());
    assert!(config.secret().unwrap_err().to_string().contains("To make one"));
    fs::write(&file, "\u{feff} 0123456789abcdef\r\n").unwrap();
    assert_eq!(config.secret().unwrap().unwrap(), b"0123456789abcdef");
    fs::write(&file, "0123456789abcde\n\n").unwrap();
    assert!(config.secret().unwrap_err().to_string().contains("has 15 bytes"));
}

#[test]
fn the_manual_explains_every_key() {
    let manual = include_str!("../../../docs/configuration.md");
    for key in keys::tables().iter().flat_map(|table| table.keys) {
        let spellings = [format!("`{key}`"), format!("{key}]")];
        assert!(spellings.iter().any(|spelling| manual.contains(spelling)), "{key} is missing");
    }
}
