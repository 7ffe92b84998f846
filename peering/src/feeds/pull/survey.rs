//! Asks a reader server what it has, in the best way that it offers.

use std::ops::RangeInclusive;

use compeer_protocol::{Day, GroupName, MessageId, ShortKey, Time};

use crate::feeds::client::{
    connection::Client,
    error::{Result, broken},
    response::Response,
};

/// Rows kept from one request.
pub(super) const MAX_ROWS: usize = 20_000;
/// Numbers asked about at once, one by one.
const STATS_AT_ONCE: u64 = 128;

/// One article on the server. Only the number is sure to be known.
#[derive(Debug, Clone)]
pub(super) struct Row {
    pub(super) number: u64,
    pub(super) id: Option<MessageId>,
    pub(super) day: Option<Day>,
    pub(super) bytes: Option<u64>,
}

impl Row {
    pub(super) fn key(&self) -> Option<ShortKey> {
        self.id.as_ref().map(|id| id.key().short())
    }
}

/// What a server makes of `GROUP`.
pub(super) enum Selection {
    Numbers(RangeInclusive<u64>),
    Gone,
    Refused(Response),
}

/// The best first.
const METHODS: [&str; 4] = ["OVER", "XOVER", "HDR Message-ID", "XHDR Message-ID"];

/// A connection in reader mode.
pub(super) struct Reader {
    pub(super) client: Client,
    group: Option<GroupName>,
    /// Into [`METHODS`]; past their end there is only `STAT`.
    method: usize,
}

pub(super) fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

fn stat_row(response: &Response) -> Option<Row> {
    let number = response.word(0).parse().ok().filter(|_| response.code == 223)?;
    Some(Row { number, id: response.word(1).parse().ok(), day: None, bytes: None })
}

impl Reader {
    pub(super) fn new(client: Client) -> Self {
        Self { client, group: None, method: 0 }
    }

    pub(super) async fn select(&mut self, group: &GroupName) -> Result<Selection> {
        let response = self.client.ask(&format!("GROUP {group}")).await?;
        match (response.code, response.word(1).parse::<u64>(), response.word(2).parse::<u64>()) {
            (211, Ok(low), Ok(high)) => {
                self.group = Some(group.clone());
                Ok(Selection::Numbers(low.max(1)..=high.min(u64::MAX / 2)))
            }
            (411, ..) => Ok(Selection::Gone),
            // The group needs a login or TLS. After a login, 480 may mean that the session has lapsed.
            (480 | 483, ..) if !self.client.has_logged_in() => Ok(Selection::Refused(response)),
            _ if response.is_refusal() => Ok(Selection::Refused(response)),
            _ => Err(response.unexpected("GROUP")),
        }
    }

    pub(super) async fn enter(&mut self, group: &GroupName) -> Result<()> {
        if self.group.as_ref() == Some(group) {
            return Ok(());
        }
        match self.select(group).await? {
            Selection::Numbers(_) => Ok(()),
            Selection::Gone => Err(broken("the group has gone from the server")),
            Selection::Refused(response) => Err(response.unexpected("GROUP")),
        }
    }

    pub(super) async fn stat(&mut self, number: u64) -> Result<Option<Row>> {
        let response = self.client.ask(&format!("STAT {number}")).await?;
        if response.code == 223 || response.is_refusal() {
            Ok(stat_row(&response))
        } else {
            Err(response.unexpected("STAT"))
        }
    }

    /// The articles at the start of a range, and the last number that they account for.
    /// If they are [`MAX_ROWS`], the connection is in mid-answer, and of no more use.
    pub(super) async fn rows(&mut self, numbers: RangeInclusive<u64>) -> Result<(Vec<Row>, u64)> {
        while let Some(command) = METHODS.get(self.method) {
            let response = self.client.ask(&format!("{command} {}-{}", numbers.start(), numbers.end())).await?;
            match response.code {
                221 | 224 | 225 => return self.read_rows(numbers, command.ends_with("OVER")).await,
                420 | 423 => return Ok((Vec::new(), *numbers.end())),
                500..600 if !response.is_crowded() => self.method += 1,
                _ => return Err(response.unexpected(command)),
            }
        }
        self.rows_by_stat(numbers).await
    }

    async fn read_rows(&mut self, numbers: RangeInclusive<u64>, is_overview: bool) -> Result<(Vec<Row>, u64)> {
        let mut rows: Vec<Row> = Vec::new();
        for _ in 0..2 * MAX_ROWS {
            let Some(line) = self.client.block_line().await? else { return Ok((rows, *numbers.end())) };
            let fields: Vec<_> = line.splitn(9, |&byte| byte == if is_overview { b'\t' } else { b' ' }).collect();
            let field = |index: usize| fields.get(index).copied().filter(|_| is_overview);
            let id = fields.get(if is_overview { 4 } else { 1 }).and_then(|id| MessageId::from_bytes(id.trim_ascii()));
            if let Some(found) = number(fields[0]).filter(|number| numbers.contains(number)) {
                rows.push(Row {
                    number: found,
                    id,
                    day: field(3).and_then(Time::from_header).map(Time::day),
                    bytes: field(6).and_then(number),
                });
                if rows.len() == MAX_ROWS {
                    return Ok((rows, found));
                }
            }
        }
        Err(broken("the server sent an endless overview"))
    }

    /// As [`rows`](Self::rows), without an overview.
    pub(super) async fn rows_by_stat(&mut self, numbers: RangeInclusive<u64>) -> Result<(Vec<Row>, u64)> {
        let (first, end) = numbers.into_inner();
        let last = end.min(first + STATS_AT_ONCE - 1);
        self.client
            .send((first..=last).map(|number| format!("STAT {number}\r\n")).collect::<String>().as_bytes())
            .await?;
        let mut rows = Vec::new();
        for number in first..=last {
            let response = self.client.response().await?;
            match response.code {
                223 => rows.push(Row { number, id: response.word(1).parse().ok(), day: None, bytes: None }),
                423 | 430 => {}
                // There is an article, which the server may give another time.
                _ if response.is_refusal() => rows.push(Row { number, id: None, day: None, bytes: None }),
                _ => return Err(response.unexpected("STAT")),
            }
        }
        Ok((rows, last))
    }

    /// Whether the server has turned down every quicker way to list articles.
    pub(super) fn has_only_stat(&self) -> bool {
        self.method == METHODS.len()
    }

    /// The number after a hole, from the last article before it.
    pub(super) async fn leap(&mut self, from: u64) -> Result<Option<u64>> {
        if self.stat(from).await?.is_none() {
            return Ok(None);
        }
        let response = self.client.ask("NEXT").await?;
        Ok(if response.code == 421 { Some(u64::MAX) } else { stat_row(&response).map(|row| row.number) })
    }
}
