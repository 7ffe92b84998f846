//! How a node proves that it is a member of a federation.
//!
//! An **admit** is an inviter's signed statement that a node is a member. A **chain** is the list of admits that leads
//! from the founder to one member.

use std::iter;

use serde::{Deserialize, Serialize};

use super::{
    encoding::encode,
    identity::{Identity, NodeId},
};
use crate::{day::Time, edition::Edition, key::hex_value, scope::Scope, wildmat::Wildmat};

const MAX_ADMITS: usize = 64;
/// The prefix of the bytes that are hashed, so that an admit's signature is not valid for anything but an admit.
const ADMIT_CONTEXT: &[u8] = b"compeer admit 1\n";
/// An admit with this date hands its issuer's place over to a new key of the same node.
const SUCCESSION_DATE: Time = Time(-1);
const FOUNDING_CONTEXT: &[u8] = b"compeer federation 1\n";

hex_value!(
    /// The hash that identifies one admit, and with it the whole chain up to that admit. The founder's hash identifies
    /// the federation.
    AdmitHash, 32
);

/// What an inviter lets a new member have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The widest edition that the member may have.
    pub edition: Edition,
    /// The groups that the member may have.
    pub groups: Wildmat,
}

/// A member's proof of membership: the signed admits that lead from the federation's founder to that member. The
/// founder's own chain has no admits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    founder: NodeId,
    /// Tells apart the federations of one founder, who may leave one and start another.
    serial: u64,
    admits: Vec<Admit>,
}

/// An inviter's signed statement that a node is a member.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Admit {
    terms: Terms,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Terms {
    member: NodeId,
    grant: Grant,
    issued: Time,
}

/// The error for a chain that has an invalid signature, or too many admits.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its chain of admits is forged, or longer than {MAX_ADMITS}")]
pub struct BrokenChain;

impl Chain {
    /// Makes the founder's chain for a new federation. Each federation of one founder must have a different serial.
    pub fn founded_by(founder: NodeId, serial: u64) -> Self {
        Self { founder, serial, admits: Vec::new() }
    }

    /// Returns the hash that identifies the chain's federation.
    pub fn federation(&self) -> AdmitHash {
        AdmitHash(blake3::hash(&[FOUNDING_CONTEXT, &encode(&(self.founder, self.serial))].concat()).into())
    }

    /// Returns the node that founded the federation.
    pub fn founder(&self) -> NodeId {
        self.founder
    }

    /// Returns the node whose membership the chain proves.
    pub fn member(&self) -> NodeId {
        self.admits.last().map_or(self.founder, |admit| admit.terms.member)
    }

    /// Returns the node that signed the chain's last admit. The founder has no inviter.
    pub fn inviter(&self) -> Option<NodeId> {
        self.nodes().rev().nth(1)
    }

    /// Iterates over all the nodes on the chain, from the founder to the member.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        iter::once(self.founder).chain(self.admits.iter().map(|admit| admit.terms.member))
    }

    /// Returns all the nodes on the chain, from the founder to the member, each with the hash of its admit.
    pub fn steps(&self) -> Vec<(NodeId, AdmitHash)> {
        let mut hash = self.federation();
        let mut steps = Vec::with_capacity(1 + self.admits.len());
        steps.push((self.founder, hash));
        for admit in &self.admits {
            hash = admit_hash(hash, &admit.terms);
            steps.push((admit.terms.member, hash));
        }
        steps
    }

    /// Iterates over the keys that the member has had, from the present one back to the first.
    pub fn keys(&self) -> impl Iterator<Item = NodeId> {
        let replacements = self.successions().rev().take_while(|&is_succession| is_succession).count();
        self.nodes().rev().take(1 + replacements)
    }

    /// Returns the member's first key, which stands for the member whichever key it has now.
    pub fn place(&self) -> NodeId {
        self.keys().last().unwrap_or(self.founder)
    }

    /// Says for each node on the chain whether it is only a new key of the node before it.
    pub fn successions(&self) -> impl DoubleEndedIterator<Item = bool> {
        iter::once(false).chain(self.admits.iter().map(|admit| admit.terms.issued == SUCCESSION_DATE))
    }

    /// Returns the admit by which a member, under any of its keys, has let in the next node on this chain.
    pub fn admit_by(&self, place: NodeId) -> Option<AdmitHash> {
        let from_place = self.steps().into_iter().zip(self.successions()).skip_while(|&((node, _), _)| node != place);
        from_place.skip(1).find(|&(_, is_succession)| !is_succession).map(|((_, admit), _)| admit)
    }

    /// Returns the chain for a new key of the same member. `old` must be the member's present key.
    pub fn hand_over(&self, old: &Identity, new: NodeId) -> Result<Self, BrokenChain> {
        self.admit(old, new, Grant { edition: Edition::Raw, groups: Wildmat::default() }, SUCCESSION_DATE)
    }

    /// Returns the hash of the chain's last admit.
    pub fn hash(&self) -> AdmitHash {
        self.admits.iter().fold(self.federation(), |parent, admit| admit_hash(parent, &admit.terms))
    }

    /// Admits a new member, and returns that member's chain. `issuer` must be the member whose chain this is.
    pub fn admit(&self, issuer: &Identity, member: NodeId, grant: Grant, now: Time) -> Result<Self, BrokenChain> {
        let terms = Terms { member, grant, issued: now };
        let signature = issuer.sign(admit_hash(self.hash(), &terms).as_bytes());
        let mut chain = self.clone();
        chain.admits.push(Admit { terms, signature });
        chain.verify()?;
        Ok(chain)
    }

    /// Checks that the chain is not too long, and that each admit is signed by the node before it on the chain.
    pub fn verify(&self) -> Result<(), BrokenChain> {
        if self.admits.len() > MAX_ADMITS {
            return Err(BrokenChain);
        }
        let mut inviter = self.founder;
        let mut hash = self.federation();
        for admit in &self.admits {
            hash = admit_hash(hash, &admit.terms);
            if !inviter.has_signed(hash.as_bytes(), &admit.signature) {
                return Err(BrokenChain);
            }
            inviter = admit.terms.member;
        }
        Ok(())
    }

    /// Returns what the member may have, which is only what every grant on the chain allows.
    pub fn scope(&self) -> Scope {
        self.admits.iter().fold(Scope::of(Edition::Raw), |scope, admit| scope.intersect(&admit.terms.grant.scope()))
    }
}

