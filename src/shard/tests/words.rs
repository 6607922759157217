use super::requests::*;
use super::rig::Rig;
use crate::shard::Figure;
use crate::shard::link::{Role, ToShard};
use crate::state::Changes;
use crate::wire::OpCode;

fn permissive() -> Rig {
    Rig::with(|config| config.clients.words = vec!["*".into()])
}

fn say(rig: &mut Rig, word: &str) -> String {
    let client = rig.dial(0, false);
    rig.socket(client).read_bytes = 3;
    rig.send_bytes(client, word.as_bytes());
    assert!(!rig.is_open(client));
    String::from_utf8(std::mem::take(&mut rig.socket(client).to_client)).unwrap()
}

#[test]
fn a_node_that_does_not_serve_says_so() {
    let mut rig = Rig::starting(|_| ());
    assert_eq!(say(&mut rig, "ruok\n"), "imok");
    assert_eq!(say(&mut rig, "isro"), "null");
    assert_eq!(
        say(&mut rig, "srvr"),
        "This ZooKeeper instance is not currently serving requests\n"
    );
}

#[test]
fn revealing_words_need_the_whitelist() {
    let mut rig = Rig::with(|config| config.clients.words = vec!["wchc".into()]);
    assert_eq!(say(&mut rig, "dump"), "dump is not executed because it is not in the whitelist.\n");
    assert_eq!(say(&mut rig, "wchc"), "\n");
}

#[test]
fn stat_sums_the_shards_in_zookeepers_shape() {
    let mut rig = permissive();
    let client = rig.connect(1);
    rig.send(client, &[create("/a")]);
    rig.advance(3);
    rig.ask(client, &[]);
    rig.ask(client, &[get("/a")]);
    let stat = say(&mut rig, "stat");
    let (version, rest) = stat.split_once('\n').unwrap();
    assert!(version.starts_with("Zookeeper version: 3.9.5-"));
    let expected = "Clients:\n /127.0.0.1:5001[1](queued=0,recved=1,sent=0)\n \
        /127.0.0.1:5000[1](queued=0,recved=3,sent=3)\n\n\
        Latency min/avg/max: 0/1.5/3\nReceived: 4\nSent: 3\nConnections: 2\nOutstanding: 0\n\
        Zxid: 0x2\nMode: standalone\nNode count: 6\n";
    assert_eq!(rest, expected);

    let cons = say(&mut rig, "cons");
    assert!(cons.contains(",lop=GETD,est=") && cons.contains(",to=6000,lcxid=0x2,lzxid=0x2,"));
    assert!(cons.ends_with(",llat=0,minlat=0,avglat=1,maxlat=3)\n\n"), "{cons}");
    assert_eq!(say(&mut rig, "crst"), "Connection stats reset.\n");
    assert!(say(&mut rig, "cons").contains("5000[1](queued=0,recved=0,sent=0,"));
    assert_eq!(say(&mut rig, "srst"), "Server stats reset.\n");
    assert!(say(&mut rig, "srvr").contains("Latency min/avg/max: 0/0.0/0\nReceived: 1\n"));
}

#[test]
fn watches_and_ephemerals_are_listed() {
    let mut rig = permissive();
    let client = rig.connect(1);
    let id = format!("{:#x}", rig.socket(client).hello.session);
    rig.ask(client, &[create_as("/e", 1, "world", "anyone"), watch("/e")]);
    assert_eq!(say(&mut rig, "wchs"), "1 connections watching 1 paths\nTotal watches:1\n");
    assert_eq!(say(&mut rig, "wchc"), format!("{id}\n\t/e\n\n"));
    assert_eq!(say(&mut rig, "wchp"), format!("/e\n\t{id}\n\n"));
    let dump = format!(
        "SessionTracker dump:\nGlobal Sessions(1):\n{id}\t6000ms\nephemeral nodes dump:\n\
         Sessions with Ephemerals (1):\n{id}:\n\t/e\nConnections dump:\n"
    );
    assert!(say(&mut rig, "dump").starts_with(&dump));
    assert!(say(&mut rig, "mntr").contains("zk_watch_count\t1\nzk_ephemerals_count\t1\n"));
    assert!(rig.shared.figures().contains(&("global_sessions", Figure::Integer(1))));
}

#[test]
fn a_long_listing_is_whole_and_made_only_as_it_is_read() {
    let mut rig = permissive();
    let client = rig.connect(1);
    let exists = |number| read(OpCode::Exists, &format!("/{number:0100}"), true);
    rig.ask(client, &(0..10_000).map(exists).collect::<Vec<_>>());
    assert_eq!(say(&mut rig, "wchp").lines().count(), 20_001);

    let asker = rig.dial(0, false);
    rig.socket(asker).client_reads = false;
    rig.send_bytes(asker, b"wchc");
    rig.hang_up(asker);
    let key = rig.socket(asker).key.unwrap();
    assert!(rig.shards[0].poll_transmit(key, rig.now).len() < 400_000);
    rig.let_read(asker);
    assert_eq!(rig.socket(asker).to_client.iter().filter(|byte| **byte == b'\t').count(), 10_000);
}

#[test]
fn the_other_words_answer() {
    let mut rig = permissive();
    rig.state.set_config(0, "server.1=a:1:1:participant\nversion=1", &mut Changes::default());
    rig.commit();
    rig.tell_all(|| ToShard::Serving(Some(Role::Leader)));
    let endings = [
        ("isro", "rw"),
        ("srvr", "Mode: leader\nNode count: 5\nProposal sizes last/min/max: -1/-1/-1\n"),
        ("conf", "peerType=0\nmembership: \nserver.1=a:1:1:participant\nversion=1"),
        ("envi", &format!("os.arch={}\n", std::env::consts::ARCH)),
        ("dirs", "logdir_size: 0\n"),
        ("lgif", "last_snapshot_idx\t0\n"),
        ("apiv", "3"),
        ("hash", &format!("1: {}\n", rig.state.digest())),
        ("gtmk", "306"),
        ("stmk\0\0\0\0\0\0\0\x07", "7"),
        ("gtmk", "7"),
        ("csnp", "0"),
    ];
    for (word, ending) in endings {
        let answer = say(&mut rig, word);
        assert!(answer.ends_with(ending), "{word}: {answer}");
    }
    assert!(rig.shards[0].poll_snapshot_request());
    assert!(say(&mut rig, "ftfl").starts_with("filtered_list\t1\n"));
    rig.advance(5000);
    assert!(say(&mut rig, "uptm").parse::<u64>().unwrap() >= 5000);
}
