use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::key::hex_value;

/// Signatures found good. Chains share their first admits, and a notice comes from several sides.
static VERIFIED: Mutex<BTreeSet<[u8; 32]>> = Mutex::new(BTreeSet::new());
const MAX_VERIFIED: usize = 32_768;

hex_value!(
    /// A node: its public Ed25519 key.
    NodeId, 32
);

impl NodeId {
    /// Enough to tell nodes apart on a screen.
    pub fn brief(&self) -> String {
        self.to_string()[..12].to_owned()
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        let claim = blake3::Hasher::new().update(&self.0).update(signature).update(message).finalize().into();
        let verified = || VERIFIED.lock().unwrap_or_else(PoisonError::into_inner);
        if verified().contains::<[u8; 32]>(&claim) {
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
    /// From 32 random bytes.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    /// Those bytes again.
    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// A secret for another purpose, which tells nothing of the key.
    pub fn secret_for(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.seed())
    }

    /// The public half.
    pub fn id(&self) -> NodeId {
        NodeId(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}
