//! Finds keys that the config does not have, and guesses which one was meant.

use serde::de::{self, Deserialize, Deserializer, Visitor};
use toml::de::{DeTable, DeValue};

use super::{
    Admin, Auth, Clients, Cluster, Config, CoreTuning, Cores, Listen, Member, PeerTls, Storage, Tls,
};

pub(super) struct WrongKey {
    /// In bytes from the start of the file.
    pub offset: usize,
    pub message: String,
}

pub(super) struct Table {
    /// Dotted; empty for the top level.
    path: &'static str,
    is_array: bool,
    pub keys: &'static [&'static str],
}

impl Table {
    fn place(&self) -> String {
        match (self.path, self.is_array) {
            ("", _) => "at the top of the file, before any table".to_owned(),
            (path, false) => format!("in [{path}]"),
            (path, true) => format!("in [[{path}]]"),
        }
    }

    fn child_path(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }
}

/// The top level comes first.
pub(super) fn tables() -> [Table; 12] {
    let table = |path, keys| Table { path, is_array: false, keys };
    let array = |path, keys| Table { path, is_array: true, keys };
    [
        table("", keys_of::<Config>()),
        table("listen", keys_of::<Listen>()),
        array("members", keys_of::<Member>()),
        table("cluster", keys_of::<Cluster>()),
        table("cluster.tls", keys_of::<PeerTls>()),
        table("cores", keys_of::<Cores>()),
        array("cores.tune", keys_of::<CoreTuning>()),
        table("storage", keys_of::<Storage>()),
        table("clients", keys_of::<Clients>()),
        table("auth", keys_of::<Auth>()),
        table("admin", keys_of::<Admin>()),
        table("tls", keys_of::<Tls>()),
    ]
}

pub(super) fn first_wrong(document: &DeTable<'_>) -> Option<WrongKey> {
    let tables = tables();
    first_wrong_in(document, &tables[0], &tables)
}

fn first_wrong_in(entries: &DeTable<'_>, table: &Table, tables: &[Table]) -> Option<WrongKey> {
    let found = entries.iter().filter_map(|(key, value)| {
        let name: &str = key.get_ref();
        let wrong = |message| Some(WrongKey { offset: key.span().start, message });
        if !table.keys.contains(&name) {
            return wrong(explain(name, table, tables));
        }
        let path = table.child_path(name);
        let child = tables.iter().find(|child| child.path == path)?;
        let within = |value: &DeValue<'_>| first_wrong_in(value.as_table()?, child, tables);
        match value.get_ref() {
            DeValue::Table(_) if child.is_array => {
                wrong(format!("write [[{path}]], with two brackets, before each entry"))
            }
            DeValue::Array(_) if !child.is_array => {
                wrong(format!("write [{path}], with one bracket, and only once"))
            }
            DeValue::Array(items) => items.iter().find_map(|item| within(item.get_ref())),
            value => within(value),
        }
    });
    found.min_by_key(|key| key.offset)
}

fn explain(name: &str, table: &Table, tables: &[Table]) -> String {
    // Enough that a key of this table wins over a slightly likelier one elsewhere.
    const SAME_TABLE_BONUS: f64 = 0.05;

    let spelling = name.to_lowercase().replace('-', "_");
    let likeness = |home: &Table, key: &str| {
        let bonus = if home.path == table.path { SAME_TABLE_BONUS } else { 0.0 };
        let edits = strsim::normalized_damerau_levenshtein(&spelling, key);
        (strsim::jaro_winkler(&spelling, key) + edits) / 2.0 + bonus
    };
    let (home, nearest) = tables
        .iter()
        .flat_map(|home| home.keys.iter().map(move |&key| (home, key)))
        .rev() // Of equals, `max_by` takes the last.
        .max_by(|a, b| likeness(a.0, a.1).total_cmp(&likeness(b.0, b.1)))
        .expect("the config has keys");

    let name = name.escape_debug().to_string();
    let here = if table.path.is_empty() { String::new() } else { format!(" {}", table.place()) };
    let cure = if nearest == name {
        format!("it belongs {}", home.place())
    } else if home.path == table.path {
        format!("the nearest key is `{nearest}`")
    } else {
        format!("the nearest key is `{nearest}`, {}", home.place())
    };
    format!("unknown key `{name}`{here}; {cure}")
}

/// The field names that a struct's derived `Deserialize` asks for, so that no list can go stale.
fn keys_of<'de, T: Deserialize<'de>>() -> &'static [&'static str] {
    let mut keys: &[&str] = &[];
    T::deserialize(KeyRecorder(&mut keys)).ok();
    keys
}

struct KeyRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for KeyRecorder<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
