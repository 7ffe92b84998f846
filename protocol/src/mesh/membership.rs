use std::iter;

use serde::{Deserialize, Serialize};

use super::{Identity, NodeId, encode};
use crate::{Edition, Scope, Time, Wildmat, key::hex_value};

const MAX_ADMITS: usize = 64;
/// Keeps a signature on an admit from being one on anything else.
const ADMIT_CONTEXT: &[u8] = b"compeer admit 1\n";
const FOUNDING_CONTEXT: &[u8] = b"compeer federation 1\n";

hex_value!(
    /// Names one admit, and through it the whole chain before. The founder's names the federation.
    AdmitHash, 32
);

/// What an inviter lets a new member have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The widest edition.
    pub edition: Edition,
    /// The groups.
    pub groups: Wildmat,
}

/// The signed admits that lead from a federation's founder to one member. The founder's own has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    founder: NodeId,
    /// Tells apart the federations of one founder, who may leave one and start another.
    serial: u64,
    admits: Vec<Admit>,
}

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

/// A chain that proves nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("its chain of admits is forged, or longer than {MAX_ADMITS}")]
pub struct BrokenChain;

impl Chain {
    /// Of the founder of a new federation. No two of one founder's may have the same serial.
    pub fn founded_by(founder: NodeId, serial: u64) -> Self {
        Self { founder, serial, admits: Vec::new() }
    }

    /// Which federation it belongs to.
    pub fn federation(&self) -> AdmitHash {
        AdmitHash(blake3::hash(&[FOUNDING_CONTEXT, &encode(&(self.founder, self.serial))].concat()).into())
    }

    /// Who started that.
    pub fn founder(&self) -> NodeId {
        self.founder
    }

    /// Whom the chain admits.
    pub fn member(&self) -> NodeId {
        self.admits.last().map_or(self.founder, |admit| admit.terms.member)
    }

    /// Who signed its last admit.
    pub fn inviter(&self) -> Option<NodeId> {
        self.nodes().rev().nth(1)
    }

    /// Everyone on it, from the founder to the member.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        iter::once(self.founder).chain(self.admits.iter().map(|admit| admit.terms.member))
    }

    /// The same, each with the hash of its admit.
    pub fn steps(&self) -> Vec<(NodeId, AdmitHash)> {
        let first = self.federation();
        let later = self.admits.iter().scan(first, |last, admit| {
            *last = hash(*last, &admit.terms);
            Some(*last)
        });
        self.nodes().zip(iter::once(first).chain(later)).collect()
    }

    /// The hash of its last admit.
    pub fn hash(&self) -> AdmitHash {
        self.admits.iter().fold(self.federation(), |parent, admit| hash(parent, &admit.terms))
    }

    /// The chain of a node that `issuer`, this chain's member, admits.
    pub fn admit(&self, issuer: &Identity, member: NodeId, grant: Grant, now: Time) -> Result<Self, BrokenChain> {
        let (terms, mut chain) = (Terms { member, grant, issued: now }, self.clone());
        chain.admits.push(Admit { signature: issuer.sign(&hash(self.hash(), &terms).0), terms });
        chain.verify().map(|()| chain)
    }

    /// Checks every signature.
    pub fn verify(&self) -> Result<(), BrokenChain> {
        let is_signed =
            |(pair, admit): (&[(NodeId, AdmitHash)], &Admit)| pair[0].0.signed(&pair[1].1.0, &admit.signature);
        let is_sound = self.admits.len() <= MAX_ADMITS && self.steps().windows(2).zip(&self.admits).all(is_signed);
        if is_sound { Ok(()) } else { Err(BrokenChain) }
    }

    /// What the member may have: what each admit on the way allows.
    pub fn scope(&self) -> Scope {
        self.admits.iter().fold(Scope::of(Edition::Raw), |scope, admit| scope.intersect(&admit.terms.grant.scope()))
    }
}

impl Grant {
    /// As a scope.
    pub fn scope(&self) -> Scope {
        Scope::of(self.edition).in_groups(&self.groups)
    }
}

/// An admit's hash covers its parent's, so it holds only in the chain that it was issued on.
fn hash(parent: AdmitHash, terms: &Terms) -> AdmitHash {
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
