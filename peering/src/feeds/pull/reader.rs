//! The newsreader commands with which a pull enters a group and lists its articles, on one connection.

use std::ops::RangeInclusive;

use compeer_protocol::{Day, GroupName, MessageId, ShortKey, Time, article::has_mask};

use super::compression::{Overviews, negotiate};
use crate::{
    base::settings::endpoint::Endpoint,
    curation::overheard::Line,
    feeds::client::{
        connection::Client,
        dialer::Tcp,
        error::{Result, broken},
        response::Response,
    },
};

/// The answer to one listing command is read no further than this many articles.
const MAX_LISTED: usize = 20_000;
/// This many `STAT` commands are sent together, before their answers are read.
const STATS_AT_ONCE: u64 = 128;
/// An article whose size the server does not state is assumed to be this large.
const ASSUMED_BYTES: u64 = 3000;
/// The commands that list a range of articles, the best first. The first is tried only if the server says that it has it.
const LISTING_COMMANDS: [&str; 5] = [XZVER, "OVER", "XOVER", "HDR Message-ID", "XHDR Message-ID"];
const XZVER: &str = "XZVER";

/// What a server says about one of its articles. Depending on the command, that may be no more than the number.
#[derive(Debug, Clone)]
pub(super) struct RemoteArticle {
    pub(super) number: u64,
    pub(super) id: Option<MessageId>,
    pub(super) day: Option<Day>,
    pub(super) bytes: Option<u64>,
    /// Whether the server has listed the article's author, and with no address masked.
    pub(super) has_plain_author: bool,
    pub(super) line: Option<Line>,
}

impl RemoteArticle {
    pub(super) fn new(number: u64, id: Option<MessageId>) -> Self {
        Self { number, id, day: None, bytes: None, has_plain_author: false, line: None }
    }

    /// Parses a line of `OVER`, whose fields are: number, subject, from, date, Message-ID, references, bytes, lines.
    fn from_overview_line(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.splitn(9, |&byte| byte == b'\t').collect();
        let field = |index: usize| fields.get(index).copied();
        let id = field(4).and_then(parse_id);
        let day = field(3).and_then(Time::from_header).map(Time::day);
        Some(Self {
            number: parse_number(fields[0])?,
            line: id.as_ref().zip(day).map(|(id, day)| Line::of(id, fields[2], field(5).unwrap_or_default(), day)),
            id,
            day,
            bytes: field(6).and_then(parse_number),
            has_plain_author: field(2).is_some_and(|from| from.contains(&b'@') && !has_mask(from)),
        })
    }

    /// Parses a line of `HDR Message-ID`, which is a number, a space and the Message-ID.
    fn from_header_line(line: &[u8]) -> Option<Self> {
        let mut words = line.split(|&byte| byte == b' ');
        let number = parse_number(words.next()?)?;
        Some(Self::new(number, words.next().and_then(parse_id)))
    }

    /// Parses the answer to `STAT` or `NEXT`. Returns `None` unless the answer names an article.
    fn from_stat_response(response: &Response) -> Option<Self> {
        if response.code != 223 {
            return None;
        }
        let number = response.word(0).parse().ok()?;
        Some(Self::new(number, response.word(1).parse().ok()))
    }

    pub(super) fn key(&self) -> Option<ShortKey> {
        self.id.as_ref().map(|id| id.key().short())
    }

    pub(super) fn expected_bytes(&self) -> u64 {
        self.bytes.unwrap_or(ASSUMED_BYTES)
    }
}

pub(super) fn parse_number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

fn parse_id(text: &[u8]) -> Option<MessageId> {
    MessageId::from_bytes(text.trim_ascii())
}

/// The articles that a server has in a range of numbers.
pub(super) struct ArticleList {
    pub(super) articles: Vec<RemoteArticle>,
    /// The numbers that the list covers. This range may end before the one that was asked for.
    pub(super) numbers: RangeInclusive<u64>,
}

impl ArticleList {
    /// Whether reading stopped in the middle of the server's answer, so that the connection cannot be used again.
    pub(super) fn is_cut_short(&self) -> bool {
        self.articles.len() >= MAX_LISTED
    }
}

/// A server's answer to the `GROUP` command.
pub(super) enum GroupAnswer {
    /// The group is selected, and its articles have numbers in this range.
    Numbers(RangeInclusive<u64>),
    NoSuchGroup,
    Refused(Response),
}

/// A connection in reader mode.
pub(super) struct Reader {
    pub(super) client: Client,
    selected_group: Option<GroupName>,
    /// How many of the [`LISTING_COMMANDS`] the server has rejected. After all of them, only `STAT` is left.
    rejected_commands: usize,
}

impl Reader {
    pub(super) async fn connect(endpoint: &Endpoint, may_compress: bool) -> Result<Self> {
        let mut client = Client::connect(&Tcp, endpoint, true).await?;
        let overviews = if may_compress { negotiate(&mut client).await? } else { Overviews::ByUsualCommands };
        let rejected_commands = if overviews == Overviews::ByXzver { 0 } else { 1 };
        Ok(Self { client, selected_group: None, rejected_commands })
    }

