//! The operator's settings for a bucket, and the clients that are made from them.

use std::{env, time::Duration};

use bytesize::ByteSize;
use object_store::{
    ClientOptions, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    prefix::PrefixStore,
};
use serde::Deserialize;

use crate::base::error::{Error, Result};

const MIN_CACHE: ByteSize = ByteSize::mib(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) type Client = PrefixStore<AmazonS3>;

/// The section `[bucket]` of `compeer.toml`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BucketSettings {
    /// The bucket's address, as `s3://BUCKET` or `s3://BUCKET/PREFIX`.
    pub url: String,
    /// The server's address. Without it, Amazon's is used.
    pub(super) endpoint: Option<String>,
    region: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    /// Temporary keys come with a session token.
    session_token: Option<String>,
    /// Whether this node only serves what another node writes to the bucket.
    #[serde(default)]
    pub read_only: bool,
    /// Whether sealed packs stay on the local disk too.
    #[serde(default)]
    pub(super) keep_local: bool,
    #[serde(default = "default_cache")]
    cache: ByteSize,
}

fn default_cache() -> ByteSize {
    ByteSize::mib(64)
}

impl BucketSettings {
    pub(super) fn cache_bytes(&self) -> Result<u64> {
        if self.cache < MIN_CACHE {
            return Err(mistake("cache must be at least \"4 MiB\""));
        }
        Ok(self.cache.as_u64())
    }

    /// A client that gives up when the bucket has sent nothing for `silence`. It contacts nobody yet.
    pub(super) fn client(&self, silence: Option<Duration>) -> Result<Client> {
        let (name, prefix) = self.name_and_prefix()?;
        let mut options =
            ClientOptions::new().with_allow_http(true).with_connect_timeout(CONNECT_TIMEOUT).with_timeout_disabled();
        options = match silence {
            Some(silence) => options.with_read_timeout(silence),
            None => options.with_read_timeout_disabled(),
        };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_region(self.region.as_deref().unwrap_or("us-east-1"))
            .with_client_options(options)
            // Every store can delete one object, but some cannot delete a list of them.
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 2, retry_timeout: CONNECT_TIMEOUT, ..RetryConfig::default() });
        if let Some(endpoint) = &self.endpoint {
            let is_http = endpoint.parse::<url::Url>().is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
            if !is_http || !is_one_word(endpoint) {
                return Err(mistake("endpoint must be like https://s3.example.org"));
            }
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        let objects = self.with_keys(builder)?.build().map_err(|error| mistake(&error.to_string()))?;
        Ok(PrefixStore::new(objects, prefix))
    }

    fn name_and_prefix(&self) -> Result<(&str, &str)> {
        let place = self.url.strip_prefix("s3://").unwrap_or_default();
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        if name.is_empty() || !is_plain(place) {
            return Err(mistake("url must be like s3://bucket/prefix, in letters, digits and -._"));
        }
        Ok((name, prefix))
    }

    fn with_keys(&self, builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
        let id = setting_or_variable(&self.access_key_id, "AWS_ACCESS_KEY_ID");
        let secret = setting_or_variable(&self.secret_access_key, "AWS_SECRET_ACCESS_KEY");
        match (id, secret) {
            (Some(id), Some(secret)) if is_plain(&id) => {
                let token = self.token_for(&id)?;
                let builder = builder.with_access_key_id(id).with_secret_access_key(secret);
                Ok(match token {
                    Some(token) => builder.with_token(token),
                    None => builder,
                })
            }
            // A client without keys would ask the machine's cloud for some, so it gets dummy keys,
            // which are never sent.
            (None, None) if self.session_token.is_none() => {
                Ok(builder.with_skip_signature(true).with_access_key_id("none").with_secret_access_key("none"))
            }
            _ => Err(mistake("give both access_key_id and secret_access_key, as they were issued")),
        }
    }

    /// A token is good only with the key that it was issued with, so the environment's goes with no other key.
    fn token_for(&self, key_id: &str) -> Result<Option<String>> {
        let is_from_environment = env::var("AWS_ACCESS_KEY_ID").is_ok_and(|id| id.trim() == key_id);
        if self.session_token.is_none() && !is_from_environment {
            return Ok(None);
        }
        let token = setting_or_variable(&self.session_token, "AWS_SESSION_TOKEN").unwrap_or_default();
        if !is_one_word(&token) {
            return Err(mistake("give session_token, or AWS_SESSION_TOKEN, as it was issued"));
        }
        Ok(Some(token).filter(|token| !token.is_empty()))
    }
}

fn setting_or_variable(setting: &Option<String>, variable: &str) -> Option<String> {
    let value = setting.clone().or_else(|| env::var(variable).ok())?;
    Some(value.trim().to_owned())
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
}

fn is_one_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn mistake(mistake: &str) -> Error {
    Error::Refused(format!("[bucket] in compeer.toml: {mistake}"))
}
