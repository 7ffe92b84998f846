//! Hands articles to a server, in whichever way it takes them.

use compeer_protocol::MessageId;

use super::backlog::Verdict;
use crate::{
    base::settings::endpoint::Endpoint,
    feeds::client::{
        connection::Client,
        dialer::Dialer,
        error::{Result, broken},
        response::Response,
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Method {
    Stream,
    Ihave,
    Post,
}

/// An article ready to go, and what has become of it.
pub(super) struct Outgoing<'a> {
    pub(super) id: MessageId,
    /// Stuffed and terminated.
    pub(super) wire: Vec<u8>,
    /// The account, if it was posted on this node.
    pub(super) poster: Option<String>,
    pub(super) verdict: &'a mut Option<Verdict>,
}

pub(super) struct Channel {
    pub(super) client: Client,
    method: Method,
}

impl Channel {
    pub(super) async fn open(dialer: &dyn Dialer, endpoint: &Endpoint, posts: bool) -> Result<Self> {
        let mut client = Client::connect(dialer, endpoint, posts).await?;
        let method = match posts {
            true => Method::Post,
            false if client.ask("MODE STREAM").await?.code == 203 => Method::Stream,
            false => Method::Ihave,
        };
        Ok(Self { client, method })
    }

    /// Gives verdicts as far as it gets.
    pub(super) async fn offer(&mut self, articles: &mut [Outgoing<'_>], is_checked: bool) -> Result<()> {
        if self.method == Method::Stream {
            if is_checked {
                self.stream(articles, "CHECK").await?;
            }
            return self.stream(articles, "TAKETHIS").await;
        }
        for article in articles {
            let (name, command) = if self.method == Method::Post {
                ("POST", "POST".into())
            } else {
                ("IHAVE", format!("IHAVE {}", article.id))
            };
            let mut response = self.client.ask(&command).await?;
            if response.code / 100 == 3 {
                self.client.send(&article.wire).await?;
                response = self.client.response().await?;
            }
            *article.verdict = verdict(response, name, &article.id)?;
            // `POST` has no code for a duplicate, and the post may have got there on a connection that then broke.
            if self.method == Method::Post
                && matches!(article.verdict, Some(Verdict::Rejected(_)))
                && self.client.ask(&format!("STAT {}", article.id)).await?.code == 223
            {
                *article.verdict = Some(Verdict::AlreadyHeld);
            }
        }
        Ok(())
    }

    /// Responses are matched by order, since those that refuse an id's syntax do not repeat it.
    async fn stream(&mut self, articles: &mut [Outgoing<'_>], command: &'static str) -> Result<()> {
        let mut open: Vec<_> = articles.iter_mut().filter(|article| article.verdict.is_none()).collect();
        let mut bytes = Vec::new();
        for article in &open {
            bytes.extend_from_slice(format!("{command} {}\r\n", article.id).as_bytes());
            bytes.extend_from_slice(if command == "TAKETHIS" { &article.wire } else { b"" });
        }
        self.client.send(&bytes).await?;
        for article in &mut open {
            let response = self.client.response().await?;
            if response.code % 100 / 10 == 3
                && response.word(0).starts_with('<')
                && response.word(0) != article.id.as_str()
            {
                return Err(broken("the server answered out of order"));
            }
            *article.verdict = verdict(response, command, &article.id)?;
        }
        Ok(())
    }
}

/// `None` asks for the article.
fn verdict(response: Response, command: &'static str, id: &MessageId) -> Result<Option<Verdict>> {
    let reason =
        || format!("{} {}", response.code, response.text.replace(id.as_str(), "").trim()).trim_end().to_owned();
    Ok(Some(match (command, response.code) {
        ("CHECK", 238) => return Ok(None),
        ("TAKETHIS", 239) | ("IHAVE", 235) | ("POST", 240) => Verdict::Accepted,
        (_, 435 | 438) => Verdict::AlreadyHeld,
        (_, 403 | 431 | 436) => Verdict::Later,
        (_, 437 | 439 | 441 | 501) | ("CHECK" | "TAKETHIS", 500) => Verdict::Rejected(reason()),
        _ => return Err(response.unexpected(command)),
    }))
}
