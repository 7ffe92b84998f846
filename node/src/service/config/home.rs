//! The data directory, and the operator's files in it.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use compeer_protocol::mesh::Identity;
use toml_edit::DocumentMut;

use super::{
    files::is_absent,
    key,
    settings::{Config, TEMPLATE, default_name},
};

/// A data directory that exists.
#[derive(Debug, Clone)]
pub(crate) struct Home(PathBuf);

impl Home {
    pub(crate) const KEY: &str = "node.key";
    /// The key that is about to replace the node's.
    const NEXT_KEY: &str = "node.key.next";
    /// The files that a backup needs besides the archive: the key, and all that the operator has set up.
    pub(crate) const FILES: [&str; 7] = [
        Self::KEY,
        "compeer.toml",
        "accounts.toml",
        "tls-certificate.pem",
        "tls-key.pem",
        "control.ctl",
        "control-keys.gpg",
    ];

    /// Takes `folder`, or else the platform's data directory, and creates it for its owner alone if it is missing.
    pub(crate) fn create(folder: Option<PathBuf>) -> Result<Self> {
        let platform_folder = || Some(directories::ProjectDirs::from("", "", "compeer")?.data_dir().to_owned());
        let folder =
            folder.or_else(platform_folder).context("there is no home directory: name a data directory with --data")?;
        let unusable = || format!("cannot use {folder:?} for data");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(unusable)?;
        Ok(Self(std::path::absolute(&folder).with_context(unusable)?))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn config_path(&self) -> PathBuf {
        self.0.join("compeer.toml")
    }

    pub(crate) fn accounts_path(&self) -> PathBuf {
        self.0.join("accounts.toml")
    }

    pub(crate) fn has_node(&self) -> bool {
        self.0.join(Self::KEY).exists()
    }

    pub(crate) fn key(&self) -> Result<Identity> {
        key::load_or_make(&self.0.join(Self::KEY))
    }

    /// Gives the key that is to replace the node's, and makes it unless an earlier try has.
    pub(crate) fn next_key(&self) -> Result<Identity> {
        key::load_or_make(&self.0.join(Self::NEXT_KEY))
    }

    pub(crate) fn take_next_key(&self) -> Result<()> {
        let path = self.0.join(Self::KEY);
        let renamed = fs::rename(self.0.join(Self::NEXT_KEY), &path).and_then(|()| fs::File::open(&self.0)?.sync_all());
        renamed.with_context(|| format!("cannot replace {path:?}: mend that, and run this command again"))
    }

    /// Makes the key and the settings file if they are missing, and gives the key. The caller must hold the store's lock.
    pub(crate) fn create_missing_files(&self) -> Result<Identity> {
        let identity = self.key()?;
        if is_absent(&self.config_path()) {
            let text = TEMPLATE.replace("{name}", default_name(&identity).as_str());
            compeer_store::write_whole(&self.config_path(), text.as_bytes())?;
        }
        Ok(identity)
    }

    fn config_text(&self) -> Result<String> {
        if is_absent(&self.config_path()) {
            return Ok(String::new());
        }
        let text = fs::read_to_string(self.config_path())?;
        ensure!(!text.trim().is_empty(), "it is empty: restore it, or delete it to start from the defaults");
        Ok(text)
    }

    pub(crate) fn config(&self) -> Result<Config> {
        self.config_text().and_then(|text| Config::parse(&text)).with_context(|| format!("{:?}", self.config_path()))
    }

    /// Changes the settings file, keeping its comments. A change that would make it invalid is not saved.
    pub(crate) fn edit_config(&self, edit: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<Config> {
        // A mistake that is already in the file is reported as such, and not as a fault of this edit.
        self.config()?;
        let mut document: DocumentMut = self.config_text()?.parse()?;
        edit(&mut document)?;
        let text = document.to_string();
        let config = Config::parse(&text)?;
        // If the file is a symbolic link, its target is replaced and the link stays.
        compeer_store::write_whole(&self.config_path().canonicalize()?, text.as_bytes())?;
        Ok(config)
    }
}
