//! `compeer.toml`.

pub(crate) mod accounts;
pub(crate) mod control;
pub(crate) mod home;
pub(crate) mod key;
pub(crate) mod listen;
pub(crate) mod sections;

use std::{
    collections::BTreeMap,
    fmt::Debug,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use compeer_peering::{
    GateRules, Limits, Network, NntpPeer, Policy, RetentionRule, Scrub, Settings, curation,
    mail::MailSettings,
    mesh::{MemberRules, MeshRules},
    nntp::{PullOptions, ServerAddress},
    subscriber::Subscriber,
};
use compeer_protocol::{
    Edition, GroupName, PathName,
    mesh::{Identity, MAX_ARTICLE_BYTES, NodeId},
};
use compeer_store::BucketSettings;
use listen::Listeners;
use serde::{Deserialize, de::DeserializeOwned};

const VERSION: u32 = 1;
/// To one other server.
pub(crate) const MAX_CONNECTIONS: u8 = 16;
const MAX_SUBSCRIBERS: usize = 256;
const TEMPLATE: &str = include_str!("template.toml");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    version: Option<u32>,
    name: Option<PathName>,
    pub(crate) listen: Listeners,
    pub(crate) mesh: MeshRules,
    pub(crate) members: BTreeMap<NodeId, MemberRules>,
    pub(crate) readers: Readers,
    pub(crate) web: Web,
    pub(crate) limits: Limits,
    pub(crate) tls: Tls,
    policy: Policy,
    pub(crate) curation: curation::Policy,
    gate: GateRules,
    pub(crate) scrub: Scrub,
    pub(crate) retention: Vec<RetentionRule>,
    pub(crate) bucket: Option<BucketSettings>,
    pub(crate) peers: BTreeMap<PathName, NntpPeer>,
    pub(crate) subscriptions: BTreeMap<ServerAddress, PullOptions>,
    pub(crate) subscribers: BTreeMap<PathName, Subscriber>,
    pub(crate) mail: Option<MailSettings>,
    pub(crate) control: control::Control,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Web {
    pub(crate) public: bool,
    pub(crate) hosts: Vec<PathName>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Readers {
    pub(crate) edition: Edition,
    pub(crate) from: Vec<Network>,
    pub(crate) motd: String,
    pub(crate) subscriptions: Vec<GroupName>,
}

impl Default for Readers {
    fn default() -> Self {
        let from = ["127.0.0.0/8", "::1"].iter().flat_map(|text| text.parse()).collect();
        Self { edition: Edition::Pur, from, motd: String::new(), subscriptions: Vec::new() }
    }
}

impl Config {
    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let version = toml::from_str(text).map_or(VERSION, |Versioned { version }| version);
        ensure!(version <= VERSION, "it is for a newer version of Compeer: upgrade");
        let config: Self = parse_toml(text)?;
        let mut connections = config
            .peers
            .values()
            .map(|peer| peer.connections)
            .chain(config.subscriptions.values().map(|pull| pull.connections));
        ensure!(
            connections.all(|count| (1..=MAX_CONNECTIONS).contains(&count)),
            "connections must be from 1 to {MAX_CONNECTIONS}"
        );
        config
            .curation
            .check()
            .and(config.mesh.check())
            .and(RetentionRule::check_all(&config.retention))
            .map_err(anyhow::Error::msg)?;
        ensure!(
            !config.members.values().any(|rules| rules.groups.has_poison()),
            "a member's groups cannot have a pattern with @: use ! instead"
        );
        let allowed = ByteSize::kib(1)..=ByteSize(MAX_ARTICLE_BYTES as u64);
        for (name, size) in
            [("max_article", config.limits.max_article), ("max_data_article", config.limits.max_data_article)]
        {
            ensure!(allowed.contains(&size), "{name} must be from \"1 KiB\" to \"64 MiB\"");
        }
        config.mail.iter().try_for_each(MailSettings::check).map_err(|cause| anyhow!("[mail]: {cause}"))?;
        ensure!(config.subscribers.len() <= MAX_SUBSCRIBERS, "there may be up to {MAX_SUBSCRIBERS} subscribers");
        for (name, subscriber) in &config.subscribers {
            subscriber.check(config.mail.as_ref()).map_err(|cause| anyhow!("subscriber {name}: {cause}"))?;
        }
        Ok(config)
    }

    /// The settings that differ from `old`, and that a running node cannot change.
    pub(crate) fn needs_restart(&self, old: &Self) -> Vec<&'static str> {
        let fixed = |config: &Self| {
            let Self { listen, tls, bucket, scrub, mesh, .. } = config;
            let parts: [&dyn Debug; 5] = [listen, tls, bucket, scrub, &(mesh.relay, &mesh.public_addresses)];
            parts.map(|part| format!("{part:?}"))
        };
        let names = ["[listen]", "[tls]", "[bucket]", "[scrub]", "relay or public_addresses"];
        names
            .into_iter()
            .zip(fixed(self).into_iter().zip(fixed(old)))
            .filter(|(_, (new, old))| new != old)
            .map(|(name, _)| name)
            .collect()
    }

    pub(crate) fn settings(&self, identity: &Identity) -> Settings {
        let name = self.name.clone().unwrap_or_else(|| default_name(identity));
        // The rest of the files that a process may open are for the archive and for outgoing connections.
        let files = rlimit::increase_nofile_limit(u64::MAX).map_or(usize::MAX, |files| files as usize);
        let max_connections = self.gate.max_connections.min(files - (files / 2).min(2048));
        let gate = GateRules { max_connections, ..self.gate.clone() };
        Settings {
            name,
            gate,
            policy: self.policy.clone(),
            curation: self.curation.clone(),
            limits: self.limits.clone(),
            peers: self.peers.clone(),
            mesh: self.mesh.clone(),
            members: self.members.clone(),
        }
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    compeer_peering::parse_toml(text).map_err(anyhow::Error::msg)
}

/// A file that cannot be looked at, or a link to a disk that is away, must not be taken for none and be replaced.
fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Unique without telling the world the machine's name.
fn default_name(identity: &Identity) -> PathName {
    format!("n{}.compeer.invalid", identity.id().brief()).parse().expect("hexadecimal digits are fit for a name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_shows_the_real_defaults() {
        let is_setting = |line: &&str| line.split_once(" = ").is_some_and(|(name, _)| !name.contains(' '));
        let template = TEMPLATE.replace("{name}", "x");
        let lines: Vec<_> =
            template.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
        assert_ne!(lines.join("\n"), template.trim_end());
        let [shown, real] = [lines.join("\n"), template].map(|text| format!("{:?}", Config::parse(&text).unwrap()));
        assert_eq!(shown, real);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("\n[limits]\nmax_artcle = 1", "line 3: unknown field `max_artcle`: did you mean `max_article`?"),
            ("[listen]\nnntp = \"119\"", "line 2: \"119\" is not IP:PORT"),
            ("[limits]\nmax_article = 4", "from \"1 KiB\""),
            ("[limits]\nmin_free = \"x\"", "expected a size such as"),
            ("version = 2\nnovelty = 1", "newer version"),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
