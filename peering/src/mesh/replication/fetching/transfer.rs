//! Fetches articles on one stream, and keeps the line full meanwhile.
//!
//! Further requests are sent before the first is answered, and the next frame is read while the last is committed.
//! The questions about the next articles follow the last request at once.

use std::{
    collections::{HashSet, VecDeque},
    pin::pin,
    time::Duration,
};

use compeer_protocol::{
    ShortKey,
    mesh::{Batch, NodeId, Request, Response, Version, WholeChunk, decode_with_trailer},
    reconcile::Want,
};
use futures::{FutureExt, future::try_join};
use tokio::{sync::mpsc, time::timeout};

use super::{
    assignments::Pace,
    in_flight::{Assigned, CHECK_INTERVAL, HeldAssignment, InFlight, Knows, Lacking},
    local_side::{Committing, LocalSide, Settled},
    questions::Questions,
    unloading::unload,
};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        replication::report::Report,
        transport::{
            bandwidth::Bandwidth,
            quotas::{Account, Quotas, Usage},
            wire::{Wire, sleep_unless_zero},
        },
    },
};

const MAX_OPEN_REQUESTS: usize = 3;
/// A responder reads no request while it answers one. So the requests that are sent ahead must together fit into the
/// smallest window that a stream can have, which is 128 KiB through a relay. Otherwise each side would wait for the other.
const MAX_BYTES_AHEAD: usize = 96 << 10;

/// How an exchange asks for articles, by what it has learnt of the other node.
pub(super) struct Manner {
    pub(super) pace: Pace,
    /// This is cleared once a chunk has come damaged. The sender then reads each article, and so notices the damage.
    takes_chunks: bool,
}

impl Default for Manner {
    fn default() -> Self {
        Self { pace: Pace::default(), takes_chunks: true }
    }
}

/// A run of requests. It ends once all are answered, and no further articles can be asked for at once.
pub(super) struct Transfer<'a> {
    pub(super) site: &'a Site,
    pub(super) in_flight: &'a InFlight,
    pub(super) bandwidth: &'a Bandwidth,
    pub(super) quotas: &'a Quotas,
    pub(super) node: NodeId,
    pub(super) local: &'a LocalSide,
    pub(super) knows: Knows<'a>,
    pub(super) wire: &'a mut Wire,
    pub(super) manner: &'a mut Manner,
    pub(super) lacking: &'a mut Lacking,
    pub(super) next_questions: Option<&'a mut Questions>,
}

/// A request that has been sent.
struct OpenRequest<'a> {
    assigned: Assigned<'a>,
    takes_chunks: bool,
    sent_at: Duration,
}

/// What the receiving half of a transfer hands to the half that waits for commits.
enum Received<'a> {
    Articles {
        committing: Committing,
        frame_bytes: u64,
    },
    /// The assignment is finished once the articles before this are committed.
    EndOf(HeldAssignment<'a>),
}

fn most_bytes_of(want: &Want) -> usize {
    match want {
        Want::Key(_) => 17,
        Want::Offer(_) => 4,
    }
}

/// How many more bytes may be sent before the oldest of these requests has been answered.
fn room_ahead(open: &VecDeque<OpenRequest<'_>>) -> usize {
    let sent_ahead = open.iter().skip(1).flat_map(|request| &request.assigned.wants);
    MAX_BYTES_AHEAD.saturating_sub(sent_ahead.map(most_bytes_of).sum())
}

fn set_waiting(assignment: Option<&HeldAssignment<'_>>, is_waiting: bool) {
    if let Some(assignment) = assignment {
        assignment.set_waiting(is_waiting);
    }
}

