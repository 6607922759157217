//! Tests of real `ringkeeper` processes, through the sockets, files and signals that users have.

mod harness;
#[path = "../history/mod.rs"]
mod history;

mod backup;
mod catch_up;
mod dev;
mod durability;
mod epoll;
mod examples;
mod failover;
mod faults;
mod faults_disk;
mod faults_links;
mod fixtures;
mod frames;
mod healing;
mod migration;
mod monitoring;
mod order;
mod overload;
mod peers;
mod peers_tls;
mod read_only;
mod reaping;
mod sessions;
mod startup;
mod topology;
mod words;
