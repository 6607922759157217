//! The ClickHouse Keeper features that we announce.

pub const FLAGS_PATH: &str = "/keeper/feature_flags";
pub const API_VERSION_PATH: &str = "/keeper/api_version";

/// What clients too old for flags read instead. It promises the first three.
pub const API_VERSION: &str = "3";

/// Each of Keeper's flags, in the order of their bits, and whether we implement it.
pub const FEATURES: [(&str, bool); 17] = [
    ("filtered_list", true),
    ("multi_read", true),
    ("check_not_exists", true),
    ("create_if_not_exists", true),
    ("remove_recursive", true),
    ("multi_watches", true),
    ("check_stat", true),
    ("persistent_watches", true),
    ("create_with_stats", true),
    ("try_remove", true),
    ("list_with_stat_and_data", true),
    ("get_children_recursive", true),
    ("create_ttl", true),
    ("create_container", true),
    ("max_request_size", true),
    ("list_with_options", false),
    ("pipelined_requests", false),
];

/// The data of [`FLAGS_PATH`]: one bit per feature, highest bit first.
pub const FLAGS: [u8; FEATURES.len().div_ceil(8)] = {
    let mut flags = [0; FEATURES.len().div_ceil(8)];
    let mut bit = 0;
    while bit < FEATURES.len() {
        if FEATURES[bit].1 {
            flags[bit / 8] |= 0x80 >> (bit % 8);
        }
        bit += 1;
    }
    flags
};
