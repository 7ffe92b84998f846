//! Has members show that they hold what they claim.

use std::sync::Arc;

use anyhow::{Result, ensure};
use compeer_peering::mesh::Audit;
use serde::{Deserialize, Serialize};

use super::{naming, operation::Operation, sync::check_membership};
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct AuditMembers {
    /// Its name, whole or up to a dot, or the first six or more digits of its key [default: all]
    member: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AuditResults {
    pub(crate) passed: u64,
    pub(crate) failed: u64,
    pub(crate) members: Vec<NamedAudit>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NamedAudit {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) audit: Audit,
}

impl Operation for AuditMembers {
    type Response = AuditResults;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<AuditResults> {
        check_membership(node)?;
        let mut nodes = node.federation.members();
        if let Some(name) = &self.member {
            let named = naming::find(node, name)?;
            nodes.retain(|&id| id == named);
        }
        ensure!(!nodes.is_empty(), "there is no such member to audit: see `compeer member list`");
        let audits = node.mesh().await?.audit(nodes).await?;
        let failed = audits.iter().filter(|audit| audit.failure.is_some()).count() as u64;
        let passed = audits.len() as u64 - failed;
        let members = audits.into_iter().map(|audit| NamedAudit { name: naming::name_of(node, audit.node), audit });
        Ok(AuditResults { passed, failed, members: members.collect() })
    }
}
