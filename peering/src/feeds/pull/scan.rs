//! Lists a server's articles in a long range of numbers, one window of numbers at a time.

use std::ops::RangeInclusive;

use compeer_protocol::GroupName;

use super::{
    connection_pool::Lease,
    context::Context,
    reader::ArticleList,
    retry::{FEW_TRIES, Failure},
};
use crate::feeds::client::error::{ClientError, broken};

/// One listing command asks for this many numbers, unless few of a group's numbers have articles.
const USUAL_WINDOW: u64 = 4096;
const MAX_WINDOW: u64 = 1 << 40;
/// A scan gives up after this many empty windows in a row. Otherwise a server that claims numbers without end could
/// keep a pull in one group for ever.
const MAX_EMPTY_WINDOWS: u32 = 10_000;

/// A position in a range of one group's article numbers. Call [`next_list`](Self::next_list) until it returns `None`.
pub(super) struct Scan<'a> {
    group: &'a GroupName,
    next_number: u64,
    last_number: u64,
    window_size: u64,
    /// The server failed to give an overview up to this number, so those numbers are listed with `STAT`.
    by_stat_until: u64,
    /// The number of the last article found. From there, `NEXT` can skip a long run of unused numbers.
    last_found: Option<u64>,
    empty_windows_in_a_row: u32,
}

impl<'a> Scan<'a> {
    /// Starts a scan. `last_found` is the number of an article that lies before `numbers`, if one is known.
    pub(super) fn new(group: &'a GroupName, numbers: RangeInclusive<u64>, last_found: Option<u64>) -> Self {
        Self {
            group,
            next_number: *numbers.start(),
            last_number: *numbers.end(),
            window_size: USUAL_WINDOW,
            by_stat_until: 0,
            last_found,
            empty_windows_in_a_row: 0,
        }
    }

    /// Lists the next window's articles, in order. Returns `None` at the end of the range, or of the pull's quota.
    pub(super) async fn next_list(&mut self, context: &Context<'_>) -> Result<Option<ArticleList>, Failure> {
        while self.next_number <= self.last_number && !context.reporter.is_quota_reached() {
            if self.empty_windows_in_a_row >= MAX_EMPTY_WINDOWS {
                return Err(Failure::OneRequest(broken("the server claims endless numbers, and has nothing there")));
            }
            let scan = &*self;
            let listed = context.pool.with_retries(FEW_TRIES, |reader| scan.list_window(reader)).await;
            match listed {
                Ok(list) => {
                    self.advance_past(&list);
                    return Ok(Some(list));
                }
                Err(Failure::OneRequest(_)) if !self.uses_stat() => self.narrow_after_failure(),
                Err(failure) => return Err(failure),
            }
        }
        Ok(None)
    }

    fn window(&self) -> RangeInclusive<u64> {
        self.next_number..=self.last_number.min(self.next_number + self.window_size - 1)
    }

    fn uses_stat(&self) -> bool {
        self.next_number <= self.by_stat_until
    }

    async fn list_window(&self, mut reader: Lease<'_>) -> Result<ArticleList, ClientError> {
        reader.ensure_selected(self.group).await?;
        let mut list = if self.uses_stat() {
            reader.list_articles_by_stat(self.window()).await?
        } else {
            reader.list_articles(self.window()).await?
        };
        let mut last_covered = *list.numbers.end();
        // `STAT` is too slow for a long run of unused numbers, so the server is asked where the run ends.
        if list.articles.is_empty()
            && (self.uses_stat() || reader.has_only_stat())
            && let Some(last_found) = self.last_found
            && let Some(next_used) = reader.number_after(last_found).await?
        {
            last_covered = last_covered.max(next_used.saturating_sub(1));
        }
        if !list.is_cut_short() {
            reader.release();
        }
        list.articles.sort_by_key(|article| article.number);
        list.articles.dedup_by_key(|article| article.number);
        list.numbers = self.next_number..=last_covered.min(self.last_number);
        Ok(list)
    }

    /// One damaged line on the server can break a whole overview. So a large window that fails is cut to the usual
    /// size, and a window of the usual size that fails is listed number by number.
    fn narrow_after_failure(&mut self) {
        if self.window_size == USUAL_WINDOW {
            self.by_stat_until = *self.window().end();
        }
        self.window_size = USUAL_WINDOW;
    }

    fn advance_past(&mut self, list: &ArticleList) {
        // The window grows where articles are sparse, because servers can have millions of unused numbers in a row.
        let is_sparse = (list.articles.len() as u64) < USUAL_WINDOW / 8 && !self.uses_stat();
        self.window_size = if is_sparse { MAX_WINDOW.min(self.window_size * 8) } else { USUAL_WINDOW };
        self.next_number = list.numbers.end() + 1;
        match list.articles.last() {
            Some(article) => {
                self.last_found = Some(article.number);
                self.empty_windows_in_a_row = 0;
            }
            None => self.empty_windows_in_a_row += 1,
        }
    }
}
