//! Looking into files, and comparing live servers.

use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use super::*;

#[tokio::test]
async fn a_stopped_node_is_verified_and_listed_but_never_changed() {
    let mut cluster = Cluster::start(1).await;
    let client = cluster.client().await;
    create(&client, "/big", &[b'x'; 5000]).await;
    take_snapshot(&cluster[0]).await;
    create(&client, "/big/\"quoted\"\u{202e}", b"secret").await;
    client.delete("/big", None).await.unwrap_err();
    run(&cluster.sandbox, "backup -c node-1.toml --to copy").await;
    cluster[0].kill();

    let (sandbox, folder) = (&cluster.sandbox, &cluster[0].config.data_dir);
    fs::write(folder.join("snapshots/draft.tmp"), "a start would remove this").unwrap();
    let before = files(folder);
    let summary = run(sandbox, "inspect node-1").await;
    assert_mentions(&summary, &["Snapshot    zxid 0x2,", "5006  \"/big\"", "are sound"]);
    let digest = summary.lines().find(|line| line.starts_with("State")).unwrap();
    assert_mentions(&run(sandbox, "inspect copy").await, &[digest]);

    let escaped = r#""/big/\"quoted\"\u{202e}""#;
    let tree = run(sandbox, "inspect node-1 --tree /big").await;
    assert_eq!(tree.lines().count(), 2);
    assert_mentions(&tree, &[&format!("6 bytes  {escaped}")]);
    let log = run(sandbox, "inspect node-1 --log").await;
    assert_mentions(&log, &["opens", escaped, "Delete \"/big\" -> NotEmpty"]);
    assert!(![summary, tree, log].concat().contains("secret"));
    assert!(files(folder) == before);

    for (extension, offset) in [("snapshot", 50), ("segment", 20)] {
        let of_kind = |path: &PathBuf| path.extension().is_some_and(|it| it == extension);
        let (path, (bytes, _)) = before.iter().find(|(path, _)| of_kind(path)).unwrap();
        let mut bytes = bytes.clone();
        bytes[offset] ^= 1;
        fs::write(path, bytes).unwrap();
        let damaged = files(folder);
        let name = path.file_name().unwrap().to_str().unwrap();
        assert_mentions(&refusal(sandbox, "inspect node-1").await, &[name, "damaged at offset"]);
        assert!(files(folder) == damaged);
    }
}

#[tokio::test]
async fn live_servers_are_compared_and_their_files_left_alone() {
    let sandbox = &Sandbox::new().await;
    let (mut first, mut second) = (target(sandbox, 1), target(sandbox, 2));
    first.start().await;
    // It waits for the lock for a while, so it overlaps the rest.
    let offline = ringkeeper(&["inspect", first.config.data_dir.to_str().unwrap()]);
    let mut offline = Process::spawn(offline, &sandbox.path("offline"));
    let client = first.client().await;
    client.auth("digest", b"ann:password").await.unwrap();
    let private = CreateMode::Persistent.with_acls(Acls::creator_all());
    client.create("/private", b"", &private).await.unwrap();
    for path in ["/data", "/acl", "/stat", "/gone", "/gone/below"] {
        create(&client, path, b"one").await;
    }
    let writer = Writer::start(client.clone(), "/many").await;
    writer.advance(300).await;
    writer.finish().await;
    run(sandbox, "backup -c node-1.toml --to copy").await;
    run(sandbox, "restore --from copy -c node-2.toml --era 1").await;
    second.start().await;

    fs::write(sandbox.path("auth"), "digest:ann:password\r\n").unwrap();
    let anonymous = format!("inspect --compare {} {}", first.address(), second.address());
    let compare = format!("{anonymous} --auth-file auth");
    assert_mentions(&run(sandbox, &compare).await, &["are equal"]);
    assert_mentions(&refusal(sandbox, &anonymous).await, &["1 of", "cannot be read"]);
    run(sandbox, &format!("{anonymous} --skip /private")).await;

    let client = second.client().await;
    client.set_data("/data", b"two", None).await.unwrap();
    client.set_data("/stat", b"one", None).await.unwrap();
    client.set_acl("/acl", &[Acl::new(Permission::READ, AuthId::anyone())], None).await.unwrap();
    client.delete("/gone/below", None).await.unwrap();
    create(&client, "/data/new", b"").await;
    let mut process = launch(sandbox, &compare);
    assert_mentions(&process.refusal().await, &["6 of"]);
    assert_mentions(
        &process.output(),
        &[
            "\"/data\": data differs",
            "\"/stat\": mzxid",
            "version 0 against 1",
            "\"/acl\": ACL",
            "numChildren 1 against 0",
            &format!("\"/gone/below\": missing on {}", second.address()),
            &format!("\"/data/new\": missing on {}", first.address()),
        ],
    );

    second.kill();
    assert_mentions(&refusal(sandbox, &compare).await, &["cannot open a session"]);
    assert_mentions(&offline.refusal().await, &["running node"]);
}
