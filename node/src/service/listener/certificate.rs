//! The TLS certificate that clients are shown. It is loaded again when its files change.

use std::{fs, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Context, Result, bail};
use compeer_peering::nntp::{crypto, read_certificates};
use compeer_protocol::Time;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::service::node::Node;

pub(crate) struct Certificate {
    files: Files,
    loaded: Mutex<Loaded>,
}

struct Files {
    chain: PathBuf,
    key: PathBuf,
}

struct Loaded {
    /// The files had these modification times when loading them was last tried.
    modified: [Option<SystemTime>; 2],
    config: Arc<ServerConfig>,
}

impl Certificate {
    /// Opens the operator's certificate. If there is none, it opens a self-signed one, which is made the first time.
    pub(crate) fn open(node: &Node) -> Result<Self> {
        let config = node.config();
        let home = node.home.path();
        let files = match (&config.tls.certificate, &config.tls.key) {
            (Some(chain), Some(key)) => Files { chain: home.join(chain), key: home.join(key) },
            (None, None) => Files::self_signed(node)?,
            _ => bail!("[tls] in compeer.toml needs both certificate and key"),
        };
        let loaded = Loaded { modified: files.modified(), config: files.load()? };
        Ok(Self { files, loaded: Mutex::new(loaded) })
    }

    /// The time at which the first certificate of the chain expires.
    pub(crate) fn expiry(&self) -> Result<Time> {
        let chain = read_certificates(&self.files.chain)?;
        let (_, first) = x509_parser::parse_x509_certificate(chain.first().context("there is no certificate")?)?;
        Ok(Time(first.validity().not_after.timestamp()))
    }

    /// Returns an acceptor for the certificate, after loading the files again if they have changed.
    ///
    /// While a renewal has replaced only one of the two files, the old pair stays in use.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let modified = self.files.modified();
        let mut loaded = self.loaded.lock();
        if loaded.modified != modified {
            loaded.modified = modified;
            match self.files.load() {
                Ok(config) => loaded.config = config,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
        }
        loaded.config.clone().into()
    }
}

impl Files {
    /// Names the files of the node's self-signed certificate, and makes them if either is missing.
    fn self_signed(node: &Node) -> Result<Self> {
        let chain = node.home.path().join("tls-certificate.pem");
        let key = node.home.path().join("tls-key.pem");
        if !chain.exists() || !key.exists() {
            let names = [node.site.settings().name.as_str(), "localhost", "127.0.0.1", "::1"].map(String::from);
            let made = rcgen::generate_simple_self_signed(names)?;
            compeer_store::write_whole(&key, made.key_pair.serialize_pem().as_bytes())?;
            compeer_store::write_whole(&chain, made.cert.pem().as_bytes())?;
        }
        Ok(Self { chain, key })
    }

    fn modified(&self) -> [Option<SystemTime>; 2] {
        [&self.chain, &self.key].map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
    }

    fn load(&self) -> Result<Arc<ServerConfig>> {
        let Self { chain, key } = self;
        let secret =
            PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read a PEM key from {key:?}"))?;
        let builder =
            ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = builder.with_single_cert(read_certificates(chain)?, secret);
        Ok(config.with_context(|| format!("{chain:?} and {key:?} are no pair"))?.into())
    }
}
