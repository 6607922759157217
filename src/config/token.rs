//! The files that hold the admin port's tokens.

use std::path::{Path, PathBuf};

use super::load::read_at_most;
use super::secret::{BYTE_ORDER_MARK, command_to_make};
use super::{Config, Error, Secret, require};

const TOKEN_BYTES_MIN: usize = 8;
const TOKEN_FILE_BYTES_MAX: usize = 4096;

impl Config {
    pub fn admin_token_file(&self) -> PathBuf {
        self.admin.token_file.clone().unwrap_or_else(|| self.data_dir.join("admin.token"))
    }
}

pub fn read_token(path: &Path) -> Result<Secret, Error> {
    let bytes = read_at_most(path, TOKEN_FILE_BYTES_MAX).map_err(|cause| Error::Read {
        what: "token file",
        path: path.to_owned(),
        cause,
        cure: "name a file that holds a token, and that this user may read".to_owned(),
    })?;
    let token = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii();
    require!(
        token.len() >= TOKEN_BYTES_MIN && token.iter().all(u8::is_ascii_graphic),
        "the token in {} must be one word of at least {TOKEN_BYTES_MIN} ASCII characters. To make \
         one: {}",
        path.display(),
        command_to_make(path)
    );
    Ok(String::from_utf8_lossy(token).as_ref().into())
}
