//! What a reader's view needs of the federation, in order to show the articles that other members keep.

use compeer_protocol::{
    Edition, GroupName, Scope, ShortKey,
    keeping::{SearchAnswer, SearchTerms},
};

use crate::base::error::Result;

/// The members that keep what this node does not. The calls that ask them block, and fail with
/// [`Error::OutOfReach`](crate::base::error::Error::OutOfReach) if the answer is not known.
///
/// A list of strings names the parts of the archive that could not be reached, in words that are fit for the reader
/// with that scope.
pub trait Elsewhere: Send + Sync {
    /// Whether this node reads through just now. While it does not, the view shows only what is held here.
    fn is_on(&self) -> bool;

    /// About how many articles a group has in the federation, or 0 if it has been opened here. This asks nobody.
    fn unopened_count(&self, group: &GroupName, edition: Edition) -> u32;

    /// Stores an outline of each of a group's articles that other members keep.
    fn open_group(&self, group: &GroupName, scope: &Scope) -> Result<Vec<String>>;

    /// Stores an outline of the article with that key, if a member has it.
    fn bring(&self, key: ShortKey, scope: &Scope) -> Result<()>;

    /// Gives the text of an article that is not held here, if a member has it within the scope. This stores nothing.
    fn borrow(&self, key: ShortKey, scope: &Scope) -> Result<Option<Vec<u8>>>;

    /// Stores an outline of each article that references join to any of these.
    fn bring_thread(&self, keys: &[ShortKey], scope: &Scope) -> Result<Vec<String>>;

    /// Gives the text of an article of which an outline is stored.
    fn text(&self, key: ShortKey, scope: &Scope) -> Result<Vec<u8>>;

    /// Searches all that this node and the members keep within a scope.
    fn search(&self, terms: &SearchTerms, scope: &Scope) -> Result<(SearchAnswer, Vec<String>)>;
}
