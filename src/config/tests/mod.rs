mod cores;
mod files;
mod rejections;

use super::Config;

fn parse(text: &str) -> Config {
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}
