//! The list of all operations, as one type that the control socket can carry.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    audit, author, backup, coverage, doctor, export, federation, fetch, group, import, invite, join, keep, key, leave,
    mail, member, metrics, missing, operation::Operation, peer, policy, post, prefer, pull, retention, retransfer,
    scenario, scope, search, settings, source, status, steward, subscriber, sync, takedown, ticket, user, variant,
    verify, why,
};
use crate::service::{node::Node, progress::Watcher};

/// Defines `AnyRequest` with a variant for each operation, and the conversion of each operation into its variant.
macro_rules! requests {
    ($($variant:ident($operation:ty),)*) => {
        #[derive(Serialize, Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a connection holds one request at a time")]
        pub(crate) enum AnyRequest {
            $($variant($operation),)*
        }

        $(impl From<$operation> for AnyRequest {
            fn from(operation: $operation) -> Self {
                Self::$variant(operation)
            }
        })*

        impl AnyRequest {
            /// Performs the operation, and gives its response as JSON.
            pub(crate) async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Value> {
                match self {
                    $(Self::$variant(operation) => Ok(serde_json::to_value(operation.perform(node, watcher).await?)?),)*
                }
            }
        }
    };
}

// The socket names an operation by its position in this list, so add new ones at the end.
requests! {
    GetStatus(status::GetStatus),
    Rename(settings::Rename),
    ImportBatch(import::ImportBatch),
    Seal(import::Seal),
    Invite(invite::Invite),
    PreviewJoin(join::PreviewJoin),
    Join(join::Join),
    SyncWithAll(sync::SyncWithAll),
    ChangeScope(scope::ChangeScope),
    GetCoverage(coverage::GetCoverage),
    Member(member::MemberRequest),
    Leave(leave::Leave),
    RetransferHere(retransfer::RetransferHere),
    Peer(peer::PeerRequest),
    Pull(pull::PullRequest),
    Retransfer(retransfer::Retransfer),
    Post(post::Post),
    Group(group::GroupRequest),
    User(user::UserRequest),
    Explain(why::Explain),
    Search(search::Search),
    Author(author::AuthorRequest),
    Policy(policy::PolicyRequest),
    Takedown(takedown::Takedown),
    Reindex(verify::Reindex),
    Reload(settings::Reload),
    Examine(doctor::Examine),
    GetMetrics(metrics::GetMetrics),
    FetchFiles(fetch::FetchFiles),
    Subscriber(subscriber::SubscriberRequest),
    PostMail(mail::PostMail),
    Export(export::ExportRequest),
    Verify(verify::Verify),
    ListDamaged(verify::ListDamaged),
    RepairFromFolder(verify::RepairFromFolder),
    RepairFromMembers(verify::RepairFromMembers),
    BackUp(backup::BackUp),
    Variant(variant::VariantRequest),
    Retention(retention::RetentionRequest),
    Keep(keep::Keep),
    Federation(federation::FederationRequest),
    Audit(audit::AuditMembers),
    Steward(steward::StewardRequest),
    Ticket(ticket::TicketRequest),
    Key(key::KeyRequest),
    PreferSource(prefer::PreferSource),
    ListSources(variant::ListSources),
    PreviewImport(import::PreviewImport),
    CountSources(source::CountSources),
    UndoSource(source::UndoSource),
    ListMissing(missing::ListMissing),
    CitedShares(missing::CitedShares),
    PullIds(pull::PullIds),
    DrawScenario(scenario::DrawScenario),
}