    /// Sends `GROUP`, even if that group is selected already, to learn its present numbers.
    pub(super) async fn select(&mut self, group: &GroupName) -> Result<GroupAnswer> {
        let response = self.client.ask(&format!("GROUP {group}")).await?;
        let low = response.word(1).parse::<u64>();
        let high = response.word(2).parse::<u64>();
        match (response.code, low, high) {
            (211, Ok(low), Ok(high)) => {
                self.selected_group = Some(group.clone());
                // The upper bound keeps later arithmetic on the server's numbers from overflowing.
                Ok(GroupAnswer::Numbers(low.max(1)..=high.min(u64::MAX / 2)))
            }
            (411, ..) => Ok(GroupAnswer::NoSuchGroup),
            // The group needs a login or TLS. After a login, 480 may instead mean that the session has expired.
            (480 | 483, ..) if !self.client.has_logged_in() => Ok(GroupAnswer::Refused(response)),
            _ if response.is_refusal() => Ok(GroupAnswer::Refused(response)),
            _ => Err(response.unexpected("GROUP")),
        }
    }

    pub(super) async fn ensure_selected(&mut self, group: &GroupName) -> Result<()> {
        if self.selected_group.as_ref() == Some(group) {
            return Ok(());
        }
        match self.select(group).await? {
            GroupAnswer::Numbers(_) => Ok(()),
            GroupAnswer::NoSuchGroup => Err(broken("the group has gone from the server")),
            GroupAnswer::Refused(response) => Err(response.unexpected("GROUP")),
        }
    }

    /// Asks which article has this number in the selected group.
    pub(super) async fn stat(&mut self, number: u64) -> Result<Option<RemoteArticle>> {
        let response = self.client.ask(&format!("STAT {number}")).await?;
        if response.code == 223 || response.is_refusal() {
            Ok(RemoteArticle::from_stat_response(&response))
        } else {
            Err(response.unexpected("STAT"))
        }
    }

    /// Lists the articles from the start of `numbers` on, with the best command that the server accepts.
    pub(super) async fn list_articles(&mut self, numbers: RangeInclusive<u64>) -> Result<ArticleList> {
        while let Some(command) = LISTING_COMMANDS.get(self.rejected_commands) {
            let response = self.client.ask(&format!("{command} {}-{}", numbers.start(), numbers.end())).await?;
            match response.code {
                221 | 224 | 225 => {
                    if *command == XZVER || response.has_packed_list() {
                        self.client.expand_list().await?;
                    }
                    return self.read_list(numbers, !command.contains("HDR")).await;
                }
                // The server has no article in the range.
                420 | 423 => return Ok(ArticleList { articles: Vec::new(), numbers }),
                500..600 if !response.is_too_many_connections() => self.rejected_commands += 1,
                _ => return Err(response.unexpected(command)),
            }
        }
        self.list_articles_by_stat(numbers).await
    }

    async fn read_list(&mut self, numbers: RangeInclusive<u64>, is_overview: bool) -> Result<ArticleList> {
        let parse = if is_overview { RemoteArticle::from_overview_line } else { RemoteArticle::from_header_line };
        let mut articles = Vec::new();
        for _ in 0..2 * MAX_LISTED {
            let Some(line) = self.client.block_line().await? else { return Ok(ArticleList { articles, numbers }) };
            let Some(article) = parse(line) else { continue };
            let number = article.number;
            if numbers.contains(&number) {
                articles.push(article);
            }
            if articles.len() == MAX_LISTED {
                return Ok(ArticleList { articles, numbers: *numbers.start()..=number });
            }
        }
        Err(broken("the server sent an endless overview"))
    }

    /// Lists the articles among the first few of `numbers`, with one `STAT` command for each number.
    pub(super) async fn list_articles_by_stat(&mut self, numbers: RangeInclusive<u64>) -> Result<ArticleList> {
        let (first, end) = numbers.into_inner();
        let last = end.min(first + STATS_AT_ONCE - 1);
        let commands: String = (first..=last).map(|number| format!("STAT {number}\r\n")).collect();
        self.client.send(commands.as_bytes()).await?;
        let mut articles = Vec::new();
        for number in first..=last {
            let response = self.client.response().await?;
            match response.code {
                223 => articles.push(RemoteArticle::new(number, response.word(1).parse().ok())),
                // The server has no article with this number.
                423 | 430 => {}
                // Any other refusal means that there is an article, which the server may give another time.
                _ if response.is_refusal() => articles.push(RemoteArticle::new(number, None)),
                _ => return Err(response.unexpected("STAT")),
            }
        }
        Ok(ArticleList { articles, numbers: first..=last })
    }

    /// Whether the server has rejected every command that lists articles faster than `STAT` does.
    pub(super) fn has_only_stat(&self) -> bool {
        self.rejected_commands == LISTING_COMMANDS.len()
    }

    /// Asks with `NEXT` for the number of the article that follows the one numbered `number`.
    /// Returns `u64::MAX` if no article follows, and `None` if the server does not say.
    pub(super) async fn number_after(&mut self, number: u64) -> Result<Option<u64>> {
        if self.stat(number).await?.is_none() {
            return Ok(None);
        }
        let response = self.client.ask("NEXT").await?;
        if response.code == 421 {
            return Ok(Some(u64::MAX));
        }
        Ok(RemoteArticle::from_stat_response(&response).map(|article| article.number))
    }
}
