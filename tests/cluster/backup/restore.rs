//! Restoring a chosen moment, and refusing what cannot be restored.

use super::*;

#[tokio::test]
async fn a_mistaken_delete_is_undone_by_zxid_or_by_time() {
    let mut cluster = Cluster::start_with(1, |config| {
        config.log_dir = Some(config.data_dir.with_file_name("disk"));
    })
    .await;
    let client = cluster.client().await;
    run(&cluster.sandbox, "backup -c node-1.toml --to copy").await;
    let (made, _) = client.create("/table", b"rows", &PERSISTENT).await.unwrap();
    wait_until("a later time", async || {
        client.set_data("/", b"", None).await.unwrap().mtime > made.mtime
    })
    .await;
    // Sent together, these may well share a log entry.
    let changed = client.set_data("/table", b"more rows", None);
    let (changed, deleted) = tokio::join!(changed, client.delete("/table", None));
    deleted.unwrap();
    cluster[0].kill();

    let sandbox = &cluster.sandbox;
    let log = run(sandbox, "inspect node-1 --log-dir disk --log").await;
    let column = |what: &str, column| {
        let line = log.lines().find(|line| line.ends_with(what)).unwrap();
        line.split_whitespace().nth(column).unwrap()
    };
    let last_good = changed.unwrap().mzxid;
    assert_eq!(column("Delete \"/table\"", 0), format!("{:#x}", last_good + 1));
    let made_at = column("Create2 \"/table\"", 1);

    let cases = [
        (format!("copy --log node-1 --until-zxid {last_good:#x}"), Some("more rows")),
        (format!("node-1 --until-zxid {}", made.czxid), Some("rows")),
        (format!("copy --log node-1 --until-time {made_at}"), Some("rows")),
        ("copy --log node-1".to_owned(), None),
    ];
    for (id, (source, expected)) in (2..).zip(cases) {
        let mut node = target(sandbox, id);
        let line = format!("restore -c node-{id}.toml --era 9 --log-dir disk --from {source}");
        run(sandbox, &line).await;
        node.start().await;
        let found = read(&node.client().await, "/table").await;
        assert_eq!(found.as_deref(), expected.map(str::as_bytes), "{source}");
    }
}

#[tokio::test]
async fn nodes_restored_with_one_era_form_a_cluster() {
    let mut cluster = Cluster::new(3).await;
    let mut old = Node::new(&cluster.sandbox, 9);
    old.start().await;
    let client = old.client().await;
    create(&client, "/kept", b"value").await;
    client.create("/kept/lock", b"", &EPHEMERAL).await.unwrap();
    run(&cluster.sandbox, "backup -c node-9.toml --to copy").await;
    for (id, node) in (1..).zip(cluster.iter()) {
        save_config(node);
        run(&cluster.sandbox, &format!("restore --from copy --era 77 -c node-{id}.toml")).await;
    }
    cluster.start_stopped().await;
    let (data, stat) = cluster.client().await.get_data("/kept").await.unwrap();
    assert_eq!((&data[..], stat.num_children, stat.pzxid >> 32), (&b"value"[..], 0, 77));
}

#[tokio::test]
async fn what_cannot_be_restored_is_named_and_leaves_nothing() {
    let sandbox = &Sandbox::new().await;
    let (mut old, mut other, _) = (target(sandbox, 1), target(sandbox, 2), target(sandbox, 3));
    old.config.storage.snapshots_kept = 1;
    old.start().await;
    other.start().await;
    let client = old.client().await;
    run(sandbox, "backup -c node-1.toml --to early").await;
    create(&client, "/a", b"").await;
    take_snapshot(&old).await;
    wait_until("a trimmed log", async || old.figure("lgif", "first_log_idx").await > 1).await;
    run(sandbox, "backup -c node-1.toml --to late").await;
    create(&client, "/b", b"").await;
    old.kill();
    other.kill();

    let mut bytes = fs::read(sandbox.path("late")).unwrap();
    fs::write(sandbox.path("short"), &bytes[..bytes.len() - 1]).unwrap();
    bytes[100] ^= 1;
    fs::write(sandbox.path("flipped"), bytes).unwrap();
    fs::create_dir(sandbox.path("empty")).unwrap();
    for (source, expected) in [
        ("short", ["\"short\"", "cut short"]),
        ("flipped", ["\"flipped\"", "damaged at offset"]),
        ("node-1.toml", ["\"node-1.toml\"", "not a Ringkeeper backup"]),
        ("missing", ["\"missing\"", "No such file"]),
        ("empty", ["\"empty\"", "no Ringkeeper data"]),
        ("early --log node-1", ["\"node-1/log\"", "were trimmed"]),
        ("late --log node-2", ["\"node-2/log\"", "no node in common"]),
        ("late --until-zxid 1", ["one moment", "--log"]),
        ("late --log node-1 --until-zxid 1", ["zxid 0x1", "begins later"]),
        ("late --log node-1 --until-zxid 0xfff", ["zxid 0xfff", "ends sooner"]),
        ("node-1 --until-time 2001-01-01T00:00:00Z", ["2001-01-01", "may be later"]),
        ("node-1 --until-time 2999-01-01T00:00:00Z", ["2999-01-01", "ends sooner"]),
    ] {
        let line = format!("restore -c node-3.toml --from {source}");
        assert_mentions(&refusal(sandbox, &line).await, &expected);
        assert!(!sandbox.path("node-3").exists());
    }

    let before = files(&other.config.data_dir.join("log"));
    let occupied = refusal(sandbox, "restore -c node-2.toml --from late --era 5").await;
    assert_mentions(&occupied, &["node-2", "already"]);
    assert!(files(&other.config.data_dir.join("log")) == before);

    run(sandbox, "restore -c node-3.toml --from late --era 5").await;
    target(sandbox, 4);
    let repeated = refusal(sandbox, "restore -c node-4.toml --from node-3 --era 5").await;
    assert_mentions(&repeated, &["era 5 is not later"]);
}
