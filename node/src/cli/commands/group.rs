use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use compeer_peering::now;
use compeer_protocol::{ArticleNumber, Edition, GroupName, Scope, Wildmat};
use compeer_store::{Change, Listing, Overgrowth, Posting};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    cli::terminal::{Output, remark},
    control::request::Request,
    service::{config::home::Home, node::Node, text::counted},
};

/// Twenty times the list of all Usenet.
const MAX_FILE_BYTES: u64 = 48 << 20;
const EXAMPLES: usize = 5;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a group for newsreaders, or change how it is listed
    Add {
        name: GroupName,
        /// Posts need an Approved header
        #[arg(long)]
        moderated: bool,
        /// It takes no posts from this node's users
        #[arg(long, conflicts_with = "moderated")]
        closed: bool,
        /// Anyone may post, as in a new group
        #[arg(long, conflicts_with_all = ["moderated", "closed"])]
        open: bool,
        /// One line about it
        #[arg(long)]
        description: Option<String>,
    },
    /// Show the groups
    List {
        #[arg(value_name = "W", default_value = "*")]
        groups: Wildmat,
    },
    /// Take a group off the list; its articles stay in the archive
    Remove { name: GroupName },
    /// Show what floods of cross-posts have left: their articles, and the group names that nothing else uses
    Prune {
        /// Take those articles down, and forget those names
        #[arg(long)]
        apply: bool,
    },
    /// List the groups in INN's files, which may end in .gz
    Load {
        active: PathBuf,
        newsgroups: Option<PathBuf>,
        /// Number new articles on from where that server stopped
        #[arg(long)]
        keep_numbers: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Gives those groups.
    Show(Wildmat),
    /// A group keeps what its entry leaves out.
    Set(Vec<(GroupName, Entry)>),
    Remove(GroupName),
    Reserve(BTreeMap<GroupName, ArticleNumber>),
    Prune {
        apply: bool,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Answer {
    Groups(Vec<Shown>),
    Pruned(Pruned),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pruned {
    applied: bool,
    articles: u64,
    groups: u64,
    /// A few of the groups.
    examples: Vec<GroupName>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    posting: Option<Posting>,
    description: Option<String>,
    reserved: Option<ArticleNumber>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Shown {
    name: GroupName,
    articles: u32,
    #[serde(flatten)]
    listing: Listing,
}

pub(super) async fn run(home: &Home, command: Command, output: Output) -> Result<()> {
    let call =
        async |order| super::with_node(home, async |node| node.call::<Vec<Shown>>(Request::Group(order)).await).await;
    let (order, verb, count) = match command {
        Command::List { groups } => {
            let line = |Shown { name, articles, listing }: &Shown| {
                format!("{:40} {articles:9} {} {}", name.as_str(), listing.posting.flag(), listing.description)
                    .trim_end()
                    .into()
            };
            return output.show_list(&call(Order::Show(groups)).await?, line, "There are no such groups.");
        }
        Command::Prune { apply } => {
            let request = Request::Group(Order::Prune { apply });
            return output.show(&super::with_node(home, async |node| node.call::<Pruned>(request).await).await?);
        }
        Command::Remove { name } => (Order::Remove(name), "Removed", 1),
        Command::Add { name, moderated, closed, open, description } => {
            let flags = [(moderated, Posting::Moderated), (closed, Posting::Closed), (open, Posting::Open)];
            let posting = flags.into_iter().find_map(|(is_given, posting)| is_given.then_some(posting));
            let description = description.map(|text| Listing::clean_description(&text));
            (Order::Set(vec![(name, Entry { posting, description, reserved: None })]), "Listed", 1)
        }
        Command::Load { active, newsgroups, keep_numbers } => {
            let groups = load(&active, newsgroups.as_deref(), keep_numbers)?;
            let count = groups.len() as u64;
            (Order::Set(groups.into_iter().collect()), "Listed", count)
        }
    };
    call(order).await?;
    output.show_as(&json!({ "groups": count }), format!("{verb} {}.", counted(count, "group")))
}

/// The lines that say something, each with its number.
fn read_lines(path: &Path) -> Result<Vec<(usize, Vec<u8>)>> {
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    let input: Box<dyn Read> = if path.extension().is_some_and(|end| end == "gz") {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES).read_to_end(&mut bytes).with_context(|| format!("cannot read {path:?}"))?;
    ensure!((bytes.len() as u64) < MAX_FILE_BYTES, "{path:?} is too large to be a list of groups");
    ensure!(!bytes.contains(&0), "{path:?} is not plain text: unpack it, or convert it to UTF-8");
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let lines =
        (1..).zip(text.split(|&byte| byte == b'\n').flat_map(|line| line.trim_ascii().split(|&byte| byte == b'\r')));
    Ok(lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"))
        .map(|(number, line)| (number, line.to_vec()))
        .collect())
}

fn load(active: &Path, newsgroups: Option<&Path>, keep_numbers: bool) -> Result<BTreeMap<GroupName, Entry>> {
    let mut groups = BTreeMap::new();
    for (number, line) in read_lines(active)? {
        let words: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let fields = || match words[..] {
            [name, high, _, flag] => Some((name, str::from_utf8(high).ok()?.parse().ok()?, flag)),
            _ => None,
        };
        let (name, high, flag) = fields()
            .with_context(|| format!("{active:?}, line {number}: an active file has \"name high low flag\""))?;
        let reserved = Some(ArticleNumber(high)).filter(|high| keep_numbers && high.can_be_kept());
        match GroupName::from_bytes(name) {
            Some(name) => drop(
                groups.insert(name, Entry { posting: Some(Posting::from_flag(flag)), description: None, reserved }),
            ),
            None => remark(format_args!(
                "Skipped line {number}: {:?} is no valid group name.",
                String::from_utf8_lossy(name)
            )),
        }
    }
    ensure!(!groups.is_empty(), "{active:?} names no groups");
    let lines = newsgroups.map(read_lines).transpose()?.unwrap_or_default();
    for (name, description) in lines.iter().filter_map(|(_, line)| Listing::parse_description(line)) {
        groups.entry(name).and_modify(|entry| entry.description = Some(description));
    }
    let garbled = lines.iter().filter(|(_, line)| str::from_utf8(line).is_err()).count() as u64;
    if garbled > 0 {
        remark(format_args!("In {}, letters that are not UTF-8 were replaced.", counted(garbled, "description")));
    }
    Ok(groups)
}

pub(crate) fn carry_out(node: &Node, order: Order) -> Result<Answer> {
    let view = node.store().view(Scope::of(Edition::Raw));
    let mut changes = Vec::new();
    match order {
        Order::Show(wildmat) => {
            let groups = view.groups().into_iter().filter(|group| wildmat.matches(&group.name));
            let shown = groups.map(|group| Shown { name: group.name, articles: group.count, listing: group.listing });
            return Ok(Answer::Groups(shown.collect()));
        }
        Order::Prune { apply } => {
            let Overgrowth { articles, groups } = node.site.prune_groups(apply)?;
            return Ok(Answer::Pruned(Pruned {
                applied: apply,
                articles: articles.len() as u64,
                groups: groups.len() as u64,
                examples: groups.into_iter().take(EXAMPLES).collect(),
            }));
        }
        Order::Remove(name) => {
            ensure!(view.group(name.as_str()).is_some(), "there is no group {name}: see `compeer group list`");
            changes.push(Change::Group(name, None));
        }
        Order::Reserve(numbers) => {
            changes.extend(numbers.into_iter().map(|(name, number)| Change::Reserve(name, number)))
        }
        Order::Set(groups) => {
            for (name, Entry { posting, description, reserved }) in groups {
                let old = view.group(name.as_str()).map(|group| group.listing);
                let description = description.or_else(|| Some(old.as_ref()?.description.clone())).unwrap_or_default();
                let posting = posting.or_else(|| Some(old.as_ref()?.posting)).unwrap_or_default();
                let new = Some(Listing { posting, description });
                changes.extend(reserved.map(|number| Change::Reserve(name.clone(), number)));
                changes.extend((new != old).then_some(Change::Group(name, new)));
            }
        }
    }
    node.store().change(changes, now())?;
    Ok(Answer::Groups(Vec::new()))
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let articles = counted(self.articles, "cross-posted article");
        let groups = counted(self.groups, "group name");
        if self.articles == 0 && self.groups == 0 {
            writeln!(f, "There is nothing to prune.")?;
        } else if self.applied {
            writeln!(f, "Took down {articles}, and forgot {groups}.")?;
        } else {
            writeln!(f, "`compeer group prune --apply` would take down {articles}, and forget {groups}.")?;
        }
        self.examples.iter().try_for_each(|name| writeln!(f, "    {name}"))
    }
}