impl<'a> Transfer<'a> {
    /// Calls `on_settled` as articles become durable. Gives the keys that were asked for and did not come.
    pub(super) async fn run(
        self,
        first: Assigned<'a>,
        mut on_settled: impl FnMut(Settled),
    ) -> Result<HashSet<ShortKey>> {
        let local = self.local;
        let (sender, mut receiver) = mpsc::channel(1);
        let settling = async move {
            while let Some(received) = receiver.recv().await {
                on_settled(match received {
                    Received::Articles { committing, frame_bytes } => {
                        let settled = local.settle(committing).await?;
                        Settled { report: Report { article_bytes: frame_bytes, ..settled.report }, ..settled }
                    }
                    Received::EndOf(assignment) => {
                        drop(assignment);
                        Settled { report: Report { round_trips: 1, ..Report::default() }, passed_through: 0 }
                    }
                });
            }
            Ok::<_, MeshError>(())
        };
        // What has come before a failure of the link is still committed and counted.
        let (not_sent, ()) = try_join(self.receive_all(first, sender).map(Ok), settling).await?;
        not_sent
    }

    async fn receive_all(
        mut self,
        first: Assigned<'a>,
        settler: mpsc::Sender<Received<'a>>,
    ) -> Result<HashSet<ShortKey>> {
        let mut not_sent = HashSet::new();
        let mut open = VecDeque::from([self.send(first).await?]);
        let mut last_ended_at = Duration::ZERO;
        loop {
            self.keep_asking(&mut open).await?;
            let Some(request) = open.pop_front() else { return Ok(not_sent) };
            let mut others_finished = self.in_flight.listen_for_finished();
            while request.assigned.assignment.is_behind() {
                timeout(CHECK_INTERVAL, others_finished.changed()).await.ok();
            }

            let started_at = self.in_flight.clock();
            not_sent.extend(self.receive_answer(&request, &settler).await?);
            let ended_at = self.in_flight.clock();
            let Assigned { assignment, keys, .. } = request.assigned;
            self.manner.pace.adjust(keys.len(), ended_at - started_at, ended_at - request.sent_at.max(last_ended_at));
            last_ended_at = ended_at;
            settler.send(Received::EndOf(assignment)).await.ok();
        }
    }

    /// Sends the requests that can be sent now, and after the last of them the next questions.
    async fn keep_asking(&mut self, open: &mut VecDeque<OpenRequest<'a>>) -> Result<()> {
        if let Some(questions) = &mut self.next_questions
            && questions.are_unanswered()
        {
            // The answers come after the open requests' articles. Until then nothing more is sent, to keep that order.
            if !open.is_empty() {
                return Ok(());
            }
            questions.receive(self.wire).await?;
        }
        self.ask_for_more(open).await?;
        if let Some(questions) = &mut self.next_questions
            && let Some(oldest) = open.front()
            && self.lacking.is_empty()
            && questions.are_unsent_and_fit(room_ahead(open))
        {
            oldest.assigned.assignment.set_waiting(true);
            questions.send_if_unsent(self.wire).await?;
            oldest.assigned.assignment.set_waiting(false);
        }
        Ok(())
    }

    async fn ask_for_more(&mut self, open: &mut VecDeque<OpenRequest<'a>>) -> Result<()> {
        while open.is_empty() || open.len() < MAX_OPEN_REQUESTS && self.may_ask_ahead(open) {
            let Some(next) = self.in_flight.assignment_at_once(self.lacking, &self.manner.pace, self.knows)? else {
                break;
            };
            if let Some(earlier) = open.back() {
                next.assignment.queue_behind(&earlier.assigned.assignment);
            }
            // A member that does not take the request keeps the earlier ones waiting too.
            let oldest = open.front().map(|request| &request.assigned.assignment);
            set_waiting(oldest, true);
            let request = self.send(next).await?;
            set_waiting(oldest, false);
            open.push_back(request);
        }
        Ok(())
    }

    /// Under a quota nothing is asked ahead, since a request that has been sent cannot be taken back.
    fn may_ask_ahead(&self, open: &VecDeque<OpenRequest<'a>>) -> bool {
        let next = self.lacking.iter().take(self.manner.pace.articles()).map(|(want, _)| want);
        self.manner.pace.is_proven()
            && next.map(most_bytes_of).sum::<usize>() <= room_ahead(open)
            && self.quotas.quota(Account::Member(self.node)).is_none()
    }

