//! Asks a reader server what it has, in the best way that it offers.

use std::ops::RangeInclusive;

use compeer_protocol::{Day, GroupName, MessageId, Time};
use compeer_store::Posting;

use super::client::{Client, Response, Result, broken};

/// Rows kept from one request.
pub(super) const MAX_ROWS: usize = 20_000;
const MAX_GROUPS: usize = 1_000_000;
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

/// The best first.
const METHODS: [&str; 4] = ["OVER", "XOVER", "HDR Message-ID", "XHDR Message-ID"];

/// A connection in reader mode.
pub(super) struct Reader {
    pub(super) client: Client,
    group: Option<GroupName>,
    /// Into [`METHODS`]; past their end there is only `STAT`.
    method: usize,
}

fn number(text: &[u8]) -> Option<u64> {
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

    /// The groups that have articles and pass `is_wanted`.
    pub(super) async fn groups(&mut self, is_wanted: impl Fn(&GroupName) -> bool) -> Result<Vec<(GroupName, Posting)>> {
        let mut groups = Vec::new();
        self.list("LIST", |line| {
            let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            let name = GroupName::from_bytes(words.next()?).filter(&is_wanted)?;
            let (high, low) = (number(words.next()?)?, number(words.next()?)?);
            groups.extend((high >= low.max(1)).then(|| (name, Posting::from_flag(words.next().unwrap_or(b"y")))));
            Some(())
        })
        .await?
        .map_or(Ok(groups), |refusal| Err(refusal.unexpected("LIST")))
    }

    /// Visits the lines of a list, or gives the response that refuses it.
    pub(super) async fn list(
        &mut self,
        command: &str,
        mut visit: impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<Option<Response>> {
        let response = self.client.ask(command).await?;
        if response.code != 215 {
            return Ok(Some(response));
        }
        for _ in 0..MAX_GROUPS {
            let Some(line) = self.client.block_line().await? else { return Ok(None) };
            visit(line);
        }
        Err(broken("the server sent an endless list"))
    }

    /// Selects a group and gives its numbers, unless it has gone.
    pub(super) async fn select(&mut self, group: &GroupName) -> Result<Option<RangeInclusive<u64>>> {
        let response = self.client.ask(&format!("GROUP {group}")).await?;
        match (response.code, response.word(1).parse::<u64>(), response.word(2).parse::<u64>()) {
            (211, Ok(low), Ok(high)) => {
                self.group = Some(group.clone());
                Ok(Some(low.max(1)..=high.min(u64::MAX / 2)))
            }
            (411, ..) => Ok(None),
            _ => Err(response.unexpected("GROUP")),
        }
    }

    pub(super) async fn enter(&mut self, group: &GroupName) -> Result<()> {
        if self.group.as_ref() != Some(group) && self.select(group).await?.is_none() {
            return Err(broken("the group has gone from the server"));
        }
        Ok(())
    }

    pub(super) async fn stat(&mut self, number: u64) -> Result<Option<Row>> {
        Ok(stat_row(&self.client.ask(&format!("STAT {number}")).await?))
    }

    /// The articles at the start of a range, and the last number that they account for.
    /// If they are [`MAX_ROWS`], the connection is in mid-answer, and of no more use.
    pub(super) async fn rows(&mut self, numbers: RangeInclusive<u64>) -> Result<(Vec<Row>, u64)> {
        while let Some(command) = METHODS.get(self.method) {
            let response = self.client.ask(&format!("{command} {}-{}", numbers.start(), numbers.end())).await?;
            match response.code {
                221 | 224 | 225 => return self.read_rows(numbers, command.ends_with("OVER")).await,
                420 | 423 => return Ok((Vec::new(), *numbers.end())),
                500..600 => self.method += 1,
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

    async fn rows_by_stat(&mut self, numbers: RangeInclusive<u64>) -> Result<(Vec<Row>, u64)> {
        let (first, end) = numbers.into_inner();
        let last = end.min(first + STATS_AT_ONCE - 1);
        self.client
            .send((first..=last).map(|number| format!("STAT {number}\r\n")).collect::<String>().as_bytes())
            .await?;
        let mut rows = Vec::new();
        for _ in first..=last {
            match self.client.response().await? {
                response if [223, 423, 430].contains(&response.code) => rows.extend(stat_row(&response)),
                response => return Err(response.unexpected("STAT")),
            }
        }
        Ok((rows, last))
    }

    /// The number after a hole, from the last article before it, where the server has no quicker way over.
    pub(super) async fn leap(&mut self, from: u64) -> Result<Option<u64>> {
        if self.method < METHODS.len() || self.stat(from).await?.is_none() {
            return Ok(None);
        }
        let response = self.client.ask("NEXT").await?;
        Ok(if response.code == 421 { Some(u64::MAX) } else { stat_row(&response).map(|row| row.number) })
    }
}
