//! ZooKeeper's settings as text, from `zoo.cfg` and from the `-D` flags of its JVM.
//! Reading a key uses it up, so what is left in the end is what meant nothing to us.

use std::collections::BTreeMap;
use std::io;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;

use crate::config::{Error, read_at_most, require};

const FILE_BYTES_MAX: usize = 1 << 20;

/// What the scripts of ZooKeeper, Debian and Kafka pass to the JVM. Later ones win.
const FLAG_VARIABLES: [&str; 4] = ["JAVA_OPTS", "KAFKA_OPTS", "SERVER_JVMFLAGS", "JVMFLAGS"];
/// The shell files beside `zoo.cfg` in which people set those.
const FLAG_FILES: [&str; 3] = ["environment", "zookeeper-env.sh", "java.env"];
/// The flags whose names lack the `zookeeper.` that the others have before their `zoo.cfg` key.
const BARE_FLAGS: [&str; 3] = ["jute.maxbuffer", "readonlymode.enabled", super::jaas::FILE_KEY];

pub(super) type Properties = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Settings {
    file: Properties,
    flags: BTreeMap<String, Flag>,
}

struct Flag {
    value: String,
    /// The shell file that it was found in, if its value needs a shell to be known.
    unexpanded_in: Option<PathBuf>,
}

pub(super) fn read_file(what: &'static str, path: &Path, cure: &str) -> Result<Vec<u8>, Error> {
    let unreadable = |cause| Error::Read { what, path: path.into(), cause, cure: cure.into() };
    read_at_most(path, FILE_BYTES_MAX).map_err(unreadable)
}

/// As Java reads them, and then trimmed as ZooKeeper does.
pub(super) fn read_properties(path: &Path) -> Result<Properties, Error> {
    let (what, cure) = ("config file", "name a readable file of KEY=VALUE lines");
    let properties = java_properties::read(&read_file(what, path, cure)?[..]).map_err(|error| {
        let cause = io::Error::other(error.to_string());
        Error::Read { what, path: path.into(), cause, cure: "write a backslash as \\\\".into() }
    })?;
    Ok(properties.iter().map(|(key, value)| (key.trim().into(), value.trim().into())).collect())
}

pub(super) fn parse_number<T: FromStr>(key: &str, text: &str) -> Result<T, Error> {
    text.parse().map_err(|_| {
        Error::Invalid(format!(
            "{key} is {text:?}, which is not a number in its range; write only digits, and put \
             any comment on a line of its own"
        ))
    })
}

impl Settings {
    pub(super) fn read(
        path: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let mut settings = Self { file: read_properties(path)?, ..Self::default() };
        for script in FLAG_FILES.map(|name| path.with_file_name(name)) {
            if script.is_file() {
                let text = read_file("file of JVM flags", &script, "make it readable")?;
                settings.add_flags(&String::from_utf8_lossy(&text), Some(&script));
            }
        }
        for flags in FLAG_VARIABLES.into_iter().filter_map(variable) {
            settings.add_flags(&flags, None);
        }
        Ok(settings)
    }

    /// Nothing is run: flags are picked out of the text, up to the comment of each line.
    fn add_flags(&mut self, text: &str, script: Option<&Path>) {
        let words = text
            .lines()
            .flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
        for word in words.map(|word| word.replace(['"', '\''], "")) {
            let flag = word.strip_prefix("-D").or_else(|| Some(word.split_once("=-D")?.1));
            let Some((name, value)) = flag.and_then(|flag| flag.split_once('=')) else { continue };
            let key =
                name.strip_prefix("zookeeper.").or(BARE_FLAGS.contains(&name).then_some(name));
            let unexpanded_in = script.filter(|_| value.contains(['$', '`'])).map(Path::to_owned);
            let flag = Flag { value: value.to_owned(), unexpanded_in };
            self.flags.extend(key.map(|key| (key.to_owned(), flag)));
        }
    }

    pub(super) fn peek(&self, key: &str) -> Option<&str> {
        self.file.get(key).or_else(|| Some(&self.flags.get(key)?.value)).map(String::as_str)
    }

    /// The keys not yet used.
    pub(super) fn keys_from(&self, prefix: &str) -> Vec<String> {
        let flags = self.flags.keys().filter(|key| !self.file.contains_key(*key));
        self.file.keys().chain(flags).filter(|key| key.starts_with(prefix)).cloned().collect()
    }

    /// The `server.N` lines, which no flag can stand for.
    pub(super) fn servers(&mut self) -> Properties {
        self.file.extract_if(.., |key, _| key.starts_with("server.")).collect()
    }

    pub(super) fn extend(&mut self, properties: Properties) {
        self.file.extend(properties);
    }

    /// An empty value counts as none.
    pub(super) fn text(&mut self, key: &str) -> Result<Option<String>, Error> {
        let value = match (self.file.remove(key), self.flags.remove(key)) {
            (None, Some(Flag { unexpanded_in: Some(script), .. })) => {
                return Err(Error::Invalid(format!(
                    "{} sets {key} through a shell variable or command, which we do not run; set \
                     {key} in this file too",
                    script.display()
                )));
            }
            (in_file, flag) => in_file.or(flag.map(|flag| flag.value)),
        };
        Ok(value.filter(|value| !value.is_empty()))
    }

    pub(super) fn number<T: FromStr>(&mut self, key: &str) -> Result<Option<T>, Error> {
        self.text(key)?.map(|text| parse_number(key, &text)).transpose()
    }

    pub(super) fn switch(&mut self, key: &str) -> Result<Option<bool>, Error> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let value = text.to_ascii_lowercase().parse().ok();
        require!(value.is_some(), "{key} is {text:?}; set it to true or false");
        Ok(value)
    }

    pub(super) fn is_on(&mut self, key: &str) -> Result<bool, Error> {
        Ok(self.switch(key)? == Some(true))
    }

    pub(super) fn list(&mut self, key: &str) -> Result<Vec<String>, Error> {
        let text = self.text(key)?.unwrap_or_default();
        Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect())
    }

    /// As in ZooKeeper, a relative one starts at the working directory.
    pub(super) fn path(&mut self, key: &str) -> Result<Option<PathBuf>, Error> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        // Java would take these for part of the name, and we would start empty in a new folder.
        require!(
            Path::new(&text).exists() || !(text.starts_with(['"', '\'']) || text.contains(" #")),
            "{key} is {text:?}, which does not exist; write the path with no quotes and no comment"
        );
        let absolute = path::absolute(&text);
        absolute.map(Some).map_err(|error| Error::Invalid(format!("{key} is {text:?}: {error}")))
    }
}
