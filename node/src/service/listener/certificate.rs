//! The certificate that clients are shown.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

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

type Stamps = [Option<SystemTime>; 2];

pub(crate) struct Certificate {
    /// The chain, and its key.
    paths: [PathBuf; 2],
    loaded: Mutex<(Stamps, Arc<ServerConfig>)>,
}

impl Certificate {
    /// The operator's, or else a self-signed one that is made once.
    pub(crate) fn open(node: &Node) -> Result<Self> {
        let (config, home) = (node.config(), node.home.path());
        let paths = match (&config.tls.certificate, &config.tls.key) {
            (Some(chain), Some(key)) => [home.join(chain), home.join(key)],
            (None, None) => generated(node)?,
            _ => bail!("[tls] in compeer.toml needs both certificate and key"),
        };
        Ok(Self { loaded: Mutex::new((stamps(&paths), load(&paths)?)), paths })
    }

    /// When the first certificate of the chain expires.
    pub(crate) fn expiry(&self) -> Result<Time> {
        let chain = read_certificates(&self.paths[0])?;
        let (_, own) = x509_parser::parse_x509_certificate(chain.first().context("there is no certificate")?)?;
        Ok(Time(own.validity().not_after.timestamp()))
    }

    /// Loads the files again if they have changed. One half of a renewal leaves the old pair in use.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let (stamps, mut loaded) = (stamps(&self.paths), self.loaded.lock());
        if std::mem::replace(&mut loaded.0, stamps) != stamps {
            match load(&self.paths) {
                Ok(config) => loaded.1 = config,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
        }
        loaded.1.clone().into()
    }
}

fn stamps(paths: &[PathBuf; 2]) -> Stamps {
    paths.each_ref().map(|path| fs::metadata(path).and_then(|file| file.modified()).ok())
}

fn load([chain, key]: &[PathBuf; 2]) -> Result<Arc<ServerConfig>> {
    let secret = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read a PEM key from {key:?}"))?;
    let builder =
        ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = builder.with_single_cert(read_certificates(chain)?, secret);
    Ok(config.with_context(|| format!("{chain:?} and {key:?} are no pair"))?.into())
}

fn generated(node: &Node) -> Result<[PathBuf; 2]> {
    let [chain, key] = ["tls-certificate.pem", "tls-key.pem"].map(|name| node.home.path().join(name));
    if ![&chain, &key].into_iter().all(|path| Path::exists(path)) {
        let names = [node.site.settings().name.as_str(), "localhost", "127.0.0.1", "::1"].map(String::from);
        let made = rcgen::generate_simple_self_signed(names)?;
        compeer_store::write_whole(&key, made.key_pair.serialize_pem().as_bytes())?;
        compeer_store::write_whole(&chain, made.cert.pem().as_bytes())?;
    }
    Ok([chain, key])
}
