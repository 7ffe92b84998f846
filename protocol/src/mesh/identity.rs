//! A node's key pair, with which it signs and by which others know it.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::key::hex_value;

/// Hashes of the signatures that were found valid, each with its signer and message. The same signature is often
/// checked again, because chains share their first admits and a notice arrives from several members.
static VERIFIED: Mutex<BTreeSet<[u8; 32]>> = Mutex::new(BTreeSet::new());
const MAX_VERIFIED: usize = 32_768;

hex_value!(
    /// The identifier of a node, which is its public Ed25519 key.
    NodeId, 32
);

impl NodeId {
    /// Returns the first 12 hexadecimal digits of the id, which are enough to tell nodes apart on a screen.
    pub fn brief(&self) -> String {
        self.to_string()[..12].to_owned()
    }

    /// Returns whether `signature` is this node's signature of `message`.
    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        let claim: [u8; 32] = blake3::Hasher::new().update(&self.0).update(signature).update(message).finalize().into();
        let verified = || VERIFIED.lock().unwrap_or_else(PoisonError::into_inner);
        if verified().contains(&claim) {
            return true;
        }
        let key = VerifyingKey::from_bytes(&self.0);
        let is_good = key.is_ok_and(|key| key.verify_strict(message, &Signature::from_bytes(signature)).is_ok());
        if is_good {
            let mut verified = verified();
            if verified.len() >= MAX_VERIFIED {
                verified.clear();
            }
            verified.insert(claim);
        }
        is_good
    }
}

/// A node's private key.
#[derive(Clone)]
pub struct Identity(SigningKey);

impl Identity {
    /// Makes the private key from a seed of 32 random bytes.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// Returns the seed from which the key was made. It must be kept secret.
    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// Derives a secret for some other purpose. The secret reveals nothing about the private key.
    pub fn secret_for(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.seed())
    }

    /// Returns the node's id, which is the public half of the key.
    pub fn id(&self) -> NodeId {
        NodeId(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}