    async fn send(&mut self, assigned: Assigned<'a>) -> Result<OpenRequest<'a>> {
        self.site.check_space()?;
        self.quotas.check(Account::Member(self.node), |usage| usage.received)?;
        let takes_chunks = self.manner.takes_chunks;
        let version = if takes_chunks { Version::WHOLE_CHUNKS } else { Version::FIRST };
        let sent_at = self.in_flight.clock();
        assigned.assignment.set_waiting(true);
        self.wire.send(&(Request::Fetch(assigned.wants.clone()), version)).await?;
        assigned.assignment.set_waiting(false);
        Ok(OpenRequest { assigned, takes_chunks, sent_at })
    }

    /// Submits the batches that answer a request. Gives the keys of the articles that did not come.
    async fn receive_answer(
        &mut self,
        request: &OpenRequest<'a>,
        settler: &mpsc::Sender<Received<'a>>,
    ) -> Result<HashSet<ShortKey>> {
        let Assigned { assignment, keys, .. } = &request.assigned;
        let mut awaited: HashSet<_> = keys.iter().copied().collect();
        loop {
            assignment.set_waiting(true);
            let (frame, frame_bytes) = self.receive_frame(assignment, &awaited).await?;
            assignment.set_waiting(false);
            let (batch, chunks) = match decode_with_trailer(&frame)? {
                (Response::Batch(batch), trailer) if request.takes_chunks && !trailer.is_empty() => {
                    (batch, WholeChunk::decode_all(trailer, awaited.len())?)
                }
                (Response::Batch(batch), _) => (batch, Vec::new()),
                (Response::End, _) => return Ok(awaited),
                (Response::QuotaSpent, _) => return Err(MeshError::QuotaSpent),
                _ => return Err(OUT_OF_TURN),
            };
            drop(frame);
            let committing = block_in_place(|| self.submit(&batch, chunks, keys, &mut awaited))?;
            settler.send(Received::Articles { committing, frame_bytes }).await.ok();
            self.quotas.charge(Account::Member(self.node), Usage { received: frame_bytes, ..Usage::default() })?;
            sleep_unless_zero(self.bandwidth.receive(frame_bytes as usize, &self.site.settings().mesh)).await;
        }
    }

    /// Checks the articles of one frame and submits them. Those in damaged chunks are to be asked for again.
    fn submit(
        &mut self,
        batch: &Batch,
        chunks: Vec<WholeChunk>,
        keys: &[ShortKey],
        awaited: &mut HashSet<ShortKey>,
    ) -> Result<Committing> {
        let unloaded = unload(batch, chunks, keys, awaited, self.local.max_article_bytes())?;
        for &position in unloaded.unreadable.iter().rev() {
            self.manner.takes_chunks = false;
            // The key is used, because answers to further questions may have renumbered the offers.
            self.lacking.push_front((Want::Key(keys[position]), keys[position]));
        }
        self.local.submit(unloaded.deliveries)
    }

    /// Gives the next frame and its size. It gives up once other members have brought all the awaited articles.
    async fn receive_frame(
        &mut self,
        assignment: &HeldAssignment<'_>,
        awaited: &HashSet<ShortKey>,
    ) -> Result<(Vec<u8>, u64)> {
        let store = self.site.store();
        let has_come = |&key: &ShortKey| store.knows(key).unwrap_or(false);
        let wire = &mut *self.wire;
        let mut receiving = pin!(async {
            let before = wire.bytes();
            Ok((wire.receive_frame().await?, wire.bytes() - before))
        });
        loop {
            if let Ok(received) = timeout(CHECK_INTERVAL, &mut receiving).await {
                return received;
            }
            if assignment.has_lapsed() && block_in_place(|| awaited.iter().all(has_come)) {
                return Err(MeshError::Outrun);
            }
        }
    }
}
