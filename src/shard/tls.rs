//! The TLS settings of the secure client port.

use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

use crate::config::{ClientAuth, Tls};
pub use crate::tls::TlsError;
use crate::tls::{Files, Reloading, Texts};

pub struct Acceptor(Reloading<Arc<ServerConfig>>);

impl Acceptor {
    pub fn new(tls: &Tls) -> Result<Self, TlsError> {
        let Tls { certificate, key, ca, key_password, ca_password, client_auth } = tls.clone();
        let ca = (client_auth != ClientAuth::None).then(|| ca.unwrap_or_default());
        let build =
            move |texts: &Texts| texts.server(client_auth == ClientAuth::Want).map(Arc::new);
        let files = Files { table: "tls", certificate, key, ca, key_password, ca_password };
        Reloading::new(files, Box::new(build)).map(Self)
    }

    pub fn accept(&self) -> Result<ServerConnection, rustls::Error> {
        let mut connection = ServerConnection::new(self.0.current())?;
        // The connection's output is bounded before it gets here.
        connection.set_buffer_limit(None);
        Ok(connection)
    }

    pub fn reload(&self) {
        self.0.reload();
    }
}