impl Grant {
    /// Returns the part of the archive that the grant allows.
    pub fn scope(&self) -> Scope {
        Scope::of(self.edition).in_groups(&self.groups)
    }
}

/// Hashes an admit together with the hash of the admit before it, so that it is valid only in the chain that it was
/// issued on.
fn admit_hash(parent: AdmitHash, terms: &Terms) -> AdmitHash {
    AdmitHash(blake3::hash(&[ADMIT_CONTEXT, &parent.0, &encode(terms)].concat()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(n: u8) -> Identity {
        Identity::from_seed([n; 32])
    }

    fn grant(edition: Edition, groups: &str) -> Grant {
        Grant { edition, groups: groups.parse().unwrap() }
    }

    fn two_deep() -> Chain {
        let second =
            Chain::founded_by(node(1).id(), 0).admit(&node(1), node(2).id(), grant(Edition::Pur, "comp.*"), Time(5));
        second.unwrap().admit(&node(2), node(3).id(), grant(Edition::Raw, "*.lisp"), Time(6)).unwrap()
    }

    #[test]
    fn nobody_grants_more_than_they_have() {
        let scope = two_deep().scope();
        let has = |group: &str| scope.has_group(&group.parse().unwrap());
        assert_eq!(scope.edition, Edition::Pur);
        assert_eq!([has("comp.lisp"), has("net.lisp"), has("comp.c")], [true, false, false]);
    }

    #[test]
    fn a_new_key_keeps_the_place_and_the_grant() {
        let replaced = two_deep().hand_over(&node(3), node(4).id()).unwrap();
        assert_eq!(Vec::from_iter(replaced.keys()), [node(4).id(), node(3).id()]);
        assert_eq!((replaced.place(), replaced.scope()), (node(3).id(), two_deep().scope()));
        let invited = replaced.admit(&node(4), node(5).id(), grant(Edition::Raw, "*"), Time(9)).unwrap();
        assert_eq!(invited.place(), node(5).id());
        assert_eq!((replaced.admit_by(node(3).id()), invited.admit_by(node(3).id())), (None, Some(invited.hash())));
    }

    #[test]
    fn tampering_breaks_the_chain() {
        let tamperings: [fn(&mut Chain); 5] = [
            |chain| chain.serial = 1,
            |chain| chain.admits[0].terms.grant.edition = Edition::Raw,
            |chain| chain.admits[1].terms.member = node(9).id(),
            |chain| chain.founder = node(9).id(),
            |chain| {
                chain.admits.remove(0);
                chain.founder = node(2).id();
            },
        ];
        for tamper in tamperings {
            let mut chain = two_deep();
            tamper(&mut chain);
            assert_eq!(chain.verify(), Err(BrokenChain));
        }
        assert_eq!(two_deep().admit(&node(9), node(9).id(), grant(Edition::Raw, "*"), Time(7)), Err(BrokenChain));
    }
}
