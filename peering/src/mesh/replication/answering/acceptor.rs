//! Takes each stream that another node opens, reads its `Hello`, and hands it to the part that answers it.

use std::{pin::pin, sync::Arc};

use compeer_protocol::{
    Scope,
    mesh::{Greeting, Hello, NodeId, Purpose, Version, decode, decode_with_trailer},
};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{to_members::MemberAnswerer, to_strangers::StrangerAnswerer};
use crate::{
    base::{host::Stream, settings::mesh::is_modest},
    mesh::{
        error::{MeshError, Result},
        tasks::MeshTasks,
        transport::wire::Wire,
    },
};

/// The most streams at one time whose opener has not yet sent its `Hello`.
const MAX_HANDSHAKES: usize = 256;

pub(crate) struct Acceptor {
    pub(crate) tasks: MeshTasks,
    pub(crate) to_members: MemberAnswerer,
    pub(crate) to_strangers: StrangerAnswerer,
    /// The streams are behind a lock so that a task which is started again after a panic finds them.
    pub(crate) streams: tokio::sync::Mutex<IncomingStreams>,
}

pub(crate) type IncomingStreams = BoxStream<'static, (NodeId, Box<dyn Stream>)>;

impl Acceptor {
    /// A standing task that starts a task for each incoming stream.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut streams = self.streams.lock().await;
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        while let Some((node, stream)) = streams.next().await {
            let Ok(place) = handshakes.clone().try_acquire_owned() else { continue };
            let acceptor = self.clone();
            self.tasks.spawn(async move {
                let answer = pin!(acceptor.answer_and_close(node, Wire::new(stream), place));
                acceptor.tasks.report_panic("an answer to another node", answer).await
            });
        }
    }

    async fn answer_and_close(&self, node: NodeId, mut wire: Wire, handshake_place: OwnedSemaphorePermit) {
        match self.answer(node, &mut wire, handshake_place).await {
            Ok(()) => {}
            Err(MeshError::Refused(refusal)) if !wire.has_sent_welcome() => {
                wire.send(&Greeting::Refused(refusal)).await.ok();
            }
            Err(error) => error.log(node.brief()),
        }
        wire.close().await;
    }

    async fn answer(&self, node: NodeId, wire: &mut Wire, handshake_place: OwnedSemaphorePermit) -> Result<()> {
        let frame = wire.receive_frame().await?;
        let (hello, trailer) = decode_with_trailer(&frame)?;
        let version = decode(trailer).unwrap_or(Version::FIRST);
        drop(handshake_place);
        if scope_in(&hello).is_some_and(|scope| !is_modest(scope)) {
            return Err(MeshError::PeerMisbehaved("a scope with too many wildmats"));
        }
        match hello {
            Hello::Member(chain, Purpose::Notices(_)) if version >= Version::APPEALS => {
                self.to_strangers.answer_appeal(node, &chain, wire).await
            }
            Hello::Member(chain, purpose) => self.to_members.answer(node, &chain, purpose, version, wire).await,
            Hello::Join(secret) => self.to_strangers.answer_join(node, secret, wire).await,
            Hello::Preview(secret, wanted) => self.to_strangers.answer_preview(node, secret, &wanted, wire).await,
            Hello::Guest(terms) => self.to_strangers.answer_guest(node, terms, wire).await,
        }
    }
}

fn scope_in(hello: &Hello) -> Option<&Scope> {
    match hello {
        Hello::Guest(terms) | Hello::Member(_, Purpose::Pull(terms)) => Some(&terms.scope),
        Hello::Preview(_, scope)
        | Hello::Member(_, Purpose::Watch { scope, .. } | Purpose::Coverage(scope) | Purpose::Keys(scope, ..)) => {
            Some(scope)
        }
        Hello::Member(_, Purpose::PullFromMe(scope)) => scope.as_ref(),
        Hello::Join(_) | Hello::Member(_, Purpose::Notices(_)) => None,
    }
}
