//! Each wrong config, and what its message must say.

#[track_caller]
fn check(text: &str, expected: &str) {
    let message = text.parse::<crate::config::Config>().expect_err(text).to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    assert!(!message.contains('\n'), "more than one line: {message:?}");
}

#[test]
fn unknown_keys_name_the_nearest() {
    check("id = 1\ndatadir = 'x'", "line 2: unknown key `datadir`; the nearest key is `data_dir`");
    check("dataDir = 'x'", "the nearest key is `data_dir`");
    check("[storge]", "line 1: unknown key `storge`; the nearest key is `storage`");
    check("[[member]]\nid = 1", "the nearest key is `members`");
    check(
        "[cluster]\nheartbeat = 5",
        "`heartbeat` in [cluster]; the nearest key is `heartbeat_ms`",
    );
    check(
        "[[members]]\nid = 1\n[[members]]\nper = 'a:1'",
        "line 4: unknown key `per` in [[members]]",
    );
    check("[[cores.tune]]\ncpu = 1\nspin = 1", "in [[cores.tune]]; the nearest key is `spin_us`");
    check("zzz = 1\naaa = 2", "line 1: unknown key `zzz`");
    check("\"a\\u001b\\n\" = 1", r"unknown key `a\u{1b}\n`");
}

#[test]
fn keys_in_the_wrong_table_are_sent_to_the_right_one() {
    check("compress = true", "unknown key `compress`; it belongs in [storage]");
    check("[listen]\ndata_dir = 'x'", "in [listen]; it belongs at the top of the file");
    check("[listen]\nid = 2", "it belongs at the top of the file");
    check("[clients]\nsecret-file = 'x'", "the nearest key is `secret_file`, in [cluster]");
}

#[test]
fn syntax_and_types() {
    check("\n\ndata_dir = /var/lib", "line 3: not valid TOML");
    check("id = 1\nid = 2", "line 2: not valid TOML: duplicate key");
    check("[cluster]\nheartbeat_ms = '50'", "line 2: invalid type: string \"50\"");
    check("\nid =\u{a0}1", "whose U+00A0 is not a plain space or quote");
    check("data_dir = “data”", "whose U+201C");
    check("id = -1", "in `id`");
    check("[[members]]\nid = 1", "missing field `peer`");
    check("[members]\nid = 1\npeer = 'a:1'", "line 1: write [[members]], with two brackets");
    check("[[listen]]", "line 1: write [listen], with one bracket");
    check("tls = { certificate = 'c', key = 'k', client_auth = 'yes' }", "`need`, `want`, `none`");
}

#[test]
fn a_syntax_error_does_not_quote_a_password() {
    let error = "auth.sasl_users = { bob = \"hunter2 }".parse::<crate::config::Config>();
    assert!(!error.unwrap_err().to_string().contains("hunter2"));
}

#[test]
fn addresses() {
    check("listen.client = 'localhost'", "it has no port; write HOST:PORT");
    check("listen.client = ':2181'", "neither a name nor an IP address");
    check("listen.client = '10.0.0.256:2181'", "neither a name nor an IP address");
    check("listen.client = 'http://a:2181'", "neither a name nor an IP address");
    check("listen.client = 'a:2888:3888'", "neither a name nor an IP address");
    check("listen.client = 'a:65536'", "the port is not a number");
    check("listen.client = '::1:2181'", "needs brackets");
    check("listen.client = 'a:0'", "a port other than 0");
    check("listen = { client = '0.0.0.0:1', admin = 'a:1' }", "use the same port");
    check("members = [{ id = 1, peer = '127.0.0.1:2181' }]", "and the peer address 127.0.0.1:2181");
}

#[test]
fn members() {
    check("members = [{ id = 2, peer = 'a:1' }]", "id is 1, but the members are [2]");
    check("members = [{ id = 1, peer = 'a:1' }, { id = 1, peer = 'b:1' }]", "id 1 is twice");
    check("members = [{ id = 1, peer = 'a:1' }, { id = 2, peer = 'A:1' }]", "a:1 is both the peer");
    check("members = [{ id = 1, peer = 'a:1', client = 'a:1' }]", "the client address of member 1");
    check("members = [{ id = 1, peer = '0.0.0.0:1' }]", "use listen.peer");
    check("members = [{ id = 1, peer = 'a:1', watcher = true }]", "none can vote");
    check("members = [{ id = 1, peer = 'a:1', priority = 0 }]", "none may lead");
    check("passive = true", "set listen.peer");
}

#[test]
fn ranges() {
    check("data_dir = ''", "data_dir is empty");
    check("cluster.heartbeat_ms = 0", "cluster.heartbeat_ms is 0; set it between 1 and 60000");
    check("cluster.heartbeat_ms = 200", "raise it to 600 or more");
    check("storage.snapshots_kept = 0", "storage.snapshots_kept is 0");
    check("storage.segment_mib = 67108864", "storage.segment_mib is 67108864");
    check("clients.max_session_timeout_ms = 40", "(4000) is above");
    check("clients.max_session_timeout_ms = 2147483648", "between 1 and 2147483647");
    check("clients.request_bytes_max = 1_000_000_000", "between 1024 and 67108864");
    check("clients.words = ['cons,wchc']", "list each on its own");
}

#[test]
fn cores() {
    check("cores.cpus = []", "cores.cpus is empty");
    check("cores.cpus = [1, 1]", "CPU 1 is twice in cores.cpus");
    check("cores = { cpus = [1], raft = 2 }", "cores.raft names CPU 2, which is not in");
    check("cores.tune = [{ cpu = 1 }, { cpu = 1 }]", "CPU 1 is twice in [[cores.tune]]");
    check("cores.time_slice_us = 0", "cores.time_slice_us is 0");
    check("cores.tune = [{ cpu = 1, ring_depth = 0 }]", "cores.tune.ring_depth is 0");
}

#[test]
fn security() {
    let tls = "tls = { certificate = 'c', key = 'k' }";
    check("listen.secure_client = 'a:1'", "add a [tls] table");
    check(tls, "set listen.secure_client");
    check(&format!("listen.secure_client = 'a:1'\n{tls}"), "without tls.ca");
    check("auth.super_x509 = 'CN=a'", "needs clients' certificates");
    check("auth.super_digest = 'super:password'", "must be USER:HASH");
    check("auth.super_sasl = 'root'", "add that user to auth.sasl_users");
    check("auth.sasl_users.bob = ''", "empty password");
}
