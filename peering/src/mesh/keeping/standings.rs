//! Learns from trusted members who is known in this node's groups, and works that out for members that ask.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc, time::Duration};

use compeer_protocol::{
    ArticleNumber, Edition, GroupName, Scope, Time,
    keeping::{KnownAuthor, Question},
    mesh::NodeId,
};
use compeer_store::Order;
use tokio::time::sleep;

use super::{
    asking::{Asker, PATIENCE},
    knowledge::shared::Knowledge,
};
use crate::{
    base::host::{block_in_place, now},
    curation::{
        overheard::{Line, Overheard},
        testimony::witnesses,
    },
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::sources::source_of_member,
    },
};

const SHORT_PAUSE: Duration = Duration::from_secs(5);
const LONG_PAUSE: Duration = Duration::from_secs(60);
const ASK_AGAIN_AFTER_S: i64 = 7 * Time::DAY_S;
/// The index is locked for this many rows at a time.
const ROWS_AT_ONCE: usize = 2048;

/// Who is known by the conversations in this node's Cur, as far as `scope` shows those.
pub(super) fn known_authors(site: &Site, scope: &Scope, name: &GroupName) -> Result<Vec<KnownAuthor>> {
    let view = site.store().view(scope.intersect(&Scope::of(Edition::Cur)));
    let Some(group) = view.group(name.as_str()) else { return Ok(Vec::new()) };
    let mut overheard = Overheard::default();
    let mut next = Some(group.low.max(ArticleNumber(group.high.0.saturating_sub(Overheard::MAX_LINES as u32))));
    while let Some(first) = next {
        let mut rows = 0;
        next = view.scan(&group, first..=group.high, Order::Up, |row| {
            if rows == ROWS_AT_ONCE {
                return ControlFlow::Break(row.number);
            }
            rows += 1;
            let overview = row.overview();
            if let Some((id, time)) = overview.id().zip(overview.time()) {
                overheard.push(Line::of(&id, overview.from(), overview.references_text(), time.day()));
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(overheard.known_authors(&site.editor.applied_policy()))
}

pub(crate) struct Inquirer {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) asker: Arc<Asker>,
}

impl Inquirer {
    /// A standing task.
    pub(crate) async fn run(self: Arc<Self>) {
        let site = &self.knowledge.site;
        let mut news = site.news();
        let mut settings = site.settings_changes();
        loop {
            sleep(SHORT_PAUSE).await;
            self.ask_trusted(PATIENCE).await;
            let later_news = async {
                news.changed().await;
                sleep(LONG_PAUSE).await;
            };
            tokio::select! {
                biased;
                () = settings.changed() => {}
                () = later_news => {}
            }
        }
    }

    /// A member that fails is asked again the next time.
    pub(crate) async fn ask_trusted(&self, patience: Duration) {
        let Knowledge { site, members, census, .. } = &*self.knowledge;
        if site.store().is_read_only() || !site.editor.applied_policy().learn_standings {
            return;
        }
        let can_answer = |node| census.read(node, |record| record.away.is_none() && !record.is_old);
        for node in members.current().into_iter().filter(|&node| members.is_trusted(node) && can_answer(node)) {
            if let Err(error) = self.ask(node, patience).await {
                error.log("the standings of a trusted member");
            }
        }
    }

    async fn ask(&self, node: NodeId, patience: Duration) -> Result<()> {
        let Knowledge { site, members, .. } = &*self.knowledge;
        let store = site.store();
        let witness = source_of_member(node);
        let note = format!("standings asked of {witness}");
        let has_been_heard = witnesses(store)?.contains(&witness);
        let mut asked: BTreeMap<GroupName, Time> = store.note(&note)?.filter(|_| has_been_heard).unwrap_or_default();
        asked.retain(|_, time| (0..ASK_AGAIN_AFTER_S).contains(&(now().0 - time.0)));
        let mut due = store.view(members.granted()).groups();
        due.retain(|group| group.count > 0 && !asked.contains_key(&group.name));
        if due.is_empty() {
            return Ok(());
        }
        let mut conversation = self.asker.converse(node, &members.granted(), patience).await?;
        for group in due {
            let known: Vec<KnownAuthor> = conversation.ask(&Question::Standings(group.name.clone())).await?;
            if known.len() > KnownAuthor::MAX_IN_GROUP {
                return Err(MeshError::PeerMisbehaved("too many known authors"));
            }
            if !members.is_trusted(node) {
                return Ok(());
            }
            block_in_place(|| site.editor.curate(|curator| curator.hear(&witness, &group.name, &known)))?;
            asked.insert(group.name, now());
        }
        conversation.close().await;
        Ok(store.set_note(&note, &asked)?)
    }
}
